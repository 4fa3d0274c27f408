"""The last step of `stories`: totals over all shards, as `stats.json`."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from topk_assets.errors import TopkError
from topk_assets.recipe import VocabularySpec
from topk_assets.stages.artifacts import share_artifact
from topk_assets.stages.build import Build
from topk_assets.store import Draft, Manifest, seal
from topk_assets.text.split import SPLITS

log = logging.getLogger(__name__)

_COUNTS = ("read", "kept", "dropped_", "checked", "outside_vocabulary")
_OF_EACH_SOURCE = (
    "revision",
    "read",
    "kept",
    "wanted_tokens",
    "tokens",
    "short_by_tokens",
    "wanted_share",
)


def build_summary(build: Build) -> Manifest:
    return build.ensure("stories", partial(_compute, build))


def add_up(shards: Iterable[Manifest]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for shard in shards:
        totals.update({name: n for name, n in shard.facts.items() if name.startswith(_COUNTS)})
    return dict(totals)


def k_of(build: Build) -> int | None:
    """A given lexicon has as many lemmas as it has, whatever the recipe's `k`."""
    if not (spec := build.recipe.vocabulary):
        return None
    return int(build.require("lexicon").facts["lemmas"]) if spec.lexicon else spec.k


def dropped_by_reason(facts: Mapping[str, Any]) -> dict[str, int]:
    return {k.removeprefix("dropped_"): n for k, n in facts.items() if k.startswith("dropped_")}


def describe_drops(facts: Mapping[str, Any]) -> str:
    return ", ".join(f"{n:,} {why}" for why, n in dropped_by_reason(facts).items() if n) or "none"


def _compute(build: Build) -> Draft:
    recipe, spec = build.recipe, build.recipe.vocabulary
    totals: dict[str, Any] = add_up(map(build.require, build.plan.story_artifacts))
    if not totals["kept_train"]:
        raise TopkError(
            f"No training story was kept out of {totals['read_train']:,} "
            f"(dropped: {describe_drops(totals)}).\n{_how_to_keep_more(spec)}"
        )
    lexicon = build.require("lexicon").facts if spec else None
    stats = {
        **{s: {"source_stories": totals[f"read_{s}"], "kept": totals[f"kept_{s}"]} for s in SPLITS},
        "k": k_of(build),
        "max_unk": spec and spec.unk_cap,
        "source": recipe.source_label,
        "invalid_dropped": totals["dropped_invalid"],
        "lexicon": lexicon and {name: lexicon[name] for name in ("lemmas", "forms", "names")},
        "rules": spec and spec.rules,
        "max_unk_share": spec and spec.max_unk_share,
        "source_revision": build.plan.revision,
        "dropped": dropped_by_reason(totals),
    }
    if recipe.is_mix:
        stats["sources"] = totals["sources"] = _describe_sources(build)
    folder = build.store.scratch()
    (folder / "stats.json").write_text(json.dumps(stats, indent=1))
    return seal(folder, totals)


def _describe_sources(build: Build) -> dict[str, dict[str, Any]]:
    shares = [(s, build.require(share_artifact(s.spec)).facts) for s in build.plan.inputs.sources]
    total = sum(facts["tokens"] for _, facts in shares)
    return {
        source.spec.label: {
            "source": source.spec.shared_path,
            "license": source.license,
            **{key: facts[key] for key in _OF_EACH_SOURCE},
            "share_of_mix": round(facts["tokens"] / total, 6),
            "dropped": dropped_by_reason(facts),
        }
        for source, facts in shares
    }


def _how_to_keep_more(spec: VocabularySpec | None) -> str:
    if spec is None:
        return "Check the source's `column` and `filters`, `clean` and `val_frac`."
    cap = "max_unk" if spec.max_unk_share is None else "max_unk_share"
    return (
        f"Raise {'' if spec.lexicon else f'vocabulary.k (--k, now {spec.k}) or '}vocabulary.{cap} "
        f"(--{cap.replace('_', '-')}, now {getattr(spec, cap)}), or read more stories."
    )
