import re
from pathlib import Path

import dagster as dg
import pytest
import yaml
from typer.testing import CliRunner

from topk_assets.cli import app
from topk_assets.definitions.launchpad import with_overrides
from topk_assets.definitions.project import definitions_for
from topk_assets.engine.errors import TopkError
from topk_assets.recipe import Recipe, read_settings
from topk_assets_tests.helpers import SAMPLE, recipe_for


@pytest.mark.parametrize("given", [{"k": 250}, {"recipe": {"vocabulary": {"k": 250}}}])
def test_a_k_that_a_study_would_ignore_is_refused(tmp_path, given):
    assert with_overrides(recipe_for(tmp_path), given).vocabulary.k == 250
    study = recipe_for(tmp_path, study={"k": [200, 300]})
    with pytest.raises(TopkError, match=r"Change `study\.k`"):
        with_overrides(study, given)
    assert with_overrides(study, {"max_unk": 2}).vocabulary.max_unk == 2


def test_the_manuals_example_runs_on_the_recipe_of_topk_init(project):
    page = (Path(__file__).parents[2] / "docs/how-to/run-in-dagster.md").read_text()
    [example] = re.findall("```yaml\n(resources:.*?)```", page, re.DOTALL)
    assert CliRunner().invoke(app, ["init"]).exit_code == 0
    settings = read_settings(Path("topk.yaml")) | {"source": str(SAMPLE)}
    definitions = definitions_for(lambda: [Recipe.from_settings(settings, origin="topk.yaml")])
    job = definitions.resolve_implicit_global_asset_job_def()
    job.execute_in_process(yaml.safe_load(example), asset_selection=[dg.AssetKey("blocks512")])
    assert len([*project.glob("out/*-k500-*/blocks512/meta.json")]) == 1
