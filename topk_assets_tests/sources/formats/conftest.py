import pytest

from topk_assets.sources.formats import csv, decoding


@pytest.fixture(params=[7, 1 << 20], ids=["tiny blocks", "real blocks"])
def any_block_size(request, monkeypatch):
    """Tiny blocks put a boundary inside every character, line end and separator."""
    for module in (csv, decoding):
        monkeypatch.setattr(module, "BLOCK_BYTES", request.param)
