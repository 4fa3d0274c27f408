"""`share_work`: ranks that each read a share, resumes that jump, and mixes."""

import json
import multiprocessing
import sys
from collections import Counter
from itertools import islice

import pytest
import yaml

from topk_assets.engine.errors import TopkError
from topk_assets.loader import StreamLoader, TorchStreamLoader, stream_read, torch_stream_loaders
from topk_assets.loader.stream_read import Encoding
from topk_assets_tests.helpers import run, write_jsonl
from topk_assets_tests.loader.test_stream import numbered_texts, stream, texts_of, write_parquet


def shared(source, rank=0, world_size=1, *, steps=25, batch_size=4, split="train", **options):
    total = steps * batch_size * world_size * options.get("seq_len", 16)
    options = {"share_work": True, "total_tokens": total, "val_frac": 0, "seed": 0} | options
    return stream(source, split, batch_size, rank=rank, world_size=world_size, **options)


def steps_of(loader, epochs):
    return [b["input_ids"].tolist() for _ in range(loader.epoch, epochs) for b in loader]


@pytest.fixture(autouse=True)
def small_portions(monkeypatch):
    monkeypatch.setattr(stream_read, "PORTION_BYTES", 230)  # ten rows


@pytest.fixture
def encoded(monkeypatch):
    """The rows of each portion that is cleaned and encoded."""
    sizes, encode = [], Encoding.__call__
    monkeypatch.setattr(
        Encoding, "__call__", lambda e, p: sizes.append(len(p.rows)) or encode(e, p)
    )
    return sizes


def write_files(folder, kind, sizes):
    folder.mkdir()
    for number, size in enumerate(sizes):
        texts = numbered_texts(range(sum(sizes[:number]), sum(sizes[:number]) + size))
        write = write_parquet if kind == "parquet" else write_jsonl
        write(folder / f"{number:02d}.{kind}", texts)
    return str(folder)


@pytest.fixture
def mix(tmp_path):
    """Its documents are of many lengths, so that blocks begin in the middle of them."""
    a, b = ([f"{letter}{n} " * (1 + n % 5) for n in range(300)] for letter in "ab")
    return [
        {"path": str(write_parquet(tmp_path / "a.parquet", a)), "weight": 3},
        {"path": str(write_jsonl(tmp_path / "b.jsonl", b[:40])), "weight": 1},
    ]


@pytest.mark.parametrize("kind", ["parquet", "jsonl"])
@pytest.mark.parametrize("sizes", [[600], [450, 1, 149], [20] * 30], ids=len)
@pytest.mark.parametrize("rows", [{}, {"rows": [5, 580], "validation_rows": [440, 460]}], ids=len)
def test_the_shares_are_even_and_hold_each_document_once(tmp_path, kind, sizes, rows):
    source = {"path": write_files(tmp_path / "in", kind, sizes), **rows}
    shares = []
    for rank in range(3):
        loader = shared(source, rank, 3, steps=600, batch_size=1, shuffle_buffer=1, val_frac=0.1)
        texts = texts_of(loader)
        size = len(set(texts))
        first, second = texts[:size], texts[size : 2 * size]
        assert sorted(first) == sorted(second) == sorted(set(texts)) and first != second
        shares.append(first)
    everything = texts_of(stream(source, batch_size=1, val_frac=0.1))
    assert sorted(text for share in shares for text in share) == sorted(everything)
    assert min(map(len, shares)) > len(everything) / 4


def test_a_rank_encodes_its_share_and_a_resume_one_round(tmp_path, encoded, caplog):
    source = write_files(tmp_path / "in", "parquet", [4000])
    loader = shared(source, 1, 4, steps=225)
    texts = texts_of(islice(loader, 200))
    assert len(set(texts)) == 800 and sum(encoded) <= 800 + 2 * 32
    resumed = shared(source, 1, 4, steps=225)
    resumed.load_state_dict(loader.state_dict())
    encoded.clear()
    following = texts_of(islice(resumed, 1))
    assert sum(encoded) <= 2 * 32 + 20 and following == texts_of(islice(loader, 1))
    assert not caplog.text


