"""The steps of a study."""

from topk_assets.graph import Role, Step, with_upstream
from topk_assets.recipe import Recipe
from topk_assets.steps import hub
from topk_assets.steps.export import Export
from topk_assets.steps.given import Given
from topk_assets.steps.lexicon import LexiconStep
from topk_assets.steps.mirror import Mirror
from topk_assets.steps.models import Models, ScoresStep
from topk_assets.steps.origin import Origin
from topk_assets.steps.report.step import Report
from topk_assets.steps.source import OnlySource
from topk_assets.steps.study.arm import ArmBlocks, ArmStories, ArmTokenizer
from topk_assets.steps.study.draw import DrawStep
from topk_assets.steps.study.report import StudyReport
from topk_assets.steps.study.shared import Counted, StudyTokenizer, WordCounts
from topk_assets.steps.study.summary import AllBlocks, Study
from topk_assets.steps.sweep.step import Sweep
from topk_assets.steps.tokens import Tokens


def study_steps(recipe: Recipe) -> list[Step]:
    given, source = Given(recipe), OnlySource(recipe)
    counts, origin = WordCounts(recipe, source), Origin(recipe, [source], given)
    lexicons: dict[str, LexiconStep | None] = dict.fromkeys(recipe.arms)
    for place, arm in recipe.arms.items():
        if arm.vocabulary:
            lexicons[place] = widest = LexiconStep(arm, given, Counted(counts))
            widest.place, widest.inputs = place, [counts]
    draw = DrawStep(recipe, source, StudyTokenizer(recipe, given, source, widest), lexicons)
    arms = [step for place, arm in recipe.arms.items() for step in _arm(place, arm, origin, draw)]
    study = Study(recipe, counts, [step for step in arms if step.role is Role.PRODUCT])
    every_length = [AllBlocks(study, seq_len) for seq_len in recipe.blocks.seq_len]
    scores = ScoresStep(Models(recipe, [blocks[0] for blocks in study.blocks.values()], study))
    sweep = Sweep(recipe, source, given.guarding)
    return [*every_length, *arms, scores, StudyReport(study, scores), sweep]


def _arm(place: str, recipe: Recipe, origin: Origin, draw: DrawStep) -> list[Step]:
    stories = ArmStories(recipe, origin, draw, lexicon := draw.lexicons[place])
    tokenizer = ArmTokenizer(recipe, draw.tokenizer, lexicon)
    tokens = Tokens(stories, tokenizer)
    blocks = [ArmBlocks(recipe, tokens, seq_len) for seq_len in recipe.blocks.seq_len]
    ends: list[Step] = [
        *blocks,
        *(Export(recipe, tokens, format) for format in recipe.exports),
        Report(recipe, stories, tokenizer),
        hub.repos(recipe, origin, stories, tokenizer, blocks),
    ]
    shared = {draw, *draw.upstream}
    own = [step for step in with_upstream(ends) if step not in shared]
    own += [Mirror(recipe, own)] if recipe.mirror else []
    for step in own:
        step.place = place
    return own
