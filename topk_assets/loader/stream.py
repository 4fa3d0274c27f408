"""`StreamLoader`: batches straight from a source, with no build.

Its steps come from `stream_whole`, or with `share_work` from `stream_shared`.

The steps of one rank, when every rank reads the whole source.

How many tokens a part of a source holds is unknown until it is encoded, so ranks that each encoded
a part would run out at different steps. Instead every rank makes the same global batches and keeps
its own rows. That needs no communication, and makes deduplication and resuming exact. Its cost is
that more ranks do not encode faster: only more workers do.

From token ids to the global batches of one epoch: cut, shuffled in a buffer, and cut again.

It uses NumPy's `RandomState`, whose numbers are frozen across versions.
"""

import logging
import os
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np
import xxhash

from topk_assets.engine.errors import TopkError
from topk_assets.engine.manifest import fingerprint
from topk_assets.engine.story_files import SPLITS
from topk_assets.engine.texts import Array
from topk_assets.loader.epochs import Batch, BatchMaker, Epochs, Labels, whole
from topk_assets.loader.stream_read import (
    Encode,
    EncodedPortion,
    Encoding,
    HeldOut,
    Portion,
    Portions,
    SourceLike,
    StreamSource,
    arguments_from,
    identify,
    open_sources,
    recipe_for,
    shown,
    specs_of,
    without_copies,
)
from topk_assets.loader.stream_shared import Rounds, Share, SharedSteps
from topk_assets.recipe import Recipe, load_recipe
from topk_assets.stories.judge import Judge
from topk_assets.tokens.tokenizer import Tokenizer


@dataclass(frozen=True)
class StreamSteps:
    seq_len: int
    global_batch_size: int
    shuffle_buffer: int  # in blocks

    def of(
        self,
        portions: Iterable[EncodedPortion],
        random: np.random.RandomState | None,
        counts: Counter[str],
    ) -> Iterator[Array]:
        """Without `random`, blocks keep their order and the last step can be short."""
        blocks = self._blocks(portions, counts)
        if random:
            blocks = through_buffer(blocks, self.shuffle_buffer, random)
        for run in in_multiples(blocks, self.global_batch_size):
            if len(run) >= self.global_batch_size:
                yield from run.reshape(-1, self.global_batch_size, self.seq_len)
            elif random:
                counts["tokens_left_out"] += run.size
            else:
                yield run

    def _blocks(self, portions: Iterable[EncodedPortion], counts: Counter[str]) -> Iterator[Array]:
        def counted(portion: EncodedPortion) -> Array:
            counts.update(portion.counts, tokens_left_out=0)
            return portion.ids

        for run in in_multiples(map(counted, portions), self.seq_len):
            if len(run) >= self.seq_len:
                yield run.reshape(-1, self.seq_len)
            else:
                counts["tokens_left_out"] += len(run)


def in_multiples(arrays: Iterable[Array], size: int) -> Iterator[Array]:
    """The same rows, in runs that are a multiple of `size` long. Any that are left come last.

    >>> [run.tolist() for run in in_multiples([np.arange(1), np.arange(1, 5)], 2)]
    [[0, 1, 2, 3], [4]]
    """
    held, count = [], 0
    for array in arrays:
        held.append(array)
        if (count := count + len(array)) >= size:
            run, rest = np.split(np.concatenate(held), [count - count % size])
            held, count = [rest], len(rest)
            yield run
    if count:
        yield np.concatenate(held)


def through_buffer(
    arrays: Iterable[Array], size: int, random: np.random.RandomState
) -> Iterator[Array]:
    """Once `size` rows are held, each new one takes the place of one drawn at random."""
    buffer, count = None, 0
    for array in arrays:
        if buffer is None:
            buffer = np.empty((size, *array.shape[1:]), array.dtype)
        fitting, others = np.split(array, [size - count])
        buffer[count : count + len(fitting)] = fitting
        count += len(fitting)
        for start in range(0, len(others), size):
            new = others[start : start + size]
            slots = random.permutation(size)[: len(new)]
            yield buffer[slots]
            buffer[slots] = new
    if buffer is not None:
        order = random.permutation(count)
        for start in range(0, count, 1024):  # all at once would double the memory
            yield buffer[order[start : start + 1024]]


