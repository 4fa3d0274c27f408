"""`report`: one HTML page about a build, or about the arms of a study side by side.

Its counts are exact, from the manifests. The rest is from samples of a bounded size.
"""

import operator
from collections.abc import Sequence
from dataclasses import astuple
from functools import partial, reduce
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import yaml

from topk_assets.assets.lexicon import LexiconStep
from topk_assets.assets.report_samples import (
    SourceSample,
    bounds_on_reading,
    choose_examples,
    count_edits,
    sample_kept,
    sample_source,
    tokenizer_fit,
)
from topk_assets.assets.scores import ScoresStep
from topk_assets.assets.stories import Stories, StoryFiles, add_up, rows_in
from topk_assets.assets.study import Study
from topk_assets.assets.tokenizer import TokenizerStep
from topk_assets.engine.graph import Build, Markdown, Metadata, Role, Step
from topk_assets.engine.manifest import Draft, seal
from topk_assets.engine.markdown import png
from topk_assets.recipe import Recipe, VocabularySpec
from topk_assets.recipe.shown import shared_settings
from topk_assets.report.findings import (
    PAGE,
    Coverage,
    Drop,
    Findings,
    PassageTotals,
    RetellingTotals,
    Shortfall,
    SourceFindings,
    WordTotals,
)
from topk_assets.report.scores import Scores
from topk_assets.stories.documents import describe_passages, describe_symbols, dropped_by_reason
from topk_assets.stories.retelling.verdicts import FAILURES
from topk_assets.vocabulary.lexicon import Census, Lexicon
from topk_assets.vocabulary.rewriter import RULE_SETS

PLOT, NOTEBOOK = "report/overview.png", "report/page.ipynb"
DIGEST = "report/findings.md"

_OF_SCORES = "report/models/"
_KS = (30, 100, 200, 300, 500, 1000, 2000, 5000)
_LOCATION = "topk_assets.definitions"  # as workspace.yaml has it


class PageStep(Step):
    """The report of one build or of a study."""

    name = "report"
    group = "insight"
    role = Role.ON_REQUEST

    def __init__(self, inputs: Sequence[Step], scores: ScoresStep | None) -> None:
        """The scores are an input only if the recipe asks for models, or it would train some."""
        self.scores = scores if scores and not scores.missing_key else None
        self.inputs = [*inputs, self.scores] if self.scores else inputs
        if self.scores:
            self.description += " It opens with the scores, so it trains any model that is missing."

    def follows(self, made: Sequence[Step]) -> bool:
        return self.scores is not None and (self.scores in made or self.scores.models in made)

    def read_scores(self, build: Build) -> Scores | None:
        return self.scores.read(build) if self.scores else None

    def of_scores(self, build: Build) -> Metadata:
        """The verdict and the curves, for where the page cannot be opened."""
        if not self.scores:
            return {}
        shown = {"verdict": self.scores.verdict(build)}
        for path in build.files([self], _OF_SCORES):
            shown[path.stem] = Markdown(png(f"The plot of {path.stem}", path.read_bytes()))
        return shown

    def write_page(self, build: Build, folder: Path, page: str, in_notebook: str) -> None:
        from topk_assets.report.page import as_notebook  # matplotlib is slow to import
        from topk_assets.report.plots import curves_pngs

        (folder / NOTEBOOK).parent.mkdir()
        (folder / PAGE).write_bytes(page.encode())
        (folder / NOTEBOOK).write_bytes(as_notebook(in_notebook).encode())
        if scores := self.read_scores(build):
            (folder / _OF_SCORES).mkdir()
            for name, image in curves_pngs(scores).items():
                (folder / _OF_SCORES / f"{name}.png").write_bytes(image)

    def summary(self, build: Build) -> list[str]:
        return [f"Report: {build.store_of(self).root / PAGE}"]

    def metadata(self, build: Build) -> Metadata:
        return {"page": link_to(build.path(self, NOTEBOOK)), "path": build.path(self, PAGE)}


