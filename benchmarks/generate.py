"""Shows what `VocabularyProcessor` costs, and which words it can reach.

    python -m benchmarks.generate LEXICON_JSON [--model openai-community/gpt2] [--tokenizer DIR]...

The baseline is the same model sampling freely in the same run, in CPU time on one thread.
"""

import argparse
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from topk_assets.models.generate import VocabularyProcessor
from topk_assets.models.masks import Masks, token_bytes
from topk_assets.vocabulary.grammar import spellings
from topk_assets.vocabulary.lexicon import Lexicon


def seconds(model: Any, prompt: Any, tokens: int, processors: Sequence[object]) -> float:
    start = time.process_time()
    model.generate(
        **prompt,
        logits_processor=processors,
        do_sample=True,
        min_new_tokens=tokens,
        max_new_tokens=tokens,
        pad_token_id=model.config.eos_token_id,
    )
    return time.process_time() - start


def can_write(masks: Masks, ids: dict[bytes, int], word: str, steps_left: int) -> bool:
    """Whether any allowed tokens spell `word` after a space."""
    text, reached = f" {word}".encode(), {0}
    for start in range(len(text)):
        if start in reached:
            mask, _ = masks.after(text[:start], steps_left)
            ends = range(start + 1, len(text) + 1)
            reached |= {e for e in ends if text[start:e] in ids and mask[ids[text[start:e]]]}
    return len(text) in reached


def print_reach(lexicon: Lexicon, name: str) -> None:
    written = token_bytes(AutoTokenizer.from_pretrained(name))
    masks = Masks(lexicon, written, placeholders=False)
    ids = {piece: token for token, piece in enumerate(written)}
    negations = {word for word in spellings(lexicon) if word.islower() and word.endswith("n't")}
    kinds = {"forms": lexicon.forms, "names": lexicon.names, "negations": negations}
    for kind, words in kinds.items():
        plain, told = (sum(can_write(masks, ids, w, left) for w in words) for left in (1, 1000))
        print(f"{name}: of {len(words):,} {kind}, {plain:,} plain and {told:,} told the limit")


def main() -> None:
    parser = argparse.ArgumentParser(description="Time generation inside a vocabulary.")
    parser.add_argument("lexicon", type=Path, metavar="LEXICON_JSON")
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--tokenizer", action="append", default=[], help="also show its reach")
    parser.add_argument("--tokens", type=int, default=48)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    lexicon = Lexicon.read(options.lexicon)
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForCausalLM.from_pretrained(options.model)
    prompt = tokenizer(["Once upon a time"] * options.batch, return_tensors="pt")
    start = time.process_time()
    ways = {"free": [], "plain": [VocabularyProcessor(lexicon, tokenizer)]}
    print(f"Making a processor takes {time.process_time() - start:.2f} s.")
    told = VocabularyProcessor(lexicon, tokenizer, max_new_tokens=options.tokens)
    ways["told the limit"] = [told]
    seconds(model, prompt, 2, [])  # pages the weights in
    rounds = [
        {way: seconds(model, prompt, options.tokens, each) for way, each in ways.items()}
        for _ in range(options.rounds)
    ]
    for way in ways:
        speed = options.batch * options.tokens / statistics.median(each[way] for each in rounds)
        ratio = statistics.median(each["free"] / each[way] for each in rounds)
        print(f"{way:<16}{speed:>8.1f} tokens a second{ratio:>8.2f} of free")
    for name in (options.model, *options.tokenizer):
        print_reach(lexicon, name)


if __name__ == "__main__":
    main()
