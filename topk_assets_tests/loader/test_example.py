"""`examples/train.py`, on a small build."""

import math
import re
import runpy
from pathlib import Path

import pytest

from topk_assets_tests.helpers import build, read_json


@pytest.mark.slow
def test_it_learns_and_a_resumed_run_equals_an_unbroken_one(tmp_path, capsys, request):
    torch = pytest.importorskip("torch")
    threads = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(threads))
    torch.set_num_threads(1)  # its threads spin when the cores are shared
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/train.py"))
    out = build(tmp_path / "out", blocks={"seq_len": 32}, limit=70, val_frac=0.15)
    blocks = out / "blocks32"

    def train(name, steps):
        flags = ["--data", blocks, "--output_dir", tmp_path / name, "--batch_size", 8]
        example["main"]([str(flag) for flag in (*flags, "--steps", steps)])
        saved = torch.load(tmp_path / name / "checkpoint.pt", weights_only=True)
        return capsys.readouterr().out, saved

    (unbroken, expected), (early, _) = train("unbroken", 30), train("broken", 3)
    resumed, saved = train("broken", 30)
    assert "resuming after step 3" in resumed and saved["loader"]["epoch"] >= 1
    assert resumed.split("step 30:")[1] == unbroken.split("step 30:")[1]
    torch.testing.assert_close(saved["model"], expected["model"], rtol=0, atol=0)

    before, after = (float(re.search(r"validation loss: (\S+)", t)[1]) for t in (early, resumed))
    guessing = math.log(read_json(blocks / "meta.json")["vocab_size"])
    assert after < before - 0.5 and after < guessing - 1
    assert re.search(r"sample: .*inside the vocabulary: \d+ of [1-9]\d+ words", resumed, re.S)

    share = example["share_inside"]
    assert share("the <UNK_1> was xylophonic.", blocks / "tokenizer") == "3 of 4 words (75%)"
    assert "no lexicon.json" in share("the", tmp_path / "elsewhere/blocks32/tokenizer")
