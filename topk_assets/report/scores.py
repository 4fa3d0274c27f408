"""Scores as tables: one row for each dataset, with its models' mean and their range over seeds."""

import math
from collections.abc import Mapping, Sequence
from statistics import mean, median_high
from typing import Any

from topk_assets.engine.markdown import aligned, code_span, table

Scores = Mapping[str, Any]  # as scores.json has them

LOSS, PAIRS = "loss", "pairs"  # the measures on which arms are compared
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


def with_baselines(scores: Scores) -> dict[str, list[Scores]]:
    baselines = {f"({name})": [each] for name, each in scores["baselines"].items()}
    return by_dataset(scores) | baselines


def learned_at(seeds: Sequence[Scores], word: str) -> float:
    """The median of the tokens that the seeds took, or infinity."""
    return median_high(m["words"].get(word, {}).get("learned_at") or math.inf for m in seeds)


def cells(scores: Scores) -> list[list[str]]:
    """The head, then a row for each dataset and baseline."""
    rows = [["trained on", "seeds", *(f"loss a {unit}" for unit in _LOSSES), "pairs right"]]
    for name, models in with_baselines(scores).items():
        losses = [
            _spread([model["loss"][f"per_{unit}"] for model in models], form)
            for unit, form in _LOSSES.items()
        ]
        right = _spread([model["pairs"]["accuracy"] for model in models], ".1%")
        rows.append([name, str(len(models)) if "name" in models[0] else "", *losses, right])
    return rows


def paradigm_cells(scores: Scores) -> list[list[str]]:
    """Each arm's mean over its seeds, beside the baselines. A star marks what the mean lacks."""
    groups, first = with_baselines(scores), scores["models"][0]["pairs"]
    rows, left_out = [["paradigm", "pairs", *groups]], scores["pairs"]["left_out"]
    for name in [*(scores["pairs"]["in_files"] or first["paradigms"]), None]:
        count = (first["paradigms"].get(name, {}) if name else first).get("count", 0)
        row = [f"{name}*" if name in left_out else name or "mean", f"{count:,}"]
        for arm, models in groups.items():
            row.append(_share(name, models, scores["arms"].get(arm)) if count else "")
        rows.append(row)
    return rows


def comparison_cells(scores: Scores) -> list[list[str]]:
    """A difference is the first arm's score less the second's."""
    rows = [["measure", "first", "second", "difference", "95% interval", "better"]]
    for each in scores["comparisons"]:
        measure = each["measure"]
        title = "loss a byte" if measure == LOSS else "pairs, in points"
        ends = " to ".join(amount(end, measure) for end in each["interval"] or ())
        better = each["better"] or ("cannot be told" if ends else "no verdict")
        difference = amount(each["difference"], measure)
        rows.append([title, each["first"], each["second"], difference, ends, better])
    return rows


def word_cells(scores: Scores) -> list[list[str]]:
    """The tokens at which each word is learned, as the seeds' median. The commonest is first."""
    arms = {name: [m for m in ms if m.get("words")] for name, ms in by_dataset(scores).items()}
    arms = {name: seeds for name, seeds in arms.items() if seeds}
    rows = [["word", "uses", *arms]]
    first: Scores = next((seeds[0]["words"] for seeds in arms.values()), {})
    for word, about in first.items():
        medians = (learned_at(seeds, word) for seeds in arms.values())
        learned = (f"{tokens:,}" if tokens < math.inf else "not yet" for tokens in medians)
        rows.append([word, f"{about['count']:,}", *learned])
    return rows


def checkpoint_cells(scores: Scores) -> list[list[str]]:
    rows = [["trained on", "tokens", "loss a byte", "pairs right"]]
    for name, models in by_dataset(scores).items():
        kept = [at for m in models if len(m["checkpoints"]) > 1 for at in m["checkpoints"]]
        for tokens in sorted({at["tokens"] for at in kept}):
            seeds = [at for at in kept if at["tokens"] == tokens]
            loss = _spread([at["loss"]["per_byte"] for at in seeds], ".3f")
            right = _spread([at["pairs"]["accuracy"] for at in seeds], ".1%")
            rows.append([name, f"{tokens:,}", loss, right])
    return rows


def amount(difference: float, measure: str) -> str:
    """In nats a byte, or in percentage points."""
    return f"{difference:.3f}" if measure == LOSS else f"{100 * difference:.1f}"


def notes(scores: Scores) -> list[str]:
    text, pairs = scores["text"], scores["pairs"]
    origin = "were made from those stories"
    if pairs["in_files"]:
        origin = f"are among those of the files' {sum(pairs['in_files'].values()):,} that fit"
    lines = [
        f"Losses are in nats, on {text['stories']:,} validation stories "
        f"(text {text['fingerprint']}). Placeholders count only in their own column.",
        "A loss can be compared only with one on the same text, so not with another k's own.",
        f"The {pairs['scored']:,} pairs {origin} (pairs {pairs['fingerprint']}).",
    ]
    if len({model["tokenizer"] for model in scores["models"]}) > 1:
        lines.insert(2, "These models have different tokenizers, so ignore the loss a token.")
    lines.append(
        "Pairs right is the mean over paradigms. Each is balanced so that word frequency alone "
        "scores 50%, and a tie is half right."
    )
    for reason in sorted(set(pairs["left_out"].values())):
        names = ", ".join(name for name, own in pairs["left_out"].items() if own == reason)
        lines.append(f"* Not balanced and not in the mean, since {reason}: {names}.")
    return [
        *lines,
        "Round brackets hold the range over seeds, and square ones a 95% interval over seeds and "
        "pairs. The intervals of the differences hold all at once.",
    ]


def as_lines(scores: Scores) -> list[str]:
    lines = [*scores["verdict"], ""]
    words = word_cells(scores)
    some_words = words[:1] + [words[2**power] for power in range((len(words) - 1).bit_length())]
    tables = cells(scores), comparison_cells(scores), paradigm_cells(scores)
    for rows in *tables, checkpoint_cells(scores):
        if len(rows) > 1:
            lines += [*aligned(rows), ""]
    if len(words) > 1:
        title = f"Tokens at which some of the {len(words) - 1:,} words are learned:"
        lines += [title, *aligned(some_words), ""]
    return lines + notes(scores)


def as_markdown(rows: list[list[str]]) -> str:
    head, *body = ([code_span(c.replace("|", "¦")) if c else c for c in row] for row in rows)
    return table(head, body)


def _spread(values: Sequence[Any], form: str) -> str:
    if None in values:
        return ""
    ends = f" ({min(values):{form}} to {max(values):{form}})" if len(values) > 1 else ""
    return f"{mean(values):{form}}{ends}"


def _share(paradigm: str | None, models: Sequence[Scores], arm: Scores | None) -> str:
    def part(scored: Scores) -> Any:
        return scored["pairs"]["paradigms"][paradigm] if paradigm else scored["pairs"]

    if not (arm and part(arm)["interval"]):
        return _spread([part(model)["accuracy"] for model in models], ".1%")
    low, high = (100 * end for end in part(arm)["interval"])
    return f"{part(arm)['accuracy']:.1%} [{low:.1f}, {high:.1f}]"
