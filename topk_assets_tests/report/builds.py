"""Reports of small builds, made without Dagster."""

from topk_assets.stages.build import open_build
from topk_assets.stages.lexicon import build_lexicon
from topk_assets.stages.mix.share import build_share
from topk_assets.stages.report.page import gather
from topk_assets.stages.source import build_mixed_source, build_source
from topk_assets.stages.stories import build_stories
from topk_assets.stages.summary import build_summary
from topk_assets.stages.tokenizer import build_tokenizer
from topk_assets_tests.helpers import recipe_for


def findings_of(out, **changes):
    recipe = recipe_for(out, **changes)
    with open_build(recipe) as build:
        for source in recipe.source:
            build_mixed_source(build, source.label) if recipe.is_mix else build_source(build)
        if recipe.vocabulary:
            build_lexicon(build)
        if recipe.is_mix:
            build_tokenizer(build)
            for source in recipe.source:
                build_share(build, source.label)
        else:
            build_stories(build, [*build.plan.shards])
            build_tokenizer(build)
        build_summary(build)
        return gather(build)
