"""What a materialization carries."""

import posixpath
import textwrap
from typing import TYPE_CHECKING, Any

import dagster as dg

from topk_assets.hub.cards import mix_table
from topk_assets.hub.markdown import code_block
from topk_assets.stages import previews
from topk_assets.stages.build import Build
from topk_assets.stages.plan import Plan
from topk_assets.store import Manifest, fingerprint

if TYPE_CHECKING:
    from topk_assets.hub.repo import Published

Metadata = dict[str, Any]

_LEMMAS_SHOWN = 100


def lineage(plan: Plan, asset: str) -> str:
    """A digest of where an asset goes and all that made it: is Dagster's record still true?"""
    recipe = plan.recipe
    if asset.startswith("hub_"):
        planned = [each.fingerprint for each in plan.artifacts.values()]
        return fingerprint(recipe.hub and recipe.hub.model_dump(), planned)
    # These two are made from some rows only, so their fingerprints miss changes upstream.
    before = {} if recipe.is_mix else {"lexicon": "source", "tokenizer": "stories"}
    names = before.get(asset), "perturbations" if asset == "perturbed_blocks" else asset
    planned = [plan.artifacts[name].fingerprint for name in names if name in plan.artifacts]
    return fingerprint(str(recipe.folder), planned)


def describe(build: Build, asset: str, manifest: Manifest) -> Metadata:
    path = build.store.root / posixpath.commonpath([*manifest.files] or [""])
    return {
        **{name: value for name, value in manifest.facts.items() if value is not None},
        "path": dg.MetadataValue.path(path),
        "files": dg.MetadataValue.json({f: record.size for f, record in manifest.files.items()}),
        "size_bytes": manifest.size,
        "reused": manifest.name not in build.computed,
        **_origin(build, asset, manifest.fingerprint),
        "source_revision": manifest.facts.get("revision", build.plan.revision),
    }


def describe_repo(build: Build, asset: str, published: "Published") -> Metadata:
    return {
        "repo": published.repo.id,
        "commit": published.commit,
        "link": dg.MetadataValue.url(f"{published.repo.url}/tree/{published.commit}"),
        "file_count": published.files,
        "files_uploaded": published.uploaded,
        "files_deleted": len(published.deleted),
        **_origin(build, asset, lineage(build.plan, asset)),
    }


def show_lexicon(build: Build) -> Metadata:
    lexicon = previews.lexicon_of(build)
    return {
        "top_lemmas": " ".join(lexicon.lemmas[:_LEMMAS_SHOWN]),
        "most_frequent_left_out": " ".join(lexicon.top_oov),
        "kept_names": " ".join(sorted(lexicon.names)),
    }


def show_stories(build: Build, artifact: str) -> Metadata:
    shown = [
        f"**Story {story['id']}, before**\n\n{_wrapped(story['original'])}\n\n"
        f"**After**\n\n{_wrapped(story['text'])}"
        for story in previews.first_stories(build, artifact)
    ]
    return {"before_and_after": dg.MetadataValue.md("\n\n".join(shown) or "No story was kept.")}


def show_mix(sources: dict[str, Any]) -> Metadata:
    return {"shares": dg.MetadataValue.md(mix_table(sources))}


def show_block(build: Build, name: str) -> Metadata:
    return {"first_block": dg.MetadataValue.md(_wrapped(previews.first_block(build, name)))}


def _wrapped(text: str) -> str:
    """In a code block a story stays text, but the UI does not wrap its lines."""
    return code_block("\n".join(textwrap.fill(line, 80) for line in text.splitlines()))


def _origin(build: Build, asset: str, own_fingerprint: str) -> Metadata:
    return {
        "source_revision": build.plan.revision,
        "fingerprint": own_fingerprint,
        "lineage": lineage(build.plan, asset),
    }
