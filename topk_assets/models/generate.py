"""Samples that stay inside a vocabulary, and the logits processor that keeps them there."""

import inspect
import weakref
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from transformers import LogitsProcessor, LogitsProcessorList

from topk_assets.engine.errors import TopkError
from topk_assets.models.masks import Masks, token_bytes
from topk_assets.models.network import DEVICE, Network
from topk_assets.stories.api import check, restore, rewrite
from topk_assets.tokens.byte_level import PAD, is_placeholder
from topk_assets.vocabulary.dictionary import SYMBOLS
from topk_assets.vocabulary.grammar import JOINTS
from topk_assets.vocabulary.lexicon import Lexicon, lexicon_in

_PROMPT_TOKENS_READ = 8  # enough for two characters
_SAMPLES_A_BATCH = 16
_REQUEST = "Write a short story."  # to a chat model, when there is no prompt


class Generated(NamedTuple):
    text: str  # the prompt as the model saw it and what the model wrote, or a chat model's reply
    restored: str


def generate_samples(
    name: str,
    *,
    lexicon: Lexicon | None,
    prompt: str,
    count: int,
    tokens: int,
    seed: int,
    is_free: bool,
) -> list[Generated]:
    network, own_lexicon = Network(name), lexicon_in(Path(name))
    lexicon = lexicon or own_lexicon
    if not (lexicon or is_free):
        raise TopkError(f"{name} has no lexicon.json to stay inside. Give --lexicon, or --free.")
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
    rewritten, prompt = None, prompt.strip()
    trained_inside = own_lexicon or (lexicon if _has_placeholders(tokenizer) else None)
    if trained_inside and prompt:
        options = network.record.rewriting if network.record else {}
        rewritten = rewrite(prompt, trained_inside, **options)
        prompt = rewritten.text
        strays = [] if is_free else check(prompt, trained_inside)
        if strays:
            raise TopkError(f"The prompt has {strays[0].text!r}, which is outside the vocabulary.")
    end, begin = tokenizer.eos_token_id, tokenizer.bos_token_id
    # `topk train` teaches no chat, even with a chat model's tokenizer.
    if tokenizer.chat_template and not network.record:
        start = _as_chat(prompt or _REQUEST, tokenizer)
        first_shown = len(start)
    else:
        first = end if network.record or begin is None else begin
        start, first_shown = [first, *tokenizer.encode(prompt, add_special_tokens=False)], 1
    tokens = min(tokens, network.context - len(start))
    if tokens < 1:
        raise TopkError(f"The prompt fills all {network.context:,} tokens of {name}. Shorten it.")
    processors = []
    if lexicon and not is_free:
        processors.append(VocabularyProcessor(lexicon, tokenizer, max_new_tokens=tokens))

    torch.manual_seed(seed)
    texts, unshown = [], {end, *_control_tokens(tokenizer)}
    for done in range(0, count, _SAMPLES_A_BATCH):
        ids = torch.tensor([start] * min(count - done, _SAMPLES_A_BATCH), device=DEVICE)
        rows = network.model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            logits_processor=processors,
            do_sample=True,
            top_k=0,  # or transformers samples from the likeliest 50
            max_new_tokens=tokens,
            pad_token_id=end,
        )
        for row in rows[:, first_shown:].tolist():
            texts.append(tokenizer.decode([token for token in row if token not in unshown]))
    return [Generated(text, restore(text, rewritten) if rewritten else text) for text in texts]


def _as_chat(request: str, tokenizer: Any) -> list[int]:
    for control in _control_tokens(tokenizer).values():
        if control in request:
            raise TopkError(f"The prompt has {control}, which the model would obey. Remove it.")
    turns = [{"role": "user", "content": request}]
    # The marks around a model's thoughts are outside every vocabulary.
    chat = tokenizer.apply_chat_template(turns, add_generation_prompt=True, enable_thinking=False)
    return list(chat["input_ids"])


def _has_placeholders(tokenizer: Any) -> bool:
    return any(map(is_placeholder, tokenizer.get_added_vocab()))


def _control_tokens(tokenizer: Any) -> dict[int, str]:
    """Not all special tokens: under the original rules, placeholders are such."""
    added = tokenizer.added_tokens_decoder.items()
    return {
        n: each.content for n, each in added if each.special and not is_placeholder(each.content)
    }


