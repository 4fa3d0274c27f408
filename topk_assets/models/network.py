"""A saved model, opened for scoring or sampling."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from topk_assets.engine.errors import TopkError
from topk_assets.engine.progress import Progress
from topk_assets.engine.texts import Array
from topk_assets.models.folder import finished_record

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_LOGITS_A_BATCH = 1 << 23


class Network:
    def __init__(self, name: str | Path) -> None:
        """`name` is a folder or a Hub id."""
        self.record = finished_record(Path(name))
        try:
            with without_bars():
                model: Any = transformers.AutoModelForCausalLM.from_pretrained(name)
        except Exception as error:  # noqa: BLE001  (three libraries, each with its own kinds)
            raise TopkError(
                f"Cannot open the model {name}: {error}\nGive the --out folder of `topk train`."
            ) from None
        self.model = model.to(DEVICE).eval()
        self.context: int = model.config.max_position_embeddings

    def losses(self, rows: Sequence[Sequence[int]], progress: Progress) -> list[Array]:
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
            progress.done += sum(len(found[at]) for at in batch)
        parts: list[list[Array]] = [[] for _ in rows]
        for at, (number, _) in enumerate(windows):
            parts[number].append(found[at])
        return [np.concatenate(each) for each in parts]

    def _losses(self, rows: list[Sequence[int]]) -> list[Array]:
        """Padding comes last, so a causal model needs no mask for it."""
        ids = torch.tensor([[*row, *[0] * (len(rows[0]) - len(row))] for row in rows]).to(DEVICE)
        with torch.inference_mode():
            logits = self.model(ids[:, :-1], use_cache=False).logits.float().log_softmax(dim=-1)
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
