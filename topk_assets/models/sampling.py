"""`topk generate`: samples that stay inside a vocabulary, from a prompt in ordinary English."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers

from topk_assets.api import check, restore, rewrite
from topk_assets.errors import TopkError
from topk_assets.models.network import DEVICE, Network
from topk_assets.models.processor import VocabularyProcessor
from topk_assets.vocabulary.lexicon import Lexicon, lexicon_in

_SAMPLES_A_BATCH = 16


class Generated(NamedTuple):
    text: str  # the prompt as the model saw it, and what the model wrote
    restored: str


def generate(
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
        if not is_free and (strays := check(prompt, lexicon)):
            raise TopkError(f"The prompt has {strays[0].text!r}, which is outside the vocabulary.")
    end = tokenizer.eos_token_id
    start = [end, *tokenizer.encode(prompt, add_special_tokens=False)]
    if (tokens := min(tokens, network.context - len(start))) < 1:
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
