"""The names of artifacts. One that is a whole asset has the asset's name."""

from topk_assets.recipe import Recipe, SourceSpec

# Built only when selected, and deleted when they no longer describe the build.
ON_REQUEST = ("report", "sweep")


def shard_artifact(key: str) -> str:
    return f"stories-{key}"


def source_artifact(source: SourceSpec) -> str:
    return f"source_{source.label}"


def share_artifact(source: SourceSpec) -> str:
    """The stories that one source gives to a mix."""
    return f"stories_{source.label}"


def holds_stories(name: str) -> bool:
    return name.startswith(("stories-", "stories_"))


def blocks_artifact(seq_len: int, partition: str | None = None) -> str:
    return f"blocks{seq_len}_{partition}" if partition else f"blocks{seq_len}"


def block_artifacts(recipe: Recipe) -> list[str]:
    keys = [None, *(recipe.perturbations.partitions if recipe.perturbations else ())]
    return [blocks_artifact(seq_len, key) for key in keys for seq_len in recipe.blocks.seq_len]


def sentences_artifact(family: str, stories: str) -> str:
    return family + stories.replace("stories", "_sentences", 1)


def ids_artifact(language: str) -> str:
    return f"ids_{language}"


def export_artifact(format: str) -> str:
    return f"export_{format}"
