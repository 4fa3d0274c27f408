"""The graph of a recipe. Each asset is declared in one file here, beside its work.

    source ─► lexicon ─► stories ─► tokenizer ─► blocks512 ─► model ─► scores ─► report
                 └► retellings ─┘

`blocks.py` is a good one to read first, and `run.py` builds them. Every asset is a `Step` of
`engine/graph.py`, and `definitions/` shows it to Dagster.
"""

from topk_assets.assets import hub
from topk_assets.assets.blocks import Blocks
from topk_assets.assets.draw import DrawStep
from topk_assets.assets.export import Export
from topk_assets.assets.languages import Perturbations, PerturbedBlocks, SentenceBlocks
from topk_assets.assets.lexicon import LexiconStep
from topk_assets.assets.mirror import Mirror, StudyMirror
from topk_assets.assets.mix import MixedStories
from topk_assets.assets.models import Models
from topk_assets.assets.recipe_inputs import AllSources, GivenFiles
from topk_assets.assets.report import Report, StudyReport
from topk_assets.assets.retellings import Retellings
from topk_assets.assets.samples import SourceRows, WeightedSample
from topk_assets.assets.scores import ScoresStep
from topk_assets.assets.source import IdSource, MixedSource, OnlySource
from topk_assets.assets.stories import ShardedStories, Stories
from topk_assets.assets.study import (
    AllBlocks,
    ArmBlocks,
    ArmStories,
    ArmTokenizer,
    Counted,
    Study,
    StudyTokenizer,
    WordCounts,
)
from topk_assets.assets.sweep import Sweep
from topk_assets.assets.tokenizer import TokenizerStep, Tokens
from topk_assets.engine.graph import Role, Step, with_upstream
from topk_assets.recipe import Recipe


def steps(recipe: Recipe) -> list[Step]:
    """Every asset of the recipe, each after those that it depends on. Nothing is opened."""
    if recipe.study:
        every = with_upstream(_study(recipe))
        return [*every, StudyMirror(recipe, every)] if recipe.mirror else every
    every = with_upstream(_from_ids(recipe) if recipe.reads_ids else _from_text(recipe))
    return [*every, Mirror(recipe, every)] if recipe.mirror else every


def _from_text(recipe: Recipe) -> list[Step]:
    stories, tokenizer = _mix(recipe) if recipe.is_mix else _one_source(recipe)
    tokens, guards = Tokens(stories, tokenizer), stories.all_sources.given.guards
    blocks = [Blocks(recipe, tokens, seq_len) for seq_len in recipe.blocks.seq_len]
    languages = _languages(recipe, stories, tokenizer, stories.all_sources)
    scores = ScoresStep(Models(recipe, blocks[:1]))
    return [
        *blocks,
        *languages,
        *(Export(recipe, tokens, format) for format in recipe.exports),
        scores,
        Report(recipe, stories, tokenizer, scores),
        *([Sweep(recipe, stories.sources[0], guards)] if recipe.can_sweep else []),
        hub.repos(recipe, stories.all_sources, stories, tokenizer, [*blocks, *languages]),
    ]


def _one_source(recipe: Recipe) -> tuple[Stories, TokenizerStep]:
    """The source is cut into shards of rows, and the tokenizer learns from their stories."""
    given, source = GivenFiles(recipe), OnlySource(recipe)
    lexicon = LexiconStep(recipe, given, SourceRows(recipe, source)) if recipe.vocabulary else None
    retellings = Retellings(recipe, source, lexicon) if lexicon and recipe.retell else None
    all_sources = AllSources(recipe, [source], given)
    stories = ShardedStories(recipe, all_sources, source, lexicon, retellings)
    return stories, TokenizerStep(recipe, given, lexicon, stories)


def _mix(recipe: Recipe) -> tuple[Stories, TokenizerStep]:
    """Quotas are in tokens, so the tokenizer comes first, and learns from a sample."""
    given, sources = GivenFiles(recipe), [MixedSource(recipe, spec) for spec in recipe.source]
    sample = WeightedSample(recipe, sources)
    lexicon = LexiconStep(recipe, given, sample) if recipe.vocabulary else None
    tokenizer = TokenizerStep(
        recipe, given, lexicon, sample if recipe.tokenizer.is_trained else None
    )
    return MixedStories(recipe, AllSources(recipe, sources, given), sources, tokenizer), tokenizer


