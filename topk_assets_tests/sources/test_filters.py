from decimal import Decimal

import pyarrow as pa
import pytest

from topk_assets.engine.errors import TopkError
from topk_assets.sources.filters import columns_needed, reasons
from topk_assets_tests.sources.corpora import write
from topk_assets_tests.sources.listed import listing, read, sift, source

NAN = float("nan")


def with_column(folder, values):
    return write(folder / "a.parquet", pa.table({"text": list("abcd")[: len(values)], "x": values}))


@pytest.mark.parametrize(
    ("values", "condition", "kept"),
    [
        ([1, 2, 3, None], {"min": 2}, "bc"),
        ([1, 2, 3, None], {"min": 1.5, "max": 2}, "b"),
        ([0.5, NAN, None], {"max": 1}, "a"),
        ([2**62, -(2**62)], {"min": 0.5}, "a"),
        ([Decimal("1.5"), Decimal("2.5")], {"min": 2}, "b"),
        ([2**62, 2**62 + 1], {"equals": 2**62}, "a"),
        (pa.array([1, 2], pa.int8()), {"one_of": [2, 300]}, "b"),
        ([0.0, 1.0], {"equals": 0}, "a"),
        ([True, False, None], {"equals": False}, "b"),
        (["en", "de", "fr", None], {"one_of": ["en", "fr"]}, "ac"),
        (pa.array(["en", "de"]).dictionary_encode(), {"equals": "de"}, "b"),
        (["List.", "Lists", "A List.", None], {"not_starting_with": "List."}, "bc"),
        (["éé", "abc", None], {"min_chars": 3}, "b"),
        ([None, None], {"min": 0}, ""),
        ([None, None], {"not_starting_with": "a"}, ""),
    ],
)
def test_conditions(tmp_path, values, condition, kept):
    assert read(with_column(tmp_path, values), filters={"column": "x", **condition}) == list(kept)


def test_a_row_is_counted_under_the_first_filter_it_fails(tmp_path):
    filters = [{"column": "x", "min": 2}, {"equals": "c"}, {"column": "x", "max": 2}]
    spec = source(with_column(tmp_path, [1, 2, 3, None]), filters=filters)
    assert columns_needed(spec) == ["x"]
    assert reasons(spec) == ["filter_x", "filter_text", "filter_x_2"]
    counts = {"filter_x": 2, "filter_text": 1, "filter_x_2": 1}
    assert sift(spec, listing(tmp_path).files) == ([], counts)


def test_titles_become_headings(tmp_path):
    table = pa.table({"text": ["a", "b", None], "name": ["One", None, "Three"]})
    path = write(tmp_path / "a.parquet", table)
    assert read(path, title_column="name") == ["# One\n\na", "b", None]


def test_cells_of_a_csv_are_filtered_as_numbers_and_booleans(tmp_path):
    path = write(tmp_path / "a.csv", b"text,x,ok\na,9,true\nb, 10 ,False\nc,,true\n")
    assert read(path, filters={"column": "x", "min": 9.5}) == ["b"]
    assert read(path, filters={"column": "ok", "equals": True}) == ["a", "c"]
    assert read(path, filters={"column": "x", "equals": 9}) == ["a"]
    with pytest.raises(TopkError, match=r"a\.csv: the column 'ok' .*`min` needs numbers"):
        read(path, filters={"column": "ok", "min": 1})


@pytest.mark.parametrize(
    ("values", "condition", "message"),
    [
        (["3"], {"min": 2}, "holds text, but `min` needs numbers"),
        ([3], {"equals": "3"}, "holds numbers, but `equals` needs text"),
        ([1], {"equals": True}, "holds numbers, but `equals` needs true or false"),
        ([["a"]], {"min_chars": 1}, "holds list.*, but `min_chars` needs text"),
    ],
)
def test_a_wrong_type_names_the_file_and_column(tmp_path, values, condition, message):
    with pytest.raises(TopkError, match=rf"a\.parquet: the column 'x' {message}"):
        read(with_column(tmp_path, values), filters={"column": "x", **condition})
