"""Samples that stay inside a vocabulary, and the logits processor that keeps them there."""

import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from transformers import LogitsProcessor

from topk_assets.engine.errors import TopkError
from topk_assets.models.masks import Masks, token_bytes
from topk_assets.models.network import DEVICE, Network
from topk_assets.stories.api import check, restore, rewrite
from topk_assets.tokens.byte_level import is_placeholder
from topk_assets.vocabulary.dictionary import SYMBOLS
from topk_assets.vocabulary.grammar import JOINTS
from topk_assets.vocabulary.lexicon import Lexicon, lexicon_in

_PROMPT_TOKENS_READ = 8  # enough for two characters
_SAMPLES_A_BATCH = 16


class Generated(NamedTuple):
    text: str  # the prompt as the model saw it, and what the model wrote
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
    network, lexicon = Network(name), lexicon or lexicon_in(Path(name))
    if not (lexicon or is_free):
        raise TopkError(f"{name} has no lexicon.json to stay inside. Give --lexicon, or --free.")
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
    rewritten, prompt = None, prompt.strip()
    if lexicon and prompt:
        rewritten = rewrite(prompt, lexicon, **(network.record.rewriting if network.record else {}))
        prompt = rewritten.text
        strays = [] if is_free else check(prompt, lexicon)
        if strays:
            raise TopkError(f"The prompt has {strays[0].text!r}, which is outside the vocabulary.")
    end = tokenizer.eos_token_id
    start = [end, *tokenizer.encode(prompt, add_special_tokens=False)]
    tokens = min(tokens, network.context - len(start))
    if tokens < 1:
        raise TopkError(f"The prompt fills all {network.context:,} tokens of {name}. Shorten it.")
    processors = []
    if lexicon and not is_free:
        processors.append(VocabularyProcessor(lexicon, tokenizer, max_new_tokens=tokens))

    torch.manual_seed(seed)
    texts = []
    for done in range(0, count, _SAMPLES_A_BATCH):
        ids = torch.tensor([start] * min(count - done, _SAMPLES_A_BATCH), device=DEVICE)
        rows = network.model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            logits_processor=processors,
            do_sample=True,
            max_new_tokens=tokens,
            pad_token_id=end,
        )
        # Not by skipping special tokens: under the original rules, placeholders are such.
        texts += [tokenizer.decode([n for n in row if n != end]) for row in rows.tolist()]
    return [Generated(text, restore(text, rewritten) if rewritten else text) for text in texts]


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
            placeholders = any(map(is_placeholder, tokenizer.get_added_vocab()))
        self._masks = Masks(words, self._written, placeholders=placeholders)
        self._end: int = tokenizer.eos_token_id
        self._limit = max_new_tokens
        self._caller: object = None
        self._prompts: list[list[int]] = []
        self._step = 0

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        rows = input_ids.tolist()
        # Each `generate` calls from a list of its own. Nothing else tells its next step from a
        # second `generate` whose prompt is the output of the first.
        self._count_step(rows, caller=sys._getframe(1).f_locals.get("self"))
        steps_left = self._limit - self._step if self._limit else 1
        allowed = np.zeros(scores.shape, bool)
        ended = []
        for n, (row, prompt) in enumerate(zip(rows, self._prompts, strict=True)):
            new = self._pieces(row[len(prompt) :])
            mask, is_whole = self._masks.after(self._opening(prompt) + b"".join(new), steps_left)
            if not all(new) or not (is_whole or mask.any()):  # padding, or a beam that has lost
                ended.append(n)
                continue
            allowed[n, : len(mask)] = mask[: allowed.shape[1]]  # models round their size up
            allowed[n, self._end] = is_whole
        scores = scores.masked_fill(torch.from_numpy(~allowed).to(scores.device), -torch.inf)
        scores[ended, self._end] = 0
        if scores.amax(dim=1).isneginf().any():
            raise TopkError(
                "The other options of `generate` forbid every token that the vocabulary allows.\n"
                "Remove those that force or ban tokens, such as `bad_words_ids`."
            )
        return scores

    def _count_step(self, rows: list[list[int]], caller: object) -> None:
        self._step += 1
        if caller is not self._caller or [row[: -self._step] for row in rows] != self._prompts:
            self._caller, self._prompts, self._step = caller, rows, 0

    def _pieces(self, tokens: list[int]) -> list[bytes]:
        return [self._written[token] if token < len(self._written) else b"" for token in tokens]

    def _opening(self, prompt: list[int]) -> bytes:
        """What stands for the prompt: a space, unless the new text could join its last word."""
        pieces = self._pieces(prompt[-_PROMPT_TOKENS_READ:])
        text = "  " + b"".join(piece or b" " for piece in pieces).decode(errors="replace")
        joint = text[-1] if text[-1] in JOINTS else ""
        last = text.removesuffix(joint)[-1]
        return b" " if last.isspace() or last in SYMBOLS else joint.encode()
