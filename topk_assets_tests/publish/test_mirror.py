"""A mirror holds the build, is never read half-copied, and spares what is not ours."""

import errno
import os
import shutil
import signal
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import metadata
from itertools import count
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem

from topk_assets.assets import steps
from topk_assets.assets.recipe_inputs import made_from
from topk_assets.assets.run import deliveries
from topk_assets.cli.folders import verify
from topk_assets.engine.errors import TopkError
from topk_assets.loader import BlockLoader
from topk_assets.publish.mirror import Ledger, copy
from topk_assets.publish.remote import Remote
from topk_assets_tests.helpers import SAMPLE, build, failure, recipe_for, run, write_recipe

SHARD = "blocks128/train-00000-of-00002.parquet"


def send(folder, mirror):
    return copy(folder, Remote.at(mirror), "tiny", made_from(recipe_for(folder)))


def held(place):
    system, root = fsspec.url_to_fs(str(place), skip_instance_cache=True)
    return {path.removeprefix(f"{root}/"): system.cat_file(path) for path in system.find(root)}


def put(mirror, name, content):
    Remote.at(mirror).write(name, content)


def assert_same(mirror, folder, **others):
    copied = held(mirror)
    del copied[".topk/mirror.json"]
    private = (".topk/cache/", ".topk/lock", ".topk/recipe.json", "set-aside/")
    assert copied == {k: v for k, v in held(folder).items() if not k.startswith(private)} | others


def batches(loader):
    return [batch["input_ids"].tolist() for batch in loader]


def loader_of(place):
    return BlockLoader(f"{place}/blocks128", batch_size=2)


@pytest.fixture
def changes(monkeypatch):
    """The names written or deleted. The change after `limit` of them is interrupted."""

    class Changes(list):
        limit = None

    seen = Changes()
    for method in (Remote.write, Remote.delete):

        def change(remote, name, *content, real=method):
            if len(seen) == seen.limit:
                raise KeyboardInterrupt
            seen.append(name)
            real(remote, name, *content)

        monkeypatch.setattr(Remote, method.__name__, change)
    return seen


def test_the_asset_follows_every_product_and_only_with_the_key(tmp_path):
    assert "mirror" not in [step.name for step in steps(recipe_for(tmp_path))]
    every = steps(recipe_for(tmp_path, mirror="ftp://ada:s3cret@127.0.0.1/a", exports="llmc"))
    assert every[-1] in deliveries(every) and "s3cret" not in repr(every[-1].settings)
    assert {step.name for step in every[-1].inputs} >= {"blocks128", "export_llmc"}


@pytest.mark.slow
def test_a_build_is_mirrored_and_deletions_are_printed(tmp_path, mirror, capsys):
    put(mirror, "notes", b"mine")
    out = build(tmp_path / "out", mirror=mirror, exports="llmc", blocks={"num_shards": 3})
    assert_same(mirror, out, notes=b"mine")
    (out / "README.md").write_text("edited")
    build(out, mirror=mirror, exports="llmc")
    assert "  deleted blocks128/train-00002-of-00003.parquet" in capsys.readouterr().out
    assert (out / "set-aside").exists()
    assert_same(mirror, out, notes=b"mine")
    build(out, mirror=mirror, exports="llmc")
    verify(mirror)
    printed = capsys.readouterr().out
    assert f"Unchanged: {mirror}" in printed and "files match their manifests" in printed


def test_only_changes_are_sent_and_manifests_go_last(builds, mirror, changes):
    old, new = builds
    send(old, mirror)
    changes.clear()
    assert not send(old, mirror).sent and not changes
    done, before = send(new, mirror), held(old)
    assert set(done.sent) == {n for n in done.files if held(new)[n] != before.get(n)} != set()
    assert "blocks64/meta.json" in done.deleted and "lexicon.json" not in changes
    manifests = [name for name in done.sent if name.startswith(".topk/manifests/")]
    assert manifests and changes[-2 - len(manifests) :] == [*manifests, *changes[:2]]
    assert changes[:2] == [".topk/unfinished", ".topk/mirror.json"]
    assert_same(mirror, new)
    assert not Path(mirror, "blocks64").exists()


