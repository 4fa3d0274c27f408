"""Calling the Hub with what its client leaves out: timeouts, retries and errors for users.

The token is left to the client's own lookup, so it is never held here.
"""

import io
import logging
import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from time import sleep
from typing import Any, TypeVar

import httpx2
from huggingface_hub import errors, get_session
from huggingface_hub.utils import (  # type: ignore[attr-defined]
    disable_progress_bars,
    hf_raise_for_status,
    parse_ratelimit_headers,
    tqdm,
)

from topk_assets.engine import progress
from topk_assets.engine.errors import TopkError
from topk_assets.engine.paths import without_secrets
from topk_assets.engine.progress import Progress

TIMEOUT_SECONDS = 30.0  # of silence, not for a whole transfer
COMMIT_TIMEOUT_SECONDS = 90.0  # the Hub gives itself 60 s for one
RETRY_WAITS = (0.5, 2.0, 5.0)
RATE_LIMIT_PATIENCE_SECONDS = 1000  # for one call: three of the Hub's five-minute windows
LOG_IN = "log in with `hf auth login` or set HF_TOKEN"

_Result = TypeVar("_Result")
log = logging.getLogger(__name__)


class HubError(TopkError):
    """A Hub call failed for good. The client's error is not chained: it can quote signed URLs."""


class RepoNotFound(HubError):
    """The repo does not exist, or is private: the Hub does not say which."""


class HubUnreachable(HubError):
    """Offline mode is on, or the network is down."""


class _XetFailure(Exception):
    """A transfer by Xet failed. Its native code reports everything as text."""


def call_hub(
    action: Callable[[], _Result], doing: str, *, also_retry: tuple[int, ...] = ()
) -> _Result:
    """Run `action`, again after 408, 429, 5xx, a status in `also_retry` or a failed transfer.

    `doing` completes "Could not ...". A lazy listing must be consumed inside `action`.
    """
    waits, patience = iter(RETRY_WAITS), RATE_LIMIT_PATIENCE_SECONDS
    while True:
        _install_hooks()
        try:
            return action()
        except (httpx2.HTTPError, OSError, RuntimeError, ValueError) as error:
            cause = _root_cause(error)
            if cause is None:
                raise
        wait: float | None = None
        reset = _seconds_to_reset(cause)
        if reset:
            patience -= reset
            wait = reset if patience >= 0 else None
        elif _may_pass(cause) or _status(cause) in also_retry:
            wait = next(waits, None)
        if wait is None:
            raise _kind(cause)(f"Could not {doing}: {_explain(cause)}")
        why = " until the Hub's rate limit resets" if reset else ""
        log.warning("Could not %s%s; trying again in %g s.", doing, why, wait)
        sleep(wait)


@contextmanager
def download_progress(name: str, size: int) -> Iterator[Any]:
    """A `tqdm_class` for the client, whose own bar shows nothing in a pipe or the UI."""
    bars: list[Any] = []  # the first counts the file's bytes. Xet has a second, for the network's.

    def unseen_bar(**options: Any) -> Any:
        bars.append(tqdm(**options | {"file": io.StringIO(), "disable": False}))  # type: ignore[no-untyped-call]
        return bars[-1]

    with Progress(f"downloading {name}", size / 1e6, "MB", lambda: bars[0].n / 1e6 if bars else 0):
        yield unseen_bar


@contextmanager
def upload_progress(repo: str, files: int) -> Iterator[None]:
    """The client tells only its own bars how far it is, and would draw them into a pipe too."""
    with (
        nullcontext() if progress.draw else disable_progress_bars(),
        Progress(f"uploading {files:,} file(s) to {repo}", has_bar=False),
    ):
        yield


def _root_cause(error: BaseException) -> BaseException | None:
    """The client wraps some failures, a download's or an upload's, in errors that say less."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, httpx2.HTTPError | errors.OfflineModeIsEnabled):
            return cause
        cause = cause.__cause__
    if _is_from_xet(error):
        return _XetFailure(error)
    return error if isinstance(error, OSError | errors.HFValidationError) else None


def _is_from_xet(error: BaseException) -> bool:
    """Xet raises built-in errors, so only the place tells them from a bug's."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    is_client = frame.f_globals["__name__"].startswith("huggingface_hub.")
    is_plain = type(error) is RuntimeError or isinstance(error, OSError)
    return is_client and is_plain and "xet" in frame.f_code.co_name


