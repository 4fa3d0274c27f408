"""A rerun reads no source file that is unchanged, and notices every one that is not."""

import os
import time
from pathlib import Path

import pytest

from topk_assets.sources import access
from topk_assets.sources.access import File
from topk_assets_tests.helpers import STORIES, build, digests, kept, read_json, write_jsonl
from topk_assets_tests.sources.corpora import write
from topk_assets_tests.sources.files import encode
from topk_assets_tests.sources.test_url import server  # noqa: F401

SUFFIXES = [".jsonl", ".json", ".csv", ".txt", ".parquet", ".arrow"]
SMALL = {"vocabulary": None, "tokenizer": {"vocab_size": 600}}


@pytest.fixture
def opened(monkeypatch):
    """The source files that are opened. The builds have one worker, which is this process."""
    names, real = set(), File.open

    def spy(file, share):
        names.add(file.name)
        return real(file, share)

    monkeypatch.setattr(File, "open", spy)
    return names


def settle():
    time.sleep(2 * access._FINE_TICK)


def edit_keeping_size_and_mtime(path):
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b" the ", b" THE "))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    settle()


def test_a_mix_of_every_format_with_files_past_the_quota(tmp_path, opened):
    folders = {f"s{n}": suffix for n, suffix in enumerate(SUFFIXES)}
    for folder, suffix in folders.items():
        for n in range(2):
            name = f"{folder}/{folder}-{n}{suffix}"
            write(tmp_path / name, encode(name, STORIES[n * 80 :][:80]))
    for n, story in enumerate(STORIES[:40]):
        write(tmp_path / f"alone/{n:02d}.txt", story.encode())
    write(avoided := tmp_path / "avoided.parquet", encode(".parquet", STORIES[-3:]))
    settle()
    sources = [{"path": str(tmp_path / folder), "weight": 1} for folder in (*folders, "alone")]
    clean = {"decontaminate": [str(avoided)]}
    mix = SMALL | {"source": sources, "total_tokens": 16_000, "clean": clean}
    before = digests(build(out := tmp_path / "out", **mix))
    assert len(opened) == 2 * len(SUFFIXES) + 40 + 1

    opened.clear()
    assert digests(build(out, **mix)) == before and opened == set()

    revision = read_json(out / "stats.json")["sources"]["s0"]["revision"]
    edit_keeping_size_and_mtime(tmp_path / "s0/s0-1.jsonl")
    stats = read_json(build(out, **mix) / "stats.json")
    assert stats["sources"]["s0"]["revision"] != revision and "s0-1.jsonl" in opened
    assert digests(out) == digests(build(tmp_path / "anew", **mix))


@pytest.mark.parametrize("name", ["s.jsonl", "s.parquet"])
def test_one_source_and_damaged_findings(tmp_path, opened, name):
    write(source := tmp_path / name, encode(name, STORIES))
    settle()

    def reads(**changes):
        opened.clear()
        build(tmp_path / "out", source=str(source), **SMALL, **changes)
        return bool(opened)

    assert [reads(limit=100), reads(limit=100)] == [True, False]
    reads()
    assert not reads()
    assert len(kept(tmp_path / "out")) == len(STORIES)
    [findings] = (tmp_path / "out/.topk/cache/source-findings").iterdir()
    findings.write_bytes(findings.read_bytes()[:-1])
    assert [reads(), reads()] == [True, False]


def test_a_url_without_a_checksum(tmp_path, server):  # noqa: F811
    path = Path(write_jsonl(tmp_path / "s.jsonl", STORIES))
    mix = SMALL | {"source": f"{server.url}/s.jsonl", "total_tokens": 9000}

    def downloads():
        server.log.clear()
        build(tmp_path / "built", **mix)
        return ("GET", "/s.jsonl") in server.log

    os.utime(path, (0, time.time() - 60))
    assert [downloads(), downloads()] == [True, False]
    path.write_bytes(path.read_bytes().replace(b" the ", b" THE "))
    os.utime(path, (0, time.time() - 30))
    assert downloads() and " THE " in "".join(kept(tmp_path / "built"))


def test_a_file_that_was_written_this_instant_has_no_version(tmp_path, monkeypatch):
    file = File.on_disk(Path(write_jsonl(tmp_path / "s.jsonl", STORIES)))
    written = os.stat(file.path).st_ctime
    monkeypatch.setattr(time, "time", lambda: written + 0.001)
    assert file.version() is None
    monkeypatch.setattr(time, "time", lambda: written + 3)
    assert file.version()


@pytest.mark.parametrize(
    ("info", "is_dated"),
    [
        ({"size": 5}, False),
        ({"ETag": '"65a-1f"'}, True),
        ({"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}, True),
        ({"Last-Modified": "Mon, 01 Jan 2224 00:00:00 GMT", "ETag": '"65a-1f"'}, False),
        ({"Last-Modified": "yesterday"}, False),
    ],
)
def test_which_servers_will_show_a_change(info, is_dated):
    assert access._is_dated(info) is is_dated
