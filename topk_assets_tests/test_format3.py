"""What the third release stored must open in every later one. Never rebuild `format3`.

Its archive holds what `retold.yaml` built, mirrored and published, the build of `passages.yaml`,
and the models, scores and mirror of `study.yaml`, trained first with one seed and then with two.
`unfinished` is the study's first model, stopped after two of its four steps.

The replies are those of `loopback_model`. The models have their real shape, but began with zeros
in all but three columns of the embedding. Training keeps those zeros, so the weights compress.
"""

import hashlib
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import yaml

from topk_assets.assets import retellings
from topk_assets.assets.run import build_recipe
from topk_assets.engine.errors import TopkError
from topk_assets.engine.store import verify
from topk_assets.loader import BlockLoader, StreamLoader
from topk_assets.publish import mirror
from topk_assets.publish.cards import recipe_in
from topk_assets.recipe import Recipe, load_recipe
from topk_assets.report.scores import as_lines
from topk_assets.report.show import dropped_stories, kept_stories
from topk_assets_tests.helpers import digests, kept, read_json
from topk_assets_tests.loopback_model import serving
from topk_assets_tests.models.conftest import topk  # noqa: F401
from topk_assets_tests.test_format2 import assert_same_weights, publish_again, stories_in

ARCHIVE = Path(__file__).with_name("format3") / "stored.tar.xz"
REPLIES, PROMPT = "retellings/replies.jsonl", "retellings/prompt.jinja"


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("format3"), filter="data")
    return folder


@pytest.fixture
def stored(unpacked, project):
    return shutil.copytree(unpacked, project, dirs_exist_ok=True)


@pytest.fixture
def retell():
    """Builds a recipe's settings with a server at hand, which must get no request."""
    with serving() as server:

        def build(settings, **options):
            settings = settings | {"retell": settings["retell"] | {"url": server.url}}
            build_recipe(Recipe.from_settings(settings, origin="test"), **options)

        yield build
    assert server.requests == []


def settings_of(name):
    return yaml.safe_load(Path(f"{name}.yaml").read_text())


def outcome(folder):
    """What became of the replies: the retold rows, and the count of each verdict."""
    rows = zip(*(kept(folder, column=name) for name in ("id", "text", "retold")), strict=True)
    facts = read_json(folder / ".topk/manifests/retellings.json")["facts"]
    return {id: text for id, text, is_retold in rows if is_retold}, facts


def models_in(study):
    return [study / each["folder"] for each in read_json(study / "models.json")]


@pytest.mark.parametrize("name", ["retold", "passages", "study", "retold-mirror", "study-mirror"])
def test_every_folder_verifies(unpacked, name):
    checked, problems = verify(unpacked / name)
    assert checked > 10 and problems == []
    if name.endswith("mirror"):
        checked_by_url, problems = mirror.verify((unpacked / name).as_uri())
        assert checked_by_url >= checked and problems == []


def test_its_retellings_and_their_failures_are_shown(unpacked):
    retold, facts = outcome(unpacked / "retold")
    shown = kept_stories(unpacked / "retold", 100)
    assert {row["id"]: row["text"] for row in shown if row["retold"]} == retold != {}
    assert len(shown) > len(retold) and facts["accepted_at_attempt_2"] == 1
    for reason in ("retell_strays", "retell_refusal", "retell_cut_off", "retell_rejected"):
        assert len(dropped_stories(unpacked / "retold", 100, reason)[0]) == facts[reason] > 0


@pytest.mark.parametrize("lost", [REPLIES, "retellings/replies.sqlite"])
def test_later_code_judges_its_replies_again_from_either_file(
    stored, unpacked, retell, monkeypatch, lost
):
    """If this fails for a change to our prompt or lexicon, every user's replies are out of use."""
    monkeypatch.setattr(retellings.Retellings, "version", 0)
    (stored / "retold" / lost).unlink()
    retell(settings_of("retold"))
    assert outcome(stored / "retold") == outcome(unpacked / "retold")
    assert (stored / "retold" / REPLIES).read_text() == (unpacked / "retold" / REPLIES).read_text()


def test_its_own_prompt_and_lexicon_keep_its_replies_when_ours_change(
    stored, unpacked, retell, monkeypatch
):
    read_prompt = retellings.read_prompt
    monkeypatch.setattr(
        retellings, "read_prompt", lambda path: read_prompt(path) if path else "Retell {{ story }}"
    )
    settings = settings_of("retold")
    settings["vocabulary"]["k"] = 190
    with pytest.raises(TopkError, match="Nothing was sent"):
        retell(settings)
    [lexicon] = Path("retold/retellings").glob("lexicon-*.json")
    settings["vocabulary"] = {"lexicon": str(lexicon), "max_unk": 20}
    settings["retell"]["prompt"] = f"retold/{PROMPT}"
    retell(settings | {"replace": True})
    assert outcome(stored / "retold") == outcome(unpacked / "retold")


@pytest.mark.parametrize("copy", ["retold-mirror", "hub/dataset/ada/retold"])
def test_a_copy_rebuilds_from_its_card_and_its_replies(stored, retell, copy):
    (stored / "new/retellings").mkdir(parents=True)
    shutil.copy(stored / copy / REPLIES, stored / "new" / REPLIES)
    settings = recipe_in((stored / copy / "README.md").read_text())
    settings["retell"]["prompt"] = f"{copy}/{PROMPT}"
    retell(settings | {"out": "new", "workers": 1})
    assert outcome(stored / "new") == outcome(stored / "retold")


