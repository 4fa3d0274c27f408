"""From pieces of a source to one split's token ids, by the steps of a build with no vocabulary.

`Encoding` treats each piece alone, so any worker can run it. `without_copies` needs them in order.
"""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from topk_assets.errors import TopkError
from topk_assets.loader.stream_source import Piece
from topk_assets.sources import DocumentReader
from topk_assets.text.columns import Array
from topk_assets.text.repair import count_words
from topk_assets.text.seen import Seen, hash_texts
from topk_assets.tokenization.encode import Encoder
from topk_assets.tokenization.files import TokenizerFiles


@dataclass(frozen=True)
class EncodedPiece:
    ids: Array  # with the end token after each document
    lengths: Array  # of each document, in ids
    hashes: Array | None  # of each document, for deduplication
    earlier: Array | None  # of the training documents that a validation one must not repeat
    dropped: dict[str, int]


@dataclass
class Encoding:
    reader: DocumentReader
    tokenizer: TokenizerFiles
    held_out: bool  # the split that is wanted
    deduplicate: bool
    _is_compared: bool = field(default=False, init=False)

    @cached_property
    def _encoder(self) -> Encoder:
        """Made where it is used, since it cannot be pickled for a worker."""
        return Encoder(self.tokenizer)

    def __call__(self, piece: Piece) -> EncodedPiece:
        documents, reasons = self.reader.documents(*piece), self.reader.reasons
        is_wanted = documents.held_out == self.held_out
        texts = documents.texts.filter(is_wanted[documents.dropped < 0])
        is_empty = count_words(texts) == 0
        tally = np.bincount(documents.dropped[is_wanted] + 1, minlength=len(reasons) + 1)
        dropped = dict(zip(reasons, tally[1:].tolist(), strict=True), empty=int(is_empty.sum()))
        texts = texts.filter(~is_empty)
        if len(texts) and not self._is_compared:
            next(self._encoder.stream([texts]))  # which compares with the tokenizer's own library
            self._is_compared = True
        ids, lengths = self._encoder.encode(texts)
        ids = np.insert(ids, np.cumsum(lengths), self._encoder.end_id)
        hashes = hash_texts(texts) if self.deduplicate else None
        earlier = hash_texts(documents.texts) if self.held_out and piece.held_out is False else None
        return EncodedPiece(ids, lengths + 1, hashes, earlier, dropped)


def without_copies(pieces: Iterable[EncodedPiece]) -> Iterator[EncodedPiece]:
    with tempfile.TemporaryDirectory(prefix="topk-seen-") as folder:
        seen = None
        for piece in pieces:
            assert piece.hashes is not None
            try:
                seen = seen or Seen(Path(folder))
                is_new = ~seen.find_copies(piece.hashes)
                seen.add(piece.hashes if piece.earlier is None else piece.earlier)
            except OSError as error:
                raise TopkError(
                    f"Cannot keep the documents' hashes in {folder}: {error.strerror}.\n"
                    "Set TMPDIR to a folder with 100 bytes free for each document."
                ) from None
            yield replace(
                piece,
                ids=piece.ids[is_new.repeat(piece.lengths)],
                lengths=piece.lengths[is_new],
                dropped=piece.dropped | {"duplicate": int((~is_new).sum())},
            )
