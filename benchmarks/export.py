"""Time and memory of `topk export`, beside the script that one would write instead.

    python -m benchmarks.export BUILD_FOLDER

The baseline encodes the training stories with `tokenizers` on all cores, and writes bare ids.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import BIN, measure
from topk_assets.publish.export_formats import FORMATS

_BASELINE = """
import pathlib, sys
import numpy as np, pyarrow.parquet as pq, tokenizers

root = pathlib.Path(sys.argv[1])
tokenizer = tokenizers.Tokenizer.from_file(str(root / "tokenizer/tokenizer.json"))
with open(sys.argv[2], "wb") as out:
    for file in sorted(root.glob("data/train-*.parquet")):
        for batch in pq.ParquetFile(file).iter_batches(4096, columns=["text"]):
            encoded = tokenizer.encode_batch_fast(batch["text"].to_pylist())
            np.concatenate([[*each.ids, 0] for each in encoded]).astype("<u2").tofile(out)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description="Time each export of one build.")
    parser.add_argument("build", type=Path, metavar="BUILD_FOLDER")
    build = parser.parse_args().build.absolute()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        baseline = measure([sys.executable, "-c", _BASELINE, build, scratch / "baseline.bin"])
        print(f"{'baseline':<20}{baseline}")
        mix = scratch / "mix"  # the same stories, marked so that they are shuffled
        mix.mkdir()
        for part in "data", "tokenizer":
            (mix / part).symlink_to(build / part)
        (mix / "stats.json").write_text(json.dumps({"sources": {"one": {}, "two": {}}}))
        runs = [(format, build, format) for format in FORMATS]
        for label, folder, format in [*runs, ("megatron, shuffled", mix, "megatron")]:
            out = scratch / "out"
            run = measure([BIN / "topk", "export", folder, "--format", format, "--out", out])
            speed, memory = baseline.seconds / run.seconds, run.peak_mb / baseline.peak_mb
            print(f"{label:<20}{run}: {speed:.1f}x the speed, {memory:.1f}x the memory")


if __name__ == "__main__":
    main()
