"""A source of `format: ids`: sentences that were tokenized, and maybe perturbed, elsewhere."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from topk_assets.errors import TopkError
from topk_assets.graph import Build
from topk_assets.hub.cards import Credit
from topk_assets.paths import local_path
from topk_assets.perturbation.id_folders import Part, list_id_files, list_id_folder
from topk_assets.perturbation.languages import LANGUAGES
from topk_assets.recipe import Recipe
from topk_assets.sources.access import File, reporting_os_errors
from topk_assets.sources.files import hash_values
from topk_assets.sources.findings import Findings
from topk_assets.steps.source import SourceStep

Splits = dict[str, list[File]]


class IdSource(SourceStep):
    commit = None

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe, recipe.source[0])
        self.indirect_settings = recipe.perturbations and recipe.perturbations.languages

    @cached_property
    def by_language(self) -> dict[str | None, Splits]:
        """With `perturbations`, `path` holds every language's folder. Else it is one corpus."""
        path, split = local_path(self.spec.path).absolute(), self.spec.split
        with reporting_os_errors(path):
            if self.recipe.perturbations:
                if split not in ("train", "10M", "100M"):
                    raise TopkError(f"Files of ids have no split {split}. Use 10M or 100M.")
                part: Part = "100M" if split == "100M" else "10M"
                languages = self.recipe.perturbations.languages
                return {name: _with_dev(list_id_files(path, name, part)) for name in languages}
            if not path.is_dir():
                return {None: {"train": _pin([path]), "validation": []}}
            # Its place may say which language it is in, and so which markers it holds.
            name = path.parent.name.removeprefix("babylm_")
            return {name if name in LANGUAGES else None: _with_dev(list_id_folder(path, ".train"))}

    @property
    def _every_file(self) -> list[File]:
        return [
            f for splits in self.by_language.values() for files in splits.values() for f in files
        ]

    @cached_property
    def _revision(self) -> str:
        findings = Findings(self.findings_path)
        revision = hash_values(
            f"{Path(file.name).suffix} {findings.of(file, 'identity', file.identity)}"
            for file in self._every_file
        )
        findings.save(self._every_file)
        return revision

    def revision(self, build: Build) -> str:
        return self._revision

    def credit(self, build: Build) -> Credit:
        spec = self.spec
        return Credit(spec.shared_path, self._revision, spec.license, spec.credit, spec.citation)

    def stamp(self) -> object:
        return [file.stamp for file in self._every_file]

    def facts(self, build: Build) -> dict[str, object]:
        sizes = [file.size for file in self._every_file]
        return super().facts(build) | {"source_files": len(sizes), "source_bytes": sum(sizes)}

    def warnings(self, build: Build) -> Iterable[str]:
        return ()

    def tidy(self, build: Build) -> None:
        """It has no decoded rows."""


def _with_dev(train: list[Path]) -> Splits:
    dev = train[0].parent.with_name("babylm_dev")
    return {
        "train": _pin(train),
        "validation": _pin(list_id_folder(dev, ".dev") if dev.exists() else []),
    }


def _pin(paths: list[Path]) -> list[File]:
    return [File.on_disk(path) for path in paths]
