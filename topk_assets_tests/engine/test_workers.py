"""Local processes, and a real Dask scheduler with `dask worker` processes on loopback."""

import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import Future
from pathlib import Path

import pytest

import topk_assets
from topk_assets.engine import cluster
from topk_assets.engine.errors import TopkError
from topk_assets.engine.workers import in_bundles
from topk_assets_tests.helpers import (
    SAMPLE,
    STORIES,
    build,
    digests,
    failure,
    run,
    wait_for,
    write_jsonl,
    write_recipe,
)


def copy_of_package(folder):
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(topk_assets.__file__).parent, folder / "topk_assets", ignore=ignore)


def test_a_dask_worker_without_the_package_says_so(tmp_path):
    import cloudpickle

    (tmp_path / "guard").write_bytes(cloudpickle.dumps(cluster._guard({}, str(tmp_path))))
    code = (
        "import pickle, sys; sys.modules['topk_assets'] = None; "
        "print(pickle.load(open(sys.argv[1], 'rb'))(None)[0])"
    )
    said = run(sys.executable, "-c", code, tmp_path / "guard").stdout
    assert "has no matching topk_assets" in said


def test_workers_default_to_the_cores_that_the_process_may_use():
    code = "from topk_assets.engine.workers import usable_cores; print(usable_cores())"
    one = {min(os.sched_getaffinity(0))}
    assert (
        run(sys.executable, "-c", code, preexec_fn=lambda: os.sched_setaffinity(0, one)).stdout
        == "1\n"
    )


@pytest.mark.slow
def test_an_install_with_nowhere_to_cache_kernels_still_works(project):
    package = copy_of_package(project / "site")
    for folder in {file.parent for file in package.rglob("*.py")}:
        (folder / "__pycache__").touch()  # a file in its place stops even root
    closed = {"PYTHONPATH": str(package.parent), "HOME": os.devnull, "XDG_CACHE_HOME": os.devnull}
    code = (
        "from topk_assets.engine import texts\n"
        "print(texts.__file__, texts.count_words(texts.as_texts(['a b c'])))"
    )
    result = run(sys.executable, "-c", code, env=os.environ | closed)
    assert result.stdout == f"{package}/engine/texts.py [3]\n", result.stderr


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


class Dask:
    def __init__(self):
        self.address, self.processes = free_address(), []
        self.start("scheduler", "--port", self.address.rpartition(":")[2])

    def start(self, *arguments, **options):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = ["dask", *arguments, *local]
        self.processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL, **options))

    def add_workers(self, count, threads=1, **options):
        import distributed

        for _ in range(count):
            self.start("worker", self.address, "--no-nanny", "--nthreads", str(threads), **options)
        with distributed.Client(self.address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(len(self.processes) - 1, timeout=120)


@pytest.fixture
def dask(project):
    pytest.importorskip("distributed", reason="needs the dask extra")
    started = Dask()
    yield started
    for process in started.processes:
        process.kill()
        process.wait()


@pytest.mark.slow
def test_a_cluster_gives_the_same_bytes_even_if_a_worker_dies(project, dask):
    dask.add_workers(2, threads=2, cwd="/")
    assert digests(build(project / "a", scheduler=dask.address)) == digests(build(project / "b"))

    many = {"source": write_jsonl(project / "many.jsonl", STORIES * 300), "shard_size": 1000}
    command = ["topk", "build", write_recipe("r.yaml", "out", **many), "--scheduler", dask.address]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        wait_for((project / "out/.topk/manifests/stories-00002.json").exists)
        dask.processes[-1].kill()
        assert not (project / "out/blocks128").exists()
        log = process.stderr.read()
    assert process.returncode == 0 and b"of 51,000 in 51 new shard(s)" in log
    assert digests(project / "out") == digests(build(project / "local", **many))


@pytest.mark.slow
def test_a_cluster_gives_the_same_study_of_whole_passages_without_near_copies(project, dask):
    dask.add_workers(2, cwd="/")
    settings = {
        "study": {"k": [200, 300], "control": True},
        "vocabulary": {"substitute": "broader", "keep": "passages"},
        "clean": {"near_duplicates": 0.5, "decontaminate": True},
        "blocks": {"packing": "whole"},
    }
    there = build(project / "a", scheduler=dask.address, **settings)
    assert digests(there) == digests(build(project / "b", **settings))


@pytest.mark.slow
def test_a_worker_without_the_folder_is_named(project, dask):
    dask.add_workers(1, cwd="/")
    message = failure(
        "/proc/self/cwd/out", scheduler=dask.address
    )  # another place for each process
    assert "cannot see /proc/self/cwd/out" in message


@pytest.mark.slow
def test_a_worker_with_another_version_is_named(project, dask):
    with (copy_of_package(project / "other") / "errors.py").open("a") as file:
        file.write("# changed\n")
    dask.add_workers(1, env=os.environ | {"PYTHONPATH": str(project / "other")})
    assert "has topk_assets " in failure(project / "out", scheduler=dask.address)


@pytest.mark.slow
def test_a_scheduler_without_workers_is_not_waited_for_for_ever(project, dask, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 120)
    monkeypatch.setattr(cluster, "WAIT_FOR_WORKERS_SECONDS", 1)
    assert "has had no worker" in failure(project / "out", scheduler=dask.address)


def test_an_unreachable_scheduler_is_an_error_and_not_a_local_build(tmp_path, monkeypatch):
    pytest.importorskip("distributed", reason="needs the dask extra")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    address = free_address()
    assert f"Cannot reach the Dask scheduler at {address}" in failure(tmp_path, scheduler=address)
    assert not (tmp_path / "data").exists()


def test_the_missing_extra_gives_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(TopkError, match=r"pip install -e '.+\[dask\]'"):
        build(tmp_path, source=str(SAMPLE), scheduler=free_address())


@pytest.mark.parametrize(("seconds", "sizes"), [(0.01, {1, 5, 3}), (1e-6, {1, 16, 4}), (2, {1})])
def test_only_short_tasks_go_in_bundles(seconds, sizes):
    sent = []

    def submit(_, function, tasks):
        sent.append(len(tasks))
        (future := Future()).set_result(([*map(function, tasks)], seconds))
        return future

    assert [*in_bundles(submit, str, range(100), 2)] == [*map(str, range(100))]
    assert set(sent) == sizes
