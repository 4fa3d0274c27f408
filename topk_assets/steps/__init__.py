"""The graph of a recipe. Each asset is declared in one file here, beside its work."""

from topk_assets.graph import Step, with_upstream
from topk_assets.recipe import Recipe
from topk_assets.steps import hub
from topk_assets.steps.blocks import Blocks
from topk_assets.steps.export import Export
from topk_assets.steps.given import Given
from topk_assets.steps.id_source import IdSource
from topk_assets.steps.languages import Perturbations, PerturbedBlocks, SentenceBlocks
from topk_assets.steps.lexicon import LexiconStep
from topk_assets.steps.mirror import Mirror
from topk_assets.steps.mix import MixedStories
from topk_assets.steps.models import Models, ScoresStep
from topk_assets.steps.origin import Origin
from topk_assets.steps.report.step import Report
from topk_assets.steps.samples import SourceRows, WeightedSample
from topk_assets.steps.shards import ShardedStories
from topk_assets.steps.source import MixedSource, OnlySource
from topk_assets.steps.stories import Stories
from topk_assets.steps.study.graph import study_steps
from topk_assets.steps.sweep.step import Sweep
from topk_assets.steps.tokenizer import TokenizerStep
from topk_assets.steps.tokens import Tokens


def steps(recipe: Recipe) -> list[Step]:
    """Every asset of the recipe, each after those that it depends on. Nothing is opened."""
    if recipe.study:
        return with_upstream(study_steps(recipe))
    every = with_upstream(_from_ids(recipe) if recipe.reads_ids else _from_text(recipe))
    return [*every, Mirror(recipe, every)] if recipe.mirror else every


def _from_text(recipe: Recipe) -> list[Step]:
    stories, tokenizer = _mix(recipe) if recipe.is_mix else _one_source(recipe)
    tokens, guarding = Tokens(stories, tokenizer), stories.origin.given.guarding
    blocks = [Blocks(recipe, tokens, seq_len) for seq_len in recipe.blocks.seq_len]
    languages = _languages(recipe, stories, tokenizer, stories.origin)
    return [
        *blocks,
        *languages,
        *(Export(recipe, tokens, format) for format in recipe.exports),
        Report(recipe, stories, tokenizer),
        ScoresStep(Models(recipe, blocks[:1])),
        *([Sweep(recipe, stories.sources[0], guarding)] if recipe.can_sweep else []),
        hub.repos(recipe, stories.origin, stories, tokenizer, [*blocks, *languages]),
    ]


def _one_source(recipe: Recipe) -> tuple[Stories, TokenizerStep]:
    """The source is cut into shards of rows, and the tokenizer learns from their stories."""
    given, source = Given(recipe), OnlySource(recipe)
    lexicon = LexiconStep(recipe, given, SourceRows(recipe, source)) if recipe.vocabulary else None
    stories = ShardedStories(recipe, Origin(recipe, [source], given), source, lexicon)
    return stories, TokenizerStep(recipe, given, lexicon, stories)


def _mix(recipe: Recipe) -> tuple[Stories, TokenizerStep]:
    """Quotas are in tokens, so the tokenizer comes first, and learns from a sample."""
    given, sources = Given(recipe), [MixedSource(recipe, spec) for spec in recipe.source]
    sample = WeightedSample(recipe, sources)
    lexicon = LexiconStep(recipe, given, sample) if recipe.vocabulary else None
    tokenizer = TokenizerStep(
        recipe, given, lexicon, sample if recipe.tokenizer.is_trained else None
    )
    return MixedStories(recipe, Origin(recipe, sources, given), sources, tokenizer), tokenizer


def _from_ids(recipe: Recipe) -> list[Step]:
    given, source = Given(recipe), IdSource(recipe)
    origin, tokenizer = Origin(recipe, [source], given), TokenizerStep(recipe, given, None, None)
    blocks = _languages(recipe, source, tokenizer, origin) or [
        SentenceBlocks(recipe, origin, source, tokenizer, seq_len)
        for seq_len in recipe.blocks.seq_len
    ]
    return [*blocks, hub.repos(recipe, origin, None, tokenizer, blocks)]


def _languages(
    recipe: Recipe, corpus: Stories | IdSource, tokenizer: TokenizerStep, origin: Origin
) -> list[Step]:
    if not recipe.perturbations:
        return []
    return [Perturbations(PerturbedBlocks(recipe, origin, corpus, tokenizer))]
