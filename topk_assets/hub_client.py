"""Calling the Hub with what its client leaves out: timeouts, retries and errors for users.

The token is left to the client's own lookup, so it is never held here.
"""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

import httpx2
from huggingface_hub import errors, get_session

from topk_assets.errors import TopkError

TIMEOUT_SECONDS = 30.0  # of silence, not for a whole transfer
RETRY_WAITS = (0.5, 2.0, 5.0)
LOG_IN = "log in with `hf auth login` or set HF_TOKEN"

_Result = TypeVar("_Result")
_log = logging.getLogger(__name__)


class HubError(TopkError):
    """A Hub call failed for good. The client's error is its `__cause__`."""


class RepoNotFound(HubError):
    """The repo does not exist, or is private: the Hub does not say which."""


def call_hub(
    action: Callable[[], _Result], doing: str, *, also_retry: tuple[int, ...] = ()
) -> _Result:
    """Run `action`, again after 408, 429, 5xx, a status in `also_retry` or a network error.

    `doing` completes "Could not ...". A lazy listing must be consumed inside `action`.
    """
    waits = iter(RETRY_WAITS)
    while True:
        _install_timeouts()
        try:
            return action()
        except (httpx2.HTTPError, OSError, RuntimeError, ValueError) as error:
            cause = _root_cause(error)
            if cause is None:
                raise
            status = _status(cause)
            is_passing = isinstance(cause, httpx2.TransportError) or status >= 500
            wait = next(waits, None) if is_passing or status in (408, 429, *also_retry) else None
            if wait is None:
                is_missing = type(cause) is errors.RepositoryNotFoundError
                kind = RepoNotFound if is_missing else HubError
                raise kind(f"Could not {doing}: {_explain(cause)}") from error
            _log.warning("Could not %s; trying again in %g s.", doing, wait)
            time.sleep(wait)


def _root_cause(error: BaseException) -> BaseException | None:
    """The client wraps some failures, a download's or an upload's, in errors that say less."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, httpx2.HTTPError | errors.OfflineModeIsEnabled):
            return cause
        cause = cause.__cause__
    return error if isinstance(error, OSError | errors.HFValidationError) else None


def _status(error: BaseException) -> int:
    has_response = isinstance(error, errors.HfHubHTTPError | httpx2.HTTPStatusError)
    return int(error.response.status_code) if has_response else 0  # type: ignore[attr-defined]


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
        case _ if status in (401, 403):
            return f"the Hub refused (HTTP {status}).\nUse a token that has access: {LOG_IN}."
        case _ if status == 429:
            return "the Hub's rate limit was reached (HTTP 429).\nRun again in five minutes."
        case _ if status >= 500:
            return f"the Hub keeps failing (HTTP {status}).\nRun again later."
        case errors.HfHubHTTPError():
            return f"the Hub answered HTTP {status} ({error.server_message or 'no reason given'})."
    return str(error)


def _install_timeouts() -> None:
    """On the client that is in use, which may be one that the user's program has set up."""
    hooks = get_session().event_hooks["request"]
    if _limit_waiting not in hooks:
        hooks.append(_limit_waiting)


def _limit_waiting(request: httpx2.Request) -> None:
    # Most calls pass `timeout=None` themselves, so a default on the client would not apply.
    limits = request.extensions.get("timeout", {})
    request.extensions["timeout"] = {
        phase: limits.get(phase) or TIMEOUT_SECONDS
        for phase in ("connect", "read", "write", "pool")
    }
