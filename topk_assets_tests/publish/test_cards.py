"""What cards, and the files beside them, tell other people."""

import shutil

import pytest
import yaml

from topk_assets.assets.run import build_recipe
from topk_assets.engine.errors import TopkError
from topk_assets.publish.cards import recipe_in
from topk_assets.recipe import Recipe
from topk_assets_tests.helpers import SAMPLE, build, digests, recipe_for
from topk_assets_tests.publish.test_hub import REPOS, publish, refusal

CITATION = "@article{ada2020,\n  title={The {Tales}},\n  year={2020}\n}"


def data_of(folder):
    return {name: digest for name, digest in digests(folder).items() if name[0] != "."}


def cards(hub):
    return [hub.repo(repo, kind).files["README.md"].decode() for repo, kind in REPOS.items()]


def test_no_local_path_is_shared_and_the_card_reproduces_the_folder(project, hub, token):
    first = build(project / "secret-place", vocabulary={"k": 320})
    shutil.copy(SAMPLE, first / "tales.jsonl")
    given = {
        "source": str(first / "tales.jsonl"),
        "vocabulary": {"lexicon": str(first / "lexicon.json")},
        "tokenizer": str(first / "tokenizer"),
        "blocks": {"seq_len": [64, 32], "shuffle_seed": 4},
        "exports": ["nanogpt"],
    }
    out = publish(project / "out", **given)
    stored = [path.read_bytes() for path in out.rglob("*") if path.is_file()]
    stored += [content for repo in hub.repos.values() for content in repo.files.values()]
    assert not any(b"secret-place" in content for content in stored)

    shown = recipe_in((out / "README.md").read_text())
    assert "k" not in shown["vocabulary"] and all(recipe_in(card) == shown for card in cards(hub))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(first)
        again = shown | {"out": str(project / "again"), "workers": 1}
        build_recipe(Recipe.from_settings(again, origin="card"))
    assert data_of(project / "again") == data_of(out)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("license: [cc-by-sa-3.0, gfdl]", {"license": ["cc-by-sa-3.0", "gfdl"]}),
        ("license: other\nlicense_name: ada-1.0", {"license": "other", "license_name": "ada-1.0"}),
    ],
)
def test_the_sources_licence_credit_and_citation_are_passed_on(
    tmp_path, hub, token, header, expected
):
    readme = f"---\n{header}\n---\n- **Curated by:** Ada's lab\n```bibtex\n{CITATION}\n```\n"
    commit = hub.commit("lab/tales", {"train.jsonl": SAMPLE.read_bytes(), "README.md": readme})
    publish(tmp_path / "out", source="hf://datasets/lab/tales@main")
    for card in cards(hub):
        assert yaml.safe_load(card.split("---")[1]).items() >= expected.items()
        assert "Credit: `Ada's lab`" in card and CITATION in card
        assert recipe_in(card)["source"] == {"path": "hf://datasets/lab/tales", "revision": commit}


def test_a_licence_and_credit_in_the_recipe_are_passed_on(tmp_path, hub, token):
    about = {"license": "Free for <b>research</b>!", "credit": "A lab", "citation": CITATION}
    publish(tmp_path / "out", source={"path": str(SAMPLE), **about})
    for card in cards(hub):
        assert "license_name: free-for-b-research-b" in card and "`A lab`" in card


@pytest.mark.parametrize("key", ["tokenizer", "lexicon", "out"])
def test_a_url_where_a_path_belongs_is_refused_without_its_password(key):
    url = "https://ada:s3cret@example.org/a.json?key=s3cret"
    changes = {"vocabulary": {"lexicon": url}} if key == "lexicon" else {key: url}
    with pytest.raises(TopkError, match=r"example\.org/a\.json is a URL") as error:
        recipe_for(**{"out": "out"} | changes)
    assert "s3cret" not in str(error.value)


THEIRS = "---\n# checked in May\nlicense: mit\ntags: [stories]\n---\n# Ada's tales\n\nCafé notes.\n"


def test_what_others_wrote_in_a_card_is_kept(tmp_path, hub, token):
    hub.commit("ada/tiny", {"README.md": THEIRS}, private=True)
    source = {"path": str(SAMPLE), "license": "cc-by-4.0"}
    out = publish(tmp_path / "out", source=source)
    edited = cards(hub)[1].replace("license: cc-by-4.0", "license: mit", 1) + "\nAsk Ada.\n"
    hub.commit("ada/tiny-tokenizer", {"README.md": edited.replace("\n", "\r\n")}, kind="model")
    publish(out, source=source | {"license": "cc0-1.0"}, vocabulary={"k": 250})

    stories, tokenizer, _ = cards(hub)
    headers = [yaml.safe_load(card.split("---")[1]) for card in cards(hub)]
    assert [header["license"] for header in headers] == ["mit", "mit", "cc0-1.0"]
    assert headers[0]["tags"] == ["stories"] and headers[0]["configs"]
    assert "# checked in May\n" in stories and "# Ada's tales\n\nCafé notes.\n" in stories
    assert tokenizer.endswith("\nAsk Ada.\n")
    for card in cards(hub):
        assert recipe_in(card)["vocabulary"]["k"] == 250 and card.count("## Source and") == 1


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [("Stories rewritten", "Tales rewritten", "was edited"), ("data/", "mine/", "`configs`")],
)
def test_an_edit_of_our_part_of_a_card_is_refused(tmp_path, hub, token, old, new, told):
    publish(tmp_path / "out")
    head = hub.commit("ada/tiny", {"README.md": cards(hub)[0].replace(old, new)})
    assert told in refusal(tmp_path / "other", replace=True)
    assert hub.repo("ada/tiny").head == head and not (tmp_path / "other").exists()
