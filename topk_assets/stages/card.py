"""The folder's README.md. It gives the whole recipe, so nothing else is made from it."""

import json

from topk_assets.hub.cards import Credit, Origin, stories_card
from topk_assets.stages.build import Build
from topk_assets.store import Draft, seal


def origin(build: Build) -> Origin:
    plan, given = build.plan, build.plan.inputs.sources
    sources = [
        Credit(
            source.spec.shared_path,
            source.revision if build.recipe.is_mix else plan.revision,
            source.license,
            source.credit,
            source.citation,
        )
        for source in given
    ]
    if not given:
        spec = build.recipe.source[0]
        sources = [
            Credit(spec.shared_path, plan.revision, spec.license, spec.credit, spec.citation)
        ]
    return Origin(sources, plan.settings)


def write_card(build: Build) -> Draft:
    stats = json.loads(build.store.path("stories", "stats.json").read_bytes())
    card = stories_card(build.recipe, origin(build), stats, "path/to/this/folder")
    folder = build.store.scratch()
    (folder / "README.md").write_text(card, encoding="utf-8")
    return seal(folder, {})
