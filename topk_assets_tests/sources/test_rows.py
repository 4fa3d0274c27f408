import gc
import os
import sys
from dataclasses import dataclass

import pytest

from topk_assets.engine.errors import TopkError
from topk_assets.engine.workers import Processes
from topk_assets.recipe import SourceSpec
from topk_assets.sources.formats import read
from topk_assets.sources.rows import Extraction, extract
from topk_assets_tests.helpers import run
from topk_assets_tests.sources.files import STORIES, MemoryFile, encode, texts


@dataclass(frozen=True)
class Deadly(MemoryFile):
    def open(self, share):
        os._exit(1)


@pytest.mark.slow
def test_a_workers_death_names_the_file(tmp_path):
    files = [MemoryFile("good.jsonl", encode("a.jsonl", STORIES)), Deadly("bad.arrow", b"")]
    tasks = [Extraction(file, SourceSpec(path="a"), tmp_path / file.name) for file in files]
    workers = Processes(2)
    try:
        with pytest.raises(TopkError, match=r"(?s)was killed.*bad\.arrow"):
            list(extract(workers, tasks))
    finally:
        workers.close()


def test_running_out_of_memory_names_the_file(monkeypatch):
    monkeypatch.setattr(read, "longer_than", lambda *_: bytearray(1 << 60))
    with pytest.raises(TopkError, match=r"a\.arrow is damaged, or .* too large for memory"):
        texts("a.arrow", encode("a.arrow", STORIES))


@pytest.mark.slow
def test_parquet_and_utf8_need_no_other_library():
    code = """
import sys
from topk_assets_tests.sources.files import STORIES, encode, texts
for name in ("a.parquet", "a.jsonl", "a.json", "a.csv", "a.txt"):
    assert texts(name, encode(name, STORIES)) == STORIES
print({"chardet"} & set(sys.modules))
"""
    assert run(sys.executable, "-c", code).stdout == "set()\n"


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.jsonl", "a.json", "a.csv", "a.txt"])
def test_a_read_leaves_nothing_of_arrow_to_the_collector(name):
    """Workers seldom collect, and the footer of a large file takes megabytes at every opening."""
    content = encode(name, STORIES)
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        assert texts(name, content) == STORIES
        gc.collect()
        left = {str(type(each)) for each in gc.garbage}
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert not [kind for kind in left if "pyarrow" in kind]
