"""Files with manifests: never stale, never half-written. See docs/reference/format.md."""

from topk_assets.store.folder import Store
from topk_assets.store.manifest import Draft, Manifest, fingerprint, seal
from topk_assets.store.verify import find_strays, verify

__all__ = ["Draft", "Manifest", "Store", "find_strays", "fingerprint", "seal", "verify"]
