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
def dagster_dev(project):
    shutil.copy(Path(__file__).parents[2] / "workspace.yaml", project)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = ["dagster", "dev", "--host", "127.0.0.1", "--port", str(port)]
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


def _has_assets(url):
    with suppress(OSError):  # not listening yet
        return graphql(url, "{ assetNodes { id } }")["assetNodes"]
