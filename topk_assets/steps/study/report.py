"""`report` in a study: the arms side by side on one page, with their scores if there are any."""

from topk_assets.graph import Build, Metadata
from topk_assets.report import scores
from topk_assets.report.study import cells
from topk_assets.steps.models import ScoresStep
from topk_assets.steps.report.step import PageStep
from topk_assets.steps.study.summary import Study
from topk_assets.store import Draft, seal


class StudyReport(PageStep):
    description = "One HTML page with the arms side by side."

    def __init__(self, study: Study, scores: ScoresStep) -> None:
        self.study, self.inputs, self.settings = study, [study], study.recipe.name
        self.scores = scores

    def content(self, build: Build) -> str | None:
        return build.fingerprint(self.scores) if build.is_current(self.scores) else None

    def make(self, build: Build) -> Draft:
        from topk_assets.report.page import render  # matplotlib is slow to import

        study, folder = self.study.read(build), build.store.scratch()
        page = render(
            "study.jinja",
            name=self.study.recipe.name,
            study=study,
            cells=cells(study),
            scores=self.scores.read(build) if self.content(build) else None,
            shown=scores,
        )
        self.write_page(folder, page)
        return seal(folder, {})

    def metadata(self, build: Build) -> Metadata:
        return self.study.metadata(build) | super().metadata(build)
