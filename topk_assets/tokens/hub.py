"""A tokenizer's files from the Hugging Face Hub, all from one commit."""

from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import HfApi, constants, hf_hub_download, try_to_load_from_cache

from topk_assets.engine.errors import TopkError
from topk_assets.engine.hub_client import call_hub


def download(repo: str, revision: str | None, models: Sequence[str], config: str) -> Path:
    """The first of `models` that the repo has, with `config` beside it if there is one.

    It lies in the client's cache, in a folder named after the commit.
    """
    if constants.HF_HUB_OFFLINE:
        for name in models:
            if isinstance(cached := try_to_load_from_cache(repo, name, revision=revision), str):
                return Path(cached)
    doing = f"fetch the tokenizer {repo}, which is not a local path, from the Hub"
    info = call_hub(lambda: HfApi().model_info(repo, revision=revision), doing)
    listed = {file.rfilename for file in info.siblings or ()}
    if (model := next((name for name in models if name in listed), None)) is None:
        raise TopkError(
            f"The Hub repo {repo} has no {' or '.join(models)}.\nName a repo with a tokenizer."
        )

    def fetch(name: str) -> str:
        return call_hub(lambda: hf_hub_download(repo, name, revision=info.sha), doing)

    if config in listed:
        fetch(config)
    return Path(fetch(model))
