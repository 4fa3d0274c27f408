"""`examples/train.py`, on a small build, and the manual's example for packed stories."""

import math
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from topk_assets.loader import TorchBlockLoader
from topk_assets_tests.helpers import build, read_json
from topk_assets_tests.loader.folders import write_folder


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_the_manual_keeps_packed_stories_apart(tmp_path, kind):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    page = (Path(__file__).parents[2] / "docs/how-to/load-blocks.md").read_text()
    [example] = [code for code in re.findall("```python(.*?)```", page, re.S) if "model(" in code]
    blocks = write_folder(tmp_path / "blocks8", np.array([[1, 2, 3, 0, 4, 5, 6, 0]] * 4))
    torch.manual_seed(0)
    shape = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": 8}
    config = transformers.AutoConfig.for_model(kind, **shape, initializer_range=0.5)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    alone = model(torch.tensor([[4, 5, 6, 0]])).logits[0]

    def second_story(code):
        names = {"TorchBlockLoader": TorchBlockLoader, "blocks": blocks, "model": model}
        exec(code, names)
        return names["output"].logits[0, 4:]

    torch.testing.assert_close(second_story(example), alone, atol=1e-4, rtol=0)
    assert (second_story(example.replace(", use_cache=False", "")) - alone).abs().max() > 0.01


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
