"""From portions of a source to one split's token ids, by the steps of a build with no vocabulary.

`Encoding` treats each portion alone, so any worker can run it. `without_copies` goes in order.
"""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from topk_assets.errors import TopkError
from topk_assets.loader.stream_leaks import HeldOut
from topk_assets.loader.stream_source import Portion
from topk_assets.selection.judge import Judge
from topk_assets.selection.order import DUPLICATE, Candidates, InOrder
from topk_assets.text.columns import Array
from topk_assets.text.repair import count_words
from topk_assets.tokenization.encode import Encoder
from topk_assets.tokenization.files import TokenizerFiles
from topk_assets.vocabulary.rewriter import KEPT


@dataclass(frozen=True)
class EncodedPortion:
    ids: Array  # with the end token after each document
    lengths: Array  # of each document, in ids
    candidates: Candidates  # of every row, since a validation one must not repeat a training one
    is_encoded: Array  # for each row
    dropped: dict[str, int]
    source: int

    @property
    def counts(self) -> dict[str, int]:
        kept = len(self.lengths)
        dropped = {f"dropped_{reason}": count for reason, count in self.dropped.items()}
        read = kept + sum(dropped.values())
        return {"read": read, "kept": kept, **dropped, "tokens": len(self.ids)}


Encode = Callable[[Iterable[Portion]], Iterator[EncodedPortion]]  # in order, perhaps in workers


@dataclass
class Encoding:
    judges: list[Judge]  # one for each source
    tokenizer: TokenizerFiles
    held_out: bool  # the split that is wanted
    avoided: HeldOut | None = None  # by the portions that are guarded
    _is_checked: bool = field(default=False, init=False)

    @cached_property
    def _encoder(self) -> Encoder:
        """Made where it is used, since it cannot be pickled for a worker."""
        return Encoder(self.tokenizer)

    def __call__(self, portion: Portion) -> EncodedPortion:
        judge = self.judges[portion.source]
        if not portion.is_mended:
            judge = replace(judge, cleaning=replace(judge.cleaning, mend=False))
        documents = judge.clean(portion.rows, portion.held_out)
        documents = documents.dropping("empty", count_words(documents.texts) == 0)
        reasons = [*judge.cleaning_reasons, "empty"]
        if self.avoided and portion.is_guarded:
            documents = self.avoided.kept_from(documents)
            reasons += self.avoided.reasons
        is_wanted = documents.held_out == self.held_out
        found = Counter(documents.reasons[is_wanted].tolist())
        dropped = {reason: found[reason] for reason in reasons}
        texts = documents.texts.filter(is_wanted[documents.is_kept])
        if len(texts) and not self._is_checked:
            self._encoder.check(texts)
            self._is_checked = True
        ids, lengths = self._encoder.encode_with_ends(texts)
        if portion.held_out is None:  # split by their hashes, the two splits share no text
            documents = documents.dropping("other_split", ~is_wanted[documents.is_kept])
        candidates = Candidates.of(documents, hashed=judge.deduplicate)
        is_encoded = is_wanted & documents.is_kept
        return EncodedPortion(ids, lengths, candidates, is_encoded, dropped, portion.source)


def without_copies(portions: Iterable[EncodedPortion]) -> Iterator[EncodedPortion]:
    with tempfile.TemporaryDirectory(prefix="topk-seen-") as folder:
        order = None
        for portion in portions:
            try:
                order = order or InOrder(partial(Path, folder), deduplicate=True)
                is_new = order.choose(portion.candidates).reasons[portion.is_encoded] == KEPT
            except OSError as error:
                raise TopkError(
                    f"Cannot keep the documents' hashes in {folder}: {error.strerror}.\n"
                    "Set TMPDIR to a folder with 100 bytes free for each document."
                ) from None
            yield replace(
                portion,
                ids=portion.ids[is_new.repeat(portion.lengths)],
                lengths=portion.lengths[is_new],
                dropped=portion.dropped | {DUPLICATE: int((~is_new).sum())},
            )
