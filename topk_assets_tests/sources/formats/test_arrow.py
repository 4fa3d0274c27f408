import pyarrow as pa
import pytest

from topk_assets.errors import TopkError
from topk_assets_tests.sources.formats.samples import STORIES, encode, texts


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