class Report(PageStep):
    version = 7
    description = "One HTML page: where the stories went, and how the kept ones differ."
    kinds = ("python", "matplotlib")

    def __init__(
        self,
        recipe: Recipe,
        stories: Stories,
        tokenizer: TokenizerStep,
        scores: ScoresStep | None = None,
    ) -> None:
        super().__init__([stories, tokenizer], scores)
        self.recipe, self.stories, self.tokenizer = recipe, stories, tokenizer
        self.settings = _about_the_stories(shared_settings(recipe))

    def content(self, build: Build) -> object:
        credits = [astuple(source.credit(build)) for source in self.stories.all_sources.sources]
        retellings = self.stories.retellings
        return [*credits, build.facts(retellings)] if retellings else credits

    def make(self, build: Build) -> Draft:
        # matplotlib is slow to import
        from topk_assets.report.page import as_markdown, main_numbers, render_page
        from topk_assets.report.plots import overview_png

        findings, folder = self.gather(build), build.store.scratch()
        page = render_page(findings, self.read_scores(build))
        self.write_page(build, folder, page, page)
        (folder / PLOT).write_bytes(overview_png(findings))
        (folder / DIGEST).write_bytes(as_markdown(findings).encode())
        return seal(folder, main_numbers(findings))

    def metadata(self, build: Build) -> Metadata:
        return {
            **self.of_scores(build),
            "findings": Markdown(build.path(self, DIGEST).read_text("utf-8")),
            "plot": Markdown(png("The report's main plot", build.path(self, PLOT).read_bytes())),
            **super().metadata(build),
        }

    def gather(self, build: Build) -> Findings:
        recipe, stories, lexicon = self.recipe, self.stories, self.stories.lexicon
        parts = [
            list(group) for _, group in groupby(stories.story_steps(build), lambda s: s.source)
        ]
        samples = [sample_source(build, stories, steps) for steps in parts]
        files = list(stories.story_files(build, "train"))
        kept = sample_kept(files)
        settings = _about_the_stories(stories.all_sources.settings())
        totals = build.facts(stories)
        words = WordTotals(*(totals.get(f"words_{what}", 0) for what in WordTotals._fields))
        rewriter = parts[0][0].judge(build).rewriter
        passages = None
        if "passages_train" in totals:
            rows = rows_in(totals)
            passages = PassageTotals(sum(rows.values()), rows["train"], describe_passages(totals))
        return Findings(
            name=recipe.name,
            sources=list(map(partial(self._describe, build), parts, samples)),
            is_mix=recipe.is_mix,
            arm=self.place,
            kept_train=totals["kept_train"],
            passages=passages,
            deduplicated=recipe.clean.deduplicate,
            coverage=_coverage(build, lexicon, samples) if lexicon else None,
            words=words if lexicon else None,
            hidden=kept.hidden if lexicon else None,
            edited=count_edits(files, rewriter) if rewriter else None,
            examples=choose_examples(kept.stories, rewriter) if rewriter else [],
            tokenizer=tokenizer_fit(build, self.tokenizer, kept.stories),
            recipe=yaml.safe_dump(settings, sort_keys=False, allow_unicode=True),
            versions=self._versions(build),
            retellings=self._retellings(build),
        )

    def _retellings(self, build: Build) -> RetellingTotals | None:
        step = self.stories.retellings
        if not step:
            return None
        facts, kept = build.facts(step), build.facts(self.stories)["kept_retold"]
        failures = [Drop(why, facts[why], FAILURES[why]) for why in FAILURES if why in facts]
        return RetellingTotals(facts, kept, failures, step.examples(build))

    def _describe(
        self, build: Build, steps: list[StoryFiles], sample: SourceSample
    ) -> SourceFindings:
        source, totals = steps[0].source, add_up(self.stories.counts_of(build, s) for s in steps)
        credit, meanings = source.credit(build), steps[0].judge(build).reasons
        if symbols := describe_symbols(totals):
            meanings["symbol"] += f" These dropped most: {symbols}."
        drops = [
            Drop(why, count, meanings[why]) for why, count in dropped_by_reason(totals).items()
        ]
        facts = build.facts(steps[0] if self.recipe.is_mix else self.stories)
        in_mix = self.stories.by_source(build).get(source.spec.label, {})
        is_short = in_mix.get("short_by_tokens")
        return SourceFindings(
            label=source.spec.label,
            path=credit.path,
            revision=credit.revision,
            license=credit.license,
            read=totals["read"],
            kept=totals["kept"],
            drops=sorted(drops, key=lambda drop: -drop.stories),
            bounds=list(bounds_on_reading(source.files, facts, self.recipe.limit)),
            share_of_mix=in_mix.get("share_of_mix"),
            wanted_share=in_mix.get("wanted_share"),
            shortfall=Shortfall(in_mix["tokens"], in_mix["wanted_tokens"]) if is_short else None,
            sampled=sample.rows,
            skew=sample.skew,
        )

    def _versions(self, build: Build) -> dict[str, str]:
        """Digests of content, and the versions of the steps that made it."""
        versions = {
            f"{path.name}, SHA-256": sha256[:32]
            for path, sha256 in build.files([self.tokenizer]).items()
            if path.stem in ("lexicon", "tokenizer")
        }
        if commit := build.facts(self.tokenizer).get("revision"):
            versions["tokenizer's commit"] = commit
        return versions | {f"{step.name} step": str(step.version) for step in self.upstream}


