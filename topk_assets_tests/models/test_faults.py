"""A training with checkpoints that is killed, or fills its disk, ends as an undisturbed one.

Each test runs this file as a program, which imports torch once for all its trainings.
"""

import os
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from topk_assets import TopkError
from topk_assets.cli import app
from topk_assets_tests.helpers import digests, run

pytestmark = pytest.mark.slow

FLAGS = "--tokens", "6000", "--checkpoints", "1"


def train(data, out):
    app(["train", data, "--out", out, *FLAGS], standalone_mode=False)


def is_killed(data, file, time):
    """Trains in a child, which dies as `file` is about to move into place for that time."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    times = count(1)

    def hook(event, paths):
        if event == "os.rename" and str(paths[1]) == f"out/{file}" and next(times) == time:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)
    train(data, "out")
    os._exit(0)


def kills(data):
    assert is_killed(data, "training.json", 1)
    assert is_killed(data, "checkpoints/2048/model.safetensors", 1)
    assert is_killed(data, "checkpoint.pt", 2)
    assert is_killed(data, "training.json", 1)  # now the one that says that all is there
    train(data, "out")


def full_disks(data):
    for size in "8k", "1m", "4m", "11m", "64m":
        subprocess.run(["mount", "-o", f"remount,size={size}", "disk"], check=True)
        try:
            train(data, "disk/out")
        except TopkError as error:
            print(error)
    shutil.copytree("disk/out", "out")


@pytest.fixture(scope="module")
def calm(topk, data):
    topk("train", data, "--out", data.parent / "calm", *FLAGS)
    return digests(data.parent / "calm")


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)


def test_kills_lose_nothing(data, calm, project):
    result = run(sys.executable, "-m", __name__, "kills", data)
    assert result.returncode == 0, result.stderr
    assert "Resuming after step 1 " in result.stderr and "Resuming after step 3 " in result.stderr
    assert digests(project / "out") == calm


def test_a_full_disk_is_named_and_loses_nothing(data, calm, project):
    (project / "disk").mkdir()
    in_namespace = "unshare", "--map-root-user", "--mount", "sh", "-c"
    mount = "mount -t tmpfs tmpfs disk"
    if not shutil.which("unshare") or run(*in_namespace, mount).returncode:
        pytest.skip("needs `unshare`, to mount a tmpfs")
    command = sys.executable, "-m", __name__, "full_disks", data
    result = run(*in_namespace, f'{mount} && "$0" "$@"', *command)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("No space left") == result.stdout.count("Free some space") == 4
    assert "Resuming after step 1 " in result.stderr
    assert digests(project / "out") == calm


if __name__ == "__main__":
    import torch
    from transformers import LlamaForCausalLM  # noqa: F401

    from topk_assets.models import train as training

    torch.set_num_threads(1)
    training._SECONDS_A_STATE = 0
    {"kills": kills, "full_disks": full_disks}[sys.argv[1]](sys.argv[2])
