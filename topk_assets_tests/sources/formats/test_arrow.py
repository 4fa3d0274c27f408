import pyarrow as pa
import pytest

from topk_assets.engine.errors import TopkError
from topk_assets_tests.sources.files import STORIES, encode, texts


def test_what_datasets_saves(tmp_path):
    import datasets

    datasets.Dataset.from_dict({"text": STORIES}).save_to_disk(tmp_path)
    [path] = tmp_path.glob("*.arrow")
    assert texts(path.name, path.read_bytes()) == STORIES


@pytest.mark.parametrize("name", ["a.arrow", "a.feather"])
def test_every_truncation_is_an_error(name):
    content = encode(name, STORIES)
    for keep in range(0, len(content), 4):
        with pytest.raises(TopkError, match="cut short"):
            texts(name, content[:keep])


def test_a_second_stream_is_not_ignored():
    with pytest.raises(TopkError, match="do not end together"):
        texts("a.arrow", encode("a.arrow", STORIES) * 2)


@pytest.mark.parametrize("name", ["a.arrow", "a.parquet"])
@pytest.mark.parametrize(
    "kind", [pa.large_string(), pa.string_view(), pa.dictionary(pa.int32(), pa.string())]
)
def test_every_string_type_beside_nested_columns(name, kind):
    stories = ["a", None, "b", "a"]
    table = pa.table({"meta": [{"text": "no", "n": 1}] * 4, "text": pa.array(stories, kind)})
    assert texts(name, encode(name, table)) == stories


@pytest.mark.parametrize("name", ["a.arrow", "a.feather"])
@pytest.mark.parametrize("in_dictionary", [False, True])
def test_a_document_that_inflates_too_far_is_refused(name, in_dictionary):
    column = pa.array(["a" * 70_000_000])
    table = pa.table({"text": column.dictionary_encode() if in_dictionary else column})
    content = encode(name, table, compression="zstd")
    with pytest.raises(TopkError, match=r"row 1: .*over the limit.*\n.*max_document_bytes"):
        texts(name, content)
    assert len(texts(name, content, max_document_bytes=70_000_000)[0]) == 70_000_000


@pytest.mark.parametrize("name", ["a.arrow", "a.feather"])
@pytest.mark.parametrize("options", [{"compression": "lz4"}, {"compression": "zstd"}])
def test_compressed_batches(name, options):
    assert texts(name, encode(name, STORIES * 3, **options)) == STORIES * 3
