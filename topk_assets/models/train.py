"""One fixed way to train a small Llama, so that only the data differs.

AdamW, a warm-up over the first 5% of the steps, then a straight fall to zero. Nothing but the first
weights and the order of the blocks is random, so on a CPU a resumed run ends as an unbroken one.
"""

import io
import logging
import math
import shutil
import time
from collections.abc import Iterator
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import torch
import transformers
from safetensors import SafetensorError

from topk_assets.engine.errors import TopkError, explain_disk_errors
from topk_assets.engine.progress import Progress
from topk_assets.loader import TorchBlockLoader
from topk_assets.loader.cache import Address, open_blocks
from topk_assets.models.network import DEVICE, RECORD_FILE, Record, without_bars
from topk_assets.publish.cards import rewriting_of
from topk_assets.tokens.files import JSON_FILE, TokenizerFiles
from topk_assets.vocabulary.lexicon import LEXICON_FILE, lexicon_in

log = logging.getLogger(__name__)


class Size(NamedTuple):
    width: int
    layers: int
    tokens_a_step: int
    learning_rate: float
    most_tokens: int  # unless a budget is given


SIZES = {
    "tiny": Size(128, 2, 2048, 3e-3, 2_000_000),
    "small": Size(256, 4, 8192, 2e-3, 60_000_000),
    "base": Size(512, 8, 16384, 1e-3, 500_000_000),
}
_MOST_PASSES = 20  # over the data, unless a budget is given
_LONGEST_BLOCK = 1 << 16  # a step holds at least one block, and its logits
_SECONDS_A_CHECKPOINT = 15
_CHECKPOINT, _LOCK = "checkpoint.pt", ".lock"


