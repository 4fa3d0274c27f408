"""Which arm is better: every comparison with its interval, and all of it in plain sentences."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any

from topk_assets.models.intervals import ALPHA, Measure
from topk_assets.report.scores import LOSS, PAIRS, Scores, amount, by_dataset

_FEWEST_STORIES = 200


def compare(measures: Mapping[str, Measure]) -> list[dict[str, Any]]:
    """Every two arms, on each measure. By Bonferroni, all the intervals hold at once."""
    wanted = [(name, *two) for name, m in measures.items() for two in combinations(m.arms, 2)]
    comparisons = []
    for name, first, second in wanted:
        difference = measures[name].difference(first, second)
        margin = measures[name].margin(first, second, ALPHA / len(wanted))
        better = None
        if margin is not None and abs(difference) > margin:
            better = first if (difference < 0) == (name == LOSS) else second
        comparisons.append(
            {
                "first": first,
                "second": second,
                "measure": name,
                "difference": difference,
                "interval": None if margin is None else [difference - margin, difference + margin],
                "better": better,
            }
        )
    return comparisons


def verdict(scores: Scores) -> list[str]:
    """A sentence for each measure, and then the cautions."""
    arms, sentences = by_dataset(scores), []
    alone = [name for name, models in arms.items() if len({m.get("seed") for m in models}) < 2]
    if len(arms) == 1:
        sentences.append("There is only one arm, so nothing is compared.")
    elif alone:
        sentences.append(
            f"With one seed, there is no verdict on {_listed(alone)}. Train 3 or more."
        )
    for measure, title in (LOSS, "Loss"), (PAIRS, "Minimal pairs"):
        own = [c for c in scores["comparisons"] if c["measure"] == measure and c["interval"]]
        if own:
            sentences.append(f"{title}: {'; '.join(map(_finding, own))}.")
        if measure == LOSS and len(arms) > 1:
            sentences.append(_whose_text(scores["text"]["dataset"], arms))
    return [*sentences, *_cautions(scores, arms)]


def _finding(comparison: Scores) -> str:
    first, second, measure = (comparison[key] for key in ("first", "second", "measure"))
    gap, better = abs(comparison["difference"]), comparison["better"]
    margin = comparison["interval"][1] - comparison["difference"]
    unit = "nats a byte" if measure == LOSS else "points"
    if not better:
        needed = "more seeds" if measure == PAIRS and margin >= 1 else amount(margin, measure)
        return (
            f"no difference can be told between {first} and {second} (they are "
            f"{amount(gap, measure)} {unit} apart, and it would take {needed})"
        )
    return (
        f"{better} is better than {second if better == first else first} by {amount(gap, measure)} "
        f"{unit} ({amount(gap - margin, measure)} to {amount(gap + margin, measure)})"
    )


def _whose_text(dataset: str, arms: Mapping[str, Sequence[Scores]]) -> str:
    own = [name for name, models in arms.items() if models[0]["dataset"] == dataset]
    favored = _listed(own) if own else "the arm whose data is most like it"
    return f"The text comes from {dataset}, so the loss favors {favored}."


def _cautions(scores: Scores, arms: Mapping[str, Sequence[Scores]]) -> Iterator[str]:
    text, bigram = scores["text"], scores["baselines"]["bigram"]
    if text["unchecked"]:
        yield (
            f"It cannot be known whether {_listed(text['unchecked'])} trained on this text. "
            "If so, the scores are too good."
        )
    if text["trained_on"]:
        yield (
            f"{text['trained_on']:,} validation stories are left out: a model trained on them, "
            "or on near copies."
        )
    for part, key, sign, title in ("loss", "per_byte", 1, "loss"), (PAIRS, "accuracy", -1, "pairs"):
        if bigram[part][key] is None:
            yield "No paradigm has enough balanced pairs, so there is no mean over paradigms."
            continue
        means = {name: fmean(m[part][key] for m in models) for name, models in arms.items()}
        behind = [name for name, mean in means.items() if sign * (mean - bigram[part][key]) > 0]
        if behind:
            yield f"On {title}, a bigram model is ahead of {_listed(behind)}."
    if text["stories"] < _FEWEST_STORIES:
        yield (
            f"The validation text is small: {text['stories']:,} stories, where {_FEWEST_STORIES} "
            "or more are advised. A higher val_frac gives more."
        )
    if len({(m["size"], m["tokens"]) for m in scores["models"] if "size" in m}) > 1:
        yield "The models differ in size or in tokens trained on, and not only in their data."


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
