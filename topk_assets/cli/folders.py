"""`topk init` and `topk verify`."""

from pathlib import Path
from typing import Annotated

import typer

from topk_assets.errors import TopkError
from topk_assets.paths import local_path


def init() -> None:
    """Write a commented topk.yaml for the full TinyStories build."""
    template = Path(__file__).with_name("template.yaml").read_text()
    try:
        with open("topk.yaml", "x") as file:
            file.write(template)
    except FileExistsError:
        raise TopkError("topk.yaml already exists. Edit it, or move it away first.") from None
    except OSError as error:
        raise TopkError(f"Cannot write topk.yaml in {Path.cwd()}: {error.strerror}.") from None
    print("Wrote topk.yaml. Build it with `dagster asset materialize --select blocks512`.")


def verify(folder: Annotated[Path, typer.Argument(help="The output folder of a build.")]) -> None:
    """Check every file of a build against its manifest. Exits with 1 if anything differs."""
    from topk_assets import store

    checked, problems = store.verify(local_path(folder))
    if problems:
        print(*problems, sep="\n")
        raise TopkError(f"{folder} has {len(problems)} problem(s). Build again to mend it.")
    print(f"{folder}: all {checked:,} files match their manifests.")