class Training:
    """Making one reads all that it needs, so the dataset may be rebuilt while it runs."""

    def __init__(self, data: Address, size: str, tokens: int | None, seed: int) -> None:
        blocks = open_blocks(data)
        self._blocks, self._size = blocks, SIZES[size]
        if not (blocks.tokenizer_folder / JSON_FILE).is_file():
            raise TopkError(
                f"{blocks.tokenizer_folder} has no {JSON_FILE}, which transformers needs.\n"
                "Build with another kind of tokenizer, or train with examples/train.py."
            )
        if blocks.seq_len > _LONGEST_BLOCK:
            raise TopkError(
                f"{blocks.path} has blocks of {blocks.seq_len:,} tokens, and the limit for "
                f"training is {_LONGEST_BLOCK:,}.\nBuild with a lower blocks.seq_len (--seq-len)."
            )
        self._tokenizer = TokenizerFiles.read(blocks.tokenizer_folder)
        self._lexicon = lexicon_in(blocks.tokenizer_folder) or lexicon_in(blocks.path.parent)
        rows = min(self._size.tokens_a_step // blocks.seq_len, blocks.count("train")) or 1
        self._loader = TorchBlockLoader(blocks, "train", rows, seed, 0, 1, labels="hf")
        self._tokens_a_step = rows * blocks.seq_len
        if tokens is None:
            tokens = min(self._size.most_tokens, _MOST_PASSES * blocks.count_tokens("train"))
        self.record = Record(
            size=size,
            tokens=tokens,
            seed=seed,
            data_fingerprint=self._loader.state_dict()["data"],
            dataset=str(blocks.meta.get("dataset", blocks.path.name)).removeprefix("local/"),
            k=blocks.meta.get("k"),
            rewriting=rewriting_of(blocks.path.parent),
        )

    def run(self, out: Path) -> None:
        """Train into `out`, or go on with this same run there."""
        with explain_disk_errors(out):
            self._refuse_other_files(out)
            out.mkdir(parents=True, exist_ok=True)
            try:
                lock = filelock.FileLock(out / _LOCK).acquire(blocking=False)
            except filelock.Timeout:
                raise TopkError(f"Another training is using {out}. Wait for it to end.") from None
            with lock:
                found = self._refuse_other_files(out)
                if found and found.is_finished:
                    log.info("%s is trained already.", out)
                else:
                    self.record.write(out)
                    self._save(self._train(out / _CHECKPOINT), out)
                (out / _CHECKPOINT).unlink(missing_ok=True)

    def _refuse_other_files(self, out: Path) -> Record | None:
        found = Record.read(out)
        others = [p.name for p in out.glob("*") if p.name not in (_LOCK, f".{RECORD_FILE}")]
        if found:
            for key, value in found.run.items():
                if value != self.record.run[key]:
                    raise TopkError(
                        f"{out} holds a model whose {key} is {value}, not {self.record.run[key]}.\n"
                        "Give another --out, or delete that model."
                    )
        elif others:
            raise TopkError(
                f"{out} holds {min(others)}, which `topk train` did not write.\n"
                "Give a new or empty folder as --out."
            )
        return found

    def _train(self, checkpoint: Path) -> Any:
        model, size = self._new_model().to(DEVICE), self._size
        optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.95), weight_decay=0.1)
        parts = {"model": model, "optimizer": optimizer, "loader": self._loader}
        done, steps = 0, math.ceil(self.record.tokens / self._tokens_a_step)
        if checkpoint.exists():
            done = _read_checkpoint(checkpoint, parts)
            log.info(f"Resuming after step {done:,} of {steps:,}.")
        log.info(
            f"Training {model.num_parameters():,} parameters on the {DEVICE}: "
            f"{self.record.tokens:,} tokens in {steps:,} steps, which is "
            f"{steps / len(self._loader):.1f} passes over {self.record.dataset}."
        )
        saved_at, losses = time.monotonic(), []
        with Progress("training", (steps - done) * self._tokens_a_step, "tokens") as progress:
            for step, batch in enumerate(islice(self._batches(), steps - done), done + 1):
                share = min(step / (0.05 * steps), (steps - step + 1) / (0.95 * steps), 1)
                optimizer.param_groups[0]["lr"] = size.learning_rate * share
                loss = model(**{name: ids.to(DEVICE) for name, ids in batch.items()}).loss
                loss.backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1, error_if_nonfinite=True)
                optimizer.step()
                optimizer.zero_grad()
                losses.append(loss.item())
                progress.done += self._tokens_a_step
                if step == steps or time.monotonic() - saved_at > _SECONDS_A_CHECKPOINT:
                    state = {name: part.state_dict() for name, part in parts.items()}
                    _write_checkpoint({"step": step, **state}, checkpoint)
                    saved_at, losses = time.monotonic(), losses[-20:]
                    log.info(f"step {step:,} of {steps:,}: loss {sum(losses) / len(losses):.3f}")
        return model

    def _batches(self) -> Iterator[dict[str, Any]]:
        return chain.from_iterable(repeat(self._loader))

    def _new_model(self) -> Any:
        torch.manual_seed(self.record.seed)
        blocks, size = self._blocks, self._size
        config = {
            "vocab_size": blocks.vocab_size,
            "hidden_size": size.width,
            "intermediate_size": 3 * size.width,
            "num_hidden_layers": size.layers,
            "num_attention_heads": size.width // 64,
            "max_position_embeddings": blocks.seq_len,
            "tie_word_embeddings": True,
            **dict.fromkeys(("bos_token_id", "eos_token_id"), blocks.eos_id),
        }
        models: Any = transformers.AutoModelForCausalLM
        return models.from_config(transformers.AutoConfig.for_model("llama", **config))

    def _save(self, model: Any, out: Path) -> None:
        try:
            with without_bars():
                model.save_pretrained(out)
        except SafetensorError as error:  # it is no OSError
            raise TopkError(
                f"Cannot write the weights in {out}: {error}\n"
                "Free some space, then run again. The training is kept."
            ) from None
        for weights in out.glob("*.safetensors"):  # the library lets only their owner read them
            shutil.copymode(out / RECORD_FILE, weights)
        self._tokenizer.write(out)
        if self._lexicon:
            (out / LEXICON_FILE).write_text(self._lexicon.to_json(), "utf-8")
        self.record.model_copy(update={"is_finished": True}).write(out)


def _write_checkpoint(state: dict[str, Any], checkpoint: Path) -> None:
    """Through memory, since torch reports a full disk as a RuntimeError that does not say so."""
    content = io.BytesIO()
    torch.save(state, content)
    aside = checkpoint.with_suffix(".partial")
    try:
        aside.write_bytes(content.getbuffer())
        aside.replace(checkpoint)
    finally:
        aside.unlink(missing_ok=True)


def _read_checkpoint(checkpoint: Path, parts: dict[str, Any]) -> int:
    try:
        saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
    except Exception as error:  # noqa: BLE001  (torch raises many kinds)
        raise TopkError(f"Cannot read {checkpoint}: {error}\nDelete it to start again.") from None
    for name, part in parts.items():
        part.load_state_dict(saved[name])
    return int(saved["step"])
