import base64
import io
import pickle
import re
import sys
import threading
import traceback
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fsspec
import pytest

from topk_assets.engine.errors import TopkError
from topk_assets_tests.sources.corpora import encode, write
from topk_assets_tests.sources.listed import listing, names, read, sift, source

PATHS = ["a/train 1.jsonl", "a/test.jsonl", "train.parquet", "README.md", ".train.jsonl"]
FILES = {path: encode(path, [path]) for path in [*PATHS, "out/train.jsonl", "out/.topk/x"]}


class Handler(SimpleHTTPRequestHandler):
    """Python's file server, with ranges, an ETag and a password where the test asks for them."""

    def send_head(self):
        server, path = self.server, Path(self.translate_path(self.path))
        server.log.append((self.command, self.path))
        if server.login and self.headers["Authorization"] != f"Basic {server.login}":
            return self.send_error(403)
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not (span and server.has_ranges and path.is_file()):
            return super().send_head()
        part = path.read_bytes()[int(span[1]) : int(span[2]) + 1]
        self.send_response(206)
        self.send_header("Content-Length", len(part))
        self.end_headers()
        return io.BytesIO(part)

    def end_headers(self):
        if self.server.etag:
            self.send_header("ETag", self.server.etag)
        super().end_headers()

    def log_message(self, *args):
        """`server.log` has it."""


@pytest.fixture
def server(tmp_path):
    for path, content in FILES.items():
        write(tmp_path / path, content)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        server.log, server.has_ranges, server.etag, server.login = [], True, None, None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def memory():
    system = fsspec.filesystem("memory")
    system.pipe({f"/corpus/{path}": content for path, content in FILES.items()})
    yield system
    system.rm("/corpus", recursive=True)


@pytest.fixture(params=["file", "memory", "http", "http without ranges"])
def root(request, server, memory, tmp_path):
    server.has_ranges = request.param == "http"
    return {"file": tmp_path.as_uri(), "memory": "memory://corpus"}.get(request.param, server.url)


def test_a_file_a_folder_and_a_glob(root):
    assert read(f"{root}/a/test.jsonl") == ["a/test.jsonl"]
    assert read(f"{root}/") == ["a/train 1.jsonl", "train.parquet"]
    assert read(f"{root}/", prefix="a", split="test") == ["a/test.jsonl"]
    assert read(f"{root}/**/*.jsonl") == ["a/test.jsonl", "a/train 1.jsonl"]
    assert read(f"{root}/t*") == ["train.parquet"]


@pytest.mark.parametrize(
    ("path", "message"),
    [("b.jsonl", "does not exist"), ("b/*", "No file matches"), ("out/", "output of a build")],
)
def test_mistakes_are_named(root, path, message):
    with pytest.raises(TopkError, match=message):
        listing(f"{root}/{path}")


def test_a_file_is_the_same_wherever_it_lies(root, tmp_path):
    (file,), (local,) = (listing(f"{at}/train.parquet").files for at in (root, tmp_path))
    assert pickle.loads(pickle.dumps(file)).identity() == local.identity()
    assert str(file) == f"{root}/train.parquet".removeprefix("file://")


@pytest.mark.parametrize(("etag", "is_trusted"), [(f'"{"5d" * 16}"', True), ('"65a-1f"', False)])
def test_only_an_etag_that_is_a_digest_spares_the_download(server, etag, is_trusted):
    server.etag = etag
    (file,) = listing(f"{server.url}/train.parquet").files
    file.identity()
    assert {method for method, _ in server.log} == ({"HEAD"} if is_trusted else {"HEAD", "GET"})


def test_a_change_after_listing_is_an_error(memory):
    spec = source("memory://corpus/a/test.jsonl")
    files = listing(spec.path).files
    memory.pipe("/corpus/a/test.jsonl", FILES["a/test.jsonl"].upper())
    with pytest.raises(TopkError, match="changed while it was being read"):
        sift(spec, files)


def test_secrets_reach_the_server_and_nothing_else(server, caplog):
    secret = "s3cret"
    server.login, server.has_ranges = base64.b64encode(f"ada:{secret}".encode()).decode(), False
    url = server.url.replace("//", f"//ada:{secret}@")
    signed = f"{url}/train.parquet?sig=%2F{secret}[0]"
    assert read(signed) == ["train.parquet"]
    assert {path for _, path in server.log} == {f"/train.parquet?sig=%2F{secret}[0]"}
    found = [listing(path) for path in (signed, f"{url}/a/", f"{url}/a/tr*")]
    shown = [f"{server.url}/{path}" for path in ("train.parquet", *["a/train 1.jsonl"] * 2)]
    assert [str(each.files[0]) for each in found] == shown

    server.login = "another"
    with pytest.raises(TopkError, match="HTTP 403") as error:
        sift(source(signed), found[0].files)
    assert secret not in f"{found} {caplog.text} {traceback.format_exception(error.value)}"
    assert error.value.__context__ is None


def test_files_in_an_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("in/a.jsonl", encode(".jsonl", ["zipped"]))
    url = f"zip://in/*.jsonl::file://{tmp_path}/a.zip"
    assert (names(url), read(url)) == (["a.jsonl"], ["zipped"])


@pytest.mark.parametrize(("scheme", "message"), [("s3", r"\[s3\]"), ("s4", "knows no s4://")])
def test_a_missing_backend_is_named(monkeypatch, scheme, message):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(TopkError, match=message):
        listing(f"{scheme}://bucket/a.jsonl")
