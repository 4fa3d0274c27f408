"""`topk show`: print stories of a build."""

import json
import sys
from collections import Counter
from typing import Annotated, Any

import typer

from topk_assets.cli.flags import switch
from topk_assets.paths import local_path
from topk_assets.terminal import printable


def show(
    folder: Annotated[str, typer.Argument(help="The output folder of a build.")],
    dropped: Annotated[bool, switch("--dropped", "Show dropped stories.")] = False,
    reason: Annotated[str | None, typer.Option(help="Show those dropped for this reason.")] = None,
    count: Annotated[int, typer.Option("-n", min=1, max=100_000, help="How many.")] = 5,
    as_json: Annotated[bool, switch("--json", "Print a JSON list.")] = False,
) -> None:
    """Print kept stories with their edits marked, or dropped ones with what is to blame."""
    from topk_assets.steps.show import dropped_stories, kept_stories

    if dropped or reason:
        stories, remark = dropped_stories(local_path(folder), count, reason and reason.lower())
    else:
        stories, remark = kept_stories(local_path(folder), count), None
    if as_json:
        print(json.dumps(stories, indent=1))
    else:
        for story in stories:
            print(printable(_as_text(story)), end="\n\n")
    if remark:
        print(remark, file=sys.stderr)


def _as_text(story: dict[str, Any]) -> str:
    from topk_assets.report.examples import mark_edits

    title = f"--- Story {story['id']}" + (f", part {story['part']}" if "part" in story else "")
    if "reason" not in story:
        marked = mark_edits(story["original"] or story["text"], story["text"], 20_000)
        if "source_file" in story:
            title += f", from row {story['source_row']} of {story['source_file']}"
        return f"{title} ({story['file']})\n{marked}"
    blamed = (f"{each} ×{n}" if n > 1 else each for each, n in Counter(story["blame"]).items())
    why = f"\nTo blame: {', '.join(blamed)}" if story["blame"] else ""
    return f"{title}, dropped as {story['reason']} ({story['file']}){why}\n{story['text']}"
