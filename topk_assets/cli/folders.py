"""`topk init` and `topk verify`."""

from pathlib import Path
from typing import Annotated

import typer

from topk_assets.errors import TopkError
from topk_assets.paths import local_path, without_secrets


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
    print("Wrote topk.yaml. Run `topk build`, or `dagster asset materialize --select blocks512`.")


def verify(
    folder: Annotated[str, typer.Argument(help="The output folder of a build, or its mirror.")],
) -> None:
    """Check every file of a build against its manifest. Exits with 1 if anything differs."""
    from topk_assets.store.verify import LEDGER
    from topk_assets.store.verify import verify as verify_folder

    if is_url := "://" in folder:
        from topk_assets.mirror import reading

        checked, problems = reading.verify(folder)
    else:
        checked, problems = verify_folder(local_path(folder))
    shown = without_secrets(folder)
    if problems:
        print(*problems, sep="\n")
        is_mirror = is_url or (local_path(folder) / LEDGER).exists()
        fix = "Move away the files that differ, then build" if is_mirror else "Build"
        raise TopkError(f"{shown} has {len(problems)} problem(s). {fix} again to mend it.")
    print(f"{shown}: all {checked:,} files match their manifests.")
