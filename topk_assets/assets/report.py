"""The body of `report`."""

import dagster as dg

from topk_assets.assets.bodies import Outcome
from topk_assets.stages.build import Build


def report(context: dg.AssetExecutionContext, build: Build) -> Outcome:
    raise NotImplementedError
