"""`training.json`: what a model was trained on, and how. It marks a folder as ours."""

from pathlib import Path
from typing import Any, Literal, Self

import pydantic

from topk_assets.errors import TopkError
from topk_assets.hub.cards import rewrite_options

FILE = "training.json"


class Record(pydantic.BaseModel, frozen=True):
    format: Literal["model-v1"] = "model-v1"
    size: str
    tokens: int
    seed: int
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
        if not (path := folder / FILE).is_file():
            return None
        try:
            return cls.model_validate_json(path.read_bytes())
        except pydantic.ValidationError as error:
            raise TopkError(
                f"{path} is not from `topk train`: {error.errors()[0]['msg']}.\nUse another folder."
            ) from None

    def write(self, folder: Path) -> None:
        (aside := folder / f".{FILE}").write_text(self.model_dump_json(indent=1), "utf-8")
        aside.replace(folder / FILE)
