"""What the plots of scores show: the arms, the learning curves and the words.

An arm has one color throughout. A line or a dot is the mean over its seeds, and a band or a bar
their range. `plots.py` lays the panels out.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from statistics import mean
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter, PercentFormatter

from topk_assets.report.scores import Scores, by_dataset, learned_at

Panel = Callable[[Axes], None]

# Okabe and Ito's, which color-blind readers can tell apart.
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "os^Dv"
_GRAY = "#6b7782"
_BASELINES = {"bigram": "--", "unigram": ":"}
_WORDS_SHOWN = 6
_LONGEST_NAME = 24


class Measure(NamedTuple):
    part: str
    key: str
    title: str
    form: str

    def of(self, scored: Scores) -> Any:
        return scored[self.part][self.key]


_LOSS = Measure("loss", "per_byte", "Loss a byte, in nats", ".3f")  # as in the verdict
_PAIRS = Measure("pairs", "accuracy", "Pairs right", ".1%")


class Arm(NamedTuple):
    name: str
    models: list[Scores]
    look: dict[str, Any]


def score_panels(scores: Scores) -> dict[str, tuple[list[Panel], float]]:
    """By name, each plot's panels and its height in inches."""
    arms = [
        Arm(_shortened(name), models, _look(number))
        for number, (name, models) in enumerate(by_dataset(scores).items())
    ]
    measures = [m for m in (_LOSS, _PAIRS) if m.of(scores["models"][0]) is not None]
    baselines = scores["baselines"]
    by_arm: list[Panel] = [partial(_by_arm, arms, baselines, each) for each in measures]

    curves: list[Panel] = []
    if logged := _having(arms, lambda model: model["curve"]):
        curves.append(partial(_training, logged))
    if kept := _having(arms, lambda model: len(model["checkpoints"]) > 1):
        curves += [partial(_at_checkpoints, kept, baselines, each) for each in measures]

    words: list[Panel] = []
    if told := _having(arms, lambda model: model.get("words")):
        words = [
            partial(_word_curves, told[0]),
            partial(_tokens_to_learn, told[0]),
            partial(_words_learned, told),
        ]

    height = 3 + 0.1 * len(arms)  # a legend has two arms in a row
    plots = {
        "scores": (by_arm, 1.3 + 0.42 * len(arms)),
        "curves": (curves, height),
        "words": (words, height),
    }
    return {name: plot for name, plot in plots.items() if plot[0]}


def _look(number: int) -> dict[str, Any]:
    return {"color": _COLORS[number % len(_COLORS)], "marker": _MARKERS[number % len(_MARKERS)]}


def _shortened(name: str) -> str:
    """The arms of a study differ in their ends."""
    return name if len(name) <= _LONGEST_NAME else f"{name[:8]}…{name[9 - _LONGEST_NAME :]}"


def _having(arms: list[Arm], test: Callable[[Scores], object]) -> list[Arm]:
    narrowed = (arm._replace(models=list(filter(test, arm.models))) for arm in arms)
    return [arm for arm in narrowed if arm.models]


def _by_arm(arms: list[Arm], baselines: Scores, measure: Measure, axes: Axes) -> None:
    clear = {"color": "white", "pad": 0.5}  # or a baseline would strike a figure through
    for place, arm in enumerate(arms):
        seeds, color = [measure.of(model) for model in arm.models], arm.look["color"]
        axes.plot(seeds, [place] * len(seeds), "|-", color=color, markersize=9, linewidth=1)
        axes.plot(mean(seeds), place, **arm.look)
        label, point = f"{mean(seeds):{measure.form}}", (mean(seeds), place)
        axes.annotate(
            label, point, (0, 7), textcoords="offset points", ha="center", size=8, bbox=clear
        )
    for name, line in _BASELINES.items():
        value = measure.of(baselines[name])
        axes.axvline(value, color=_GRAY, linestyle=line, linewidth=1, label=name)
    axes.set_yticks(range(len(arms)), [arm.name for arm in arms])
    axes.set(title=measure.title, ylim=(len(arms) - 0.6, -0.7))
    axes.margins(x=0.12)
    axes.locator_params(axis="x", nbins=4)
    if measure is _PAIRS:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    _legend(axes, below=18)


def _training(arms: list[Arm], axes: Axes) -> None:
    for arm in arms:
        rows = [row for model in arm.models for row in model["curve"]]
        trained, held_out = (
            [(row["tokens"], row[key]) for row in rows]
            for key in ("training_loss", "validation_loss")
        )
        _band(axes, trained, color=arm.look["color"], linestyle="-.", linewidth=0.8)
        _band(axes, held_out, label=arm.name, **arm.look)
    axes.plot([], [], "-", color=_GRAY, label="validation")
    axes.plot([], [], "-.", color=_GRAY, linewidth=0.8, label="training")
    _against_tokens(axes, "Loss a token, on its own data")