log = logging.getLogger(__name__)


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


@dataclass
class WholeSteps:
    sources: Sequence[StreamSource]  # several only for validation, which takes one after another
    recipe: Recipe
    is_train: bool
    seed: int
    cutting: StreamSteps
    rank: int
    world_size: int
    is_guarded: bool  # so training gives way, and no named validation row has to
    counts: Counter[str] = field(default_factory=Counter, init=False)
    digest: object = field(default=None, init=False)  # of the epoch's global batches so far
    mends: bool = field(default=True, init=False)  # a run that began with release 1 does not
    # So that a `for` after a `break` reads nothing again.
    _paused: _Pass | None = field(default=None, init=False)

    def save(self, step: int) -> dict[str, object]:
        return {"batches": self.digest if step else None, "mends": self.mends}

    def load(self, saved: Mapping[str, object]) -> None:
        self.digest, mends = saved.get("batches"), bool(saved.get("mends"))
        is_guarded = bool(saved.get("decontaminate"))
        if (mends, is_guarded) != (self.mends, self.is_guarded):
            self.mends, self.is_guarded, self._paused = mends, is_guarded, None

    def of(self, epoch: int, first: int, encode: Encode) -> Iterator[Array]:
        """From that step to the epoch's end."""
        reading, self._paused = self._paused, None
        if not reading or (reading.epoch, reading.step) != (epoch, first):
            del reading  # its workers end before the next ones start
            reading = self._start(epoch, first, encode)
        if first and (reading.step, reading.hasher.hexdigest()) != (first, self.digest):
            raise TopkError(
                f"The first {first:,} steps of {shown(self.sources)} are not those that the state "
                "saw.\nUse the data and library versions that the run began with, or start "
                "without it."
            )
        for blocks in reading:
            self._paused, self.digest = reading, reading.hasher.hexdigest()
            yield np.array_split(blocks, self.world_size)[self.rank]
            self._paused = None  # one that has raised must not be taken for one that has ended
        if not reading.step:
            raise TopkError(
                f"The {'train' if self.is_train else 'validation'} split of {shown(self.sources)} "
                f"has too few tokens for one step: {dict(self.counts) or 'no rows'}.\n"
                "Give more text, or "
                + ("lower batch_size or seq_len." if self.is_train else "raise val_frac.")
            )

    def _start(self, epoch: int, first: int, encode: Encode) -> _Pass:
        def random(purpose: int) -> np.random.RandomState | None:
            """One for each purpose, since reading runs ahead of the buffer by any distance."""
            bits = np.random.MT19937([self.seed, epoch, purpose])
            return np.random.RandomState(bits) if self.is_train else None

        if self.is_train:
            portions = self.sources[0].training(random(0))
        else:
            portions = _holding_validation(self.sources, self.recipe, self.is_guarded)
        mends, self.counts = self.mends, Counter()
        encoded = encode(portion._replace(is_mended=mends) for portion in portions)
        encoded = without_copies(encoded) if self.recipe.clean.deduplicate else encoded
        reading = _Pass(epoch, self.cutting.of(encoded, random(1), self.counts))
        # An unfinished pass must close its file before Python's exit takes the readers apart.
        weakref.finalize(reading, portions.close)
        if first:
            log.info(
                "Reading %s again up to step %d of epoch %d.", shown(self.sources), first, epoch
            )
            next(islice(reading, first - 1, None), None)
        return reading


def _holding_validation(
    sources: Sequence[StreamSource], recipe: Recipe, is_guarded: bool
) -> Portions:
    for number, source in enumerate(sources):
        if source.spec.has_own_validation or recipe.val_frac:
            for portion in source.holding_validation(recipe.clean.deduplicate and not is_guarded):
                yield portion._replace(source=number)