@pytest.mark.slow
@pytest.mark.parametrize("is_first", [True, False])
def test_a_copy_cut_short_anywhere_is_refused_and_then_completed(builds, mirror, changes, is_first):
    old, new = builds
    for limit in count(1, 7 if "://" in mirror else 1):
        place = f"{mirror}/{limit}"
        if not is_first:
            send(old, place)
        changes.clear()
        changes.limit = limit
        try:
            send(new, place)
            break
        except KeyboardInterrupt:
            changes.limit = None
        # Between the marker and the ledger, at either end, one of the two builds is whole.
        if changes[-1] == ".topk/unfinished" and (changes[1:] or not is_first):
            with suppress(TopkError):
                assert batches(loader_of(place)) == batches(loader_of(builds[bool(changes[1:])]))
        else:
            for read in (verify, loader_of):
                with pytest.raises(TopkError, match=r"interrupted|not finish|no manifests|not exi"):
                    read(place)
        then = builds[limit // 4 % 2]  # the next run need not have the same files
        send(then, place)
        assert_same(place, then)
    assert limit > 10


KILLED_IN_MID_FILE = """
import os, signal, sys
from fsspec.implementations.local import LocalFileSystem
from topk_assets.assets.run import build_recipe
from topk_assets.recipe import load_recipe

def put_half(system, source, target, put_file=LocalFileSystem.put_file):
    put_file(system, source, target)
    if source.endswith(sys.argv[2]):
        os.truncate(target, os.path.getsize(target) // 2)
        os.kill(os.getpid(), signal.SIGKILL)

LocalFileSystem.put_file = put_half
build_recipe(load_recipe(sys.argv[1]))
"""


@pytest.mark.slow
@pytest.mark.parametrize("file", ["00001-of-00002.parquet", "manifests/blocks128.json"])
def test_after_kill_9_a_mirror_is_refused_and_the_rerun_copies_only_the_rest(
    builds, tmp_path, changes, file
):
    out, mirror = shutil.copytree(builds[0], tmp_path / "out"), str(tmp_path / "copy")
    send(out, mirror)
    settings = {"mirror": mirror, "blocks": {"shuffle_seed": 1}}
    recipe = write_recipe(tmp_path / "r.yaml", out, **settings)
    killed = run(sys.executable, "-c", KILLED_IN_MID_FILE, recipe, file)
    assert killed.returncode == -signal.SIGKILL, killed.stderr

    old, new = map(held, builds)
    shown = {name: content for name, content in held(mirror).items() if name in old | new}
    assert all(content in (old.get(name), new.get(name)) for name, content in shown.items())
    for place in (mirror, f"file://{mirror}"):
        for read in (verify, loader_of):
            with pytest.raises(TopkError, match="interrupted"):
                read(place)

    changes.clear()
    assert_same(mirror, build(out, **settings))
    assert SHARD not in changes and any(name.endswith(file) for name in changes)
    assert batches(loader_of(mirror)) == batches(loader_of(builds[1]))


@pytest.mark.parametrize(
    "name",
    [
        "README.md",
        "lexicon.json",
        "blocks128",
        "data/train-9.parquet",
        ".topk/lock",
        "tokenizer/tokenizer.json",
        "exports/llmc/tiny_val_000000.bin",
    ],
)
def test_a_users_file_is_refused_before_any_building(tmp_path, mirror, name):
    put(mirror, name, b"mine")
    assert f"{mirror}/{name} is in the way" in failure(
        tmp_path / "out", mirror=mirror, exports="llmc"
    )
    assert held(mirror) == {name: b"mine"} and not (tmp_path / "out").exists()


def test_a_file_changed_in_the_mirror_is_neither_replaced_nor_deleted(builds, mirror):
    old, new = builds
    send(old, mirror)
    put(mirror, "blocks64/meta.json", b"mine")
    put(mirror, "lexicon.json", held(old)["lexicon.json"].upper())
    before = held(mirror)
    with pytest.raises(TopkError, match=r"lexicon\.json is in the way: it is not as it was"):
        send(new, mirror)
    assert held(mirror) == before
    Remote.at(mirror).delete("lexicon.json")
    send(new, mirror)
    assert_same(mirror, new, **{"blocks64/meta.json": b"mine"})


def test_a_file_put_where_an_interrupted_copy_meant_to_write_is_the_users(builds, mirror, changes):
    changes.limit = 2
    with pytest.raises(KeyboardInterrupt):
        send(builds[0], mirror)
    changes.limit = None
    put(mirror, "README.md", b"mine")
    with pytest.raises(TopkError, match=r"README\.md is in the way"):
        send(builds[0], mirror)


def test_another_builds_mirror_and_a_damaged_original_are_refused(builds, tmp_path):
    send(builds[0], mirror := str(tmp_path / "copy"))
    assert "is the mirror of tiny" in failure(tmp_path / "out", name="other", mirror=mirror)
    (shutil.copytree(builds[1], tmp_path / "bad") / SHARD).write_bytes(b"")
    with pytest.raises(TopkError, match="cannot be mirrored"):
        send(tmp_path / "bad", mirror)
    assert_same(mirror, builds[0])


def test_the_output_folder_and_the_source_are_refused(tmp_path):
    out, tales = tmp_path / "out", tmp_path / "tales"
    (tmp_path / "link").symlink_to(out)
    for mirror in (out, out / "a", f"file://{out}/", tmp_path / "link/a", tmp_path / "a/../out"):
        assert "is the output folder" in failure(out, mirror=str(mirror))
    tales.mkdir()
    for source in (tales, shutil.copy(SAMPLE, tales), tales / "*.jsonl"):
        assert "the source" in failure(out, source=str(source), mirror=str(tales))
    assert not out.exists()


@pytest.mark.slow
def test_mistakes_in_a_bucket_are_refused_before_any_building(tmp_path, bucket):
    out = tmp_path / "out"
    assert "the source" in failure(out, source=f"{bucket}/a/", mirror=f"s3a{bucket[2:]}/a")
    assert "bucket or folder does not exist" in failure(out, mirror=f"{bucket}-absent/a")
    assert not out.exists()


@pytest.mark.slow
def test_no_error_holds_a_password_or_a_query(tmp_path, bucket, s3_server):
    secret = "s3" + "cret"
    for url in (
        f"s3://ada:{secret}@{bucket[5:]}/a",
        f"{bucket}/a?token={secret}",
        f"{s3_server.replace('//', f'//ada:{secret}@')}/absent/a",
        f"nosuch://ada:{secret}@127.0.0.1/a",
    ):
        assert secret not in failure(tmp_path / "out", mirror=url)
        for read in (verify, BlockLoader):
            with pytest.raises(TopkError) as error:
                read(url)
            assert secret not in "".join(traceback.format_exception(error.value))
    assert not held(bucket)


@pytest.mark.parametrize(("scheme", "package"), [("s3", "[s3]"), ("gs", "fsspec[gs]")])
def test_a_missing_backend_gives_the_install_command(tmp_path, monkeypatch, scheme, package):
    def missing(scheme):
        raise ImportError(scheme)

    monkeypatch.setattr(fsspec, "get_filesystem_class", missing)
    message = failure(tmp_path / "out", mirror=f"{scheme}://bucket/a")
    assert "pip install" in message and package in message
    monkeypatch.setitem(sys.modules, "pip", None)  # as in uv's environments
    assert "Run: uv pip install" in failure(tmp_path / "out", mirror=f"{scheme}://bucket/a")


@pytest.fixture
def url(builds, mirror):
    send(builds[1], mirror)
    return mirror if "://" in mirror else f"file://{mirror}"


def test_a_state_carries_over_and_the_folder_is_fetched_once(builds, url, tmp_path, caplog):
    local = loader_of(builds[1])
    next(iter(local))
    caplog.set_level("INFO", "topk_assets")
    mirrored = loader_of(url)
    mirrored.load_state_dict(local.state_dict())
    assert batches(mirrored) == batches(local) != []
    assert f"Fetching {url}/{SHARD}" in caplog.text
    caplog.clear()
    assert BlockLoader(url, batch_size=2).folder == mirrored.folder
    assert "Fetching" not in caplog.text

    (mirrored.folder.path.parent / SHARD).write_bytes(b"damaged")
    assert batches(loader_of(url)) == batches(loader_of(builds[1]))
    send(builds[0], url)
    assert batches(loader_of(url)) == batches(loader_of(builds[0]))
    with pytest.raises(TopkError, match="Give one of the 2 blocks"):
        BlockLoader(url)


def test_damage_in_the_mirror_is_found(builds, url, capsys):
    put(url, SHARD, builds[0] / SHARD)
    put(url, "data/train-9.parquet", b"")
    Remote.at(url).delete("lexicon.json")
    with pytest.raises(TopkError, match=f"{SHARD} has changed"):
        loader_of(url)
    with pytest.raises(TopkError, match="3 problem"):
        verify(url)
    assert sorted(capsys.readouterr().out.splitlines()) == [
        f"{SHARD} has changed (its SHA-256 differs)",
        "data/train-9.parquet is in no manifest",
        "lexicon.json is missing",
    ]


@pytest.mark.slow
def test_ranks_that_start_together_fetch_each_file_once(builds, bucket):
    send(builds[1], bucket)
    script = (
        "import logging, sys; from topk_assets.loader import BlockLoader\n"
        "assert not {'s3fs', 'dagster'} & sys.modules.keys()\n"
        "logging.basicConfig(); logging.getLogger('topk_assets').setLevel('INFO')\n"
        f"print([b['input_ids'].tolist() for b in BlockLoader('{bucket}/blocks128', batch_size=2)])"
    )
    with ThreadPoolExecutor(3) as threads:
        ranks = [*threads.map(lambda _: run(sys.executable, "-c", script), range(3))]
    logs = "".join(rank.stderr for rank in ranks)
    assert {rank.stdout for rank in ranks} == {f"{batches(loader_of(builds[1]))}\n"}, logs
    assert logs.count("Fetching") == len(held(builds[1] / "blocks128"))


@pytest.fixture
def mock(tmp_path):
    """A backend over the disk that takes no options, as SFTP takes none of fsspec's."""

    class Mock(LocalFileSystem):
        protocol = "mock"
        url = f"mock://{tmp_path}/copy"

        def __init__(self):
            super().__init__()

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(str(path).removeprefix("mock://"))

    fsspec.register_implementation("mock", Mock, clobber=True)
    return Mock


def test_a_backend_that_takes_no_options_is_written_and_read(builds, mock):
    for folder in builds:
        send(folder, mock.url)
        assert batches(loader_of(mock.url)) == batches(loader_of(folder))
    assert Ledger.read(Remote.at(mock.url)).version == metadata.version("topk_assets")


def test_a_reader_that_may_not_list_loads_only_a_finished_copy(builds, mock, changes):
    send(builds[0], mock.url)

    def forbid(*_, **__):
        raise PermissionError("Access Denied")

    def load():
        with pytest.MonkeyPatch.context() as patch:
            real = mock._open
            patch.setattr(mock, "ls", forbid)
            patch.setattr(
                mock,
                "_open",
                lambda fs, path, *a, **k: (real if Path(path).exists() else forbid)(
                    fs, path, *a, **k
                ),
            )
            patch.setattr(mock, "cat_file", fsspec.AbstractFileSystem.cat_file)
            return batches(loader_of(mock.url))

    assert load() == batches(loader_of(builds[0]))
    changes.limit = len(changes) + 3
    with pytest.raises(KeyboardInterrupt):
        send(builds[1], mock.url)
    with pytest.raises(TopkError, match="interrupted"):
        load()


@pytest.mark.parametrize(
    ("error", "told"),
    [
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), "on device.\nFree some space"),
        (PermissionError("The provided token has expired."), "token has expired.\nCheck your cre"),
        (PermissionError("No key AKIAMADEUP0123456789 at https://a/?s=1"), "key <hidden> at <hid"),
    ],
)
def test_a_failed_copy_gives_its_reason(builds, mock, error, told):
    def fail(*_):
        raise error

    mock.put_file = fail
    with pytest.raises(TopkError) as raised:
        send(builds[0], mock.url)
    assert told in str(raised.value) and "network" not in str(raised.value)


@pytest.mark.slow
def test_a_bucket_that_refuses_gives_its_reason(bucket, monkeypatch):
    from werkzeug import Response
    from werkzeug.serving import make_server

    body = "<Error><Code>ExpiredToken</Code><Message>The token has expired.</Message></Error>"
    server = make_server("127.0.0.1", 0, Response(body, 403))
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
    with ThreadPoolExecutor(1) as thread:
        thread.submit(server.serve_forever)
        try:
            with pytest.raises(TopkError, match="The token has expired"):
                loader_of(bucket)
        finally:
            server.shutdown()