def _from_ids(recipe: Recipe) -> list[Step]:
    given, source = GivenFiles(recipe), IdSource(recipe)
    all_sources, tokenizer = (
        AllSources(recipe, [source], given),
        TokenizerStep(recipe, given, None, None),
    )
    blocks = _languages(recipe, source, tokenizer, all_sources) or [
        SentenceBlocks(recipe, all_sources, source, tokenizer, seq_len)
        for seq_len in recipe.blocks.seq_len
    ]
    return [*blocks, hub.repos(recipe, all_sources, None, tokenizer, blocks)]


def _languages(
    recipe: Recipe, corpus: Stories | IdSource, tokenizer: TokenizerStep, all_sources: AllSources
) -> list[Step]:
    if not recipe.perturbations:
        return []
    return [Perturbations(PerturbedBlocks(recipe, all_sources, corpus, tokenizer))]


def _study(recipe: Recipe) -> list[Step]:
    given, source = GivenFiles(recipe), OnlySource(recipe)
    counts, all_sources = WordCounts(recipe, source), AllSources(recipe, [source], given)
    lexicons: dict[str, LexiconStep | None] = dict.fromkeys(recipe.arms)
    for place, arm in recipe.arms.items():
        if arm.vocabulary:
            lexicons[place] = widest = LexiconStep(arm, GivenFiles(arm), Counted(counts))
            widest.place, widest.inputs = place, [counts]
    tokenizer = StudyTokenizer(recipe, given, source, widest)
    draw = DrawStep(recipe, source, tokenizer, lexicons, _arms_retellings(recipe, source, lexicons))
    arms = [
        step for place, arm in recipe.arms.items() for step in _arm(place, arm, all_sources, draw)
    ]
    study = Study(recipe, counts, [step for step in arms if step.role is Role.PRODUCT])
    every_length = [AllBlocks(study, seq_len) for seq_len in recipe.blocks.seq_len]
    scores = ScoresStep(Models(recipe, [blocks[0] for blocks in study.blocks.values()], study))
    sweep = Sweep(recipe, source, given.guards)
    report = StudyReport(study, [step for step in arms if isinstance(step, Report)], scores)
    return [*every_length, *arms, scores, report, sweep]


def _arms_retellings(
    recipe: Recipe, source: OnlySource, lexicons: dict[str, LexiconStep | None]
) -> dict[str, Retellings]:
    """Arms that must hold the same stories retell only those that the first one does."""
    assert recipe.study
    every: dict[str, Retellings] = {}
    for place, lexicon in lexicons.items():
        if lexicon and recipe.retell:
            leader = next(iter(every.values()), None) if recipe.study.match == "stories" else None
            every[place] = Retellings(recipe.arms[place], source, lexicon, leader)
    return every


def _arm(place: str, recipe: Recipe, all_sources: AllSources, draw: DrawStep) -> list[Step]:
    lexicon = draw.lexicons[place]
    stories = ArmStories(recipe, all_sources, draw, lexicon)
    stories.retellings = draw.retellings.get(place)
    tokenizer = ArmTokenizer(recipe, draw.tokenizer, lexicon)
    tokens = Tokens(stories, tokenizer)
    blocks = [ArmBlocks(recipe, tokens, seq_len) for seq_len in recipe.blocks.seq_len]
    ends: list[Step] = [
        *blocks,
        *(Export(recipe, tokens, format) for format in recipe.exports),
        Report(recipe, stories, tokenizer),
        hub.repos(recipe, all_sources, stories, tokenizer, blocks),
    ]
    shared = {draw, *draw.upstream}
    own = [step for step in with_upstream(ends) if step not in shared]
    if recipe.mirror:
        own.append(Mirror(recipe, own))
    for step in own:
        step.place = place
    return own
