"""An adapter stands for a known corpus: defaults for a source's keys, and filters of its own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from topk_assets.recipe.filters import Filter

Keys = Mapping[str, Any]  # all those of one source


@dataclass(frozen=True)
class Adapter:
    keys: Mapping[str, Any]  # defaults for keys that every source has
    options: Mapping[str, Any] = field(default_factory=dict)  # its own keys, with their defaults
    filters: Callable[[Keys], list[Filter]] = lambda source: []
    list_lazily: bool = False  # too many files to list before the first is read

    @property
    def defaults(self) -> dict[str, Any]:
        return {"seed": 0, **self.keys, **self.options}


def _at_least(column: str, least: float | None) -> list[Filter]:
    return [] if least is None else [Filter(column=column, min=least)]


def _in_english(source: Keys) -> list[Filter]:
    if source["min_lang_score"] is None:
        return []
    return [
        Filter(column="language", equals="en"),
        Filter(column="language_score", min=source["min_lang_score"]),
    ]


def _finemath_filters(source: Keys) -> list[Filter]:
    folder = source["prefix"] or source["config"] or ""
    if "infiwebmath" in folder and source["min_lang_score"] is not None:
        raise ValueError(
            f"{folder} has no `language` or `language_score` column to filter by. "
            "Set `min_lang_score: null`."
        )
    return _in_english(source)


_SMOLLM = "HuggingFaceTB/smollm-corpus"
_DCLM_FOLDER = (
    "filtered/OH_eli5_vs_rw_v2_bigram_200k_train/"
    "fasttext_openhermes_reddit_eli5_vs_rw_v2_bigram_200k_train/processed_data"
)

ADAPTERS = {
    "fineweb_edu": Adapter(
        {"path": _SMOLLM, "prefix": "fineweb-edu-dedup"},
        {"min_edu_score": 3},
        lambda source: _at_least("metadata.score", source["min_edu_score"]),
    ),
    "dclm": Adapter(
        {
            "path": "mlfoundations/dclm-baseline-1.0-parquet",
            "prefix": _DCLM_FOLDER,
            "max_shards": 200,
        },
        {"min_fasttext": 0, "min_lang_score": 0.9},
        lambda source: _at_least("fasttext_score", source["min_fasttext"]) + _in_english(source),
        list_lazily=True,
    ),
    "cosmopedia": Adapter({"path": _SMOLLM, "prefix": "cosmopedia-v2"}),
    "finemath": Adapter(
        {"path": "HuggingFaceTB/finemath", "prefix": "finemath-4plus"},
        {"min_lang_score": 0.9},
        _finemath_filters,
    ),
    "wikipedia": Adapter(
        {"path": "wikimedia/wikipedia", "prefix": "20231101.en", "title_column": "title"},
        filters=lambda source: [
            Filter(
                column=source["title_column"] or "title",
                not_starting_with=("List of", "Lists of", "Index of"),
            ),
            Filter(min_chars=2000 if source["min_chars"] is None else source["min_chars"]),
        ],
    ),
    "stackexchange": Adapter(
        {"path": "HuggingFaceTB/stackexchange_2025_md", "column": "ThreadText"},
        {"sites": None, "shard_offset": 0, "shards_per_site": 1, "min_score": 1, "min_answers": 1},
        lambda source: (
            _at_least("Score", source["min_score"])
            + _at_least("AnswerCount", source["min_answers"])
        ),
    ),
    "code_python": Adapter(
        {"code": True},
        {"min_score": 3, "min_bytes": 200},
        lambda source: (
            _at_least("score", source["min_score"]) + _at_least("length_bytes", source["min_bytes"])
        ),
    ),
}
OPTIONS = {option for adapter in ADAPTERS.values() for option in adapter.options}


def check_options(name: str | None, given: list[str]) -> None:
    valid = ADAPTERS[name].options if name else {}
    for key in given:
        if key not in valid:
            owners = " and ".join(owner for owner in ADAPTERS if key in ADAPTERS[owner].options)
            own = f"The options of {name} are: {', '.join(valid) or 'none'}." if name else ""
            raise ValueError(
                f"`{key}` is an option of {owners}. {own or 'Set `adapter`.'} "
                "`filters` can test any column."
            )
