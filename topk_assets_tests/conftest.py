"""Shared fixtures. Points every Hub client, here and in subprocesses, at a loopback Hub.

The clients read their environment on import, so this happens as the file loads. Each xdist worker
loads it anew, and gets its own server and cache.
"""

import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx2
import pytest
from hypothesis import HealthCheck, settings

from topk_assets.engine import progress
from topk_assets_tests.loopback_hub import LoopbackHub

assert "huggingface_hub.constants" not in sys.modules, "a plugin imported the Hub client too early"

_HUB = LoopbackHub()
_HF_HOME = Path(tempfile.mkdtemp(prefix="topk-hf-"))

for _name in list(os.environ):
    if _name.startswith(("HF_", "HUGGINGFACE_", "HUGGING_FACE_", "TRANSFORMERS_")):
        del os.environ[_name]
os.environ.update(
    HF_ENDPOINT=_HUB.url,
    HF_HOME=str(_HF_HOME),
    TOPK_CACHE=str(_HF_HOME / "topk"),
    HF_HUB_DISABLE_XET="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    # `datasets` has hosts that ignore HF_ENDPOINT. As a proxy, the loopback Hub refuses them all.
    https_proxy=_HUB.url,
    no_proxy="127.0.0.1,localhost",
)
for _name in ("DAGSTER_HOME", "TOPK_RECIPE"):
    os.environ.pop(_name, None)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_unconfigure():
    shutil.rmtree(_HF_HOME)


@pytest.fixture
def hub():
    """An empty Hub and an empty cache. To log in, set HF_TOKEN to `hub.add_token(...)`."""
    _HUB.reset()
    if (cache := _HF_HOME / "hub").exists():
        shutil.rmtree(cache)
    if file_system := sys.modules.get("huggingface_hub.hf_file_system"):
        file_system.HfFileSystem.clear_instance_cache()
    return _HUB


@pytest.fixture(scope="session")
def shared():
    """The folder of real corpora and reference scripts beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the real corpora and reference scripts in ../shared")
    return folder


@pytest.fixture(scope="session")
def script(shared):
    """The research script that `rules: original` reproduces, as a module."""
    spec = importlib.util.spec_from_file_location(
        "build_topk_dataset", shared / "reference" / "build_topk_dataset.py"
    )
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="session")
def gpt2():
    """The folder of GPT-2's tokenizer, fetched ahead so that no test reaches the real Hub."""
    folder = Path(sys.prefix) / "share" / "gpt2"
    if not (folder / "tokenizer.json").exists():
        pytest.skip("needs GPT-2's tokenizer: run `make models`")
    return folder


@pytest.fixture(scope="session")
def llama_server(tmp_path_factory):
    """The URL of llama.cpp serving SmolLM2-135M-Instruct. OpenAI's API is under `/v1`."""
    folder = Path(sys.prefix) / "share" / "llama"
    if not (folder / "smollm2.gguf").exists():
        pytest.skip("needs llama.cpp and a model: run `make llama`")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, log = f"http://127.0.0.1:{port}", tmp_path_factory.mktemp("llama") / "log"
    command = [folder / "bin" / "llama-server", "--model", folder / "smollm2.gguf"]
    # One thread, since its threads spin as they wait, and other tests run beside it.
    command += f"--host 127.0.0.1 --port {port} --ctx-size 8192 --threads 1".split()
    with log.open("w") as output:
        server = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 120
        while not _answers(f"{url}/health"):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield url
    finally:
        server.kill()
        server.wait()


def _answers(url):
    try:
        return httpx2.get(url, timeout=30).is_success
    except httpx2.ConnectError:
        return False


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty working folder with a Dagster home of its own, for subprocesses too."""
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "dagster.yaml").write_text("telemetry: {enabled: false}\n")
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(autouse=True)
def no_progress_left():
    """As a command does after an error. Otherwise one test's unfinished work shows in the next."""
    progress.end_all()
