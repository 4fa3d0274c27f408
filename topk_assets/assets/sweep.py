"""The body of `sweep`."""

import dagster as dg

from topk_assets.assets.bodies import Outcome
from topk_assets.stages.build import Build


def sweep(context: dg.AssetExecutionContext, build: Build) -> Outcome:
    raise NotImplementedError