def test_epochs_go_on_through_the_source_and_then_repeat_it_with_a_warning(tmp_path, caplog):
    loader = shared(write_files(tmp_path / "in", "parquet", [300]))
    epochs = [texts_of(loader) for _ in range(3)]
    assert sorted(text for epoch in epochs for text in epoch) == numbered_texts(range(300))
    assert loader.steps_per_epoch == 25 and not caplog.text
    assert loader.counts == {
        **{"read": 300, "kept": 300, "dropped_empty": 0, "tokens": 4800},
        **{"tokens_from_in": 4800, "passes_over_in": 1},
    }
    assert len(texts_of(loader) + texts_of(loader)) == 200
    assert caplog.text.count("now repeats it") == 1
    loader.set_epoch(1)
    assert texts_of(loader) == epochs[1] and "Reading 25 steps" in caplog.text
    assert texts_of(shared(tmp_path / "in", seed=1)) != epochs[0]


def test_ranks_have_equal_steps_however_unequal_their_shares(tmp_path):
    path = write_parquet(tmp_path / "in.parquet", ["word " * 100] * 25 + ["a"] * 25)
    ranks = [shared(path, rank, 2) for rank in range(2)]
    assert [[batch["input_ids"].shape for batch in rank] for rank in ranks] == [[(4, 16)] * 25] * 2
    assert [rank.counts["passes_over_in"] for rank in ranks] == [1, 32]


@pytest.mark.parametrize("texts", [["a"], ["a", ""], ["", None]])
def test_a_share_with_no_document_is_an_error_each_time(tmp_path, texts):
    loader = shared(write_parquet(tmp_path / "in.parquet", texts[::-1]), 0, 2)
    for _ in range(2):
        with pytest.raises(TopkError, match=r"Rank 0 of 2 has no training document .*in\.parquet"):
            next(iter(loader))


def test_a_mix_keeps_its_weights_and_validates_on_every_source(mix):
    loader = shared(mix, steps=100, val_frac=0.2)
    letters = Counter(bytes({*row} & {*b"ab"}) for step in steps_of(loader, 1) for row in step)
    assert letters.keys() == {b"a", b"b"} and abs(letters[b"a"] - 300) <= 2
    assert [loader.counts[f"tokens_from_{x}"] // 16 for x in "ab"] == [letters[b"a"], letters[b"b"]]

    def held_out(loader):
        return [row[0] for step in steps_of(loader, 1) for row in step]

    alone = [held_out(stream(each["path"], "validation", seq_len=1)) for each in mix]
    together = shared(mix, split="validation", val_frac=0.2, seq_len=1)
    assert held_out(together) == alone[0] + alone[1] and together.steps_per_epoch is None


def test_every_state_resumes_exactly(mix):
    saver, states, counts, expected = shared(mix, 1, 2, steps=19), [], [], []
    for _ in range(3):
        states.append((len(expected), json.dumps(saver.state_dict())))
        for batch in saver:
            expected.append(batch["input_ids"].tolist())
            states.append((len(expected), json.dumps(saver.state_dict())))
        counts.append(saver.counts)
    assert saver.counts["passes_over_b"] > 2
    resumed = shared(mix, 1, 2, steps=19)
    for done, state in reversed(states[:-1]):
        resumed.load_state_dict(json.loads(state))
        assert json.dumps(resumed.state_dict()) == state
        assert steps_of(resumed, 3) == expected[done:] and resumed.counts == counts[-1]


def test_each_rank_takes_its_own_from_a_list_of_states(mix):
    ranks = [shared(mix, rank, 2) for rank in range(2)]
    early = ranks[0].state_dict()
    states = [next(iter(rank)) and rank.state_dict() for rank in ranks]
    resumed = shared(mix, 1, 2)
    for wrong, message in [
        (states[0], "The state has rank 0.*\n.*Save them all"),
        (states[::-1], "The state has rank 0"),
        (states[:1], "world_size is 2"),
        ([early, states[1]], "different epochs and steps"),
        (states[1] | {"step": 2}, "is damaged"),
        (states[1] | {"round": {1}}, "is damaged"),
        (stream(mix[0]["path"]).state_dict(), "saved with share_work=False"),
        (None, "Pass what state_dict"),
    ]:
        with pytest.raises(TopkError, match=message):
            resumed.load_state_dict(wrong)
    resumed.load_state_dict(states)
    assert steps_of(resumed, 2) == steps_of(ranks[1], 2)


def test_a_state_from_other_data_or_settings_is_refused(mix, tmp_path):
    next(iter(saver := shared(mix)))
    for key, other in {
        "world_size": shared(mix, 0, 2, batch_size=2),
        "total_tokens": shared(mix, steps=26),
        "weights": shared([mix[0], mix[1] | {"weight": 2}]),
        "data": shared(mix[::-1]),
        "share_work=True": stream(mix[0]["path"]),
    }.items():
        with pytest.raises(TopkError, match=f"The state (has|was saved with) {key}"):
            other.load_state_dict(saver.state_dict())
    path = tmp_path / "b.jsonl"
    path.write_text(path.read_text().replace("b", "c"))
    (same_size := shared(mix)).load_state_dict(saver.state_dict())
    with pytest.raises(TopkError, match="not those that it saw"):
        next(iter(same_size))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"total_tokens": None}, "share_work needs total_tokens"),
        ({"total_tokens": 63}, "less than one step"),
        ({"total_tokens": 1e9}, "total_tokens must be a whole number"),
        ({"share_work": False}, "Pass share_work=True"),
        ({"clean": {"deduplicate": True}}, "no rank sees all"),
        ({"source": {"path": "a", "per_shard_cap_tokens": 9}}, "per_shard_cap_tokens"),
        ({"source": ["a", {"path": "b", "weight": 2}]}, "Give a a `weight`"),
        ({"source": []}, "source"),
    ],
)
def test_mistakes_are_named(mix, change, message):
    with pytest.raises(TopkError, match=message):
        shared(**{"source": mix} | change)


