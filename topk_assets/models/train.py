"""One fixed way to train a small Llama, so that only the data differs.

AdamW, a warm-up over the first 5% of the steps, then a straight fall to zero. Nothing but the first
weights and the order of the blocks is random, so on a CPU a resumed run ends as an unbroken one.
It keeps the number of threads that it began with, since that decides the order of some sums.
A step reads nothing back from the device, so that a GPU never waits for Python.
"""

import io
import logging
import math
import shutil
import time
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numpy as np
import torch
import transformers
from safetensors import SafetensorError

from topk_assets.engine.errors import TopkError, explain_disk_errors
from topk_assets.engine.manifest import manifest_paths
from topk_assets.engine.progress import Progress
from topk_assets.engine.texts import Array
from topk_assets.loader import TorchBlockLoader
from topk_assets.loader.cache import Address, open_blocks
from topk_assets.models.curve import Curve, log_spaced
from topk_assets.models.folder import (
    CHECKPOINTS,
    CURVE_FILE,
    RECORD_FILE,
    SEEN_FILE,
    STATE_FILE,
    Record,
    clear_aside,
    written_aside,
)
from topk_assets.models.network import DEVICE, without_bars
from topk_assets.models.seen import seen_in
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
_SECONDS_A_STATE = 15
_LOCK = ".lock"
_ON_GPU = DEVICE == "cuda"
_IN_BF16 = _ON_GPU and torch.cuda.is_bf16_supported(including_emulation=False)


class Training:
    """After `note_stories` it needs no more of the dataset, which may then be rebuilt."""

    def __init__(
        self, data: Address, size: str, tokens: int | None, seed: int, checkpoints: int = 0
    ) -> None:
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
        self._loader = TorchBlockLoader(
            blocks, "train", rows, seed, 0, 1, labels="hf", pin_memory=_ON_GPU
        )
        self._tokens_a_step = rows * blocks.seq_len
        if tokens is None:
            tokens = min(self._size.most_tokens, _MOST_PASSES * blocks.count_tokens("train"))
        self._steps = steps = math.ceil(tokens / self._tokens_a_step)
        if checkpoints and checkpoints >= steps:
            raise TopkError(
                f"{tokens:,} tokens are {steps:,} step(s), too few for {checkpoints} "
                "checkpoint(s) before the last.\nLower model.checkpoints (--checkpoints), or "
                "raise model.tokens (--tokens)."
            )
        self._kept_steps = log_spaced(checkpoints, steps)
        self._curve = Curve(blocks, rows, steps)
        self._seen: Array | None = None
        self.record = Record(
            size=size,
            tokens=tokens,
            seed=seed,
            checkpoints=checkpoints,
            data_fingerprint=self._loader.state_dict()["data"],
            dataset=str(blocks.meta.get("dataset", blocks.path.name)).removeprefix("local/"),
            k=blocks.meta.get("k"),
            rewriting=rewriting_of(blocks.path.parent),
        )

    def note_stories(self, out: Path) -> None:
        """Unless `out` has them already, since this reads every training story."""
        blocks = self._blocks.path.absolute()
        is_built_here = blocks.name in manifest_paths(blocks.parent)  # and not copied beside others
        if is_built_here and not (out / SEEN_FILE).exists():
            self._seen = _seen_in(blocks.parent, self.record.data_fingerprint)

    def run(self, out: Path, doing: str = "training") -> None:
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
                if not found:
                    self.record.write(out)
                if self._seen is not None:  # a finished model of release 2 gets them too
                    _write_with(partial(np.save, arr=self._seen), out, SEEN_FILE)
                if found and found.is_finished:
                    log.info("%s is trained already.", out)
                else:
                    self._save(self._train(out, doing), self.record, out)
                clear_aside(out)
                (out / STATE_FILE).unlink(missing_ok=True)

    def _refuse_other_files(self, out: Path) -> Record | None:
        found = Record.read(out)
        others = [p.name for p in out.glob("*") if p.name not in (_LOCK, f".{RECORD_FILE}")]
        if found:
            for key in (*found.run, "checkpoints"):
                theirs, ours = getattr(found, key), getattr(self.record, key)
                if theirs != ours:
                    raise TopkError(
                        f"{out} holds a model whose {key} is {theirs}, not {ours}.\n"
                        "Give another --out, or delete that model."
                    )
        elif others:
            raise TopkError(
                f"{out} holds {min(others)}, which `topk train` did not write.\n"
                "Give a new or empty folder as --out."
            )
        return found

    def _train(self, out: Path, doing: str) -> Any:
        model, curve, steps = self._new_model().to(DEVICE), self._curve, self._steps
        optimizer = torch.optim.AdamW(
            model.parameters(), betas=(0.9, 0.95), weight_decay=0.1, fused=_ON_GPU or None
        )
        parts = {"model": model, "optimizer": optimizer, "loader": self._loader, "curve": curve}
        done = _read_state(out / STATE_FILE, parts) if (out / STATE_FILE).exists() else 0
        if done:
            log.info(f"Resuming after step {done:,} of {steps:,}.")
        log.info(
            f"Training {model.num_parameters():,} parameters on the {DEVICE}, in "
            f"{'bf16' if _IN_BF16 else 'fp32'}: {self.record.tokens:,} tokens in {steps:,} steps, "
            f"which is {steps / len(self._loader):.1f} passes over {self.record.dataset}."
        )
        if steps and not curve.validation:
            log.warning(f"With no validation block, {CURVE_FILE} has only the training loss.")
        saved_at, norms = time.monotonic(), torch.zeros((), device=DEVICE)
        with Progress(doing, (steps - done) * self._tokens_a_step, "tokens") as progress:
            for step, batch in enumerate(islice(self._batches(), steps - done), done + 1):
                share = min(step / (0.05 * steps), (steps - step + 1) / (0.95 * steps), 1)
                optimizer.param_groups[0]["lr"] = self._size.learning_rate * share
                loss, norm = _take_step(model, optimizer, batch)
                curve.add(loss)
                norms += norm
                progress.done += self._tokens_a_step

                is_kept = step in self._kept_steps
                is_measured = is_kept or step in curve.steps
                is_saved = step == steps or time.monotonic() - saved_at > _SECONDS_A_STATE
                if (is_measured or is_saved) and not norms.isfinite():
                    raise TopkError(
                        f"The training in {out} diverged by step {step:,}.\n"
                        "Train with another seed, or a smaller size."
                    )
                tokens = min(step * self._tokens_a_step, self.record.tokens)
                if is_measured:
                    curve.measure(model, tokens)
                if is_kept:
                    record = self.record.model_copy(update={"tokens": tokens, "checkpoints": 0})
                    self._save(model, record, out, f"{CHECKPOINTS}/{tokens}")
                if is_saved:
                    _write_state(step, parts, out)
                    saved_at = time.monotonic()
                    log.info(f"step {step:,} of {steps:,}: loss {loss.item():.3f}")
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

    def _save(self, model: Any, record: Record, out: Path, subfolder: str = "") -> None:
        with written_aside(out, subfolder) as folder:
            record.model_copy(update={"is_finished": True}).write(folder)
            try:
                with without_bars():
                    model.save_pretrained(folder)
            except SafetensorError as error:  # it is no OSError
                raise TopkError(
                    f"Cannot write the weights in {out}: {error}\n"
                    "Free some space, then run again. The training is kept."
                ) from None
            for weights in folder.glob("*.safetensors"):  # or only their owner could read them
                shutil.copymode(folder / RECORD_FILE, weights)
            self._tokenizer.write(folder)
            if self._lexicon:
                (folder / LEXICON_FILE).write_text(self._lexicon.to_json(), "utf-8")
            (folder / CURVE_FILE).write_text(self._curve.as_csv(), "utf-8")


