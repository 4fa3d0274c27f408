"""`topk retell`: a recipe's retellings alone, through its server or through batch files."""

import json
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from topk_assets.cli.flags import switch
from topk_assets.engine.errors import TopkError, explain_disk_errors
from topk_assets.engine.paths import local_path
from topk_assets.engine.progress import printable, show_log

if TYPE_CHECKING:
    from topk_assets.assets.retellings import Work

_CHARACTERS_A_TOKEN = 4


def retell(
    recipe: Annotated[Path, typer.Argument(help="A recipe with `retell`.")] = Path("topk.yaml"),
    dry_run: Annotated[bool, switch("--dry-run", "Show a request and the cost.")] = False,
    write_batch: Annotated[
        Path | None, typer.Option(help="Write the requests that are due to this file.")
    ] = None,
    read_batch: Annotated[
        Path | None, typer.Option(help="Store the replies in this file, before any writing.")
    ] = None,
    anyway: Annotated[
        bool, switch("--anyway", "Send again after a change, or though most replies fail.")
    ] = False,
) -> None:
    """Retell stories with a language model. With no flag, it sends what is due to `retell.url`."""
    from topk_assets.assets.retellings import Retellings
    from topk_assets.assets.run import Run
    from topk_assets.recipe import load_recipe

    show_log()
    if dry_run and (write_batch or read_batch):
        raise TopkError("--dry-run stores and writes nothing. Leave out it or the batch file.")
    run = Run(load_recipe(recipe))
    steps = [step for step in run.steps.values() if isinstance(step, Retellings)]
    if not steps:
        raise TopkError(f"{recipe} has no `retell`. Add one with `url`, `model` and `stories`.")
    for step in steps:
        step.anyway = anyway
        step.source.prepare()
    with explain_disk_errors(run.recipe.folder), run, ExitStack() as stack:
        if not (dry_run or write_batch or read_batch):
            run.build.ensure(*steps)  # they move into place with the stories that they are for
            for step in steps:
                print(step.recipe.name, *step.summary(run.build), sep="\n")
            print(f"Now run: topk build {recipe}")
            return
        works = [stack.enter_context(step.opened(run.build)) for step in steps]
        if read_batch:
            _read(local_path(read_batch), works)
        for step, work in zip(steps, works, strict=True):
            if write_batch and any(work.due()):
                step.refuse_to_buy_again(run.build, work)
        if write_batch:
            _write(local_path(write_batch), works)
        else:
            _describe(works, show_one=dry_run)


def _read(path: Path, works: list["Work"]) -> None:
    from topk_assets.stories.retelling.batches import read_replies
    from topk_assets.stories.retelling.requests import MOST_REJECTED, REJECTED

    contexts, rejected, answered = set[str](), 0, 0
    with suppress(TopkError):  # the second reading raises it, once it has stored what it can
        for id, reply in read_replies(path):
            contexts.add(id.context)
            if not isinstance(reply, str):
                rejected += reply.finish == REJECTED
                answered += reply.finish != REJECTED
    if contexts - {work.requests.context for work in works}:
        raise TopkError(
            f"{path} has replies under another lexicon, model, prompt, `options` or `grammar`. "
            "None was stored.\nRead it with the recipe that wrote its requests."
        )
    # A rejection settles its story for good. So many that the server is to blame stay due.
    stored = sum(work.replies.contexts().get(work.requests.context, 0) for work in works)
    is_servers_fault = rejected > max(answered, stored // 10, MOST_REJECTED if stored else 0)
    new, failures = 0, Counter[str]()
    for id, reply in read_replies(path):
        if isinstance(reply, str):
            failures[reply] += 1
        elif reply.finish == REJECTED and is_servers_fault:
            failures[reply.text] += 1
        else:
            own = (work for work in works if work.requests.context == id.context)
            new += max(work.replies.add(*id, reply) for work in own)
    print(f"Stored {new:,} new replies from {path}.")
    for reason, count in failures.most_common(3):
        print(printable(f"{count:,} of its {failures.total():,} failed requests say: {reason}"))


def _write(path: Path, works: list["Work"]) -> None:
    from topk_assets.stories.retelling.batches import RequestId, holds_our_requests, request_line

    written = set[RequestId]()  # two arms of a small study can have one lexicon
    try:
        if path.exists() and not holds_our_requests(path):
            raise TopkError(f"{path} exists, and is no file of our requests. Name another.")
        with path.open("w") as file:
            for requests, story in ((work.requests, s) for work in works for s in work.due()):
                id = RequestId(requests.context, story.key, len(story.replies) + 1)
                if id not in written:
                    written.add(id)
                    file.write(request_line(id, requests.next_request(story.text, story.replies)))
    except OSError as error:
        raise TopkError(f"Cannot write the requests to {path}: {error.strerror}.") from None
    print(f"Wrote {len(written):,} requests to {path}." if written else "Nothing is due.")


def _describe(works: list["Work"], *, show_one: bool) -> None:
    stories = sent = returned = 0
    for work in works:
        for story in work.due():
            request = work.requests.next_request(story.text, story.replies)
            if show_one and not stories:
                options = {key: value for key, value in request.items() if key != "messages"}
                print(json.dumps(options, indent=1))
                for message in request["messages"]:
                    print(printable(f"--- {message['role']}\n{message['content']}\n"))
            stories += 1
            sent += sum(len(message["content"]) for message in request["messages"])
            returned += len(story.text)
    if not stories:
        print("Nothing is due.")
        return
    print(
        f"{stories:,} stories are due: about {sent // _CHARACTERS_A_TOKEN:,} tokens in and "
        f"{returned // _CHARACTERS_A_TOKEN:,} out, at {_CHARACTERS_A_TOKEN} characters a token. "
        "Each correction costs a little more than its story did."
    )
    if any(work.replies.contexts().keys() - {work.requests.context} for work in works):
        print("The folder also has replies under other settings, which cannot be used for these.")
