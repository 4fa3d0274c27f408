import pytest

from topk_assets_tests.report.builds import findings_of


@pytest.fixture(scope="session")
def findings(tmp_path_factory):
    return findings_of(tmp_path_factory.mktemp("report"), vocabulary={"k": 200})
