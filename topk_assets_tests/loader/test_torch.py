import json
import os
import socket
import sys
from pathlib import Path

import pytest

from topk_assets.engine.errors import TopkError
from topk_assets.loader import BlockLoader, TorchBlockLoader, torch_loaders
from topk_assets_tests.helpers import run
from topk_assets_tests.loader.folders import numbered, numbers, rows, stored, write_folder
from topk_assets_tests.loader.test_epochs import loader_at, take


@pytest.fixture
def torch():
    return pytest.importorskip("torch")  # not at the top: every xdist worker would pay for it


@pytest.mark.parametrize(
    "fetching",
    [
        {},
        {"num_workers": 2, "prefetch_factor": 3},
        {"num_workers": 2, "persistent_workers": True},
        {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "spawn"},
    ],
    ids=["none", "forked", "persistent", "spawned"],
)
@pytest.mark.slow
def test_the_state_counts_batches_used_not_fetched(torch, folder, fetching):
    expected = take(BlockLoader(folder, batch_size=12), 24)
    loader, random_state = (
        TorchBlockLoader(folder, batch_size=12, **fetching),
        torch.get_rng_state(),
    )
    done, states = 0, {}
    for count in (2, 6, 3):
        assert take(loader, count) == expected[done : done + count]
        states[done := done + count] = loader.state_dict()
    for done, state in states.items():
        assert take(loader_at(folder, state), 9) == expected[done : done + 9]
        loader.load_state_dict(state)
        assert take(loader, 9) == expected[done : done + 9]
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.slow
def test_two_gloo_processes_resume_on_three_ranks(torch, folder, tmp_path):
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    script, env = Path(__file__).with_name("gloo_ranks.py"), {"GLOO_SOCKET_IFNAME": loopback}
    result = run(sys.executable, script, folder, tmp_path / "meeting", env=os.environ | env)
    assert result.returncode == 0, result.stderr
    steps, state, summary = json.loads(result.stdout)
    assert (summary["rank"], summary["world_size"], summary["global_batch_size"]) == (1, 2, 12)
    three = [torch_loaders(folder, 4, rank=rank, world_size=3)[0] for rank in range(3)]
    for rank in three:
        rank.load_state_dict(state)
    steps += [a + b + c for a, b, c in zip(*map(numbers, three), strict=True)]
    assert steps == take(BlockLoader(folder, batch_size=12), 16)


@pytest.mark.slow
def test_one_call_gives_both_loaders_and_a_summary(torch, folder):
    options = {"labels": "shifted", "position_ids": True, "document_ids": True}
    train, validation, summary = torch_loaders(folder, 12, 3, num_workers=1, **options)
    for tensors, arrays in zip(train, BlockLoader(folder, "train", 12, 3, **options), strict=True):
        assert {(each.dtype, each.is_contiguous()) for each in tensors.values()} == {
            (torch.int64, True)
        }
        assert {n: t.tolist() for n, t in tensors.items()} == {
            n: a.tolist() for n, a in arrays.items()
        }
    assert rows(validation) == stored(folder, "validation")
    counts = {"train_tokens": 800, "train_steps": 8, "train_blocks_left_out": 4}
    counts |= {"validation_blocks": 25, "validation_steps": 3, "vocab_size": 60_000}
    assert counts.items() <= summary.items()


@pytest.mark.slow
def test_missing_validation_is_said(torch, tmp_path, caplog):
    _, validation, summary = torch_loaders(write_folder(tmp_path / "blocks", numbered(9)), 3)
    assert (validation, summary["validation_steps"]) == (None, 0)
    assert "no validation block" in caplog.text


@pytest.mark.slow
def test_a_rank_is_never_guessed(torch, folder, monkeypatch):
    with pytest.raises(TopkError, match="both rank and world_size"):
        torch_loaders(folder, rank=1)
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(TopkError, match="init_process_group"):
        torch_loaders(folder)


@pytest.mark.slow
def test_without_torch_the_error_names_the_extra(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(TopkError, match="`torch` extra"):
        torch_loaders(folder)
