"""Requests and replies as files of OpenAI's Batch format, which `vllm run-batch` reads too."""

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from topk_assets.engine.errors import TopkError
from topk_assets.stories.retelling.requests import REJECTED, Reply, Request, reply_in

_CUSTOM_ID = re.compile(r"topk-([0-9a-f]{16})-([0-9a-f]{16})-([1-9][0-9]?)")
_MOST_BAD_AT_FIRST = 100  # lines, after which it is taken for a file of another kind


class RequestId(NamedTuple):
    context: str
    story: int
    attempt: int

    def __str__(self) -> str:
        return f"topk-{self.context}-{self.story.to_bytes(8, signed=True).hex()}-{self.attempt}"


def request_line(id: RequestId, request: Request) -> str:
    line = {"custom_id": str(id), "method": "POST", "url": "/v1/chat/completions", "body": request}
    return json.dumps(line) + "\n"


def reply_line(id: RequestId, reply: Reply) -> str:
    """As a batch service would have returned it, so that `read_replies` takes it."""
    choice = {"message": {"content": reply.text}, "finish_reason": reply.finish}
    usage = {"prompt_tokens": reply.prompt_tokens, "completion_tokens": reply.completion_tokens}
    response = {"status_code": 200, "body": {"choices": [choice], "usage": usage}}
    return json.dumps({"custom_id": str(id), "response": response}) + "\n"


def holds_our_requests(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(128).decode(errors="replace")
    return not start or bool(re.match(rf'{{"custom_id": "{_CUSTOM_ID.pattern}", "method"', start))


def read_replies(path: Path) -> Iterator[tuple[RequestId, Reply | str]]:
    """A request that failed, and so is still due, gives the service's reason instead.

    Lines that are neither raise a TopkError, but only after the others, which have been paid for.
    """
    good, bad, problem = 0, 0, ""
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.removeprefix(codecs.BOM_UTF8).strip():
                    continue
                try:
                    yield _read_line(json.loads(line))
                    good += 1
                except (ValueError, RecursionError) as error:
                    problem = problem or f"{path}, line {number}, is no reply: {error!s:.200}."
                    bad += 1
                if bad > _MOST_BAD_AT_FIRST and not good:
                    break
    except OSError as error:
        raise TopkError(f"Cannot read the replies {path}: {error.strerror}.") from None
    if bad and not good:
        raise TopkError(f"{problem}\nGive the output file of the batch, as JSON Lines in UTF-8.")
    if bad:
        raise TopkError(
            f"{problem} {good:,} of its {good + bad:,} lines were read.\n"
            "If the file was cut short, fetch it again. Otherwise remove the lines that are no "
            "reply, and their requests stay due."
        )


def _read_line(line: Any) -> tuple[RequestId, Reply | str]:
    found = _CUSTOM_ID.fullmatch(str(line.get("custom_id"))) if isinstance(line, dict) else None
    if not found:
        raise ValueError("it has no `custom_id` that --write-batch wrote")
    id = RequestId(found[1], int.from_bytes(bytes.fromhex(found[2]), signed=True), int(found[3]))
    response = line.get("response") or {}
    if not (isinstance(response, dict) and (response or line.get("error"))):
        raise ValueError("it has no `response`")
    status = response.get("status_code", 200)
    if status == 200 and not line.get("error"):
        return id, reply_in(response.get("body"))
    reason = json.dumps(line.get("error") or response.get("body"))[:500]
    return id, Reply(reason, REJECTED) if status == 400 else reason
