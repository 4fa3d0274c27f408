"""The three repos, with the real clients against the loopback Hub."""

import json
import re
from functools import partial
from importlib import metadata

import pyarrow.parquet as pq
import pytest
import yaml

from topk_assets.assets.run import build_recipe
from topk_assets.engine.errors import TopkError
from topk_assets.engine.store import verify
from topk_assets.publish.hub import RECORD
from topk_assets.recipe import Recipe, find_recipes
from topk_assets_tests.definitions.instance import recorded
from topk_assets_tests.helpers import SAMPLE, kept, read_json, recipe_for, run, write_recipe

REPOS = {"ada/tiny": "dataset", "ada/tiny-tokenizer": "model", "ada/tiny-tokenized": "dataset"}


def publish(out, **changes):
    build_recipe(recipe_for(out, **changes), upload=True)
    return out


def refusal(out, **changes):
    with pytest.raises(TopkError) as error:
        publish(out, **changes)
    return str(error.value)


def commits(hub):
    return [len(hub.repo(repo, kind).commits) - 1 for repo, kind in REPOS.items()]


@pytest.fixture
def sample_with_hub(project):
    (project / "topk.yaml").write_text(SAMPLE.with_name("recipe.yaml").read_text() + "hub: {}\n")


@pytest.mark.slow
@pytest.mark.usefixtures("sample_with_hub")
def test_hub_blocks_alone_publishes_all_three_and_they_load_by_commit(project, hub, token):
    import datasets
    import transformers

    result = run("dagster", "asset", "materialize", "--select", "hub_blocks")
    assert result.returncode == 0, result.stderr
    stories, blocks = hub.repo("ada/sample"), hub.repo("ada/sample-tokenized")
    tokenizer = hub.repo("ada/sample-tokenizer", "model")
    assert f"\nhf://datasets/ada/sample-tokenized@{blocks.head}/blocks512\n" in result.stdout
    for asset, repo in {"stories": stories, "tokenizer": tokenizer, "blocks": blocks}.items():
        assert repo.private and len(repo.commits) == 2
        [made] = recorded(f"hub_{asset}")
        assert (made["repo"], made["commit"]) == (repo.id, repo.head) and repo.head in made["link"]
    meta = json.loads(blocks.files["blocks512/meta.json"])
    assert (meta["dataset"], meta["dataset_revision"]) == (stories.id, stories.head)
    assert (meta["tokenizer"], meta["tokenizer_revision"]) == (tokenizer.id, tokenizer.head)

    cache = {"cache_dir": project / "cache"}
    loaded = datasets.load_dataset(stories.id, revision=stories.head, **cache)
    assert loaded.num_rows == {split: info["stories"] for split, info in meta["splits"].items()}
    packed = datasets.load_dataset(blocks.id, "blocks512", revision=blocks.head, **cache)
    decoder = transformers.AutoTokenizer.from_pretrained(tokenizer.id, revision=tokenizer.head)
    text = decoder.decode(packed["validation"][0]["input_ids"])
    assert text.startswith(loaded["validation"][0]["text"] + "<|endoftext|>")

    assert verify(find_recipes()[0].folder)[1] == []
    stored = (
        p.read_bytes() for d in ("home", "out") for p in (project / d).rglob("*") if p.is_file()
    )
    assert token not in result.stdout + result.stderr
    assert not any(token.encode() in content for content in stored)


@pytest.mark.parametrize("asset", ["hub_stories", "hub_tokenizer"])
@pytest.mark.slow
def test_a_repo_selected_alone_is_the_only_one(sample_with_hub, hub, token, asset):
    assert run("dagster", "asset", "materialize", "--select", asset).returncode == 0
    [repo] = hub.repos.values()
    assert "lexicon.json" in repo.files and recorded(asset)[0]["commit"] == repo.head


