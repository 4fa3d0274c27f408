"""The report's plots. Equal findings give equal bytes, whatever the user's matplotlibrc."""

import io
from functools import partial
from typing import Any, Literal, NamedTuple

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import LogLocator, NullLocator, PercentFormatter, StrMethodFormatter

from topk_assets.report.findings import Coverage, Findings, Skew
from topk_assets.report.score_panels import Panel, score_panels
from topk_assets.report.scores import Scores

_KEPT, _DROPPED, _SOURCE, _INK = "#1f7a8c", "#d9822b", "#c5ccd3", "#22303c"
_STYLE: dict[str, Any] = {
    "svg.hashsalt": "topk",  # or the ids in an SVG are random
    "text.parse_math": False,  # a name with two $ in it stays text
    "font.size": 9,
    "text.color": _INK,
    "axes.edgecolor": _SOURCE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlepad": 10,
    "legend.edgecolor": "white",
    "xtick.color": _SOURCE,
    "xtick.labelcolor": _INK,
    "ytick.color": _SOURCE,
    "ytick.labelcolor": _INK,
}
_NO_STAMPS: dict[str, dict[str, Any]] = {
    "svg": {"Date": None, "Creator": None},
    "png": {"Software": None},
}


class Svgs(NamedTuple):
    """A plot drawn twice, since its text would be too small to read if it shrank to a phone."""

    wide: bytes
    narrow: bytes


def percent(share: float) -> str:
    """Never rounded to none or to all.

    >>> [percent(share) for share in (0, 0.0001, 0.254, 0.9999, 1)]
    ['0%', '<0.1%', '25.4%', '>99.9%', '100%']
    """
    if share in (0, 1):
        return f"{share:.0%}"
    return "<0.1%" if share < 0.001 else ">99.9%" if share > 0.999 else f"{share:.1%}"


def overview_png(findings: Findings) -> bytes:
    """The main plot. Of a mix's sources, the lengths are those of the largest."""
    panels: list[Panel] = [partial(_fates, findings)]
    if findings.coverage:
        panels.append(partial(_coverage, findings.coverage))
    largest = max(findings.sources, key=lambda source: source.share_of_mix or 0)
    of_source = f": {_shortened(largest.label)}" if findings.is_mix else ""
    panels.append(partial(_keep_rate, largest.skew, of_source=of_source))
    return _png(panels)


def fates_svgs(findings: Findings) -> Svgs:
    return _svgs([partial(_fates, findings)], height=0.9 + 0.3 * (len(findings.dropped) + 1))


def coverage_svgs(coverage: Coverage) -> Svgs:
    return _svgs([partial(_coverage, coverage)])


def lengths_svgs(skew: Skew) -> Svgs:
    return _svgs([partial(_lengths, skew), partial(_keep_rate, skew)])


def score_plots(scores: Scores) -> dict[str, str]:
    """SVG text by file name. A plot is left out if the models have nothing for it."""
    return {
        f"{name}.svg": _wide(panels, height).decode()
        for name, (panels, height) in score_panels(scores).items()
    }


def score_svgs(scores: Scores) -> dict[str, Svgs]:
    return {name: _svgs(*plot) for name, plot in score_panels(scores).items()}


def scores_png(scores: Scores) -> bytes:
    """For Dagster's UI."""
    return _png(*score_panels(scores)["scores"])


def curves_pngs(scores: Scores) -> dict[str, bytes]:
    return {name: _png(*plot) for name, plot in score_panels(scores).items() if name != "scores"}


def _png(panels: list[Panel], height: float = 3) -> bytes:
    return _draw(panels, "png", (3.8 * len(panels), height))


def _svgs(panels: list[Panel], height: float = 2.8) -> Svgs:
    return Svgs(
        wide=_wide(panels, height),
        narrow=_draw(panels, "svg", (3.8, height * len(panels)), rows=len(panels)),
    )


def _wide(panels: list[Panel], height: float) -> bytes:
    return _draw(panels, "svg", (9, height))


def _draw(
    panels: list[Panel], kind: Literal["svg", "png"], inches: tuple[float, float], rows: int = 1
) -> bytes:
    image = io.BytesIO()
    with style.context(_STYLE, after_reset=True):
        figure = Figure(inches, layout=ConstrainedLayoutEngine(wspace=0.06, hspace=0.06))
        grid = figure.subplots(rows, len(panels) // rows, squeeze=False)
        for panel, axes in zip(panels, grid.flat, strict=True):
            panel(axes)
        figure.savefig(image, format=kind, dpi=100, metadata=_NO_STAMPS[kind])
    return image.getvalue()


def _shortened(name: str) -> str:
    """A user's long name would leave the plot no room."""
    return name if len(name) <= 16 else f"{name[:15]}…"


def _fates(findings: Findings, axes: Axes) -> None:
    names, counts = zip(("kept", findings.kept), *findings.dropped.most_common(), strict=True)
    colors = [_KEPT] + [_DROPPED] * (len(names) - 1)
    labels = [_shortened(name) for name in names]
    bars = axes.barh(range(len(names)), counts, 0.65, color=colors, tick_label=labels)
    axes.bar_label(bars, [f"{n:,} ({percent(n / findings.read)})" for n in counts], padding=4)
    axes.set(title=f"Of {findings.read:,} stories read", xticks=[], xlim=(0, max(counts) * 1.5))
    axes.spines["bottom"].set_visible(False)
    axes.invert_yaxis()


def _coverage(coverage: Coverage, axes: Axes) -> None:
    axes.plot(list(coverage.curve), list(coverage.curve.values()), ".-", color=_KEPT, clip_on=False)
    point = max(coverage.lemmas, 1), coverage.covered
    axes.plot(*point, "o", color=_DROPPED, markersize=8, clip_on=False)
    axes.axvline(point[0], color=_DROPPED, linewidth=1, linestyle=":")
    label = f"this build: {coverage.lemmas:,}, {percent(coverage.covered)}"
    axes.legend(axes.lines[:2], ["the top k lemmas", label], loc="lower right", framealpha=1)
    axes.set(title="Share of words inside the lexicon", xlabel="k", xscale="log")
    axes.set_ylim(top=1)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_locator=NullLocator())
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(axis="y", color="#eceff2")


def _lengths(skew: Skew, axes: Axes) -> None:
    edges, source, kept = skew.histogram
    axes.stairs(source, edges, fill=True, color=_SOURCE, label="read")
    axes.stairs(kept, edges, color=_KEPT, linewidth=2, label="kept")
    axes.set(title="Share of stories at each length", xlabel="words", xlim=(0, edges[-1]))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend()


def _keep_rate(skew: Skew, axes: Axes, of_source: str = "") -> None:
    bands = skew.bands
    names = [f"{band.shortest:,}–\n{band.longest:,}" for band in bands]
    bars = axes.bar(names, [band.rate for band in bands], 0.65, color=_KEPT)
    axes.bar_label(bars, [percent(band.rate) for band in bands], padding=3)
    axes.set(title=f"Share kept, by length{of_source}", xlabel="words", yticks=[])
    axes.set_ylim(0, 1.15 * max([0.01, *(band.rate for band in bands)]))
    axes.spines["left"].set_visible(False)
