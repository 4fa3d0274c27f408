"""A training's curve of losses, and the steps after which it is measured or a model is kept."""

import math
from typing import Any

import numpy as np
import torch

from topk_assets.loader.cache import DecodedBlocks
from topk_assets.loader.epochs import IGNORED, BatchMaker
from topk_assets.models.network import DEVICE
from topk_assets.tokens.blocks import BlockFolder

_POINTS = 12  # evenly spaced, and as many again spaced by the logarithm
_STEPS_FOR_A_BATCH, _MOST_BATCHES = 128, 16  # so that validation is a small share of the work


def log_spaced(count: int, steps: int) -> list[int]:
    """`count` different steps before the last. There must be as many.

    >>> log_spaced(4, 10_000), log_spaced(4, 5)
    ([1, 10, 100, 1000], [1, 2, 3, 4])
    """
    return [max(round(steps ** (number / count)), number + 1) for number in range(count)]


class Curve:
    """Every row's validation loss is on the same blocks, from across the whole split."""

    def __init__(self, blocks: BlockFolder, batch_size: int, steps: int) -> None:
        evenly = {math.ceil(steps * number / _POINTS) for number in range(1, _POINTS + 1)}
        self.steps = evenly | set(log_spaced(min(_POINTS, steps), steps))
        self.rows: list[tuple[int, float, float | None]] = []
        self.validation = _sample(blocks, batch_size, steps)
        self._losses: list[torch.Tensor] = []  # since the last row; they stay on the device

    def add(self, loss: torch.Tensor) -> None:
        self._losses.append(loss.detach())

    def measure(self, model: Any, tokens: int) -> None:
        total, count = 0.0, 0
        with torch.no_grad():
            for batch in self.validation:
                labels = int((batch["labels"][:, 1:] != IGNORED).sum())
                if labels:
                    loss = model(**{name: ids.to(DEVICE) for name, ids in batch.items()}).loss
                    total, count = total + labels * loss.item(), count + labels
        training = torch.stack(self._losses).mean().item()
        self.rows.append((tokens, training, total / count if count else None))
        self._losses = []

    def as_csv(self) -> str:
        return "tokens,training_loss,validation_loss\n" + "".join(
            f"{tokens},{training:.6f},{'' if validation is None else f'{validation:.6f}'}\n"
            for tokens, training, validation in self.rows
        )

    def state_dict(self) -> dict[str, Any]:
        losses = torch.stack(self._losses).tolist() if self._losses else []
        return {"rows": self.rows, "losses": losses, "validation": self.validation}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rows, self.validation = state["rows"], state["validation"]
        self._losses = list(torch.tensor(state["losses"], device=DEVICE))


def _sample(blocks: BlockFolder, batch_size: int, steps: int) -> list[dict[str, torch.Tensor]]:
    held_out = blocks.count("validation") if "validation" in blocks.meta["splits"] else 0
    if not held_out:
        return []
    count = min(held_out, batch_size * min(math.ceil(steps / _STEPS_FOR_A_BATCH), _MOST_BATCHES))
    numbers = np.linspace(0, held_out, count, endpoint=False, dtype=np.int64)
    decoded, make_batch = DecodedBlocks(blocks, "validation"), BatchMaker(blocks.eos_id, "hf")
    batches = (
        make_batch(*decoded.take(numbers[start : start + batch_size]))
        for start in range(0, count, batch_size)
    )
    return [{name: torch.tensor(ids) for name, ids in batch.items()} for batch in batches]
