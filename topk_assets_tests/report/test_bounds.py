"""A report says when it read only part of a source, and when a source ran short."""

import pytest

from topk_assets.report.page import as_markdown, main_numbers, render_page
from topk_assets_tests.helpers import read_json, write_jsonl
from topk_assets_tests.report.builds import findings_of

PLAIN = {"vocabulary": None, "tokenizer": "bytes", "val_frac": 0.0}


@pytest.fixture
def folder(tmp_path):
    """Two files of 20 rows, in which row n has n + 1 words."""
    (folder := tmp_path / "source").mkdir()
    for start in 0, 20:
        write_jsonl(folder / f"{start:02}.jsonl", ["go " * (start + n + 1) for n in range(20)])
    return str(folder)


@pytest.mark.parametrize(
    ("limit", "keys", "read", "said"),
    [
        (10, {}, 10, "the limit of 10 rows."),
        (8, {"validation_rows": [5, 10]}, 13, "the limit of 8 rows for each split."),
        (None, {"rows": [5, None]}, 35, "only rows 5 onward"),
        (None, {"rows": [0, 30]}, 30, "only rows 0 to 29,"),
        (None, {"rows": [0, 9], "validation_rows": [30, 35]}, 14, "rows 0 to 8 and 30 to 34,"),
        (None, {"max_shards": 1}, 20, "only the first 1 file"),
        (41, {"rows": [0, 41], "max_shards": 3}, 40, None),
        (36, {"validation_rows": [5, 10]}, 40, None),
    ],
)
def test_part_of_a_source_is_never_called_exact(tmp_path, folder, limit, keys, read, said):
    found = findings_of(tmp_path / "out", source={"path": folder} | keys, limit=limit, **PLAIN)
    page, [source] = render_page(found), found.sources
    assert found.read == read and main_numbers(found)["sources_read_in_part"] == bool(said)
    assert "in the source" not in page and "from the source" not in page
    if said:
        assert len(source.bounds) == 1 and said in page and said in as_markdown(found)
        assert (page.count(">Exact<"), page.count(">Part of the source<")) == (0, 2)
    else:
        assert page.count(">Exact<") == 2 and "part of" not in page + as_markdown(found)


def test_a_mix_names_its_quotas_caps_and_shortfalls(tmp_path, folder):
    sources = [
        {"path": folder, "name": "full", "weight": 1},
        {"path": folder, "name": "short", "weight": 10},
        {"path": folder, "name": "capped", "weight": 9, "per_shard_cap_tokens": 200},
    ]
    found = findings_of(tmp_path / "out", source=sources, total_tokens=10_000, **PLAIN)
    assert [source.bounds for source in found.sources] == [
        ["Reading stopped at the quota of 500 tokens."],
        [],
        ["per_shard_cap_tokens cut 2 file(s) short."],
    ]
    page, stats = render_page(found), read_json(tmp_path / "out/stats.json")["sources"]
    # Row n is 3n + 2 bytes and an end token.
    gave = "It gave 2,460 of 5,000 tokens, and no other source makes up for the 2,540"
    assert f"short ran short of its quota.</b> {gave}" in page and gave in as_markdown(found)
    assert "full ran short" not in page and "where 50.0% was wanted" in page
    assert "for part of full" in page and ">Exact<" not in page
    assert main_numbers(found)["short_by_tokens"] == 2540 + stats["capped"]["short_by_tokens"]


@pytest.mark.parametrize(
    ("keys", "rows"),
    [
        ({"rows": [15, 30]}, [*range(15, 30)]),
        ({"rows": [3, None], "validation_rows": [10, 25]}, [*range(3, 10), *range(25, 40)]),
        ({"rows": [50, None]}, []),
    ],
)
def test_a_mix_is_sampled_from_the_rows_that_it_read(tmp_path, folder, keys, rows):
    sources = [{"path": folder, "name": "part"} | keys, {"path": folder}]
    found = findings_of(tmp_path / "out", source=sources, total_tokens=10_000, **PLAIN)
    assert (found.sources[0].skew.lengths - 1).tolist() == rows
