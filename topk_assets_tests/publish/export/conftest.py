import shutil

import pytest

from topk_assets_tests.helpers import build


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A build that tests only read."""
    return build(tmp_path_factory.mktemp("export") / "tiny")


@pytest.fixture
def copy(built, tmp_path):
    return shutil.copytree(built, tmp_path / "tiny")
