"""What to change when no training story is kept."""

from collections.abc import Mapping

from topk_assets.recipe import VocabularySpec
from topk_assets.selection.documents import describe_drops, dropped_by_reason
from topk_assets.selection.drops import describe_symbols

_COLUMN = "Check that the source's `column` (--column) is the one with the stories."
_ADVICE = {
    "empty": _COLUMN,
    "no_words": f"{_COLUMN} For another script than Latin, use --no-vocabulary.",
    "reserved_token": (
        "The texts hold <|endoftext|> or placeholders already. If that token divides stories, give "
        "them as a text file. If they have been rewritten before, use --no-vocabulary."
    ),
    "invalid": "Use `rules: careful`, which can rewrite any word.",
    "too_short": "Lower `clean.min_chars`, or the source's own `min_chars`.",
    "too_long": "Raise `clean.max_chars`, or the source's own `max_chars`.",
    "language": "Check `clean.language`, or leave it out.",
    "near_duplicate": "Raise `clean.near_duplicates`, or leave it out.",
    "near_validation": "The training stories copy the held-out ones. Hold out other stories.",
    "in_validation": "The training stories copy the held-out ones. Hold out other stories.",
    "avoided": "Check that `clean.decontaminate` does not name the source itself.",
    "too_many_placeholders": "Lower `vocabulary.max_unk`, or train a tokenizer for these stories.",
}


def why_nothing_is_kept(counts: Mapping[str, int], spec: VocabularySpec | None) -> str:
    """Every row is accounted for, and the advice is about the commonest reason."""
    read, held_out, drops = counts["read"], counts["kept_validation"], dropped_by_reason(counts)
    facts = f"Of {read:,} rows, {read - held_out:,} were dropped ({describe_drops(counts)})"
    facts += f" and {held_out:,} went to validation." if held_out else "."
    if not read:
        return "The source has no rows.\nCheck its `path`, `split` and `rows`."
    if held_out > max(drops.values()):
        return f"{facts}\nLower `val_frac` (--val-frac), or read more stories."
    return f"{facts}\n{_advice(max(drops, key=drops.__getitem__), counts, spec)}"


def _advice(reason: str, counts: Mapping[str, int], spec: VocabularySpec | None) -> str:
    if reason == "symbol":
        return (
            f"The symbols that dropped most are {describe_symbols(counts)}. Allow them with "
            "`vocabulary.symbols` (--symbols), or keep every word with --no-vocabulary."
        )
    if reason in ("too_many_unk", "no_passage") and spec:
        cap = "max_unk" if spec.max_unk_share is None else "max_unk_share"
        last = "read more stories" if spec.keep == "stories" else "lower vocabulary.min_words"
        more_words = "" if spec.lexicon else f"vocabulary.k (--k, now {spec.k}) or "
        return (
            f"Raise {more_words}vocabulary.{cap} (--{cap.replace('_', '-')}, "
            f"now {getattr(spec, cap)}), or {last}."
        )
    if reason.startswith("filter_"):
        return f"Loosen the source's filter on `{reason.removeprefix('filter_')}`."
    return _ADVICE.get(reason, "Check the source's `column` and `format`, and `clean`.")
