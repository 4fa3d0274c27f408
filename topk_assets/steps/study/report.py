"""`report` in a study: the arms side by side on one page, with their scores if there are any."""

from topk_assets.graph import Build, Metadata, Step
from topk_assets.report import scores
from topk_assets.report.study import cells
from topk_assets.steps.models import ScoresStep
from topk_assets.steps.report.step import NOTEBOOK, PAGE, Report, link_to
from topk_assets.steps.study.summary import Study
from topk_assets.store import Draft, seal


class StudyReport(Step):
    name, group, on_request = Report.name, Report.group, True
    description = "One HTML page with the arms side by side."

    def __init__(self, study: Study, scores: ScoresStep) -> None:
        self.study, self.inputs, self.settings = study, [study], study.recipe.name
        self.scores, self.shows = scores, [scores]

    def content(self, build: Build) -> str | None:
        return build.fingerprint(self.scores) if build.is_current(self.scores) else None

    def make(self, build: Build) -> Draft:
        from topk_assets.report.page import as_notebook, render  # matplotlib is slow to import

        study, folder = self.study.read(build), build.store.scratch()
        page = render(
            "study.jinja",
            name=self.study.recipe.name,
            study=study,
            cells=cells(study),
            scores=self.scores.read(build) if self.content(build) else None,
            shown=scores,
        )
        (folder / NOTEBOOK).parent.mkdir()
        (folder / PAGE).write_bytes(page.encode())
        (folder / NOTEBOOK).write_bytes(as_notebook(page).encode())
        return seal(folder, {})

    def summary(self, build: Build) -> list[str]:
        return [f"Report: {build.store.root / PAGE}"]

    def metadata(self, build: Build) -> Metadata:
        places = {"page": link_to(build.path(self, NOTEBOOK)), "path": build.path(self, PAGE)}
        return self.study.metadata(build) | places