@lru_cache(1)
def _seen_in(build_folder: Path, data_fingerprint: str) -> Array | None:
    """Once for all the seeds."""
    return seen_in(build_folder)


def _take_step(model: Any, optimizer: Any, batch: dict[str, Any]) -> tuple[Any, Any]:
    """The loss, and the gradient's norm, both still on the device."""
    with torch.autocast(DEVICE, torch.bfloat16, enabled=_IN_BF16):
        loss = model(**{key: ids.to(DEVICE, non_blocking=True) for key, ids in batch.items()}).loss
    loss.backward()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimizer.step()
    optimizer.zero_grad()
    return loss, norm


def _write_with(save: Callable[[io.BytesIO], None], out: Path, name: str) -> None:
    """Through memory, since torch and NumPy report a full disk in errors that do not say so."""
    content = io.BytesIO()
    save(content)
    with written_aside(out) as folder:
        (folder / name).write_bytes(content.getbuffer())


def _write_state(step: int, parts: dict[str, Any], out: Path) -> None:
    state = {name: part.state_dict() for name, part in parts.items()}
    state |= {"step": step, "threads": torch.get_num_threads()}
    _write_with(partial(torch.save, state), out, STATE_FILE)


def _read_state(file: Path, parts: dict[str, Any]) -> int:
    try:
        saved = torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # noqa: BLE001  (torch raises many kinds)
        raise TopkError(f"Cannot read {file}: {error}\nDelete it to start again.") from None
    for name, part in parts.items():
        if name in saved:  # release 2 kept no curve, so its run's starts here
            part.load_state_dict(saved[name])
    torch.set_num_threads(saved.get("threads", torch.get_num_threads()))
    return int(saved["step"])