def test_one_commit_for_a_change_and_none_without(copy, hub, token):
    out = publish(publish(copy))
    assert commits(hub) == [1, 1, 1]
    hub.commit("ada/tiny", {"NOTES.md": "mine", "data/extra.csv": "mine"})
    hub.commit("ada/tiny-tokenized", {"blocks128/plot.png": "mine"})
    hub.page_size = 3
    publish(out, shard_size=200, blocks={"num_shards": 3})
    assert commits(hub) == [3, 2, 3]
    assert set(hub.repo("ada/tiny").files) == {
        *["NOTES.md", "README.md", RECORD, "lexicon.json", "stats.json", "data/extra.csv"],
        *["data/train-00000.parquet", "data/validation-00000.parquet"],
    }
    local = {p.relative_to(out).as_posix() for p in (out / "blocks128").rglob("*.*")}
    assert set(hub.repo("ada/tiny-tokenized").files) == {
        *local,
        "README.md",
        RECORD,
        "blocks128/plot.png",
    }


@pytest.mark.slow
def test_no_empty_file_is_published_and_the_cards_own_call_loads(tmp_path, hub, token):
    source = {"path": str(SAMPLE), "validation_rows": [0, 20]}
    out = publish(tmp_path / "out", source=source, val_frac=None)
    repo = hub.repo("ada/tiny")
    rows = {f"data/{p.name}": pq.read_metadata(p).num_rows for p in (out / "data").iterdir()}
    published = {path for path in repo.files if path.startswith("data/")}
    assert published == {path for path in rows if rows[path]} != rows.keys()
    [config] = yaml.safe_load((out / "README.md").read_text().split("---")[1])["configs"]
    assert {path for split in config["data_files"] for path in split["path"]} == published

    import datasets

    call = re.search(r"load_dataset\(.*\)", repo.files["README.md"].decode())[0]
    pinned = partial(datasets.load_dataset, revision=repo.head, cache_dir=tmp_path / "cache")
    assert eval(call, {"load_dataset": pinned})["text"] == kept(out, "train")


def test_every_repo_gives_the_version(copy, hub, token):
    publish(copy)
    version = metadata.version("topk_assets")
    for repo in hub.repos.values():
        assert f"Published with topk_assets {version}." in repo.files["README.md"].decode()
        assert json.loads(repo.files[RECORD])["version"] == version


@pytest.mark.slow
def test_every_length_stays_a_config(tmp_path, hub, token):
    import datasets

    publish(tmp_path / "one", blocks={"seq_len": [128, 32]})
    publish(tmp_path / "other", blocks={"seq_len": 64})
    repo = hub.repo("ada/tiny-tokenized")
    for length in (32, 64, 128):
        options = {"revision": repo.head, "split": "train", "cache_dir": tmp_path / "cache"}
        assert (
            len(datasets.load_dataset(repo.id, f"blocks{length}", **options)[0]["input_ids"])
            == length
        )


def test_cards_give_the_source_its_licence_and_the_recipe(tmp_path, hub, token):
    files = {"train.jsonl": SAMPLE.read_bytes(), "README.md": "---\nlicense: cc-by-4.0\n---\n"}
    commit = hub.commit("ada/source", files, private=True)
    out = publish(tmp_path / "out", source="ada/source", vocabulary={"max_unk_share": 0.1})
    for repo, kind in REPOS.items():
        card = hub.repo(repo, kind).files["README.md"].decode()
        assert yaml.safe_load(card.split("---")[1])["license"] == "cc-by-4.0"
        assert commit in card and f'("{repo}"' in card
        shown = yaml.safe_load(re.search(r"```yaml\n(.*?)```", card, re.DOTALL)[1])
        assert Recipe.from_settings(shown, origin="card").vocabulary.max_unk_share == 0.1
    kept = read_json(out / "stats.json")["train"]["kept"]
    assert f"| {kept} |" in hub.repo("ada/tiny").files["README.md"].decode()


def test_a_source_name_stays_text_in_the_card(tmp_path, hub, token):
    source = tmp_path / "a```\n# <b>.jsonl"
    source.write_bytes(SAMPLE.read_bytes())
    publish(tmp_path / "out", source=str(source))
    from markdown_it import MarkdownIt

    html = MarkdownIt().render(hub.repo("ada/tiny").files["README.md"].decode())
    assert "&lt;b&gt;" in html and "<b>" not in html and html.count("<h1>") == 1