def test_publishing_again_replaces_only_our_part_of_each_card(stored, hub, retell, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.add_token("ada"))
    publish_again(stored, hub)
    for repo in hub.repos.values():
        card = repo.files["README.md"].replace(b"---\n", b"---\nviewer: false\n", 1)
        repo.commit({"README.md": card + b"\nMy own note.\n"})
    retell(settings_of("retold") | {"blocks": {"seq_len": 32, "num_shards": 2}}, upload=True)
    assert len(hub.repos) == 3
    for repo in hub.repos.values():
        card = repo.files["README.md"].decode()
        assert "viewer: false" in card and card.endswith("My own note.\n")
        assert card.count("<!-- topk_assets") == 1 and recipe_in(card)["blocks"]["num_shards"] == 2
    assert len([name for name in hub.repo("ada/retold-tokenized").files if "train" in name]) == 2
    assert verify(stored / "retold-mirror")[1] == []


def test_its_passages_say_where_their_stories_start_and_end(stored):
    stories, passages = stories_in(stored), kept_stories(stored / "passages", 1000)
    for column, holds in ("starts_story", str.startswith), ("ends_story", str.endswith):
        expected = [holds(stories[row["id"]], row["original"]) for row in passages]
        assert [row[column] for row in passages] == expected and len(set(expected)) == 2


def test_its_leak_check_gives_the_validation_files_again(stored):
    before = kept(stored / "passages", "validation")
    for file in stored.glob("passages/data/validation-*"):
        file.unlink()
    build_recipe(load_recipe("passages.yaml"))
    assert kept(stored / "passages", "validation") == before != []


@pytest.mark.parametrize("name", ["blocks", "chats", "guarded", "shared"])
def test_a_state_gives_the_rest_of_its_epoch(stored, name):
    saved = read_json(stored / "states.json")[name]
    loader = (BlockLoader if name == "blocks" else StreamLoader)(**saved["arguments"])
    loader.load_state_dict(saved["state"])
    ids = np.concatenate([batch["input_ids"] for batch in loader])
    assert hashlib.sha256(ids.astype("<i8")).hexdigest() == saved["rest"]


def test_its_scores_are_shown_with_their_verdicts(unpacked):
    files = [unpacked / "study/scores.json", *unpacked.glob("study/earlier-scores/*/scores.json")]
    now, earlier = map(read_json, files)
    assert (len(now["models"]), len(earlier["models"])) == (4, 2) and now["comparisons"]
    for scores in (now, earlier):
        shown = " ".join(" ".join(as_lines(scores)).split())
        assert scores["verdict"] and all(line in shown for line in scores["verdict"])


def test_a_changed_study_leaves_its_models_and_scores_here_and_in_the_mirror(stored, unpacked):
    build_recipe(Recipe.from_settings(settings_of("study") | {"val_frac": 0.3}, origin="test"))
    for name in ("study", "study-mirror"):
        for costly in ("models", "earlier-scores"):
            before = digests(unpacked / name / costly)
            assert before and before.items() <= digests(stored / name / costly).items()
        earlier = map(read_json, stored.glob(f"{name}/earlier-scores/*/scores.json"))
        assert read_json(unpacked / name / "scores.json") in earlier
        assert verify(stored / name)[1] == []
    assert len(BlockLoader(f"file://{stored}/study-mirror/k200", batch_size=1)) > 10


@pytest.mark.slow
def test_its_models_score_as_they_did_at_every_checkpoint(stored, topk):  # noqa: F811
    before = read_json(stored / "study/scores.json")["models"][0]
    model = models_in(stored / "study-mirror")[0]
    [now] = topk("evaluate", model, "--data", "study", "--json", "--csv", "tables")["models"]
    assert now["loss"] == pytest.approx(before["loss"], rel=1e-4)
    checkpoint, _ = now["checkpoints"]
    assert checkpoint["loss"] == pytest.approx(before["checkpoints"][0]["loss"], rel=1e-4)
    assert now["curve"] == before["curve"] != []


@pytest.mark.slow
def test_its_model_is_not_scored_on_the_stories_that_it_trained_on(stored, topk):  # noqa: F811
    settings = settings_of("passages") | {"val_frac": 0.5, "vocabulary": {"k": 200, "max_unk": 20}}
    build_recipe(Recipe.from_settings(settings | {"out": "other"}, origin="test"))
    seen = {*kept(stored / "study/k200", "train", "id")}
    held_out = {*kept(stored / "other", "validation", "id")}
    text = topk("evaluate", models_in(stored / "study")[0], "--data", "other", "--json")["text"]
    assert 0 < text["stories"] == len(held_out - seen) < len(held_out)


@pytest.mark.slow
def test_its_unfinished_training_ends_as_the_unbroken_one_did(stored, topk):  # noqa: F811
    topk("train", "study/k200", "--out", "unfinished", "--tokens", 8192, "--checkpoints", 1)
    folders = stored / "unfinished", models_in(stored / "study")[0]
    assert_same_weights(*folders)
    resumed, unbroken = (np.loadtxt(f / "curve.csv", delimiter=",", skiprows=1) for f in folders)
    np.testing.assert_allclose(resumed, unbroken, rtol=1e-4)
    assert (folders[0] / "checkpoints/2048/model.safetensors").exists()