TokenizerLike = str | os.PathLike[str] | Tokenizer
State = Mapping[str, Any]

_WHOLE, _SHARED = "stream-loader-v1", "shared-stream-loader-v1"


class StreamLoader(Epochs):
    """The batches of `BlockLoader`, from the documents that a build with no vocabulary would keep.

    `source`, `clean` and `val_frac` are as in a recipe. `shuffle_buffer` counts blocks. Every rank
    gets the same number of steps, which is known only once an epoch ends.

    With `share_work`, each rank reads only its share of the training rows, of one source or of a
    mix. An epoch is then `total_tokens` over all ranks, and each rank has a state of its own.
    """

    _state_format = _WHOLE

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
        share_work: bool = False,
        total_tokens: int | None = None,
    ) -> None:
        super().__init__(split, batch_size, seed, rank, world_size)
        if split not in SPLITS:
            raise TopkError(
                f"A stream has no split {split!r}. Use train or validation.\n"
                "To read a split of another name, set the source's `split` or `validation_split`."
            )
        self._cutting = cutting = StreamSteps(
            whole("seq_len", seq_len, least=1),
            self._batch_size * self._world_size,
            whole("shuffle_buffer", shuffle_buffer, least=1),
        )
        self.tokenizer = tokenizer if isinstance(tokenizer, Tokenizer) else Tokenizer(tokenizer)
        self._make_batch = BatchMaker(self.tokenizer.eos_id, labels, position_ids, document_ids)
        if total_tokens is not None:
            total_tokens = whole("total_tokens", total_tokens, least=1)
        recipe = recipe_for(specs_of(source), clean, val_frac, share_work, total_tokens)
        self._sources = sources = open_sources(source)
        self._origin = shown(sources)
        has_own_validation = any(spec.has_own_validation for spec in recipe.source)
        self._has_validation = bool(has_own_validation or recipe.val_frac)
        if not (self._is_train or self._has_validation):
            raise TopkError(f"Nothing of {self._origin} is held out. Set val_frac above 0.")

        judges, files = [Judge.of(recipe, each.spec) for each in sources], self.tokenizer._files
        self._can_guard = self._is_guarded = has_own_validation and not recipe.clean.allows_leaks
        avoided = HeldOut.read(sources, judges) if self._is_guarded and self._is_train else None
        self._encoding = Encoding(judges, files, not self._is_train, avoided)
        self._encode: Encode = partial(map, self._encoding)
        self._identity |= {
            **identify(sources, judges),
            "tokenizer": files.fingerprint,
            "val_frac": recipe.val_frac,
            "seq_len": cutting.seq_len,
            "shuffle_buffer": cutting.shuffle_buffer,
        }
        self._steps: WholeSteps | SharedSteps
        if self._is_train and total_tokens:
            self._steps = self._share_work(recipe, total_tokens)
        else:
            ranks = self._rank, self._world_size
            self._steps = WholeSteps(
                sources, recipe, self._is_train, self._seed, cutting, *ranks, self._is_guarded
            )

    def _share_work(self, recipe: Recipe, total_tokens: int) -> SharedSteps:
        seq_len, seed, ranks = self._cutting.seq_len, self._seed, (self._rank, self._world_size)
        step_tokens = self._cutting.global_batch_size * seq_len
        if not (steps := total_tokens // step_tokens):
            raise TopkError(
                f"total_tokens={total_tokens:,} is less than one step, which has {step_tokens:,}.\n"
                "Raise it, or lower batch_size or seq_len."
            )
        weights = [recipe.share_of(spec) for spec in recipe.source]
        self._state_format, self._length = _SHARED, steps
        self._identity = {"world_size": self._world_size, "rank": self._rank} | self._identity
        self._identity |= {"total_tokens": total_tokens, "weights": weights}
        shares = [
            Share(source, (seed, self._rank, number), *ranks)
            for number, source in enumerate(self._sources)
        ]
        round_steps = -(-self._cutting.shuffle_buffer // self._batch_size)
        shape = self._batch_size, seq_len
        return SharedSteps(Rounds(shares, weights, seed, shape, round_steps, steps))

    @classmethod
    def from_recipe(
        cls, recipe: str | os.PathLike[str] | Recipe, tokenizer: TokenizerLike, **options: Any
    ) -> Self:
        """With the recipe's sources, cleaning, `val_frac`, `total_tokens` and block length.

        `options` are the other arguments, and override those. A mix turns `share_work` on.
        """
        read = recipe if isinstance(recipe, Recipe) else load_recipe(os.fspath(recipe))
        return cls(tokenizer=tokenizer, **arguments_from(read, options))

    @property
    def steps_per_epoch(self) -> int | None:
        """On every rank. It is known ahead only for training with `share_work`."""
        return self._length

    @property
    def counts(self) -> dict[str, int]:
        """The split's documents and tokens over all ranks, as far as the latest epoch was read.

        For training with `share_work`, they are this rank's, over all epochs so far.
        """
        return dict(self._steps.counts)

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch, as JSON. With `share_work` it differs between ranks."""
        state = super().state_dict() | ({"decontaminate": True} if self._is_guarded else {})
        if isinstance(self._steps, WholeSteps):
            return state | self._steps.save(self._step)
        state["round"] = self._steps.save()
        return state | {"checksum": fingerprint(state)}

    def load_state_dict(self, state: State | Sequence[State]) -> None:
        """The next `for` reads the epoch again up to that place, and checks what it finds.

        With `share_work` it jumps there, and `state` is this rank's or a list of every rank's.
        """
        if isinstance(state, Sequence):
            state = self._own_state(state)
        found = state.get("format") if isinstance(state, Mapping) else None
        if self._is_train and found in (_WHOLE, _SHARED) and found != self._state_format:
            raise TopkError(
                f"The state was saved with share_work={found == _SHARED}, which gives another "
                "order.\nPass that, or start without the state."
            )
        if found == _SHARED and not _is_sealed(state):
            raise TopkError("The state is damaged. Pass what state_dict() gave, unchanged.")
        was_guarded = found is not None and bool(state.get("decontaminate"))
        if was_guarded and not self._can_guard:
            raise TopkError(
                "The run began with its validation documents kept out of training.\n"
                "Name the same validation rows, and remove `decontaminate: false` from `clean`."
            )
        super().load_state_dict(state)
        self._is_guarded = was_guarded
        if self._can_guard and not was_guarded:
            log.warning("This run goes on as it began, so validation documents may be in training.")
        if isinstance(self._steps, WholeSteps):
            self._steps.load(state)
        else:
            self._steps.load(state["round"])

    def _own_state(self, states: Sequence[State]) -> State:
        """Ranks that resumed at different steps would wait for each other for ever."""
        if len(states) != self._world_size or not all(isinstance(s, Mapping) for s in states):
            raise TopkError(
                f"The list has {len(states)} item(s), but world_size is {self._world_size}.\n"
                "Pass what state_dict() gave on each rank, in rank order, and keep their number."
            )
        places = [(state.get("epoch"), state.get("step")) for state in states]
        if places.count(places[0]) < len(places):
            raise TopkError(
                f"The ranks' states are at different epochs and steps: {places}.\n"
                "Pass states that were all saved after the same step."
            )
        return states[self._rank]

    def _fetch(self, epoch: int, first: int) -> Iterator[Batch]:
        encode = partial(_guarded, self._encode) if self._is_guarded else self._encode
        return map(self._make_batch, self._steps.of(epoch, first, encode))


def _guarded(encode: Encode, portions: Iterable[Portion]) -> Iterator[EncodedPortion]:
    """Each portion says so itself, since workers outlive the loading of a state."""
    return encode(portion._replace(is_guarded=True) for portion in portions)


def _is_sealed(state: State) -> bool:
    """A wrong cursor could not be told from a right one by looking at it."""
    content = {key: value for key, value in state.items() if key != "checksum"}
    try:
        return bool(state.get("checksum") == fingerprint(content))
    except TypeError:  # it is no longer JSON
        return False
