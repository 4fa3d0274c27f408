"""Intervals and comparisons, on simulated scores."""

import numpy as np
import pytest

pytest.importorskip("scipy", reason="needs the models extra: run `make readers`")

from topk_assets.models.intervals import Measure, mean_of_shares, over_seeds, share_of
from topk_assets.models.verdict import _finding, compare


def simulated(draw, seeds, of_seeds, of_items, lead=0.0):
    """Arms differ on single seeds and items, but over all of them only by the first's `lead`."""
    strata = np.repeat([0, 1], [12, 48])
    hardness, arms = draw.normal(size=60), {}
    for name, spread in zip("abc", of_seeds, strict=False):
        own = draw.normal(0, of_items, 60) + draw.normal(0, spread, (seeds, 1))
        arms[name] = hardness + own + draw.normal(0, 0.2, (seeds, 60)) + lead * (name == "a")
    right = {name: (values > 0) * 1.0 for name, values in arms.items()}
    return {
        "loss": Measure(
            {name: -each for name, each in arms.items()}, np.full(60, 1 / 60), 0 * strata
        ),
        "pairs": Measure(right, 0.5 / np.bincount(strata)[strata], strata),
    }


@pytest.mark.parametrize(
    ("seeds", "of_seeds", "of_items"),
    [(2, (1, 0.1), 0), (3, (0.5, 0.5, 0.5), 0.3), (10, (0, 0), 1)],
    ids=["one arm's seeds vary", "three arms", "only items vary"],
)
def test_without_a_true_difference_one_is_claimed_at_most_once_in_twenty(seeds, of_seeds, of_items):
    draw = np.random.default_rng(0)
    studies = [compare(simulated(draw, seeds, of_seeds, of_items)) for _ in range(400)]
    assert np.mean([any(each["better"] for each in study) for study in studies]) <= 0.05


def test_a_true_difference_is_found_but_never_from_one_seed():
    draw = np.random.default_rng(0)
    loss, pairs = compare(simulated(draw, 5, (0.1, 0.1), 0.1, lead=1.5))
    assert loss["better"] == pairs["better"] == "a"
    assert loss["interval"][0] < -1.5 < loss["interval"][1] < 0 < pairs["interval"][0]
    alone = compare(simulated(draw, 1, (0.1, 0.1), 0.1, lead=1.5))
    assert {(each["better"], each["interval"]) for each in alone} == {(None, None)}


def test_more_arms_widen_each_interval():
    three = simulated(np.random.default_rng(0), 3, (0.5, 0.5, 0.5), 0.3)["loss"]
    two = three._replace(arms={name: three.arms[name] for name in "ab"})
    narrow, wide = (np.ptp(compare({"loss": each})[0]["interval"]) for each in (two, three))
    assert wide > 1.5 * narrow


@pytest.mark.parametrize(("margin", "needed"), [(0.25, "25.0"), (4.39, "more seeds")])
def test_no_difference_over_100_points_is_asked_for(margin, needed):
    two = {"first": "a", "second": "b", "measure": "pairs", "better": None}
    finding = _finding(two | {"difference": 0.07, "interval": [0.07 - margin, 0.07 + margin]})
    assert finding.endswith(f"7.0 points apart, and it would take {needed})")


def share(right, count):
    return share_of(np.arange(count) < right)


def test_the_headline_is_the_mean_over_paradigms():
    assert share(8, 10)["interval"] == pytest.approx([0.4902, 0.9433], abs=1e-4)  # Wilson's
    assert mean_of_shares([share(10, 10), share(500, 1000)])["accuracy"] == 0.75


def test_a_paradigms_interval_covers_its_seeds():
    low, high = over_seeds([share(right, 134) for right in (66, 103, 107)])["interval"]
    assert low < 66 / 134 and high > 107 / 134
    assert over_seeds([share(66, 134)])["interval"] is None
