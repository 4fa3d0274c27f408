"""What must hold for a base install. Run it with that install's Python, in an empty folder."""

import ast
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata, util
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import topk_assets
from topk_assets.engine.errors import install_command

CHECKOUT = Path(__file__).parents[1]
PACKAGE = Path(topk_assets.__file__).parent
# Modules that an install may lack, and the distributions that bring them.
OPTIONAL = {name: name for name in ("gigatoken", "sentencepiece", "spacy", "tiktoken", "torch")}
OPTIONAL |= {name: name for name in ("llguidance", "openai", "safetensors", "scipy", "thinc")}
OPTIONAL |= {"distributed": "dask", "hf_xet": "hf-xet"}


def run(*command: str) -> str:
    result = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=600
    )
    assert result.returncode == 0, f"`{shlex.join(command)}` failed:\n{result.stdout}"
    return result.stdout


def every_tracked_file_is_installed() -> None:
    assert PACKAGE.is_relative_to(sys.prefix), f"{PACKAGE} is not the installed package"
    tracked = run("git", "-C", str(CHECKOUT / "topk_assets"), "ls-files").splitlines()
    missing = [name for name in tracked if not (PACKAGE / name).exists()]
    assert tracked and not missing, f"Add these to package-data in pyproject.toml: {missing}"


def nothing_heavy_is_installed() -> None:
    heavy = [name for name in ("torch", "dask", "distributed", "spacy") if util.find_spec(name)]
    assert not heavy, f"The base install pulls in {heavy}"


def other_projects_are_left_alone() -> None:
    hooks = [file for file in metadata.files("topk_assets") or () if file.suffix == ".pth"]
    assert not hooks, f"Only an editable install may have a start-up file: {hooks}"


def _imported_modules(file: Path) -> Iterator[str]:
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def every_import_is_declared() -> None:
    requirements = [Requirement(line) for line in metadata.requires("topk_assets") or ()]
    anywhere = {canonicalize_name(each.name) for each in requirements}
    base = {canonicalize_name(each.name) for each in requirements if not each.marker}
    providers = metadata.packages_distributions()
    own = {*sys.stdlib_module_names, "_typeshed", "topk_assets"}
    undeclared = {
        f"{module} in {file.relative_to(PACKAGE)}"
        for file in PACKAGE.rglob("*.py")
        for module in set(_imported_modules(file)) - own
        if OPTIONAL.get(module) not in anywhere
        and base.isdisjoint(map(canonicalize_name, providers.get(module, ())))
    }
    assert not undeclared, f"Add these to the dependencies in pyproject.toml: {sorted(undeclared)}"


def the_sample_builds_and_says_how_to_train() -> None:
    log = run("dagster", "asset", "materialize", "-m", "topk_assets", "--select", "blocks512")
    assert list(Path("out/sample/blocks512").glob("train-*.parquet")), f"No blocks:\n{log}"
    command = re.search(r"To train a tiny model: .*\[models\].* && (.+)", log)
    assert command, f"No training command:\n{log}"
    topk, _, data, *_ = shlex.split(command[1])
    assert Path(topk).is_file() and Path(data).is_dir(), command[1]
    assert (PACKAGE / "sample/train.py").is_file()


def the_sample_builds_with_substitutes() -> None:
    source = str(PACKAGE / "sample/stories.jsonl")
    flags = ["--substitute", "broader", "--substitute-names", "--num-shards", "1", "--out", "more"]
    log = run("topk", "build", "--source", source, "--k", "200", *flags)
    assert re.search(r"[1-9]\d* got a substitute", log), f"No substitutes:\n{log}"
    assert "→" in run("topk", "show", "more")


def topk_verifies_and_writes_a_recipe() -> None:
    run("topk", "verify", "out/sample")
    run("topk", "init")
    Path("topk.yaml").unlink()


def dagster_dev_loads_the_assets() -> None:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    query = json.dumps({"query": "{ assetNodes { assetKey { path } } }"}).encode()
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/graphql", query, {"Content-Type": "application/json"}
    )
    log, assets, deadline = Path("dev.log"), [], time.monotonic() + 300
    with log.open("w") as file:
        command = ["dagster", "dev", "-m", "topk_assets", "--port", str(port)]
        server = subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True)
    try:
        while not assets and server.poll() is None and time.monotonic() < deadline:
            time.sleep(1)
            with suppress(OSError), urllib.request.urlopen(request, timeout=60) as reply:
                assets = json.load(reply)["data"]["assetNodes"]
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)  # it may ignore SIGTERM
        server.wait()
    assert {"assetKey": {"path": ["blocks512"]}} in assets, f"No blocks512:\n{log.read_text()}"


def the_printed_command_adds_an_extra() -> None:
    assert not util.find_spec("tiktoken")
    run(*shlex.split(install_command("tiktoken")))
    run(sys.executable, "-c", "import tiktoken")


if __name__ == "__main__":
    home = Path("dagster-home").resolve()
    home.mkdir()
    (home / "dagster.yaml").write_text("telemetry: {enabled: false}\n")
    os.environ["DAGSTER_HOME"] = str(home)
    for check in (
        every_tracked_file_is_installed,
        nothing_heavy_is_installed,
        other_projects_are_left_alone,
        every_import_is_declared,
        the_sample_builds_and_says_how_to_train,
        the_sample_builds_with_substitutes,
        topk_verifies_and_writes_a_recipe,
        dagster_dev_loads_the_assets,
        the_printed_command_adds_an_extra,
    ):
        check()
        print("ok:", check.__name__.replace("_", " "), flush=True)
