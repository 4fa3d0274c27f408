"""Builds that are killed, starved of disk or run twice at once."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from topk_assets.store import Store, verify
from topk_assets_tests.helpers import (
    STORIES,
    build,
    digests,
    failure,
    rewritten,
    run,
    stamps,
    wait_for,
    write_jsonl,
    write_recipe,
)


def start(recipe):
    return subprocess.Popen(
        ["topk", "build", recipe], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def visible(out):
    return {name: digest for name, digest in digests(out).items() if "/pending/" not in name}


@pytest.fixture
def many(project):
    """Settings for a build with enough shards to be caught midway."""
    return {"source": write_jsonl(project / "many.jsonl", STORIES * 40), "workers": 2}


def test_bytes_do_not_depend_on_the_workers(tmp_path):
    assert digests(build(tmp_path / "one")) == digests(
        build(tmp_path / "3", workers=3, batch_size=9)
    )


def test_after_kill_9_a_rerun_keeps_finished_shards(project, many):
    out = project / "out"
    process = start(write_recipe("r.yaml", out, **many))
    wait_for((out / ".topk/manifests/stories-00003.json").exists)
    workers = psutil.Process(process.pid).children()
    process.kill()
    process.communicate()
    wait_for(lambda: all(not w.is_running() or w.status() == "zombie" for w in workers))
    assert verify(out)[1]
    before = stamps(out)
    assert "data/train-00003.parquet" not in rewritten(before, build(out, **many))
    assert digests(out) == digests(build(project / "calm", **many))


class Died(BaseException):
    pass


@pytest.mark.parametrize("over_an_old_build", [False, True])
def test_dying_at_a_rename_is_never_taken_for_a_build(tmp_path, monkeypatch, over_an_old_build):
    new = {"shard_size": 100, "vocabulary": {"k": 280}}
    expected = digests(build(tmp_path / "calm", **new))
    for survived in range(0, 100, 5):
        out, renames = tmp_path / f"out{survived}", iter(range(survived))
        old = digests(build(out)) if over_an_old_build else None

        def dying(move, renames=renames):
            def moved(path, target):
                if ".topk" in path.parts and next(renames, None) is None:
                    raise Died
                return move(path, target)

            return moved

        with monkeypatch.context() as patch:
            patch.setattr(Path, "rename", dying(Path.rename))
            patch.setattr(Path, "replace", dying(Path.replace))
            try:
                build(out, **new)
            except Died:
                pass
            else:
                break
        if list(out.glob(".topk/manifests/*")):
            assert verify(out)[1] or visible(out) == old
        assert digests(build(out, **new)) == expected
    assert 20 < survived < 95


def test_a_killed_worker_fails_the_run_and_leaves_the_last_build(project, many):
    good = digests(out := build(project / "out"))
    process = start(write_recipe("r.yaml", out, **many))
    wait_for((out / ".topk/pending/stories-00001").exists)
    children = psutil.Process(process.pid).children()
    next(c for c in children if "popen_loky" in " ".join(c.cmdline())).send_signal(signal.SIGKILL)
    output = process.communicate(timeout=60)[0]
    assert process.returncode == 1
    assert "A worker process was killed" in output and "Traceback" not in output
    assert visible(out) == good and verify(out)[1] == []


def test_a_full_disk_fails_the_run_and_leaves_the_last_build(project, many, monkeypatch):
    good = digests(out := build(project / "out"))
    monkeypatch.setenv("DAGSTER_HOME", "")  # only the build's own files meet the limit

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    recipe = write_recipe("r.yaml", out, **many, shard_size=10_000)
    result = run("topk", "build", recipe, preexec_fn=limit_file_size)
    assert result.returncode == 1
    assert "No room to write" in result.stderr and "Traceback" not in result.stderr
    assert visible(out) == good and verify(out)[1] == []


def test_a_failed_rebuild_is_forgotten_when_the_old_recipe_returns(tmp_path):
    good = digests(out := build(tmp_path / "out"))
    before = stamps(out)
    failure(out, vocabulary={"k": 250}, blocks={"num_shards": 500})
    assert not rewritten(before, build(out))
    assert digests(out) == good


def test_two_builds_of_one_folder_take_turns(project):
    out = project / "out"
    recipes = [write_recipe(f"{k}.yaml", out, vocabulary={"k": k}) for k in (250, 300)]
    assert run("topk", "build", recipes[0], "--out", "first").returncode == 0  # sets up Dagster
    with Store(out).locked():
        processes = [start(recipe) for recipe in recipes]
        for process in processes:
            assert "Waiting for it to end" in process.stdout.readline()
        assert os.listdir(out) == [".topk"]
    for process in processes:
        process.communicate()
        assert process.returncode == 0
    assert digests(out) in (digests(project / "first"), digests(build(project / "second")))


def test_ctrl_c_stops_without_a_traceback(project, many):
    process = start(write_recipe("r.yaml", "out", **many))
    wait_for((project / "out/.topk/manifests/stories-00001.json").exists)
    process.send_signal(signal.SIGINT)
    output = process.communicate(timeout=60)[0]
    assert process.returncode == 130 and "Traceback" not in output
