import pytest

from topk_assets.sources.formats import csv as delimited
from topk_assets.sources.formats import decoding as inflating
from topk_assets.sources.formats import decoding as splitting


@pytest.fixture(params=[7, 1 << 20], ids=["tiny blocks", "real blocks"])
def any_block_size(request, monkeypatch):
    """Tiny blocks put a boundary inside every character, line end and separator."""
    for module in (delimited, inflating, splitting):
        monkeypatch.setattr(module, "BLOCK_BYTES", request.param)
