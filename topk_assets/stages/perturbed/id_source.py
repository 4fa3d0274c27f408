"""A source of `format: ids`: sentences that were tokenized, and maybe perturbed, elsewhere."""

from pathlib import Path

from topk_assets.errors import TopkError
from topk_assets.paths import local_path
from topk_assets.perturbation.id_folders import Part, list_id_files, list_id_folder
from topk_assets.perturbation.languages import LANGUAGES
from topk_assets.recipe import Recipe
from topk_assets.sources.files import hash_values
from topk_assets.sources.local import LocalFile, reporting_os_errors

Splits = dict[str, list[LocalFile]]


class IdSource:
    """With `perturbations`, `path` holds every language's folder. Else it is one file or folder."""

    def __init__(self, recipe: Recipe) -> None:
        spec = recipe.source[0]
        path = local_path(spec.path).absolute()
        self.by_language: dict[str | None, Splits] = {}
        with reporting_os_errors(path):
            if recipe.perturbations:
                if spec.split not in ("train", "10M", "100M"):
                    raise TopkError(f"Files of ids have no split {spec.split}. Use 10M or 100M.")
                part: Part = "100M" if spec.split == "100M" else "10M"
                for language in recipe.perturbations.languages:
                    self.by_language[language] = _with_dev(list_id_files(path, language, part))
            elif path.is_dir():
                # Its place may say which language it is in, and so which markers it holds.
                name = path.parent.name.removeprefix("babylm_")
                self.by_language[name if name in LANGUAGES else None] = _with_dev(
                    list_id_folder(path, ".train")
                )
            else:
                self.by_language[None] = {"train": _pin([path]), "validation": []}
        self.files = [f for s in self.by_language.values() for files in s.values() for f in files]
        self.revision = hash_values(f"{file.path.suffix} {file.identity()}" for file in self.files)


def _with_dev(train: list[Path]) -> Splits:
    dev = train[0].parent.with_name("babylm_dev")
    return {
        "train": _pin(train),
        "validation": _pin(list_id_folder(dev, ".dev") if dev.exists() else []),
    }


def _pin(paths: list[Path]) -> list[LocalFile]:
    return [LocalFile.at(path.parent, path.name) for path in paths]