@pytest.mark.parametrize(
    ("role", "told"),
    [(None, "needs a Hugging Face token"), ("read", "read-only"), ("fineGrained", "403")],
)
def test_a_token_that_cannot_write_fails_before_any_work(tmp_path, hub, monkeypatch, role, told):
    if role:
        monkeypatch.setenv("HF_TOKEN", hub.add_token("ada", role))
    assert told in refusal(tmp_path / "out")
    assert not (tmp_path / "out").exists() and not hub.repos


def test_a_public_repo_is_refused_unless_asked_for(tmp_path, hub, token):
    hub.repo("ada/tiny-tokenized")
    assert "is public" in refusal(tmp_path / "out")
    assert len(hub.repos) == 1 and not (tmp_path / "out").exists()
    publish(tmp_path / "out", hub={"public": True})
    assert commits(hub) == [1, 1, 1] and not any(repo.private for repo in hub.repos.values())


@pytest.mark.parametrize(
    ("request_", "fault"),
    [
        ("whoami", {"status": 429}),
        ("repos/create", {"status": 500}),
        ("/tree/", {"status": 503, "times": 2}),
        ("/commit/", {"status": 429}),
        ("/commit/", {"status": 502}),
        ("/commit/", {"status": 504, "after": True}),
        ("/commit/", {"drop": True}),
        ("PUT /lfs", {"status": 500}),
        ("PUT /lfs", {"drop": True}),
    ],
)
def test_a_passing_fault_ends_in_the_right_tree(copy, hub, token, request_, fault):
    hub.inject(request_, **fault)
    out = publish(copy)
    assert not hub.faults[0].times and commits(hub) == [1, 1, 1]
    files = hub.repo("ada/tiny").files
    full = [p for p in (out / "data").iterdir() if pq.read_metadata(p).num_rows]
    assert {f"data/{p.name}": p.read_bytes() for p in full}.items() < files.items()
    meta = json.loads(hub.repo("ada/tiny-tokenized").files["blocks128/meta.json"])
    assert meta["dataset_revision"] == hub.repo("ada/tiny").head


def test_a_concurrent_commit_is_built_upon(copy, hub, token):
    theirs = {"NOTES.md": "mine"}
    hub.inject("datasets/ada/tiny/commit/", run=lambda: hub.commit("ada/tiny", theirs))
    publish(copy)
    assert "NOTES.md" in hub.repo("ada/tiny").files
    assert commits(hub) == [2, 1, 1]


def test_a_lasting_fault_is_a_clear_error_and_the_local_build_is_whole(copy, hub, token):
    hub.inject("/commit/", status=503, times=99)
    assert "keeps failing (HTTP 503)" in refusal(copy)
    assert commits(hub) == [0, 0, 0] and verify(copy)[1] == []


def test_files_that_the_hub_drops_are_an_error(copy, hub, token):
    hub.commit("ada/tiny", {".gitignore": "*.parquet"}, private=True)
    assert ".gitignore" in refusal(copy)


@pytest.mark.slow
def test_topk_build_uploads_only_when_a_flag_asks(project, hub, token):
    recipe = write_recipe("r.yaml", "out", hub={"user": "lab"})
    for flags in ([], ["--user", "ada", "--public", "--upload", "--no-upload"]):
        assert run("topk", "build", recipe, *flags).returncode == 0
    assert not hub.log
    assert "hf://datasets/lab/tiny-tokenized@" in run("topk", "build", recipe, "--upload").stdout
    assert run("topk", "build", recipe, "--user", "ada", "--public").returncode == 0
    assert {repo.id for repo in hub.repos.values() if not repo.private} == set(REPOS)


@pytest.mark.slow
def test_a_wider_selection_uploads_only_with_hub(project, hub, token):
    result = run("dagster", "asset", "materialize", "--select", "tokenizer*")
    assert result.returncode == 0 and not hub.log, result.stderr
