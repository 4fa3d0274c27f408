"""The 15 languages by name, and the random numbers that four of them draw.

Those four have one generator through a whole split. `generators` finds where it stands at the
start of each shard, so shards can be perturbed in any order, and their size changes nothing.
"""

from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from numpy.random import Generator, default_rng

from topk_assets.perturbation import hop, reverse, shuffle
from topk_assets.perturbation.prepared import Family, Prepared, saved_lengths
from topk_assets.perturbation.sentences import Sentences
from topk_assets.text.columns import Array

MARKERS: dict[Family, tuple[str, ...]] = {
    "shuffle": (),
    "reverse": ("\U0001f141",),  # 🅁
    "hop": ("\U0001f142", "\U0001f13f"),  # 🅂 and 🄿
}


@dataclass(frozen=True)
class _Draws:
    seed: int
    draw: Callable[[Array, Generator], Array]  # what the language draws for these lengths


@dataclass(frozen=True)
class Language:
    family: Family
    apply: Callable[..., Sentences]
    draws: _Draws | None = None


_SWAPS, _PLACES = _Draws(0, shuffle.draw_swaps), _Draws(21, reverse.draw_places)

LANGUAGES = {
    "shuffle_control": Language("shuffle", shuffle.control),
    "shuffle_nondeterministic": Language("shuffle", shuffle.nondeterministic, _SWAPS),
    "shuffle_deterministic21": Language("shuffle", partial(shuffle.deterministic, seed=21)),
    "shuffle_deterministic57": Language("shuffle", partial(shuffle.deterministic, seed=57)),
    "shuffle_deterministic84": Language("shuffle", partial(shuffle.deterministic, seed=84)),
    "shuffle_local3": Language("shuffle", partial(shuffle.local, window=3)),
    "shuffle_local5": Language("shuffle", partial(shuffle.local, window=5)),
    "shuffle_local10": Language("shuffle", partial(shuffle.local, window=10)),
    "shuffle_even_odd": Language("shuffle", shuffle.even_odd),
    "reverse_control": Language("reverse", reverse.control, _PLACES),
    "reverse_partial": Language("reverse", reverse.partial, _PLACES),
    "reverse_full": Language("reverse", reverse.full, _PLACES),
    "hop_control": Language("hop", hop.control),
    "hop_tokens4": Language("hop", hop.tokens4),
    "hop_words4": Language("hop", hop.words4),
}


def generators(name: str, saved: Iterable[Path]) -> Iterator[Generator | None]:
    """What `perturb` needs for each of a split's saved `Prepared` shards, given in order."""
    draws = LANGUAGES[name].draws
    generator = default_rng(draws.seed) if draws else None
    for path in saved:
        yield deepcopy(generator)
        if draws and generator:
            draws.draw(saved_lengths(path), generator)


def perturb(name: str, prepared: Prepared, generator: Generator | None) -> Sentences:
    """One shard in this language. Neither argument is changed, so a task can be tried again."""
    language = LANGUAGES[name]
    if language.family != prepared.family:
        raise ValueError(f"{name} cannot be made from sentences prepared for {prepared.family}")
    if language.draws:
        return language.apply(prepared, deepcopy(generator))
    return language.apply(prepared)
