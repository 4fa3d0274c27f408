"""The commands that start a project or read a build: `init`, `verify`, `export` and `show`."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from topk_assets.cli.flags import AsJson, switch
from topk_assets.engine.errors import TopkError
from topk_assets.engine.paths import local_path, without_secrets
from topk_assets.engine.progress import Progress, printable, show_log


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
    from topk_assets.engine.store import LEDGER
    from topk_assets.engine.store import verify as verify_folder

    is_url = "://" in folder
    is_mirror = is_url or (local_path(folder) / LEDGER).exists()
    checked, problems = (0, []) if is_url else verify_folder(local_path(folder))
    if is_mirror:
        from topk_assets.publish import mirror
        from topk_assets.publish.remote import Remote

        count, found = mirror.verify(folder) if is_url else mirror.verify_kept(Remote.at(folder))
        checked, problems = checked + count, problems + found
    shown = without_secrets(folder)
    if problems:
        print(*problems, sep="\n")
        fix = "Move away the files that differ, then build" if is_mirror else "Build"
        raise TopkError(f"{shown} has {len(problems)} problem(s). {fix} again to mend it.")
    print(f"{shown}: all {checked:,} files match their manifests.")


def export(
    folder: Annotated[
        Path, typer.Argument(help="A build, for whole stories; or a blocks folder, for its blocks.")
    ],
    format: Annotated[
        str, typer.Option(help="nanogpt, llmc (llm.c), megatron or datatrove (nanotron).")
    ],
    out: Annotated[Path, typer.Option(help="Output folder. An earlier export in it is replaced.")],
    workers: Annotated[
        int | None,
        typer.Option(help="Processes.", min=1, max=1024, show_default="the usable cores"),
    ] = None,
) -> None:
    """Write token files for another trainer."""
    from topk_assets.publish.export import export_folder

    show_log()
    out = local_path(out).absolute()
    with Progress(f"exporting to {format}"):
        done, manifest = export_folder(local_path(folder), format.lower(), out, workers=workers)

    print(f"Exported to {out}:")
    width = max(map(len, manifest.files))
    for file, record in manifest.files.items():
        print(f"  {file:<{width}} {record.size:>15,} bytes")
    unit = "blocks" if done.corpus.seq_len else "stories"
    for split, count in done.documents.items():
        if count:
            print(f"{split}: {count:,} {unit}, {done.tokens[split]:,} tokens")
        else:
            print(f"{split}: empty, so it has no files. Build with a higher val_frac to get some.")
    print(f"tokenizer: {done.corpus.vocab_size:,} tokens; the end token is {done.corpus.end_id}")
    print("", *done.advice(out), sep="\n")


def show(
    folder: Annotated[str, typer.Argument(help="The output folder of a build.")],
    dropped: Annotated[bool, switch("--dropped", "Show dropped stories.")] = False,
    reason: Annotated[str | None, typer.Option(help="Show those dropped for this reason.")] = None,
    count: Annotated[int, typer.Option("-n", min=1, max=100_000, help="How many.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Print kept stories with their edits marked, or dropped ones with what is to blame."""
    from topk_assets.report.show import about_retellings, dropped_stories, kept_stories

    if dropped or reason:
        stories, remark = dropped_stories(local_path(folder), count, reason and reason.lower())
    else:
        stories, remark = (
            kept_stories(local_path(folder), count),
            about_retellings(local_path(folder)),
        )
    if as_json:
        print(json.dumps(stories, indent=1))
    else:
        for story in stories:
            print(printable(_as_text(story)), end="\n\n")
    if remark:
        print(printable(remark), file=sys.stderr)


def _as_text(story: dict[str, Any]) -> str:
    from topk_assets.report.show import mark_edits

    title = f"--- Story {story['id']}" + (f", part {story['part']}" if "part" in story else "")
    if "reason" not in story:
        marked = mark_edits(story["original"] or story["text"], story["text"], 20_000)
        if story.get("retold"):
            marked = f"{story['original']}\n--- Retold as\n{story['text']}"
        if "source_file" in story:
            title += f", from row {story['source_row']} of {story['source_file']}"
        return f"{title} ({story['file']})\n{marked}"
    blamed = (f"{each} ×{n}" if n > 1 else each for each, n in Counter(story["blame"]).items())
    why = f"\nTo blame: {', '.join(blamed)}" if story["blame"] else ""
    if "reply" in story:
        title += f", whose retelling failed as {story['reason']}"
        return f"{title}{why}\n{story['text']}\n--- The reply\n{story['reply']}"
    return f"{title}, dropped as {story['reason']} ({story['file']}){why}\n{story['text']}"
