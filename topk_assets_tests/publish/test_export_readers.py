"""megatron-core and datatrove read the exports, in a process that has them on its path."""

import importlib.util
import json
import os
import sys
from itertools import islice
from pathlib import Path

import pytest

from topk_assets_tests.helpers import run
from topk_assets_tests.publish.layouts import (
    export,
    joined,
    stored,
    stories_as_ids,
    story_folder,
)

READERS = Path(sys.prefix) / "share" / "readers"
READ = """
import json, sys
from datatrove.utils.dataset import DatatroveFolderDataset
from megatron.core.datasets.indexed_dataset import IndexedDataset

found = {}
for name, (folder, seq_len, size) in json.loads(sys.argv[1]).items():
    documents = IndexedDataset(f"{folder}/megatron/train")
    samples = DatatroveFolderDataset(
        f"{folder}/datatrove/train", seq_len, token_size=size, return_positions=True
    )
    samples = [samples[n] for n in range(len(samples))]
    found[name] = {
        "documents": [documents[n].tolist() for n in range(len(documents))],
        "edges": documents.document_indices.tolist(),
        **{key: [each[key].tolist() for each in samples] for key in ("input_ids", "positions")},
    }
print(json.dumps(found))
"""


@pytest.mark.slow
def test_the_trainers_own_readers_get_every_token_and_boundary(built, tmp_path):
    if not (READERS / "megatron").is_dir() or not importlib.util.find_spec("torch"):
        pytest.skip("needs torch, megatron-core and datatrove: run `make readers`")
    wide = story_folder(tmp_path / "in", {"train-0": ["69999 1", "65536 2 3 4"]}, 70_000)
    cases = {
        "stories": (built, stories_as_ids(built, "train"), 64, 2),
        "blocks": (built / "blocks128", stored(built / "blocks128", "train", "input_ids"), 127, 2),
        "wide": (wide, [[69999, 1, 0], [65536, 2, 3, 4, 0]], 3, 4),
    }
    for name, (folder, *_) in cases.items():
        for format in "megatron", "datatrove":
            export(folder, format, tmp_path / name / format)
    request = {name: [str(tmp_path / name), *case[2:]] for name, case in cases.items()}
    environment = os.environ | {"PYTHONPATH": str(READERS)}
    result = run(sys.executable, "-c", READ, json.dumps(request), env=environment)
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout.splitlines()[-1])

    for name, (_, documents, seq_len, _) in cases.items():
        assert found[name]["documents"] == documents
        assert found[name]["edges"] == list(range(len(documents) + 1))
        tokens, window = joined(documents), seq_len + 1
        whole = len(tokens) // window * window
        assert joined(found[name]["input_ids"]) == tokens[:whole]
        # Positions start again at each document, and at each sample.
        in_document = islice(joined(range(len(each)) for each in documents), whole)
        positions = [min(position, n % window) for n, position in enumerate(in_document)]
        assert joined(found[name]["positions"]) == positions
