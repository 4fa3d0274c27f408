"""Scores as tables: one row for each dataset, with its models' mean and their range over seeds."""

from collections.abc import Mapping, Sequence
from statistics import mean
from typing import Any

from topk_assets.engine.markdown import aligned, code_span, table

Scores = Mapping[str, Any]  # as scores.json has them

_LOSSES = {"token": ".3f", "word": ".3f", "byte": ".3f", "placeholder": ".2f"}


def by_dataset(scores: Scores) -> dict[str, list[Scores]]:
    """Models that differ only in their seeds."""
    alike: dict[object, list[Scores]] = {}
    for model in scores["models"]:
        key = tuple(model.get(each) for each in ("dataset", "data_fingerprint", "size", "tokens"))
        alike.setdefault(key, []).append(model)
    is_clear = len({group[0]["dataset"] for group in alike.values()}) == len(alike)
    return {
        group[0]["dataset"] if is_clear else f"{number}: {group[0]['name']}": group
        for number, group in enumerate(alike.values(), 1)
    }


def cells(scores: Scores) -> list[list[str]]:
    """The head, then a row for each dataset and baseline."""
    rows = [["trained on", "seeds", *(f"loss a {unit}" for unit in _LOSSES), "pairs right"]]
    baselines = {f"({name})": [each] for name, each in scores["baselines"].items()}
    for name, models in (by_dataset(scores) | baselines).items():
        losses = [
            _spread([model["loss"][f"per_{unit}"] for model in models], form)
            for unit, form in _LOSSES.items()
        ]
        right = _spread([model["pairs"]["accuracy"] for model in models], ".1%")
        rows.append([name, "" if name in baselines else str(len(models)), *losses, right])
    return rows


def paradigm_cells(scores: Scores) -> list[list[str]]:
    """For each dataset the mean over its seeds, of the accuracy and of its interval's ends."""
    groups, first = by_dataset(scores), scores["models"][0]["pairs"]
    rows = [["paradigm", "pairs", *groups]]
    for name in [*(scores["pairs"]["in_files"] or first["paradigms"]), None]:
        found = [
            [m["pairs"]["paradigms"].get(name, {}) if name else m["pairs"] for m in models]
            for models in groups.values()
        ]
        count = found[0][0].get("count", 0)
        rows.append([name or "all", f"{count:,}", *(_share(e) if count else "" for e in found)])
    return rows


def notes(scores: Scores) -> list[str]:
    text, pairs = scores["text"], scores["pairs"]
    origin = "were made from those stories"
    if pairs["in_files"]:
        origin = f"are those of the files' {sum(pairs['in_files'].values()):,} that fit the lexicon"
    lines = [
        f"Losses are in nats, on {text['stories']:,} validation stories "
        f"(text {text['fingerprint']}). Placeholders count only in their own column.",
        "A loss can be compared only with one on the same text, so not with another k's own.",
        f"The {pairs['scored']:,} pairs {origin} (pairs {pairs['fingerprint']}). Chance is 50%, "
        "and a tie is wrong.",
        "Round brackets hold the range over seeds, and square ones a 95% interval over pairs.",
    ]
    if len({model["tokenizer"] for model in scores["models"]}) > 1:
        lines.insert(2, "These models have different tokenizers, so ignore the loss a token.")
    return lines


def as_lines(scores: Scores) -> list[str]:
    return [*aligned(cells(scores)), "", *aligned(paradigm_cells(scores)), "", *notes(scores)]


def as_markdown(rows: list[list[str]]) -> str:
    head, *body = ([code_span(c.replace("|", "¦")) if c else c for c in row] for row in rows)
    return table(head, body)


def _spread(values: Sequence[Any], form: str) -> str:
    if None in values:
        return ""
    ends = f" ({min(values):{form}} to {max(values):{form}})" if len(values) > 1 else ""
    return f"{mean(values):{form}}{ends}"


def _share(seeds: Sequence[Scores]) -> str:
    low, high = (100 * mean(each["interval"][end] for each in seeds) for end in (0, 1))
    return f"{mean(each['accuracy'] for each in seeds):.1%} [{low:.1f}, {high:.1f}]"
