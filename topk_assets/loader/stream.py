"""`StreamLoader`: batches straight from a source, with no build.

How many tokens a part of a source holds is unknown until it is encoded, so ranks that each encoded
a part would run out at different steps. Instead every rank makes the same global batches and keeps
its own rows. That needs no communication, and makes deduplication and resuming exact. Its cost is
that more ranks do not encode faster: only more workers do.
"""

import logging
import os
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import xxhash

from topk_assets.errors import TopkError
from topk_assets.loader.batches import Batch, BatchMaker, Labels
from topk_assets.loader.epochs import Epochs, whole
from topk_assets.loader.stream_source import Portion, SourceLike, StreamSource
from topk_assets.loader.stream_steps import StreamSteps
from topk_assets.loader.stream_tokens import EncodedPortion, Encoding, without_copies
from topk_assets.recipe import Recipe
from topk_assets.selection.judge import Judge
from topk_assets.store import fingerprint
from topk_assets.text.columns import Array
from topk_assets.text.split import SPLITS
from topk_assets.tokenization.tokenizer import Tokenizer

log = logging.getLogger(__name__)

TokenizerLike = str | os.PathLike[str] | Tokenizer


@dataclass
class _Pass:
    """One reading of one epoch, and how far it has come."""

    epoch: int
    steps: Iterator[Array]
    step: int = 0
    hasher: xxhash.xxh3_128 = field(default_factory=xxhash.xxh3_128)

    def __iter__(self) -> Iterator[Array]:
        for blocks in self.steps:
            self.step += 1
            self.hasher.update(blocks.data)
            yield blocks


class StreamLoader(Epochs):
    """The batches of `BlockLoader`, from the documents that a build with no vocabulary would keep.

    `source`, `clean` and `val_frac` are as in a recipe. `shuffle_buffer` counts blocks. Every rank
    gets the same number of steps, which is known only once an epoch ends.
    """

    _STATE_FORMAT = "stream-loader-v1"

    def __init__(
        self,
        source: SourceLike,
        tokenizer: TokenizerLike,
        split: str = "train",
        batch_size: int = 32,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        *,
        seq_len: int = 512,
        clean: Mapping[str, Any] | None = None,
        val_frac: float = Recipe.model_fields["val_frac"].default,
        shuffle_buffer: int = 10_000,
        labels: Labels = None,
        position_ids: bool = False,
        document_ids: bool = False,
    ) -> None:
        super().__init__(split, batch_size, seed, rank, world_size)
        if split not in SPLITS:
            raise TopkError(
                f"A stream has no split {split!r}. Use train or validation.\n"
                "To read a split of another name, set the source's `split` or `validation_split`."
            )
        self._steps = StreamSteps(
            whole("seq_len", seq_len, least=1),
            self._batch_size * self._world_size,
            whole("shuffle_buffer", shuffle_buffer, least=1),
        )
        self.tokenizer = tokenizer if isinstance(tokenizer, Tokenizer) else Tokenizer(tokenizer)
        self._make_batch = BatchMaker(self.tokenizer.eos_id, labels, position_ids, document_ids)
        self._source = source = StreamSource.open(source)
        self._origin = source.spec.shown_path
        settings = {"source": source.spec, "clean": clean or {}, "val_frac": val_frac}
        recipe = Recipe.from_settings({"name": "stream", **settings}, origin="The arguments")
        if recipe.clean.near_duplicates or recipe.clean.decontaminate is not None:
            raise TopkError(
                "A stream cannot apply clean.near_duplicates or clean.decontaminate.\n"
                "Remove them, or run `topk build` with them and read its blocks."
            )
        self._has_validation = bool(source.spec.has_own_validation or recipe.val_frac)
        if not (self._is_train or self._has_validation):
            raise TopkError(f"Nothing of {self._origin} is held out. Set val_frac above 0.")

        judge, files = Judge.of(recipe, source.spec), self.tokenizer._files
        self._encoding = Encoding(judge, files, not self._is_train)
        self._encode: Callable[[Iterable[Portion]], Iterator[EncodedPortion]]
        self._encode = partial(map, self._encoding)
        sizes = [(file.name, file.size) for file in (*source.files, *source.validation)]
        # No argument decides `mend`, and states of release 1 have neither key.
        cleaning = {k: v for k, v in vars(judge.cleaning).items() if k not in ("mend", "markup")}
        if judge.cleaning.markup:
            cleaning["markup"] = True
        self._identity |= {
            "data": fingerprint(sizes, source.spec.reading_settings),
            "tokenizer": files.fingerprint,
            "clean": cleaning | {"deduplicate": recipe.clean.deduplicate},
            "val_frac": recipe.val_frac,
            "seq_len": self._steps.seq_len,
            "shuffle_buffer": self._steps.shuffle_buffer,
        }
        if source.spec.has_rows:
            self._identity["rows"] = fingerprint(source.spec.rows, source.spec.validation_rows)
        self._counts = Counter[str]()
        self._digest: object = None  # of the epoch's global batches, up to the current step
        self._paused: _Pass | None = None  # so that a `for` after a `break` reads nothing again

    @property
    def counts(self) -> dict[str, int]:
        """The split's documents and tokens over all ranks, as far as the latest epoch was read."""
        return dict(self._counts)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"batches": self._digest if self._step else None}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next `for` reads the epoch again up to that place, and checks what it finds."""
        super().load_state_dict(state)
        self._digest = state.get("batches")

    def _fetch(self, epoch: int, first: int) -> Iterator[Batch]:
        reading, self._paused = self._paused, None
        if not reading or (reading.epoch, reading.step) != (epoch, first):
            del reading  # its workers end before the next ones start
            reading = self._start(epoch, first)
        if first and (reading.step, reading.hasher.hexdigest()) != (first, self._digest):
            raise TopkError(
                f"The first {first:,} steps of {self._origin} are not those that the state saw.\n"
                "Use the data and library versions that the run began with, or start without it."
            )
        for blocks in reading:
            batch = self._make_batch(np.array_split(blocks, self._world_size)[self._rank])
            self._paused, self._digest = reading, reading.hasher.hexdigest()
            yield batch
            self._paused = None  # one that has raised must not be taken for one that has ended
        if not reading.step:
            raise TopkError(
                f"The {self._identity['split']} split of {self._origin} has too few tokens for "
                f"one step: {self.counts or 'no rows'}.\nGive more text, or "
                + ("lower batch_size or seq_len." if self._is_train else "raise val_frac.")
            )

    def _start(self, epoch: int, first: int) -> _Pass:
        def random(purpose: int) -> np.random.RandomState | None:
            """One for each purpose, since reading runs ahead of the buffer by any distance."""
            bits = np.random.MT19937([self._seed, epoch, purpose])
            return np.random.RandomState(bits) if self._is_train else None

        source, deduplicate = self._source, self._encoding.judge.deduplicate
        portions = (
            source.training(random(0)) if self._is_train else source.holding_validation(deduplicate)
        )
        encoded, self._counts = self._encode(portions), Counter()
        encoded = without_copies(encoded) if deduplicate else encoded
        reading = _Pass(epoch, self._steps.of(encoded, random(1), self._counts))
        # An unfinished pass must close its file before Python's exit takes the readers apart.
        weakref.finalize(reading, portions.close)
        if first:
            log.info("Reading %s again up to step %d of epoch %d.", self._origin, first, epoch)
            next(islice(reading, first - 1, None), None)
        return reading
