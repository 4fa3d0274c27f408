import pytest

from topk_assets.assets.launchpad import with_overrides
from topk_assets.errors import TopkError
from topk_assets_tests.helpers import recipe_for


@pytest.mark.parametrize("given", [{"k": 250}, {"recipe": {"vocabulary": {"k": 250}}}])
def test_a_k_that_a_study_would_ignore_is_refused(tmp_path, given):
    assert with_overrides(recipe_for(tmp_path), given).vocabulary.k == 250
    study = recipe_for(tmp_path, study={"k": [200, 300]})
    with pytest.raises(TopkError, match=r"Change `study\.k`"):
        with_overrides(study, given)
    assert with_overrides(study, {"max_unk": 2}).vocabulary.max_unk == 2
