"""The weighted sample of a mix, from which its lexicon and tokenizer are learnt."""

import logging
import math
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from topk_assets.errors import TopkError
from topk_assets.stages.build import Build
from topk_assets.stages.candidates import seen_in
from topk_assets.stages.mix.quota import Taking
from topk_assets.stages.rewriting import Rewriting
from topk_assets.stages.summary import describe_drops
from topk_assets.text.columns import Array, Texts
from topk_assets.text.split import SPLITS

log = logging.getLogger(__name__)

_SAMPLE_BYTES_A_TOKEN = 2  # fewer than a token holds, so a sample reads no more than its quota will
_LEAST_SAMPLE_CAP = 100_000  # bytes of one file, so that long documents still fit


def weighted_sample(build: Build, *, rewrite: bool) -> dict[str, list[Path]]:
    """Story files by split, to which each source gives its share of the bytes."""
    recipe, folder = build.recipe, build.store.scratch()
    size = min(recipe.sample_bytes, _SAMPLE_BYTES_A_TOKEN * (recipe.total_tokens or math.inf))
    seen, kept, drops = seen_in(build, []) if recipe.clean.deduplicate else None, 0, []
    for source in build.plan.inputs.sources:
        quota, spec = size * recipe.share_of(source.spec), source.spec
        cap = (spec.per_shard_cap_tokens or math.inf) * _SAMPLE_BYTES_A_TOKEN
        if recipe.total_tokens:  # shrunk like the quota, so that the sample is of as many files
            cap *= size / (_SAMPLE_BYTES_A_TOKEN * recipe.total_tokens)
        rewriting = Rewriting.of(build, spec, rewrite=rewrite)
        taking = Taking(
            build, source, rewriting, _count_bytes, seen, quota, max(cap, _LEAST_SAMPLE_CAP)
        )
        for files, window in source.splits():
            if not window.held_out:
                taking.take(files, window)
        taking.write(folder)
        kept += taking.counts["kept_train"]
        drops.append(f"{spec.label}: {describe_drops(taking.counts)}")
        log.info(f"sample: {taking.taken:,} bytes of {spec.label}")
    if not kept:
        raise TopkError(
            f"No training story of the mix was kept (dropped in {'; '.join(drops)}).\n"
            "Loosen the setting that drops the most, or raise `per_shard_cap_tokens`."
        )
    return {split: sorted(folder.glob(f"data/{split}-*")) for split in SPLITS}


def _count_bytes(texts: Texts) -> Array:
    return np.asarray(pc.binary_length(texts))