class StudyReport(PageStep):
    version = 2
    description = "One HTML page with the arms side by side, which links to the page of each."

    def __init__(self, study: Study, arms: Sequence[Report], scores: ScoresStep) -> None:
        super().__init__([study, *arms], scores)
        self.study, self.arms, self.settings = study, arms, study.recipe.name
        self.source = study.counts.source

    def content(self, build: Build) -> object:
        return astuple(self.source.credit(build))

    def make(self, build: Build) -> Draft:
        from topk_assets.report.page import render_study  # matplotlib is slow to import

        name, folder = self.study.recipe.name, build.store.scratch()
        study, scores = self.study.read(build), self.read_scores(build)
        self.write_page(
            build, folder, *render_study(name, self.source.credit(build), study, scores)
        )
        return seal(folder, {})

    def metadata(self, build: Build) -> Metadata:
        pages = {f"{arm.place}_page": link_to(build.path(arm, NOTEBOOK)) for arm in self.arms}
        return self.of_scores(build) | self.study.metadata(build) | super().metadata(build) | pages


def _about_the_stories(settings: dict[str, Any]) -> dict[str, Any]:
    """Another block length or export does not outdate the report."""
    return {k: v for k, v in settings.items() if k not in ("blocks", "exports", "perturbations")}


def link_to(notebook: Path) -> str:
    """Browsers refuse file:// links from the UI, and its overview shows notebook metadata as a
    bare path. So this links to its notebook viewer, which reads under its own folder only."""
    if not notebook.is_relative_to(Path.cwd()):
        return "Copy `path` into the address bar. The UI opens only files under its working folder."
    # A bare address cannot wrap, and would widen its column until the verdict was cut off.
    query = urlencode({"path": notebook, "repoLocName": _LOCATION})
    return Markdown(f"[Open the page](/notebook?{query})")


def _coverage(build: Build, step: LexiconStep, samples: list[SourceSample]) -> Coverage:
    lexicon, spec = step.read(build), step.spec
    if spec.has_lexicon_file:  # what it says of its coverage is about another corpus
        census = reduce(operator.add, (sample.words for sample in samples))
        covered = _share_covered(census, lexicon, spec)
    else:
        census, covered = step.sample.census(build, spec), lexicon.stats["token_coverage"]
    census, curve = census.without_rare_words(max(*_KS, spec.k)), {}
    for k in sorted(k for k in {*_KS, len(lexicon.lemmas)} if k >= max(len(spec.include), 1)):
        top = RULE_SETS[spec.rules].choose_lexicon(census, spec.model_copy(update={"k": k}), "")
        curve[len(top.lemmas)] = top.stats["token_coverage"]
        if len(top.lemmas) < k:
            break
    return Coverage(curve, len(lexicon.lemmas), covered, bool(spec.lexicon), census.texts)


def _share_covered(census: Census, lexicon: Lexicon, spec: VocabularySpec) -> float:
    find_strays = RULE_SETS[spec.rules](lexicon, spec).find_strays
    uses = {token: sum(counts) for token, counts in census.rows() if token[0].isalpha()}
    inside = sum(count for token, count in uses.items() if not find_strays(token))
    return inside / max(sum(uses.values()), 1)
