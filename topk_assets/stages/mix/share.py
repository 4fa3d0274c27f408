"""`stories_<source>`: one source's share of a mix."""

import logging
import math
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from topk_assets.sources import Source
from topk_assets.stages.artifacts import share_artifact
from topk_assets.stages.build import Build
from topk_assets.stages.candidates import seen_in
from topk_assets.stages.mix.quota import Taking
from topk_assets.stages.rewriting import Rewriting, beyond
from topk_assets.stages.source import report_choices
from topk_assets.stages.summary import describe_drops
from topk_assets.stages.tokenizer import encoder_for
from topk_assets.store import Draft, Manifest, seal
from topk_assets.text.columns import Array, Texts
from topk_assets.tokenization.encode import Encoder
from topk_assets.tokenization.files import TokenizerFiles
from topk_assets.workers import reused

log = logging.getLogger(__name__)


def build_share(build: Build, label: str) -> Manifest:
    source = build.source(label)
    manifest = build.ensure(share_artifact(source.spec), partial(_compute, build, source))
    facts = manifest.facts
    if facts["short_by_tokens"]:
        log.warning(
            f"{label} ran short: {facts['tokens']:,} of {facts['wanted_tokens']:,} tokens. "
            "No other source makes up for it."
        )
    elif not facts["kept"]:
        log.warning(
            f"{label} gave no story of its {facts['read']:,} (dropped: {describe_drops(facts)})."
        )
    return manifest


def _compute(build: Build, source: Source) -> Draft:
    recipe, spec = build.recipe, source.spec
    rewriting = Rewriting.of(build, spec)
    if recipe.tokenizer.is_trained and recipe.vocabulary and recipe.vocabulary.rules == "careful":
        # The tokenizer reserved enough for the sample. A later story may need more.
        reserved = build.require("tokenizer").facts["placeholders"]
        rewriting = replace(rewriting, unusable=beyond(reserved))
    earlier = takewhile(share_artifact(spec).__ne__, build.plan.story_artifacts)
    seen = seen_in(build, [*earlier]) if recipe.clean.deduplicate else None
    measure = partial(
        _count_tokens,
        build.store.path("tokenizer", "tokenizer"),
        build.require("tokenizer").fingerprint,
    )
    quota, cap = recipe.quota_of(spec), spec.per_shard_cap_tokens
    taking = Taking(build, source, rewriting, measure, seen, quota or math.inf, cap or math.inf)
    for files, window in source.splits():
        taking.take(files, window)
    taking.write(folder := build.store.scratch())
    log.info(f"stories of {spec.label}: {taking.taken:,} tokens in {taking.counts['kept']:,}")
    facts: dict[str, Any] = {
        "revision": source.revision,
        "wanted_tokens": quota,
        "tokens": taking.taken,
        "short_by_tokens": max((quota or 0) - taking.taken, 0),
        "wanted_share": quota and round(recipe.share_of(spec), 6),
        "actual_share": recipe.total_tokens and round(taking.taken / recipe.total_tokens, 6),
        "files_read": len(taking.choices),
        "files_capped": taking.files_capped,
        "detected": report_choices(taking.choices),
    }
    return seal(folder, facts | taking.counts)


@reused
def _encoder_at(folder: Path, fingerprint: str) -> Encoder:
    return encoder_for(TokenizerFiles.read(folder))


def _count_tokens(tokenizer: Path, fingerprint: str, texts: Texts) -> Array:
    """With the end token that follows each."""
    return np.asarray(_encoder_at(tokenizer, fingerprint).encode(texts)[1] + 1)
