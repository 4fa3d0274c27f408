"""`StreamLoader`: batches straight from a source, with no build.

Its steps come from `stream_whole`, or with `share_work` from `stream_shared`.
"""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self

from topk_assets.errors import TopkError
from topk_assets.loader.batches import Batch, BatchMaker, Labels
from topk_assets.loader.epochs import Epochs, whole
from topk_assets.loader.stream_leaks import HeldOut
from topk_assets.loader.stream_recipe import arguments_from, identify, recipe_for
from topk_assets.loader.stream_share import Share
from topk_assets.loader.stream_shared import Rounds, SharedSteps
from topk_assets.loader.stream_source import Portion, SourceLike, open_sources, shown, specs_of
from topk_assets.loader.stream_steps import StreamSteps
from topk_assets.loader.stream_tokens import Encode, EncodedPortion, Encoding
from topk_assets.loader.stream_whole import WholeSteps
from topk_assets.recipe import Recipe, load_recipe
from topk_assets.selection.judge import Judge
from topk_assets.store import fingerprint
from topk_assets.text.split import SPLITS
from topk_assets.tokenization.tokenizer import Tokenizer

log = logging.getLogger(__name__)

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
