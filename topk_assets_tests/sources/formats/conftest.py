import pytest

from topk_assets.sources.formats import decoding, delimited, json_values, splitting


@pytest.fixture(params=[7, 1 << 20], ids=["tiny blocks", "real blocks"])
def any_block_size(request, monkeypatch):
    """Tiny blocks put a boundary inside every character, line end and separator."""
    for module in (decoding, delimited, json_values, splitting):
        monkeypatch.setattr(module, "BLOCK_BYTES", request.param)