@dataclass
class _Run:
    """One `generate`. It may take tokens back, so a row may go on from any earlier one."""

    prompt_length: int = 0
    seen: set[int] = field(default_factory=set)

    def follow(self, rows: list[list[int]]) -> None:
        if any(hash(tuple(row[:-1])) not in self.seen for row in rows):
            self.prompt_length, self.seen = len(rows[0]), set()
        self.seen.update(hash(tuple(row)) for row in rows)


class VocabularyProcessor(LogitsProcessor):
    """Allows only tokens with which the new text passes `check`, alone and after its prompt.

    `generate` does not say when it will stop, so the text is kept whole after every token. That
    rules out a word such as `don` + `'t`. Given the `max_new_tokens` that `generate` gets, it
    allows those too, until the last steps. `placeholders` defaults to whether they are tokens.
    """

    supports_continuous_batching = False

    def __init__(
        self,
        lexicon: Lexicon | str | Path,
        tokenizer: Any,
        *,
        placeholders: bool | None = None,
        max_new_tokens: int | None = None,
    ) -> None:
        if max_new_tokens is not None and max_new_tokens < 1:
            raise TopkError(f"max_new_tokens is {max_new_tokens}. Give 1 or more, or leave it out.")
        words = lexicon if isinstance(lexicon, Lexicon) else Lexicon.read(lexicon)
        self._written = token_bytes(tokenizer)
        if tokenizer.eos_token_id is None:
            raise TopkError("The tokenizer has no end token. Set its `eos_token`.")
        if placeholders is None:
            placeholders = _has_placeholders(tokenizer)
        self._masks = Masks(words, self._written, placeholders=placeholders)
        self._end: int = tokenizer.eos_token_id
        # Only `generate` knows which of these end a text. After any other, we end it.
        self._other_ends = [n for n, text in _control_tokens(tokenizer).items() if text != PAD]
        self._limit = max_new_tokens
        self._runs: dict[int, _Run] = {}

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        rows, run = input_ids.tolist(), self._run()
        run.follow(rows)
        start = run.prompt_length
        steps_left = self._limit - (len(rows[0]) - start) if self._limit else 1
        allowed = np.zeros(scores.shape, bool)
        other_ends = [token for token in self._other_ends if token < allowed.shape[1]]
        is_too_soon = scores[:, self._end].isneginf().tolist()  # as by `min_new_tokens`
        ended = []
        for n, row in enumerate(rows):
            new = self._pieces(row[start:])
            text = self._opening(row[:start]) + b"".join(new)
            mask, is_whole = self._masks.after(text, steps_left)
            if not all(new) or not (is_whole or mask.any()):  # padding, or a beam that has lost
                ended.append(n)
                continue
            allowed[n, : len(mask)] = mask[: allowed.shape[1]]  # models round their size up
            allowed[n, [self._end, *other_ends]] = is_whole and not is_too_soon[n]
        scores = scores.masked_fill(torch.from_numpy(~allowed).to(scores.device), -torch.inf)
        scores[ended, self._end] = 0
        if scores.amax(dim=1).isneginf().any():
            raise TopkError(
                "The other options of `generate` forbid every token that the vocabulary allows.\n"
                "Remove those that force or ban tokens, such as `bad_words_ids`."
            )
        return scores

    def _run(self) -> _Run:
        """Each `generate` calls from a list of its own, and so does each draft of an assistant.

        Nothing else tells a next step from a new prompt that is an earlier one and one more token.
        """
        frame = inspect.currentframe()
        while frame and not isinstance(frame.f_locals.get("self"), LogitsProcessorList):
            frame = frame.f_back
        caller = frame.f_locals["self"] if frame else self
        if id(caller) not in self._runs:
            self._runs[id(caller)] = _Run()
            weakref.finalize(caller, self._runs.pop, id(caller))
        return self._runs[id(caller)]

    def _pieces(self, tokens: list[int]) -> list[bytes]:
        return [self._written[token] if token < len(self._written) else b"" for token in tokens]

    def _opening(self, prompt: list[int]) -> bytes:
        """What stands for the prompt: a space, unless the new text could join its last word."""
        pieces = self._pieces(prompt[-_PROMPT_TOKENS_READ:])
        text = "  " + b"".join(piece or b" " for piece in pieces).decode(errors="replace")
        joint = text[-1] if text[-1] in JOINTS else ""
        last = text.removesuffix(joint)[-1]
        return b" " if last.isspace() or last in SYMBOLS else joint.encode()
