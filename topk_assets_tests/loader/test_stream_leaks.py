"""No validation document of a stream is among its training documents."""

from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from topk_assets.engine.errors import TopkError
from topk_assets.loader import TorchStreamLoader
from topk_assets.recipe.recipe import TINYSTORIES
from topk_assets_tests.loader.test_stream import numbered_texts, stream, texts_of, write_parquet

OFF = {"clean": {"decontaminate": False}}
TRAIN, HELD_OUT = numbered_texts(range(100)), numbered_texts(range(90, 110))


@pytest.fixture
def named(tmp_path):
    write_parquet(tmp_path / "in/train.parquet", TRAIN)
    write_parquet(tmp_path / "in/test.parquet", HELD_OUT)
    return {"path": str(tmp_path / "in"), "validation_split": "test"}


@pytest.mark.parametrize("clean", [{}, {"deduplicate": True}])
def test_named_validation_stays_whole_and_training_gives_way(tmp_path, named, clean):
    path = write_parquet(tmp_path / "one.parquet", TRAIN + HELD_OUT)
    for source in named, {"path": path, "validation_rows": [100, None]}:
        train = stream(source, batch_size=1, clean=clean)
        assert sorted(texts_of(train)) == TRAIN[:90]
        assert (train.counts["read"], train.counts["dropped_in_validation"]) == (100, 10)
        assert texts_of(stream(source, "validation", clean=clean)) == HELD_OUT


@pytest.mark.slow
def test_workers_drop_them_too_and_false_keeps_them(named):
    assert sorted(texts_of(stream(named, batch_size=1, **OFF))) == TRAIN
    pytest.importorskip("torch")
    loader = stream(named, batch_size=1, kind=TorchStreamLoader, num_workers=1)
    assert sorted(texts_of(loader)) == TRAIN[:90]


def test_a_mix_of_overlapping_sources(tmp_path, named):
    drawn = write_parquet(tmp_path / "drawn.parquet", numbered_texts(range(120)))
    mix, options = [named, drawn], {"share_work": True, "total_tokens": 16 * 600}

    def splits(**more):
        return [set(texts_of(stream(mix, s, **options, **more))) for s in ("train", "validation")]

    train, validation = splits()
    assert not train & validation and train | validation == set(numbered_texts(range(120)))
    leaking, same = splits(**OFF)
    assert same == validation > set(HELD_OUT) and (leaking & validation) - set(HELD_OUT)


@pytest.mark.parametrize("options", [{}, {"share_work": True, "total_tokens": 16 * 200}])
def test_a_run_goes_on_as_it_began(named, options, caplog):
    for began in {}, OFF:  # a state of release 2 is like one that was saved with it off
        expected = texts_of(stream(named, **options, **began))
        seen, saver = [], stream(named, **options, **began)
        for _ in range(2):
            seen += texts_of(islice(saver, 3))
            state, saver = saver.state_dict(), stream(named, **options)
            next(iter(saver))
            saver.load_state_dict(state)
        assert seen + texts_of(saver) == expected
        assert ("may be in training" in caplog.text) == bool(began)
    with pytest.raises(TopkError, match="decontaminate"):
        stream(named, **options, **OFF).load_state_dict(stream(named, **options).state_dict())


@pytest.fixture
def default_source(hub, tmp_path):
    file = tmp_path / "train.parquet"
    pq.write_table(pa.table({"text": numbered_texts(range(20_100))}), file)
    hub.commit(TINYSTORIES, {file.name: file.read_bytes()})
    return TINYSTORIES


def test_the_default_source_keeps_its_reserved_rows_out_of_training(default_source):
    train = stream(default_source, val_frac=None)
    validation = stream(default_source, "validation", 1000, val_frac=None)
    assert sorted(texts_of(train)) == numbered_texts(range(20_000, 20_100))
    assert texts_of(validation) == numbered_texts(range(10_000, 20_000))
    assert min(texts_of(stream(default_source, batch_size=1))) >= "Story no. 20000"


@pytest.mark.parametrize("options", [{}, {"share_work": True, "total_tokens": 640}])
def test_a_run_that_began_on_the_reserved_rows_goes_on(
    default_source, options, monkeypatch, caplog
):
    with monkeypatch.context() as patch:  # as in release 2
        patch.setattr("topk_assets.loader.stream._with_reserved_rows", lambda sources, _: sources)
        old = stream(default_source, val_frac=0.005, **options)
    assert min(texts_of(islice(old, 2))) < "Story no. 20000"
    new = stream(default_source, val_frac=None, **options)
    new.load_state_dict(old.state_dict())
    assert texts_of(islice(new, 3)) == texts_of(islice(old, 3))
    assert new.state_dict() == old.state_dict() and "reserved rows" in caplog.text
