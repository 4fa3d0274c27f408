"""The `report` asset: its files, and what its materialization carries."""

import base64
import html
import json
from urllib.parse import parse_qsl, urlsplit

import dagster as dg
import matplotlib
import pytest

from topk_assets.engine.store import verify
from topk_assets.report.page import render_page
from topk_assets_tests.definitions.instance import materialize, not_fresh, recorded
from topk_assets_tests.helpers import recipe_for


def test_the_asset_carries_the_findings_the_plot_and_the_page(findings, tmp_path, monkeypatch):
    out, instance = tmp_path / "out", dg.DagsterInstance.ephemeral()

    def metadata_from(folder):
        monkeypatch.chdir(folder)
        materialize(recipe_for(out, vocabulary={"k": 200}), "report", instance=instance)
        event = instance.get_latest_materialization_event(dg.AssetKey("report"))
        return event.asset_materialization.metadata

    shown = metadata_from(tmp_path)
    # The same bytes from another folder, at another time, and under a user's plot settings.
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "0")
    with matplotlib.rc_context({"axes.facecolor": "black"}):
        page = render_page(findings)
    assert (out / "report.html").read_text("utf-8") == page
    assert shown["path"] == dg.MetadataValue.path(out / "report.html") and not verify(out)[1]
    plot = shown["plot"].value.partition("data:image/png;base64,")[2].removesuffix(")")
    assert base64.b64decode(plot).startswith(b"\x89PNG")
    link = urlsplit(shown["page"].value.removeprefix("[Open the page](").removesuffix(")"))
    query = dict(parse_qsl(link.query))
    assert (link.path, query["repoLocName"]) == ("/notebook", "topk_assets.definitions")
    with open(query["path"]) as notebook:
        [cell] = json.load(notebook)["cells"]
    assert f'srcdoc="{html.escape(page)}"' in cell["outputs"][0]["data"]["text/html"]

    again = metadata_from(out / "data")  # from here the UI could not serve the notebook
    assert again["reused"].value and again["plot"] == shown["plot"]
    assert "Copy `path`" in again["page"].value
    for metadata in shown, again:
        assert isinstance(metadata["findings"], dg.MarkdownMetadataValue)
        text, (lemma, stories) = metadata["findings"].value, findings.hidden.lemmas[0]
        assert f"kept {findings.kept} of the {findings.read} stories read" in text
        assert (
            f"- {findings.dropped['too_many_unk']} (" in text and f"`{lemma}` ({stories})" in text
        )
        assert f"{findings.words.kept:,} words, {findings.words.hidden:,} (" in text
        assert str(tmp_path) not in text
        assert metadata["words_deleted"].value == findings.words.deleted > 0
        assert metadata["coverage"].value == pytest.approx(findings.coverage.covered, abs=1e-6)


@pytest.mark.slow
def test_training_or_scoring_renews_the_report_in_the_folder_and_in_dagster(project):
    pytest.importorskip("torch", reason="needs the models extra: run `make readers`")
    out, pages = project / "out", []
    with dg.DagsterInstance.get() as instance:
        materialize(recipe_for(out, val_frac=0.2), "report", instance=instance)
        assert not (out / "models").exists()
        for tokens, asset in (1000, "model"), (2000, "scores"):
            recipe = recipe_for(out, val_frac=0.2, model={"tokens": tokens})
            assert ("report", None) in not_fresh([recipe], ignoring=())
            materialize(recipe, asset, instance=instance)
            assert not_fresh([recipe], ignoring=("hub_", "sweep")) == set()
            pages.append((out / "report.html").read_text("utf-8"))
        (out / "report.html").unlink()
        run_id = materialize(recipe, "report", instance=instance).run_id
        assert not any("are gone" in event.user_message for event in instance.all_logs(run_id))
    assert "trained on 1,000 tokens" in pages[0] and "trained on 2,000 tokens" in pages[1]
    assert verify(out)[1] == [] and len(recorded("report")) == 4
    shown = recorded("report")[-1]
    assert list(shown)[1:3] == ["verdict", "curves"] and "image/png" in shown["curves"]
