"""Publishing replaces and deletes only files that we wrote."""

import json
from pathlib import Path

import pytest

from topk_assets.loader import BlockLoader
from topk_assets.publish.cards import BEGIN, END
from topk_assets.publish.hub import RECORD
from topk_assets.sources.hub import locate_on_hub
from topk_assets_tests.helpers import SAMPLE
from topk_assets_tests.publish.test_hub import REPOS, commits, publish, refusal

RELEASE_1 = Path(__file__).parents[1] / "format1/stored"


def heads(hub):
    return {key: repo.head for key, repo in hub.repos.items()}


@pytest.mark.parametrize(
    ("repo", "path"),
    [
        ("ada/tiny", "data/train-00000.parquet"),
        ("ada/tiny", "data/train-00000-of-00001.parquet"),
        ("ada/tiny", "stats.json"),
        ("ada/tiny", RECORD),
        ("ada/tiny-tokenizer", "tokenizer.model"),
        ("ada/tiny-tokenized", "blocks128/meta.json"),
    ],
)
def test_a_users_file_is_a_refusal_before_any_work(tmp_path, hub, token, repo, path):
    hub.commit(repo, {path: "theirs", "README.md": "# Mine"}, kind=REPOS[repo], private=True)
    before = heads(hub)
    assert path in refusal(tmp_path / "out")
    assert heads(hub) == before and not (tmp_path / "out").exists()


def test_a_file_of_ours_that_the_user_changed_is_theirs(copy, hub, token):
    out = publish(copy)
    hub.commit("ada/tiny-tokenizer", {"tokenizer_config.json": "{}"}, kind="model")
    before = heads(hub)
    assert "tokenizer_config.json" in refusal(out, shard_size=200) and heads(hub) == before


def test_a_file_that_arrives_during_the_upload_is_not_deleted(copy, hub, token):
    theirs = {"data/train-00077.parquet": b"theirs"}
    hub.inject("datasets/ada/tiny/commit/", run=lambda: hub.commit("ada/tiny", theirs))
    assert "train-00077" in refusal(copy)
    assert hub.repo("ada/tiny").files == theirs


@pytest.mark.parametrize(
    "source",
    [
        "ada/tiny",
        "Ada/Tiny-tokenized",
        "hf://datasets/ada/tiny",
        "hf://datasets/ada/tiny@main/train.jsonl",
        "{hub}/datasets/ada/tiny/resolve/main/train.jsonl",
    ],
)
def test_the_source_is_never_published_over(tmp_path, hub, token, source):
    hub.commit("ada/tiny", {"train.jsonl": SAMPLE.read_bytes()}, private=True)
    before = heads(hub)
    assert "replace the source" in refusal(tmp_path / "out", source=source.format(hub=hub.url))
    assert heads(hub) == before


def publish_as_release_1(hub):
    """Gives the source that it was built from."""

    def files(*patterns, under=RELEASE_1):
        found = (path for pattern in patterns for path in under.glob(pattern) if path.is_file())
        card = {"README.md": (RELEASE_1 / "README.md").read_bytes()}
        return card | {path.relative_to(under).as_posix(): path.read_bytes() for path in found}

    contents = (
        files("data/*", "lexicon.json", "stats.json"),
        files("*", under=RELEASE_1 / "tokenizer"),
        files("blocks32/**/*"),
    )
    for (repo, kind), content in zip(REPOS.items(), contents, strict=True):
        hub.repo(repo, kind, True).commit(content, title="Build tiny from source revision 33c0")
    return str(RELEASE_1.with_name("stories.jsonl"))


def test_repos_of_release_1_are_taken_over_and_deletions_are_printed(tmp_path, hub, token, capsys):
    source = publish_as_release_1(hub)
    assert "built from stories.jsonl" in refusal(tmp_path / "out")
    publish(tmp_path / "out", source=source, shard_size=200)
    assert commits(hub) == [2, 2, 2]
    assert "deleted data/train-00001.parquet" in capsys.readouterr().out
    assert "data/train-00001.parquet" not in hub.repo("ada/tiny").files
    recorded = json.loads(hub.repo("ada/tiny-tokenized").files[RECORD])["files"]
    assert {"blocks32/meta.json", "blocks128/meta.json"} <= recorded.keys()


def test_what_a_user_added_to_a_repo_of_release_1_stays_theirs(tmp_path, hub, token):
    source = publish_as_release_1(hub)
    hub.commit("ada/tiny", {"data/train-00002.parquet": "theirs"})
    message = refusal(tmp_path / "out", source=source)
    assert "1 file(s)" in message and "train-00002" in message


def test_a_card_of_an_earlier_release_that_was_edited_waits_to_be_marked(tmp_path, hub, token):
    source = publish_as_release_1(hub)
    card = hub.repo("ada/tiny").files["README.md"].decode()
    hub.commit("ada/tiny", {"README.md": f"{card}\nAsk Ada.\n"})
    before = heads(hub)
    assert BEGIN in refusal(tmp_path / "out", source=source)
    assert heads(hub) == before and not (tmp_path / "out").exists()
    marked = card.replace("# stored", f"{BEGIN}\n# stored") + f"{END}\nAsk Ada.\n"
    hub.commit("ada/tiny", {"README.md": marked})
    publish(tmp_path / "out", source=source)
    card = hub.repo("ada/tiny").files["README.md"].decode()
    assert card.endswith("Ask Ada.\n") and "# tiny" in card and "# stored" not in card


@pytest.mark.parametrize("ids", [{"lists_xet_hashes": True}, {"git_hash": "sha256"}])
def test_repos_with_other_kinds_of_ids_are_published_updated_and_read(copy, hub, token, ids):
    vars(hub).update(ids)
    out = publish(publish(copy))
    assert commits(hub) == [1, 1, 1]
    publish(out, blocks={"num_shards": 3})
    stories, blocks = hub.repo("ada/tiny"), hub.repo("ada/tiny-tokenized")
    assert len(blocks.head) == (64 if "git_hash" in ids else 40)
    assert sum("/train-" in path for path in blocks.files) == 3
    address = f"hf://datasets/{blocks.id}@{blocks.head}/blocks128"
    assert len(BlockLoader(address, batch_size=1)) == len(BlockLoader(out, batch_size=1))
    hub.log.clear()
    assert locate_on_hub(stories.id, stories.head).commit == stories.head
    assert not hub.log  # it counts as pinned

    hub.commit(blocks.id, {"blocks128/train-00000-of-00003.parquet": "theirs"})
    assert "1 file(s) that we did not write" in refusal(out, blocks={"num_shards": 3})