def test_a_recipe_gives_the_same_stream_or_says_why_not(mix, tmp_path):
    def load(**changes):
        settings = {"name": "mix", "source": mix, "total_tokens": 1600, "val_frac": 0.1}
        settings |= {"clean": {"min_chars": 9}, "blocks": {"seq_len": 16}} | changes
        (path := tmp_path / "mix.yaml").write_text(yaml.safe_dump(settings))
        return StreamLoader.from_recipe(path, "bytes", batch_size=4, shuffle_buffer=32)

    assert steps_of(load(), 1) == steps_of(shared(mix, val_frac=0.1, clean={"min_chars": 9}), 1)
    with pytest.raises(TopkError, match="cannot apply the `vocabulary`"):
        load(vocabulary={})
    with pytest.raises(TopkError, match="Pass seq_len"):
        load(blocks={"seq_len": [8, 16]})


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_change_no_batch_or_state_and_end_with_the_loader(mix, persistent):
    pytest.importorskip("torch")
    before, arrays = {*multiprocessing.active_children()}, shared(mix, 1, 2)
    fetching = {"num_workers": 2, "persistent_workers": persistent}
    tensors = shared(mix, 1, 2, kind=TorchStreamLoader, **fetching)
    assert len([*islice(arrays, 11), *islice(tensors, 20)]) == 31
    tensors.load_state_dict(arrays.state_dict())  # while the workers hold portions
    assert steps_of(tensors, 2) == steps_of(arrays, 2)
    assert (tensors.state_dict(), tensors.counts) == (arrays.state_dict(), arrays.counts)
    del tensors
    assert {*multiprocessing.active_children()} <= before


def test_one_call_gives_both_loaders_of_a_mix(mix):
    pytest.importorskip("torch")
    options = {"seq_len": 16, "val_frac": 0.2, "share_work": True, "total_tokens": 650}
    train, validation, summary = torch_stream_loaders(mix, "bytes", 4, **options)
    assert len(list(train)) == summary["train_steps"] == 10 and summary["source_files"] == 2
    assert next(iter(validation))["input_ids"].shape == (4, 16)


@pytest.mark.slow
def test_a_program_can_end_in_the_middle_of_an_epoch(tmp_path):
    path = write_parquet(tmp_path / "in.parquet", ["word " * 2000] * 300)
    code = "import sys, pyarrow as pa, topk_assets.loader as l\n"
    code += "options = dict(shuffle_buffer=64, val_frac=0, share_work=True, total_tokens=10**6)\n"
    code += "pa.held, sys.held = l.StreamLoader(sys.argv[1], 'bytes', **options), pa\n"
    code += "print(len(next(iter(pa.held))['input_ids']))"
    result = run(sys.executable, "-c", code, path)
    assert (result.stdout, result.stderr) == ("32\n", "")
