"""A tokenizer's files from the Hugging Face Hub, all from one commit."""

from collections.abc import Sequence
from pathlib import Path

import httpx2
from huggingface_hub import HfApi, constants, errors, hf_hub_download, try_to_load_from_cache

from topk_assets.errors import TopkError

TIMEOUT_SECONDS = 30.0
_LOG_IN = "log in with `hf auth login` or set HF_TOKEN"


def download(repo: str, revision: str | None, models: Sequence[str], config: str) -> Path:
    """The first of `models` that the repo has, with `config` beside it if there is one.

    It lies in the client's cache, in a folder named after the commit.
    """
    if constants.HF_HUB_OFFLINE:
        for name in models:
            if isinstance(cached := try_to_load_from_cache(repo, name, revision=revision), str):
                return Path(cached)
    try:
        info = HfApi().model_info(repo, revision=revision, timeout=TIMEOUT_SECONDS)
        listed = {file.rfilename for file in info.siblings or ()}
        model = next((name for name in models if name in listed), None)
        if model is None:
            raise TopkError(
                f"The Hub repo {repo} has no {' or '.join(models)}.\nName a repo with a tokenizer."
            )
        paths = [
            hf_hub_download(repo, name, revision=info.sha, etag_timeout=TIMEOUT_SECONDS)
            for name in (model, config)
            if name in listed
        ]
    except (httpx2.HTTPError, OSError, RuntimeError, ValueError) as error:
        raise TopkError(
            f"The tokenizer {repo} is not a local path, and cannot be fetched from the Hub: "
            + _explain(error)
        ) from error
    return Path(paths[0])


def _explain(error: BaseException) -> str:
    """In our own words, since the client's can quote signed URLs."""
    match error:
        case errors.OfflineModeIsEnabled():
            return "offline mode is on.\nUnset HF_HUB_OFFLINE, or name a cached commit."
        case errors.GatedRepoError():
            return f"the repo is gated.\nAccept its terms on its Hub page, and {_LOG_IN}."
        case errors.RepositoryNotFoundError() | errors.HFValidationError():
            return f"the repo does not exist, or is private.\nCheck its name, or {_LOG_IN}."
        case errors.RevisionNotFoundError():
            return "there is no such revision.\nSet tokenizer.revision to a branch, tag or commit."
        case errors.HfHubHTTPError():
            status = error.response.status_code
            fix = _LOG_IN if status in (401, 403) else "run again later"
            return f"it answered HTTP {status}.\nCheck the name, and {fix}."
    return f"{type(error).__name__}.\nCheck the network, HF_ENDPOINT and HF_HOME, then run again."
