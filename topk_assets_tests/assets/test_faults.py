"""Builds that are killed, starved of disk or run twice at once."""

import errno
import itertools
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from topk_assets.engine.manifest import seal
from topk_assets.engine.store import Store, verify
from topk_assets_tests.helpers import (
    STORIES,
    build,
    digests,
    failure,
    on_small_disk,
    rewritten,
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


@pytest.mark.slow
def test_a_full_disk_is_named_and_a_rerun_ends_as_if_undisturbed(project, many):
    write_recipe("r.yaml", "disk/out", **many)
    result = on_small_disk(
        "512k",
        "! topk build r.yaml && ! topk verify disk/out"
        " && mount -o remount,size=64m disk && topk build r.yaml && cp -r disk/out rerun",
    )
    assert "No room to write in" in result.stderr and "Traceback" not in result.stderr
    assert digests(project / "rerun") == digests(build(project / "calm", **many))


@pytest.mark.slow
def test_two_builds_of_one_folder_take_turns(project, many):
    recipe = write_recipe("r.yaml", "out", **many)
    first, second = start(recipe), start(recipe)
    outputs = first.communicate(timeout=300)[0] + second.communicate(timeout=300)[0]
    assert first.returncode == second.returncode == 0, outputs
    assert outputs.count("was already up to date") == 1
    assert digests(project / "out") == digests(build(project / "calm", **many))


class Died(BaseException):
    pass


def test_dying_at_any_rename_leaves_the_old_build_or_one_that_verify_refuses(tmp_path, monkeypatch):
    """The artifacts do not name each other, so only the store can tell old ones from new."""

    def build_files(out, version):
        with (store := Store(out)).locked():
            for name in ("a", "b", version):
                if not store.current(name, version):
                    draft = store.scratch()
                    for file in (f"{name}.both", f"{name}.{version}"):
                        (draft / file).write_text(version)
                    store.commit(name, version, {}, seal(draft, {}))
            store.install_pending()
            store.retire(store.installed().keys() - {"a", "b", version})
            store.mark_finished()
        return digests(out)

    def dying(change, allowed):
        def changed(path, *arguments, **options):
            if path.name != "lock" and next(allowed, None) is None:
                raise Died
            return change(path, *arguments, **options)

        return changed

    expected, refused = build_files(tmp_path / "calm", "new"), 0
    for survived in itertools.count():
        old, allowed = build_files(out := tmp_path / str(survived), "old"), iter(range(survived))
        with monkeypatch.context() as patch, suppress(Died):
            for name in ("rename", "replace", "unlink"):
                patch.setattr(Path, name, dying(getattr(Path, name), allowed))
            build_files(out, "new")
            break
        refused += bool(problems := verify(out)[1])
        assert problems or visible(out) == old
        assert build_files(out, "new") == expected
    assert 10 < refused < survived


def test_a_stray_file_in_the_cache_is_left_alone(tmp_path):
    (stray := tmp_path / "out/.topk/cache/.DS_Store").parent.mkdir(parents=True)
    stray.touch()
    (thesis := stray.parent / "thesis/chapter-1").parent.mkdir()
    thesis.touch()
    assert verify(build(tmp_path / "out"))[1] == [] and stray.exists() and thesis.exists()


def test_bytes_do_not_depend_on_the_workers(tmp_path):
    assert digests(build(tmp_path / "one")) == digests(
        build(tmp_path / "3", workers=3, batch_size=9)
    )


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_killed_worker_fails_the_run_and_leaves_the_last_build(project, many):
    good = digests(out := build(project / "out"))
    process = start(write_recipe("r.yaml", out, replace=True, **many))
    wait_for((out / ".topk/pending/stories-00001").exists)
    children = psutil.Process(process.pid).children()
    next(c for c in children if "popen_loky" in " ".join(c.cmdline())).send_signal(signal.SIGKILL)
    output = process.communicate(timeout=60)[0]
    assert process.returncode == 1
    assert "A worker process was killed" in output and "Traceback" not in output
    assert visible(out) == good and verify(out)[1] == []


def test_a_failed_rebuild_is_forgotten_when_the_old_recipe_returns(tmp_path):
    good = digests(out := build(tmp_path / "out"))
    before = stamps(out)
    failure(out, vocabulary={"k": 250}, blocks={"num_shards": 500})
    assert not rewritten(before, build(out))
    assert digests(out) == good


@pytest.mark.slow
def test_ctrl_c_stops_without_a_traceback(project, many):
    process = start(write_recipe("r.yaml", "out", **many))
    wait_for((project / "out/.topk/manifests/stories-00001.json").exists)
    process.send_signal(signal.SIGINT)
    output = process.communicate(timeout=60)[0]
    assert process.returncode == 130 and "Traceback" not in output


def test_a_study_that_dies_between_two_arms_is_refused(tmp_path, monkeypatch):
    """Each arm is then whole, but they no longer have the same validation stories."""
    source = write_jsonl(tmp_path / "few.jsonl", STORIES[:40])
    study = {"source": source, "study": {"k": [300], "control": True}, "blocks": {"seq_len": 32}}
    out, mark_finished = build(tmp_path / "out", **study, val_frac=0.2), Store.mark_finished

    def dying(store):
        mark_finished(store)
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Store, "mark_finished", dying)
        failure(out, **study, val_frac=0.3)
    assert verify(out / "k300")[1] == verify(out / "control")[1] == []
    assert verify(out)[1] == ["the last build did not finish"]
    assert verify(build(out, **study, val_frac=0.3))[1] == []
