"""Scores as CSV files with one observation a row, unrounded, for R, pandas or a spreadsheet."""

import csv
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from topk_assets.report.scores import Scores, with_baselines

Row = Mapping[str, Any]


def write_tables(scores: Scores, of_pairs: Sequence[Row], folder: Path) -> None:
    for name, rows in {**_tables(scores), "pairs": of_pairs}.items():
        if rows:
            with (folder / f"{name}.csv").open("x", encoding="utf-8", newline="") as file:
                writer = csv.DictWriter(file, list(rows[0]))
                writer.writeheader()
                writer.writerows({key: _as_text(cell) for key, cell in r.items()} for r in rows)


def _tables(scores: Scores) -> dict[str, list[Row]]:
    tables: dict[str, list[Row]] = defaultdict(list)
    for arm, models in with_baselines(scores).items():
        for model in models:
            who = {"arm": arm, "model": model.get("name", arm), "seed": model.get("seed")}
            tables["scores"].append(who | _measures(model))
            tables["paradigms"] += [who | row for row in _paradigms(scores, model)]
            tables["curves"] += [who | row for row in model.get("curve", ())]
            kept = model.get("checkpoints", ())
            tables["checkpoints"] += [who | _measures(at) for at in kept]
            for word, about in model.get("words", {}).items():
                row = who | {"word": word, "count": about["count"]}
                tables["words"].append(row | {"learned_at": about["learned_at"]})
                for at, loss in zip(kept, about["losses"], strict=True):
                    tables["word_curves"].append(row | {"tokens": at["tokens"], "loss": loss})
    for arm, scored in scores["arms"].items():
        tables["arms"] += [{"arm": arm} | row for row in _paradigms(scores, scored)]
    tables["comparisons"] = list(map(_with_ends, scores["comparisons"]))
    return tables


def _measures(scored: Scores) -> dict[str, Any]:
    losses = {f"loss_{unit}": loss for unit, loss in scored["loss"].items()}
    return {"tokens": scored.get("tokens"), **losses, "pairs_right": scored["pairs"]["accuracy"]}


def _paradigms(scores: Scores, scored: Scores) -> list[dict[str, Any]]:
    mean = {key: scored["pairs"][key] for key in ("accuracy", "count", "interval")}
    return [
        {"paradigm": name, **_with_ends(share), "left_out": scores["pairs"]["left_out"].get(name)}
        for name, share in [*scored["pairs"]["paradigms"].items(), ("(mean)", mean)]
    ]


def _with_ends(row: Row) -> dict[str, Any]:
    low, high = row["interval"] or (None, None)
    return {key: row[key] for key in row if key != "interval"} | {"low": low, "high": high}


def _as_text(cell: object) -> object:
    """A spreadsheet would run it as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
