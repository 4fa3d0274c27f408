"""Sending requests to an OpenAI-compatible server, through the `openai` client."""

import asyncio
import json
import os
from collections.abc import Generator, Iterator

import openai

from topk_assets.engine.errors import TopkError
from topk_assets.engine.paths import without_secrets
from topk_assets.recipe.retell import RetellSpec
from topk_assets.stories.retelling.requests import MOST_REJECTED, REJECTED, Reply, Request, reply_in

RETRIES = 20  # the client waits as a 429 asks, and otherwise for up to 8 s each time
_KEY = "OPENAI_API_KEY"

# One story's requests. Each is answered by `send`, and the next follows from that.
Conversation = Generator[Request, Reply, None]


def converse(spec: RetellSpec, conversations: Iterator[Conversation], *, has_worked: bool) -> None:
    """After a failure nothing more is sent, but what is on its way is waited for."""
    asyncio.run(_Server(spec, has_worked).hold_all(conversations))


class _Server:
    def __init__(self, spec: RetellSpec, has_worked: bool) -> None:
        self._spec, self._key = spec, os.environ.get(_KEY, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise TopkError(f"{_KEY} holds a character that no key has. Set it again.")
        self._client = openai.AsyncOpenAI(
            base_url=spec.url,
            api_key=self._key or "none",
            max_retries=RETRIES,
            # The key and the stories go to the recipe's address alone.
            http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False),
        )
        self._rejections_left = MOST_REJECTED if has_worked else 0
        self._has_answered = False
        self._failure: TopkError | None = None

    async def hold_all(self, conversations: Iterator[Conversation]) -> None:
        async with self._client:
            # One alone, so that a mistake costs one request, and the server caches the word list.
            await self._hold(conversations, only_one=True)
            await asyncio.gather(
                *(self._hold(conversations) for _ in range(self._spec.concurrency))
            )
        if self._failure:
            raise self._failure

    async def _hold(self, conversations: Iterator[Conversation], *, only_one: bool = False) -> None:
        try:
            while not self._failure and (conversation := next(conversations, None)):
                request = next(conversation, None)
                while request and not self._failure:
                    request = _answered(conversation, await self._ask(request))
                if only_one and self._has_answered:
                    return
        except TopkError as error:
            self._failure = self._failure or error

    async def _ask(self, request: Request) -> Reply:
        try:
            reply = reply_in(await self._post(request))
        except openai.APIStatusError as error:
            reason = self._without_key(json.dumps(error.body) if error.body else error.message)
            if error.status_code in (400, 413) and self._rejections_left:
                self._rejections_left -= 1
                host = self._client.base_url.host  # the reason is published with the replies
                return Reply(reason.replace(host, "***"), REJECTED)
            raise self._error(f"answered HTTP {error.status_code}: {reason}") from None
        except openai.APIConnectionError as error:
            raise self._error(f"cannot be reached: {error.__cause__ or error}") from None
        except ValueError as error:
            raise self._error(f"gave an answer that cannot be used: {error}") from None
        self._rejections_left, self._has_answered = MOST_REJECTED, True
        return reply

    async def _post(self, request: Request) -> object:
        """The body goes as it is, so that a batch file holds the very same."""
        path = "/chat/completions"
        if not self._has_answered:  # a wrong address must not be retried for minutes
            try:
                once = self._client.with_options(max_retries=0)
                return await once.post(path, body=request, cast_to=object)
            except (openai.RateLimitError, openai.InternalServerError):
                pass  # the address is right, so the client may wait and try again
        return await self._client.post(path, body=request, cast_to=object)

    def _error(self, what: str) -> TopkError:
        return TopkError(
            f"The server at {without_secrets(str(self._spec.url))} {self._without_key(what)}\n"
            f"Check `retell.url`, `retell.model`, `retell.options` and {_KEY}. "
            "The replies so far are kept."
        )

    def _without_key(self, text: str) -> str:
        return (text.replace(self._key, "***") if self._key else text)[:500]


def _answered(conversation: Conversation, reply: Reply) -> Request | None:
    try:
        return conversation.send(reply)
    except StopIteration:
        return None
