"""95% intervals over items and seeds.

A difference between arms varies with each arm's seeds and with the items of each stratum, and each
of those variances is estimated from its own few values. Each is scaled by Student's t for its own
degrees of freedom, and the squares are added. That keeps the level whatever the variances are,
which Welch's pooled degrees of freedom do not promise for two or three seeds.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from topk_assets.engine.texts import Array

ALPHA = 0.05

Share = Mapping[str, Any]  # its `accuracy`, `count` and `interval`


def share_of(right: Array) -> dict[str, Any]:
    """With Wilson's interval. Half a point is rounded outwards."""
    count, total = len(right), float(right.sum())
    low, high = (
        stats.binomtest(whole, count).proportion_ci(1 - ALPHA, "wilson")
        for whole in (math.floor(total), math.ceil(total))
    )
    return {"accuracy": total / count, "count": count, "interval": [low.low, high.high]}


def mean_of_shares(shares: Sequence[Share]) -> dict[str, Any]:
    """Of different items, so their distances to each end of an interval add as squares."""
    if not shares:
        return {"accuracy": None, "count": 0, "interval": None}
    mean, count = fmean(s["accuracy"] for s in shares), sum(s["count"] for s in shares)
    below, above = (
        math.hypot(*(s["interval"][end] - s["accuracy"] for s in shares)) / len(shares)
        for end in (0, 1)
    )
    return {"accuracy": mean, "count": count, "interval": [mean - below, mean + above]}


def over_seeds(shares: Sequence[Share]) -> dict[str, Any]:
    """Of the same items. One seed says nothing about the others, so it has no interval."""
    values = [share["accuracy"] for share in shares]
    if len(shares) < 2 or None in values:
        return {**shares[0], "interval": None}
    mean, of_seeds = fmean(values), _margin_of_mean(values, ALPHA)
    below, above = (
        math.hypot(of_seeds, fmean(share["interval"][end] for share in shares) - mean)
        for end in (0, 1)
    )
    interval = [max(mean - below, 0), min(mean + above, 1)]
    return {"accuracy": mean, "count": shares[0]["count"], "interval": interval}


class Measure(NamedTuple):
    """A weighted mean over items."""

    arms: Mapping[str, Array]  # a row for each seed, and a column for each item
    weights: Array  # they add up to 1
    strata: Array  # items are drawn within each, as pairs are within a paradigm

    def difference(self, first: str, second: str) -> float:
        return float(self._by_item(first, second) @ self.weights)

    def margin(self, first: str, second: str, alpha: float) -> float | None:
        """Half the width of the difference's interval. None for one seed, or one item."""
        arms, by_item = (self.arms[first], self.arms[second]), self._by_item(first, second)
        strata = [self.strata == each for each in np.unique(self.strata)]
        if min(*map(len, arms), *map(np.sum, strata)) < 2:
            return None
        margins = [_margin_of_mean(arm @ self.weights, alpha) for arm in arms]
        for is_in in strata:
            own, weights = by_item[is_in], self.weights[is_in]
            residuals = (own - np.average(own, weights=weights)) * weights * len(own)
            margins.append(_margin_of_mean(residuals, alpha))
        return math.hypot(*margins)

    def _by_item(self, first: str, second: str) -> Array:
        return np.asarray(self.arms[first].mean(axis=0) - self.arms[second].mean(axis=0))


def _margin_of_mean(values: Sequence[float] | Array, alpha: float) -> float:
    error = np.std(values, ddof=1) / math.sqrt(len(values))
    return float(stats.t.isf(alpha / 2, len(values) - 1) * error)
