"""The real `dagster dev` (webserver, daemon and code server) on a loopback port."""

import json
import os
import shutil
import signal
import socket
import subprocess
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from topk_assets_tests.helpers import wait_for


@contextmanager
def dagster_dev(project, program="dagster"):
    settings = "workspace.yaml" if program == "dagster" else "pyproject.toml"
    shutil.copy(Path(__file__).parents[2] / settings, project)
    if program == "dg":  # which wants the package inside its project
        (project / "topk_assets").symlink_to(Path(__file__).parents[2] / "topk_assets")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [program, "dev", "--host", "127.0.0.1", "--port", str(port)]
    with (project / "dev.log").open("w") as log:
        server = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
    try:
        url = f"http://127.0.0.1:{port}"
        wait_for(lambda: _has_assets(url), pause=0.5)
        yield url
    finally:
        children = psutil.Process(server.pid).children(recursive=True)
        os.killpg(server.pid, signal.SIGKILL)  # it may ignore SIGTERM
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        server.wait()


def graphql(url, query):
    body = json.dumps({"query": query}).encode()
    request = urllib.request.Request(f"{url}/graphql", body, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=60) as reply:
        return json.load(reply)["data"]


LOCATION = 'repositoryLocationName: "topk_assets.definitions", repositoryName: "__repository__"'


def launch(url, *assets, config="{}"):
    """As the UI's buttons do. Returns the run's id, if one was launched."""
    keys = ", ".join(f'{{path: ["{name}"]}}' for name in assets)
    selector = f'{{{LOCATION}, jobName: "__ASSET_JOB", assetSelection: [{keys}]}}'
    parameters = f"{{selector: {selector}, runConfigData: {json.dumps(config)}}}"
    fields = "__typename ... on LaunchRunSuccess { run { runId } }"
    reply = graphql(url, f"mutation {{ launchRun(executionParams: {parameters}) {{ {fields} }} }}")
    return reply["launchRun"].get("run", {}).get("runId")


def reload_definitions(url):
    name = 'repositoryLocationName: "topk_assets.definitions"'
    graphql(url, f"mutation {{ reloadRepositoryLocation({name}) {{ __typename }} }}")


def statuses(url):
    nodes = graphql(url, "{ assetNodes { assetKey { path } staleStatus isMaterializable } }")
    every = (node for node in nodes["assetNodes"] if node["isMaterializable"])
    return {node["assetKey"]["path"][-1]: node["staleStatus"] for node in every}


def _has_assets(url):
    with suppress(OSError):  # not listening yet
        return graphql(url, "{ assetNodes { id } }")["assetNodes"]
