import json
from itertools import islice

import numpy as np
import pytest

from topk_assets.engine.errors import TopkError
from topk_assets.loader import BlockLoader
from topk_assets_tests.loader.folders import numbered, numbers, rows, write_folder
from topk_assets_tests.loader.test_stream import numbered_texts, stream, write_parquet


def endless(loader):
    while True:
        yield from loader


def take(loader, count):
    return numbers(islice(endless(loader), count))


def loader_at(folder, state):
    loader = BlockLoader(folder, batch_size=12)
    loader.load_state_dict(state)
    return loader


@pytest.mark.parametrize("stop", [0, 1, 7, 8, 9, 16, 21])
def test_two_ranks_resume_on_three_at_the_next_step(folder, stop):
    expected = take(BlockLoader(folder, batch_size=12, seed=4), 32)
    two = [BlockLoader(folder, "train", np.int64(6), np.int64(4), rank, 2) for rank in range(2)]
    before = [a + b for a, b in zip(*(take(rank, stop) for rank in two), strict=True)]
    [saved] = {json.dumps(rank.state_dict()) for rank in two}
    three = [BlockLoader(folder, "train", 4, 4, rank, 3) for rank in range(3)]
    for rank in three:
        rank.load_state_dict(json.loads(saved))
        assert json.dumps(rank.state_dict()) == saved and rank.epoch == stop // 8
    after = [a + b + c for a, b, c in zip(*(take(r, 32 - stop) for r in three), strict=True)]
    assert before + after == expected and len(saved) < 200


def test_after_a_break_the_next_loop_finishes_the_epoch(folder):
    expected = take(BlockLoader(folder, batch_size=12), 16)
    loader = BlockLoader(folder, batch_size=12)
    assert [take(loader, 3), numbers(loader), numbers(loader)] == [
        expected[:3],
        expected[3:8],
        expected[8:],
    ]


def test_validation_starts_over_after_a_break_but_not_after_loading(folder):
    loader = BlockLoader(folder, "validation", 12)
    expected = numbers(loader)
    take(loader, 1)
    state = loader.state_dict()
    assert numbers(loader) == expected
    loader.load_state_dict(state)
    assert numbers(loader) == expected[1:]


@pytest.mark.parametrize("own_counter", [False, True])
def test_a_loop_with_set_epoch_replays_nothing(folder, own_counter):
    loader, saves, expected = BlockLoader(folder, batch_size=12), [], []
    for epoch in range(3):
        loader.set_epoch(epoch)
        for batch in loader:
            expected += numbers([batch])
            saves.append((len(expected), epoch, loader.state_dict()))
        saves.append((len(expected), epoch + 1, loader.state_dict()))
    for done, counter, state in saves:
        loader, rest = loader_at(folder, state), []
        for epoch in range(counter if own_counter else loader.epoch, 3):
            loader.set_epoch(epoch)
            rest += numbers(loader)
        assert rest == expected[done:]


@pytest.fixture(params=["blocks", "stream", "shared stream"])
def make(request, folder, tmp_path):
    if request.param == "blocks":
        return lambda: BlockLoader(folder, batch_size=12)
    source = str(write_parquet(tmp_path / "rows.parquet", numbered_texts(range(60))))
    sharing = {"share_work": True, "total_tokens": 600} if "shared" in request.param else {}
    return lambda: stream(source, shuffle_buffer=8, **sharing)


@pytest.mark.parametrize("taken", [1, 5])
def test_an_epoch_started_anew_is_whole(make, taken):
    unbroken, loader = make(), make()
    for epoch in range(2):
        next(islice(loader, taken - 1, None))
        loader.set_epoch(epoch)
        assert rows(loader) == rows(unbroken)


@pytest.mark.parametrize("glances", [0, 1, 4])
def test_only_the_first_set_epoch_after_loading_resumes(make, glances):
    expected, saved, loader = rows(make()), make(), make()
    done = len(rows(islice(saved, 3)))
    loader.load_state_dict(saved.state_dict())
    for _ in range(glances):
        next(iter(loader))
    loader.set_epoch(0)
    assert rows(islice(loader, 2)) == expected[done : done * 5 // 3]
    loader.set_epoch(0)
    assert rows(loader) == expected


def test_counting_epochs_from_zero_after_loading_is_refused(folder):
    loader = BlockLoader(folder, batch_size=12)
    take(loader, 11)
    with pytest.raises(TopkError, match=r"range\(loader.epoch"):
        loader_at(folder, loader.state_dict()).set_epoch(0)


def test_a_loop_whose_loader_was_moved_stops(folder):
    loader = BlockLoader(folder, batch_size=12)
    with pytest.raises(TopkError, match="moved while this loop"):
        for _ in loader:
            loader.set_epoch(5)


def test_a_state_from_another_run_is_refused(folder, tmp_path):
    state, other = BlockLoader(folder, batch_size=12).state_dict(), numbered(100)
    other[77, 5] += 1
    loaders = {
        "data": BlockLoader(write_folder(tmp_path / "other", other), batch_size=12),
        "seed": BlockLoader(folder, batch_size=12, seed=1),
        "global_batch_size": BlockLoader(folder, batch_size=12, world_size=2),
        "split": BlockLoader(folder, "validation", 12),
    }
    for key, loader in loaders.items():
        with pytest.raises(TopkError, match=f"The state has {key} "):
            loader.load_state_dict(state)


@pytest.mark.parametrize("damage", [{"step": 9}, {"step": -1}, {"epoch": "1"}, {"format": "v0"}])
def test_a_damaged_state_is_refused_and_changes_nothing(folder, damage):
    loader = BlockLoader(folder, batch_size=12)
    state = loader.state_dict()
    with pytest.raises(TopkError, match="state"):
        loader.load_state_dict(state | {"epoch": 2} | damage)
    assert loader.state_dict() == state


def test_a_state_fits_the_same_blocks_in_other_files(folder, tmp_path):
    loader = BlockLoader(folder, batch_size=12)
    take(loader, 3)
    moved = write_folder(tmp_path / "moved", numbered(100), shards=5, group=7)
    assert numbers(loader_at(moved, loader.state_dict())) == numbers(loader)
