"""One module for each trainer: the files that it reads, and how to point it at them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Protocol

from topk_assets.engine.errors import TopkError
from topk_assets.publish.export_formats import datatrove, llmc, megatron, nanogpt
from topk_assets.publish.export_formats.corpus import Corpus
from topk_assets.tokens.tokenized import Tokenized


class Format(Protocol):
    NAME: str
    LARGEST_VOCABULARY: int
    PATTERNS: tuple[str, ...]  # every path that it writes or that its trainer would read

    def write(self, corpus: Corpus, split: str, batches: Iterable[Tokenized], out: Path) -> None:
        """Called for each split that has a document."""

    def advise(self, corpus: Corpus, tokens: Mapping[str, int], out: Path) -> list[str]:
        """What to give the trainer. `tokens` counts each split."""


_MODULES: tuple[Format, ...] = (nanogpt, llmc, megatron, datatrove)
FORMATS = {module.NAME: module for module in _MODULES}
_SPELLINGS = {"llm.c": "llmc", "nanotron": "datatrove"}


def find_format(name: str) -> Format:
    if found := FORMATS.get(_SPELLINGS.get(name.lower(), name.lower())):
        return found
    raise TopkError(f"There is no export format {name!r}. Use one of: {', '.join(FORMATS)}.")


def check_holds(format: str, vocab_size: int) -> None:
    chosen = find_format(format)
    if vocab_size > chosen.LARGEST_VOCABULARY:
        wider = [name for name, other in FORMATS.items() if vocab_size <= other.LARGEST_VOCABULARY]
        instead = f"Export to {' or '.join(wider)}, or build" if wider else "Build"
        raise TopkError(
            f"{chosen.NAME} files hold a vocabulary of at most {chosen.LARGEST_VOCABULARY:,} "
            f"tokens, and this one has {vocab_size:,}.\n{instead} with a smaller tokenizer."
        )
