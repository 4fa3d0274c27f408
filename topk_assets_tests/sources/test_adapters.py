"""Each adapter through the loopback Hub, on files of its corpus's layout and schema."""

import importlib.util
from itertools import islice

import pytest

from topk_assets.engine.errors import TopkError
from topk_assets.recipe.adapters import ADAPTERS
from topk_assets.sources.listing import list_files
from topk_assets_tests.sources.adapter_repos import (
    ROWS,
    SITES,
    adapter_files,
    encode_rows,
    fill_hub,
)
from topk_assets_tests.sources.corpora import write
from topk_assets_tests.sources.listed import folders_listed, listing, names, read, sift, source

DROPPED_A_FILE = {
    "fineweb_edu": {"filter_score": 2},
    "dclm": {"filter_fasttext_score": 1, "filter_language": 2, "filter_language_score": 1},
    "cosmopedia": {},
    "finemath": {"filter_language": 2, "filter_language_score": 1},
    "wikipedia": {"filter_title": 3, "filter_text": 1},
    "stackexchange": {"filter_score": 1, "filter_answer_count": 1},
    "code_python": {"filter_score": 1, "filter_length_bytes": 1},
}
DCLM = ADAPTERS["dclm"].keys["prefix"]


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_defaults_keep_the_good_rows_and_count_the_rest(hub, tmp_path, adapter):
    spec = source(**fill_hub(hub, adapter)[adapter])
    found, rows = list_files(spec), adapter_files(adapter)
    paths = [file.name for file in found.files]
    assert (found.commit, found.license) == (hub.repo(spec.path).head, "odc-by")
    assert sorted(paths) == sorted(rows)[:: 3 if adapter == "stackexchange" else 1] != paths
    assert all(folder.startswith(spec.prefix or "") for folder in folders_listed(hub))
    assert hub.requests(r"/resolve/.*\.(parquet|zst)") == []

    kept, dropped = sift(spec, found.files)
    heading = "# Rivers\n\n" if adapter == "wikipedia" else ""
    column = "ThreadText" if adapter == "stackexchange" else "text"
    assert kept == [heading + row[column] for path in paths for row in rows[path][:ROWS]]
    assert dropped == {reason: n * len(paths) for reason, n in DROPPED_A_FILE[adapter].items()}
    assert spec.code == (adapter == "code_python")

    for path, content in hub.repo(spec.path).files.items():
        write(tmp_path / path, content)
    assert read(tmp_path, adapter=adapter) == kept
    assert read(tmp_path / paths[0], adapter=adapter) == kept[:ROWS]


