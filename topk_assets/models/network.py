"""A saved model: the record of its training, and its weights, opened for scoring or sampling."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pydantic
import torch
import transformers

from topk_assets.engine.errors import TopkError
from topk_assets.engine.texts import Array
from topk_assets.publish.cards import rewrite_options

RECORD_FILE = "training.json"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_LOGITS_A_BATCH = 1 << 23


class Record(pydantic.BaseModel, frozen=True):
    """What a model was trained on, and how. It marks a folder as ours."""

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


class Network:
    def __init__(self, name: str | Path) -> None:
        """`name` is a folder or a Hub id."""
        self.record = Record.read(Path(name))
        if self.record and not self.record.is_finished:
            raise TopkError(f"{name} is not fully trained. Run its `topk train` again to resume.")
        try:
            with without_bars():
                model: Any = transformers.AutoModelForCausalLM.from_pretrained(name)
        except Exception as error:  # noqa: BLE001  (three libraries, each with its own kinds)
            raise TopkError(
                f"Cannot open the model {name}: {error}\nGive the --out folder of `topk train`."
            ) from None
        self.model = model.to(DEVICE).eval()
        self.context: int = model.config.max_position_embeddings

    def losses(self, rows: Sequence[Sequence[int]]) -> list[Array]:
        """For each row, the loss of every token but the first. A long row is read in windows."""
        windows = [
            (number, row[start : start + self.context + 1])
            for number, row in enumerate(rows)
            for start in range(0, len(row) - 1, self.context)
        ]
        by_length = sorted(range(len(windows)), key=lambda at: -len(windows[at][1]))
        found: dict[int, Array] = {}
        while len(found) < len(windows):
            logits_a_row = len(windows[by_length[len(found)]][1]) * self.model.config.vocab_size
            batch = by_length[len(found) : len(found) + max(_LOGITS_A_BATCH // logits_a_row, 1)]
            found.update(zip(batch, self._losses([windows[at][1] for at in batch]), strict=True))
        parts: list[list[Array]] = [[] for _ in rows]
        for at, (number, _) in enumerate(windows):
            parts[number].append(found[at])
        return [np.concatenate(each) for each in parts]

    def _losses(self, rows: list[Sequence[int]]) -> list[Array]:
        """Padding comes last, so a causal model needs no mask for it."""
        ids = torch.tensor([[*row, *[0] * (len(rows[0]) - len(row))] for row in rows]).to(DEVICE)
        with torch.inference_mode():
            logits = self.model(ids[:, :-1]).logits.float().log_softmax(dim=-1)
            losses = -logits.gather(-1, ids[:, 1:, None])[..., 0].cpu().double().numpy()
        return [each[: len(row) - 1] for each, row in zip(losses, rows, strict=True)]


@contextmanager
def without_bars() -> Iterator[None]:
    bars: Any = transformers.utils.logging
    was_on = bars.is_progress_bar_enabled()
    bars.disable_progress_bar()
    try:
        yield
    finally:
        if was_on:
            bars.enable_progress_bar()
