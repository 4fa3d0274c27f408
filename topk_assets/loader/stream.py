"""`StreamLoader`: batches straight from a source, with no build.

This file has its arguments and its state. `stream_read` gives the token ids, and `stream_whole` or,
with `share_work`, `stream_shared` cuts them into steps.
"""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

from topk_assets.engine.errors import TopkError
from topk_assets.engine.manifest import fingerprint
from topk_assets.engine.story_files import SPLITS
from topk_assets.loader.epochs import Batch, BatchMaker, Epochs, Labels, whole
from topk_assets.loader.stream_read import (
    Encode,
    EncodedPortion,
    Encoding,
    HeldOut,
    Portion,
    SourceLike,
    StreamSource,
    open_sources,
    shown,
    specs_of,
)
from topk_assets.loader.stream_shared import Rounds, Share, SharedSteps
from topk_assets.loader.stream_whole import Cutting, WholeSteps
from topk_assets.recipe import Recipe, SourceSpec, load_recipe
from topk_assets.recipe.recipe import with_tinystories_defaults
from topk_assets.stories.judge import Judge
from topk_assets.tokens.tokenizer import Tokenizer

log = logging.getLogger(__name__)

TokenizerLike = str | os.PathLike[str] | Tokenizer
State = Mapping[str, Any]

_WHOLE, _SHARED = "stream-loader-v1", "shared-stream-loader-v1"


