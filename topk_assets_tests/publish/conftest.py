"""Builds that tests only read, a Hub token, and an S3 server on loopback that is the only one."""

import os
import shutil
import uuid

import fsspec
import pytest

from topk_assets.engine import hub_client
from topk_assets_tests.helpers import build


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A build that tests only read."""
    return build(tmp_path_factory.mktemp("export") / "tiny")


@pytest.fixture
def copy(built, tmp_path):
    return shutil.copytree(built, tmp_path / "tiny")


@pytest.fixture
def token(hub, monkeypatch):
    monkeypatch.setattr(hub_client, "RETRY_WAITS", (0, 0, 0))
    monkeypatch.setenv("HF_TOKEN", token := hub.add_token("ada", orgs=["lab"]))
    return token


@pytest.fixture(scope="session")
def s3_server():
    pytest.importorskip("s3fs")
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TOPK_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def bucket(s3_server, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    settings = {
        "AWS_ENDPOINT_URL": s3_server,
        "AWS_ACCESS_KEY_ID": "made-up",
        "AWS_SECRET_ACCESS_KEY": "made-up",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    system = fsspec.filesystem("s3", skip_instance_cache=True)
    assert system.s3.meta.endpoint_url == s3_server
    system.call_s3("create_bucket", Bucket=(name := uuid.uuid4().hex))
    return f"s3://{name}"


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.slow)])
def mirror(request, tmp_path):
    if request.param == "folder":
        return str(tmp_path / "copy")
    return f"{request.getfixturevalue('bucket')}/runs/tiny"


@pytest.fixture(scope="session")
def builds(tmp_path_factory):
    """Two builds whose train shards have the same names and counts, and other content."""
    folder = tmp_path_factory.mktemp("builds")
    old = build(folder / "old", blocks={"seq_len": [64, 128]})
    return old, build(folder / "new", blocks={"shuffle_seed": 1})
