"""nanochat's token_bytes.pt, from which it computes bits per byte. Written without torch."""

import pickle
import zipfile
from pathlib import Path

import numpy as np

from topk_assets.tokenization.ranks import Ranks


def write_token_bytes(ranks: Ranks, path: Path) -> None:
    """An int32 tensor of each token's length; 0 for a special token or an unused id."""
    ids = list(ranks.mergeable_ranks.values())
    lengths = np.zeros(max([*ids, *ranks.special_tokens.values()]) + 1, "<i4")
    lengths[ids] = list(map(len, ranks.mergeable_ranks))
    records = {
        "data.pkl": _pickled_tensor(len(lengths)),
        "byteorder": b"little",
        "data/0": lengths.tobytes(),
        "version": b"3\n",
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in records.items():
            archive.writestr(zipfile.ZipInfo(f"token_bytes/{name}"), content)  # with a fixed date


def _pickled_tensor(size: int) -> bytes:
    """The call by which `torch.load` makes a vector from the record `data/0`."""

    def values(*items: object) -> bytes:
        return b"".join(pickle.dumps(item, 2)[2:-1] for item in items)  # without header and STOP

    def named(module: str, name: str) -> bytes:
        return pickle.GLOBAL + f"{module}\n{name}\n".encode()

    def grouped(*parts: bytes) -> bytes:
        return pickle.MARK + b"".join(parts) + pickle.TUPLE

    storage = grouped(values("storage"), named("torch", "IntStorage"), values("0", "cpu", size))
    offset, shape, stride, requires_grad = 0, (size,), (1,), False
    hooks = named("collections", "OrderedDict") + grouped() + pickle.REDUCE
    arguments = grouped(
        storage, pickle.BINPERSID, values(offset, shape, stride, requires_grad), hooks
    )
    call = named("torch._utils", "_rebuild_tensor_v2") + arguments + pickle.REDUCE
    return pickle.PROTO + b"\x02" + call + pickle.STOP