class StreamLoader(Epochs):
    """The batches of `BlockLoader`, from the documents that a build with no vocabulary would keep.

    `source`, `clean` and `val_frac` are as in a recipe, but an unset `val_frac` is that of a large
    source, since a stream does not count its rows ahead. `shuffle_buffer` counts blocks. Every rank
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
        val_frac: float | None = None,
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
        self._cutting = Cutting(
            whole("seq_len", seq_len, least=1),
            self._batch_size * self._world_size,
            whole("shuffle_buffer", shuffle_buffer, least=1),
        )
        self.tokenizer = tokenizer if isinstance(tokenizer, Tokenizer) else Tokenizer(tokenizer)
        self._make_batch = BatchMaker(self.tokenizer.eos_id, labels, position_ids, document_ids)
        if total_tokens is not None:
            total_tokens = whole("total_tokens", total_tokens, least=1)
        recipe = _recipe_from(specs_of(source), clean, val_frac, share_work, total_tokens)
        self._recipe, self._given = recipe, open_sources(source)
        self._origin, self._run_identity = shown(self._given), self._identity
        self._read_from(_with_reserved_rows(self._given, recipe))

    def _read_from(self, sources: Sequence[StreamSource]) -> None:
        recipe, files, cutting = self._recipe, self.tokenizer._files, self._cutting
        has_own_validation = any(source.spec.has_own_validation for source in sources)
        self._has_validation = bool(has_own_validation or recipe.val_frac)
        if not (self._is_train or self._has_validation):
            raise TopkError(f"Nothing of {self._origin} is held out. Set val_frac above 0.")

        self._sources, judges = sources, [Judge.of(recipe, source.spec) for source in sources]
        self._can_guard = self._is_guarded = has_own_validation and not recipe.clean.allows_leaks
        avoided = HeldOut.read(sources, judges) if self._is_guarded and self._is_train else None
        self._encoding = Encoding(judges, files, not self._is_train, avoided)
        self._encode = self._mapper(self._encoding)
        self._identity = self._run_identity | {
            **_identity_of(sources, recipe),
            "tokenizer": files.fingerprint,
            "val_frac": recipe.val_frac,
            "seq_len": cutting.seq_len,
            "shuffle_buffer": cutting.shuffle_buffer,
        }
        self._steps: WholeSteps | SharedSteps
        if self._is_train and recipe.total_tokens:
            self._steps = self._share_work(recipe, recipe.total_tokens)
        else:
            ranks = self._rank, self._world_size
            self._steps = WholeSteps(
                sources, recipe, self._is_train, self._seed, cutting, *ranks, self._is_guarded
            )

    def _mapper(self, encoding: Encoding) -> Encode:
        return partial(map, encoding)

    def _share_work(self, recipe: Recipe, total_tokens: int) -> SharedSteps:
        seq_len, seed, ranks = self._cutting.seq_len, self._seed, (self._rank, self._world_size)
        step_tokens = self._cutting.global_batch_size * seq_len
        steps = total_tokens // step_tokens
        if not steps:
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
        return cls(tokenizer=tokenizer, **_arguments_from(read, options))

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
        if not self._sources[0].spec.reads_as_release_2:
            state["reads_chats"] = True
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
        if found and self._began_on_reserved_rows(state):
            log.warning(
                "This run goes on as it began, so it trains on the reserved rows of %s. Validate "
                "it as before, with `rows: [0, null]` in the source.",
                self._origin,
            )
            self._read_from(self._given)
        was_guarded = found is not None and bool(state.get("decontaminate"))
        if was_guarded and not self._can_guard:
            raise TopkError(
                "The run began with its validation documents kept out of training.\n"
                "Name the same validation rows, and remove `decontaminate: false` from `clean`."
            )
        super().load_state_dict(state)
        is_old = not state.get("reads_chats")
        if is_old != self._sources[0].spec.reads_as_release_2:
            self._read_from(
                [
                    replace(each, spec=each.spec.reading_as(release_2=is_old))
                    for each in self._sources
                ]
            )
        self._is_guarded = was_guarded
        if self._can_guard and not was_guarded:
            log.warning("This run goes on as it began, so validation documents may be in training.")
        if isinstance(self._steps, WholeSteps):
            self._steps.load(state)
        else:
            self._steps.load(state["round"])

    def _began_on_reserved_rows(self, state: State) -> bool:
        """Streams of releases 1 and 2 read every row of the default source."""
        as_given = _identity_of(self._given, self._recipe)
        if as_given.get("rows") == self._identity.get("rows"):
            return False
        began = {**self._identity, "rows": None, **as_given}
        return all(state.get(key) == value for key, value in began.items())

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


def _recipe_from(
    specs: Sequence[SourceSpec],
    clean: Mapping[str, Any] | None,
    val_frac: float | None,
    share_work: bool,
    total_tokens: int | None,
) -> Recipe:
    if not share_work and (specs[1:] or total_tokens or any(spec.weight for spec in specs)):
        raise TopkError(
            "Without share_work, a stream reads one source, with no `weight` or total_tokens.\n"
            "Pass share_work=True and total_tokens."
        )
    if share_work and not total_tokens:
        raise TopkError(
            "share_work needs total_tokens, the tokens of one epoch over all ranks. Otherwise "
            "ranks would run out at different steps, and the others would wait for ever."
        )
    settings: dict[str, Any] = {"name": "stream", "source": specs, "clean": clean or {}}
    settings["total_tokens"] = total_tokens
    if val_frac is not None:
        settings["val_frac"] = val_frac
    recipe = Recipe.from_settings(settings, origin="The arguments")
    if recipe.clean.near_duplicates or recipe.clean.decontaminate is not None:
        raise _needs_a_build("clean.near_duplicates or clean.decontaminate, which find near copies")
    if any(spec.per_shard_cap_tokens for spec in specs):
        raise _needs_a_build("`per_shard_cap_tokens`")
    if share_work and recipe.clean.deduplicate:
        raise _needs_a_build("clean.deduplicate with share_work, since no rank sees all documents")
    return recipe


def _arguments_from(recipe: Recipe, options: Mapping[str, Any]) -> dict[str, Any]:
    for key, is_set in {
        "`vocabulary`": recipe.vocabulary,
        "`perturbations`": recipe.perturbations,
        "`limit`": recipe.limit,
        "`blocks.packing`": recipe.blocks.packing != "stream",
    }.items():
        if is_set:
            raise _needs_a_build(f"the {key} of the recipe {recipe.name}")
    if recipe.blocks.seq_len[1:] and "seq_len" not in options:
        raise TopkError(f"The recipe {recipe.name} has several block lengths. Pass seq_len.")
    return {
        "source": recipe.source,
        "clean": recipe.clean,
        "val_frac": recipe.val_frac if "val_frac" in recipe.model_fields_set else None,
        "seq_len": recipe.blocks.seq_len[0],
        "share_work": recipe.is_mix,
        "total_tokens": recipe.total_tokens,
        **options,
    }


def _needs_a_build(what: str) -> TopkError:
    return TopkError(
        f"A stream cannot apply {what}.\nRemove that, or run `topk build` and read its blocks."
    )


def _with_reserved_rows(sources: Sequence[StreamSource], recipe: Recipe) -> list[StreamSource]:
    """As a build reads them: the default source keeps its first rows out of training."""
    as_opened = recipe.model_copy(update={"source": tuple(source.spec for source in sources)})
    specs = with_tinystories_defaults(as_opened).source
    return [replace(source, spec=spec) for source, spec in zip(sources, specs, strict=True)]


def _identity_of(sources: Sequence[StreamSource], recipe: Recipe) -> dict[str, object]:
    """What a state must agree on. In a mix, each value is a list with an item for each source."""
    each = [_identity_of_one(source, Judge.of(recipe, source.spec)) for source in sources]
    if len(each) == 1:
        return each[0]
    return {key: [one.get(key) for one in each] for key in ("data", "clean", "rows")}


def _identity_of_one(source: StreamSource, judge: Judge) -> dict[str, object]:
    sizes = [(file.name, file.size) for file in (*source.files, *source.validation)]
    # No argument decides `mend` or `escapes`, and states of release 1 have none of these keys.
    later = ("mend", "escapes", "markup")
    cleaning = {k: v for k, v in vars(judge.cleaning).items() if k not in later}
    if judge.cleaning.markup:
        cleaning["markup"] = True
    identity: dict[str, object] = {
        "data": fingerprint(sizes, source.spec.reading_settings),
        "clean": cleaning | {"deduplicate": judge.deduplicate},
    }
    if source.spec.has_rows:
        identity["rows"] = fingerprint(source.spec.rows, source.spec.validation_rows)
    return identity