def _at_checkpoints(arms: list[Arm], baselines: Scores, measure: Measure, axes: Axes) -> None:
    for arm in arms:
        points = [(at["tokens"], measure.of(at)) for m in arm.models for at in m["checkpoints"]]
        _band(axes, points, label=arm.name, **arm.look)
    for name, line in _BASELINES.items():
        value = measure.of(baselines[name])
        axes.axhline(value, color=_GRAY, linestyle=line, linewidth=1, label=name)
    if measure is _PAIRS:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    _against_tokens(axes, measure.title)


def _word_curves(arm: Arm, axes: Axes) -> None:
    """From the commonest word to the rarest, evenly by the logarithm of their ranks."""
    words = arm.models[0]["words"]
    ranked = sorted(words, key=lambda word: (-words[word]["count"], word))
    ranks = np.unique(np.geomspace(1, len(ranked), _WORDS_SHOWN).round().astype(int))
    for number, rank in enumerate(ranks):
        word = ranked[rank - 1]
        points = [
            (at["tokens"], loss)
            for model in arm.models
            for at, loss in zip(model["checkpoints"], model["words"][word]["losses"], strict=True)
        ]
        _band(axes, points, label=_shortened(word), **_look(number))
    _against_tokens(axes, "A word's loss, in nats", columns=3, about=arm.name)


def _tokens_to_learn(arm: Arm, axes: Axes) -> None:
    """A dot for each word, at its seeds' median, as in the table."""
    words, counts, tokens = arm.models[0]["words"], [], []
    for word, about in words.items():
        at = learned_at(arm.models, word)
        if at < math.inf:
            counts.append(about["count"])
            tokens.append(at)
    label = f"{arm.name}: {len(counts):,} of {len(words):,} words"
    axes.plot(counts, tokens, ls="", ms=4, mew=0, alpha=0.4, label=label, **arm.look)
    axes.set(title="Tokens to learn each word", xlabel="its uses in the scored text")
    steps = [at["tokens"] for at in arm.models[0]["checkpoints"] if at["tokens"]]
    most = max(about["count"] for about in words.values())
    axes.set(xlim=(0.7, 1.4 * most), ylim=(0.7 * steps[0], 1.4 * steps[-1]))
    axes.set(xscale="log", yscale="log")
    _count_on(axes.xaxis)
    _count_on(axes.yaxis)
    _legend(axes, below=32)


def _words_learned(arms: list[Arm], axes: Axes) -> None:
    for arm in arms:
        points = []
        for model in arm.models:
            learned = np.array([word["learned_at"] or math.inf for word in model["words"].values()])
            points += [
                (at["tokens"], np.mean(learned <= at["tokens"])) for at in model["checkpoints"]
            ]
        _band(axes, points, label=arm.name, **arm.look)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _against_tokens(axes, "Share of words learned")


def _band(axes: Axes, points: Iterable[tuple[int, float | None]], **look: Any) -> None:
    """`points` are those of all the seeds. The axis is logarithmic, so it has no place for 0."""
    seeds = defaultdict(list)
    for tokens, value in sorted(points, key=lambda point: point[0]):
        if tokens and value is not None:
            seeds[tokens].append(value)
    low, middle, high = ([of(each) for each in seeds.values()] for of in (min, mean, max))
    axes.fill_between(list(seeds), low, high, color=look["color"], alpha=0.18, linewidth=0)
    axes.plot(list(seeds), middle, markersize=3, **look)


def _against_tokens(axes: Axes, title: str, columns: int = 2, about: str = "") -> None:
    axes.set(title=title, xlabel="tokens trained on", xscale="log")
    _count_on(axes.xaxis)
    axes.grid(axis="y", color="#eceff2")
    _legend(axes, below=32, columns=columns, about=about)


def _count_on(axis: Any) -> None:
    """Labels such as 30k. A short logarithmic axis gets more than its powers of ten."""
    low, high = axis.get_view_interval()
    steps = (1,) if high > 300 * low else (1, 3) if high > 20 * low else (1, 2, 5)
    axis.set(major_locator=LogLocator(subs=steps), major_formatter=EngFormatter(sep=""))
    axis.set_minor_formatter(NullFormatter())


def _legend(axes: Axes, below: int, columns: int = 2, about: str = "") -> None:
    """`below` the axes by so many points, where it hides no data."""
    labels = axes.get_legend_handles_labels()[1]
    axes.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=below / 8,
        fontsize=8,
        title=about,
        title_fontsize=8,
        ncols=columns if max(map(len, labels), default=0) <= 16 else 1,
        columnspacing=1,
        frameon=False,
    )
