"""Reports of small builds, made without Dagster."""

from topk_assets_tests.helpers import opened


def findings_of(out, **changes):
    with opened(out, **changes) as (build, steps):
        build.ensure(*steps["report"].upstream)
        return steps["report"].gather(build)
