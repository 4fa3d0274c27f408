"""A model's folder: its files, the record that marks it as ours, and how they are written."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self

import pydantic

from topk_assets.engine.errors import TopkError
from topk_assets.publish.cards import rewrite_options

RECORD_FILE, CURVE_FILE, SEEN_FILE = "training.json", "curve.csv", "trained_on.npy"
STATE_FILE = "checkpoint.pt"  # what an unfinished training resumes from
CHECKPOINTS = "checkpoints"  # whole models from along the way
_ASIDE = ".partial"


class Record(pydantic.BaseModel, frozen=True):
    """What a model was trained on, and how."""

    format: Literal["model-v1"] = "model-v1"
    size: str
    tokens: int
    seed: int
    checkpoints: int = 0
    data_fingerprint: str  # of the train blocks
    dataset: str
    k: int | None
    rewriting: dict[str, Any]  # the options with which `rewrite` treats a prompt as the data was
    is_finished: bool = False

    @pydantic.field_validator("rewriting")
    @classmethod
    def _as_a_card_gives(cls, options: dict[str, Any]) -> dict[str, Any]:
        """A model from elsewhere must not name a file here as its table."""
        if options != rewrite_options(options):
            raise ValueError("`rewriting` has options that no build gives")
        return options

    @property
    def run(self) -> dict[str, object]:
        """All that decides the weights."""
        return self.model_dump(include={"size", "tokens", "seed", "data_fingerprint"})

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        path = folder / RECORD_FILE
        if not path.is_file():
            return None
        try:
            return cls.model_validate_json(path.read_bytes())
        except pydantic.ValidationError as error:
            raise TopkError(
                f"{path} is not from `topk train`: {error.errors()[0]['msg']}.\nUse another folder."
            ) from None

    def write(self, folder: Path) -> None:
        aside = folder / f".{RECORD_FILE}"
        aside.write_text(self.model_dump_json(indent=1), "utf-8")
        aside.replace(folder / RECORD_FILE)


def finished_record(model: Path) -> Record | None:
    """None for a model from elsewhere."""
    record = Record.read(model)
    if record and not record.is_finished:
        raise TopkError(f"{model} is not fully trained. Run its `topk train` again to resume.")
    return record


def checkpoints_of(model: Path) -> dict[int, Path]:
    """By the tokens that each has seen, in order."""
    found = (path for path in model.glob(f"{CHECKPOINTS}/*") if path.name.isdecimal())
    return dict(sorted((int(path.name), path) for path in found))


@contextmanager
def written_aside(model: Path, subfolder: str = "") -> Iterator[Path]:
    """An empty folder. Once all its files are written they move into `model`, the record last."""
    aside, into = model / _ASIDE, model / subfolder
    clear_aside(model)
    aside.mkdir()
    try:
        yield aside
        into.mkdir(parents=True, exist_ok=True)
        for file in sorted(aside.iterdir(), key=lambda file: file.name == RECORD_FILE):
            file.replace(into / file.name)
    finally:
        clear_aside(model)


def clear_aside(model: Path) -> None:
    if (model / _ASIDE).exists():
        shutil.rmtree(model / _ASIDE)