def _status(error: BaseException) -> int:
    if isinstance(error, errors.HfHubHTTPError | httpx2.HTTPStatusError):
        return int(error.response.status_code)
    quoted = isinstance(error, _XetFailure) and re.search(r"HTTP status .*?\((\d{3}) ", str(error))
    return int(quoted[1]) if quoted else 0


def _may_pass(error: BaseException) -> bool:
    status = _status(error)
    if status:
        return status >= 500 or status in (408, 429)
    return isinstance(error, httpx2.TransportError | _XetFailure)


def _seconds_to_reset(error: BaseException) -> int | None:
    """Every reply has the header, so it explains a 429 only if no request is left."""
    if not isinstance(error, errors.HfHubHTTPError) or _status(error) != 429:
        return None
    limit = parse_ratelimit_headers(error.response.headers)
    return limit.reset_in_seconds + 1 if limit and not limit.remaining else None  # it rounds


def _kind(error: BaseException) -> type[HubError]:
    if isinstance(error, httpx2.TransportError | errors.OfflineModeIsEnabled):
        return HubUnreachable
    return RepoNotFound if type(error) is errors.RepositoryNotFoundError else HubError


def _explain(error: BaseException) -> str:
    """Our own words for HTTP errors: the client's can quote signed URLs."""
    status = _status(error)
    match error:
        case errors.OfflineModeIsEnabled():
            return "offline mode is on.\nUnset HF_HUB_OFFLINE, or use local files."
        case errors.GatedRepoError():
            return f"the repo is gated.\nAccept its terms on its Hub page, and {LOG_IN}."
        case errors.RepositoryNotFoundError():
            return f"the repo does not exist, or is private.\nCheck its name, or {LOG_IN}."
        case errors.RevisionNotFoundError():
            return "there is no such revision.\nSet `revision` to a branch, tag or commit id."
        case httpx2.TransportError():
            return (
                f"the Hub cannot be reached ({type(error).__name__}).\n"
                "Check the network and HF_ENDPOINT, then run again."
            )
        case _ if status == 401:
            return f"the Hub refused (HTTP 401).\nUse a token that has access: {LOG_IN}."
        case _ if status == 403:
            return (
                f"the Hub refused (HTTP 403: {_reason(error)}).\n"
                f"If storage is full, free some. Otherwise use a token that has access: {LOG_IN}."
            )
        case _ if status == 429:
            reset = _seconds_to_reset(error)
            when = f"{reset:,} s" if reset else "five minutes"
            return f"the Hub's rate limit was reached (HTTP 429).\nRun again in {when}."
        case _ if status >= 500:
            return f"the Hub keeps failing (HTTP {status}).\nRun again later."
        case _XetFailure():
            return (
                f"the transfer failed ({_reason(error)}).\nCheck the network and the disk, then "
                "run again. HF_HUB_DISABLE_XET=1 transfers by plain HTTP."
            )
        case _ if status:
            return f"the Hub answered HTTP {status} ({_reason(error)})."
    return str(error)


def _reason(error: BaseException) -> str:
    """What the server or Xet said, without signatures and tokens."""
    said = str(error) if isinstance(error, _XetFailure) else getattr(error, "server_message", "")
    if said and said.startswith("<"):  # the storage's XML repeats the signed request
        said = " ".join(re.findall(r"<Message>(.*?)</Message>", said))
    said = re.sub(r"https?://[^\s)]+", lambda url: without_secrets(url[0]), said or "")
    said = re.sub(r"\bhf_[\w.-]{20,}|Bearer \S+", "<token>", said)
    return " ".join(said.split()) or "no reason given"


def _install_hooks() -> None:
    """On the client that is in use, which may be one that the user's program has set up."""
    hooks = get_session().event_hooks
    if _limit_waiting not in hooks["request"]:
        hooks["request"].append(_limit_waiting)
        hooks["response"].append(_check_validation)


def _limit_waiting(request: httpx2.Request) -> None:
    # Most calls pass `timeout=None` themselves, so a default on the client would not apply.
    limits = request.extensions.get("timeout", {})
    defaults = dict.fromkeys(("connect", "read", "write", "pool"), TIMEOUT_SECONDS)
    if request.method == "POST" and "/commit/" in request.url.path:
        defaults["read"] = COMMIT_TIMEOUT_SECONDS
    request.extensions["timeout"] = {
        phase: limits.get(phase) or seconds for phase, seconds in defaults.items()
    }


def _check_validation(response: httpx2.Response) -> None:
    # The client parses this reply before it looks at the status, and an error page is not JSON.
    if response.url.path.endswith("/api/validate-yaml") and response.status_code > 400:
        hf_raise_for_status(response)
