"""Whatever is wrong with a manifest, it gives what was written or is refused by name."""

import json

from hypothesis import given

from topk_assets.engine.manifest import Manifest, fingerprint
from topk_assets_tests.mutations import damaged, distorted, read_or_refused

CONTENT = {
    "format": 1,
    "name": "stories",
    "fingerprint": "abc",
    "inputs": {"source": "def"},
    "files": {"data/a.parquet": {"size": 8, "sha256": "123"}},
    "facts": {"kept": 3},
}


def signed(content):
    return json.dumps(content | {"checksum": fingerprint(content)}).encode()


WRITTEN = Manifest.parse(signed(CONTENT), "stories.json")


@given(content=damaged(signed(CONTENT)))
def test_damage_never_changes_what_is_read(content):
    with read_or_refused("stories.json"):
        assert Manifest.parse(content, "stories.json") == WRITTEN


@given(content=distorted(CONTENT).map(signed))
def test_odd_values_under_a_right_checksum(content):
    with read_or_refused("stories.json"):
        manifest = Manifest.parse(content, "stories.json")
        assert "/" not in manifest.name and isinstance(manifest.size, int)