@pytest.fixture(scope="module")
def script(shared):
    path = shared / "reference" / "source_adapters.py"
    spec = importlib.util.spec_from_file_location("source_adapters", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.mark.parametrize(
    ("adapter", "options"),
    [
        ("fineweb_edu", {"prefix": "fineweb-edu-dedup/", "min_edu_score": 2.9}),
        ("fineweb_edu", {"prefix": "fineweb-edu-dedup/", "min_edu_score": 3}),
        ("cosmopedia", {"prefix": "cosmopedia-v2/"}),
        ("finemath", {"prefix": "finemath-4plus/"}),
        ("wikipedia", {"prefix": "20231101.en/"}),
        ("wikipedia", {"prefix": "20231101.en/", "min_chars": 1000}),
        ("dclm", {"min_fasttext": 0.6, "min_lang_score": 0.5, "max_shards": 3}),
        ("stackexchange", {"sites": ["math", "stackoverflow"], "min_score": 0}),
        (
            "stackexchange",
            {"sites": SITES, "shard_offset": 1, "shards_per_site": 2, "min_score": 1},
        ),
        ("code_python", {"prefix": "/", "min_score": 2, "min_bytes": 11}),
    ],
)
def test_files_and_rows_equal_those_of_the_script(hub, script, tmp_path, adapter, options):
    repo = source(**fill_hub(hub, adapter)[adapter]).path
    options = {"repo": repo, "weight": 1, **options}
    theirs = script.REGISTRY[adapter](adapter, options, {"total_tokens": 1, "seed": 7})
    paths = names(adapter=adapter, seed=7, **options)
    if adapter != "dclm":  # whose names the script guesses
        assert paths == theirs.list_shards()
    copies = [write(tmp_path / path, hub.repo(repo).files[path]) for path in paths]
    expected = [text for copy in copies for text in theirs.docs(copy)]
    kept = read(adapter=adapter, seed=7, **options)
    assert [text.strip() for text in kept] == expected != []
    assert all(text.startswith("    ") for text in kept) == (adapter == "code_python")


def test_dclm_lists_a_folder_only_when_its_turn_comes(hub):
    fill_hub(hub, "dclm")
    files = listing(adapter="dclm").files
    assert len(folders_listed(hub)) == 3
    first = [file.name.removeprefix(DCLM).split("/")[1:3] for file in islice(files, 3)]
    assert len({outer for outer, _ in first}) == 3
    assert len(folders_listed(hub)) == 1 + 3 + 3

    whole = [file.name for file in files]
    assert len({name.rpartition("/")[0] for name in whole[:6]}) == 6
    assert [file.name for file in files] == whole
    assert len(folders_listed(hub)) == 1 + 3 + 6
    assert names(adapter="dclm", max_shards=5) == whole[:5]
    assert names(adapter="dclm", seed=1) != whole


def test_a_lazy_listing_that_failed_does_not_end_early(hub):
    fill_hub(hub, "dclm")
    files = listing(adapter="dclm").files
    hub.inject("/tree/", status=403)
    with pytest.raises(TopkError, match="Could not list"):
        list(files)
    assert len(list(files)) == 12


def test_a_lazy_listing_leaves_out_held_out_files(hub):
    fill_hub(hub, "dclm")
    extra = {f"{DCLM}/{name}.parquet": b"" for name in ("test/a", "validation-0", ".b")}
    hub.commit(ADAPTERS["dclm"].keys["path"], extra)
    assert sorted(names(adapter="dclm")) == sorted(adapter_files("dclm"))


def test_only_the_named_sites_are_listed_and_none_may_fail(hub):
    fill_hub(hub, "stackexchange")
    assert len(names(adapter="stackexchange", sites=["math", "stackoverflow"])) == 2
    assert folders_listed(hub) == ["math.stackexchange.com", "stackoverflow.com"]
    hub.inject("/tree/.*/math", status=403)
    with pytest.raises(TopkError, match=r"Could not list math\.stackexchange\.com"):
        listing(adapter="stackexchange")


@pytest.mark.parametrize(
    ("adapter", "keys", "message"),
    [
        ("stackexchange", {"sites": ["math", "maths"]}, r"no folder maths\..*math\.stack"),
        ("stackexchange", {"shard_offset": 3}, "Lower `shard_offset`"),
        ("dclm", {"prefix": "filtered/x"}, "no folder filtered/x/.*It has: filtered/OH"),
        ("finemath", {"prefix": "infiwebmath-4plus"}, "`language`.*`min_lang_score: null`"),
        ("finemath", {"config": "infiwebmath-4plus"}, "`language`.*`min_lang_score: null`"),
        ("fineweb_edu", {"prefix": "python-edu"}, "no column 'metadata.score'"),
        ("cosmopedia", {"filters": {"column": "score", "min": 1}}, "no column 'score'"),
    ],
)
def test_mistakes_are_named(hub, adapter, keys, message):
    fill_hub(hub, adapter)
    with pytest.raises(TopkError, match=message):
        read(adapter=adapter, **keys)


def test_another_folder_of_a_corpus(hub):
    fill_hub(hub, "finemath", "wikipedia")
    assert len(read(adapter="finemath", prefix="infiwebmath-4plus", min_lang_score=None)) == 1
    assert read(adapter="wikipedia", config="20231101.de")[0].startswith("# Flüsse\n\n")


def test_code_without_a_score_is_dropped(tmp_path):
    rows = [{"text": "a", "score": 4, "length_bytes": 900}, {"text": "b", "length_bytes": 900}]
    path = write(tmp_path / "a.jsonl.zst", encode_rows("a.jsonl.zst", rows))
    assert read(path, adapter="code_python") == ["a"]
