import logging
import subprocess
import sys
import time
from contextlib import closing

import pytest

from topk_assets.engine import progress
from topk_assets.engine.progress import Progress, counted, track, track_each, track_files
from topk_assets.engine.workers import Processes
from topk_assets_tests.helpers import wait_for


@pytest.fixture
def frames(monkeypatch, caplog):
    """What a terminal is asked to draw, with the clock sped up."""
    drawn = []
    for name in ("SECONDS_A_LINE", "SECONDS_A_FRAME", "SECONDS_UNSHOWN"):
        monkeypatch.setattr(progress, name, getattr(progress, name) / 100)
    monkeypatch.setattr(progress, "draw", lambda each: drawn.append([p.doing for p in each]))
    caplog.set_level(logging.INFO, "topk_assets")
    return drawn


def test_lines_go_on_through_one_long_task(frames, caplog):
    def results():
        yield "quick"
        yield wait_for(lambda: caplog.text.count("judging: 30 of 100 rows") >= 2, 20)

    assert [*track(results(), "judging", [30, 70], "rows")] == ["quick", True]
    assert " left" in caplog.text and ["judging"] in frames and frames[-1] == []


@pytest.mark.parametrize("count", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_rows_move_inside_the_tasks_of_every_worker(frames, monkeypatch, tmp_path, count):
    def task(signal):
        for batch in counted(["x" * 20, "x" * 30]):
            while len(batch) == 30 and not signal.exists() and time.time() < deadline:
                time.sleep(0.01)

    def draw(running):
        if [each.done for each in running] == [20 * count]:
            signal.touch()

    signal, deadline = tmp_path / "seen", time.time() + 30
    monkeypatch.setattr(progress, "draw", draw)
    with closing(Processes(count)) as workers:
        list(track(workers.map(task, [signal] * count), "judging", [50] * count, "rows"))
    assert signal.exists()


def test_stages_that_are_each_too_short_for_a_line_get_some(frames, caplog, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_A_LINE", 0.5)

    def stage():
        for _ in track_each("ab", "recording", "partitions"):
            time.sleep(0.02)
        time.sleep(0.02)
        return " of 2 partitions" in caplog.text

    assert wait_for(stage, 20)


def test_many_short_tasks_print_nothing(caplog):
    caplog.set_level(logging.INFO, "topk_assets")
    assert [*track_files(range(2000), "writing", 2000)] == [*range(2000)]
    assert not caplog.records


def test_work_ends_with_its_last_result_or_with_an_error(frames):
    finished, abandoned = track_files("a", "finished", 1), track_files("ab", "abandoned", 2)
    next(finished), next(abandoned)
    wait_for(lambda: frames[-1:] == [["abandoned"]], 20)
    progress.end_all()
    time.sleep(0.05)
    assert frames[-1] == []


def test_nested_work_shares_a_line(frames, caplog):
    with Progress("taking", 9, "tokens", poll=lambda: 4), Progress("judging"):
        line = wait_for(lambda: next((m for m in caplog.messages if "; judging" in m), None), 20)
    assert line.startswith("taking: 4 of 9 tokens, ")


def test_a_download_counts_the_clients_bytes(frames, caplog, hub):
    from topk_assets.engine.hub_client import download_progress

    with download_progress("a.parquet", 8_000_000) as bar:
        bar(total=8_000_000, initial=1_000_000, unit="B").update(2_000_000)
        assert wait_for(lambda: "downloading a.parquet: 3 of 8 MB" in caplog.text, 20)


def test_a_ctrl_c_that_is_swallowed_still_ends_the_work():
    code = """
import contextlib, signal
from topk_assets.engine import progress
signal.signal(signal.SIGINT, signal.default_int_handler)
progress.remember_ctrl_c()
for each in progress.track_files("ab", "writing", 2):
    print(each)
    with contextlib.suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "a\n" and "KeyboardInterrupt" in result.stderr
