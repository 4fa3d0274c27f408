"""A tokenizer of any kind as a value, and as a folder.

With a tokenizer.json, the folder loads with `AutoTokenizer` under transformers 4.45 and 5 alike.
What transformers 5 saves does not load under 4, so the config is written here.
"""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from tokenizers import AddedToken

from topk_assets.engine.errors import TopkError
from topk_assets.engine.manifest import fingerprint
from topk_assets.recipe import TokenizerSpec
from topk_assets.tokens import byte_level
from topk_assets.tokens.backends import Backend, JsonBackend, SentencePieceBackend
from topk_assets.tokens.byte_level import END, PAD
from topk_assets.tokens.tiktoken import (
    MOST_BYTES,
    Ranks,
    TiktokenBackend,
    import_tiktoken,
    write_token_bytes,
)

JSON_FILE, PICKLE_FILE, PIECES_FILE = "tokenizer.json", "tokenizer.pkl", "tokenizer.model"
CONFIG_FILE, TOKEN_BYTES_FILE = "tokenizer_config.json", "token_bytes.pt"
ROLES = ("bos", "pad", "unk")

_ANY_FILE = (PICKLE_FILE, JSON_FILE, PIECES_FILE)  # a tokenizer.json beside a pickle is its copy
_FILES_OF = {
    "huggingface": (JSON_FILE, PICKLE_FILE, PIECES_FILE),
    "tiktoken": (PICKLE_FILE,),
    "sentencepiece": (PIECES_FILE,),
}
_HUB_ID = re.compile(r"(\w[\w.-]*(?:/\w[\w.-]*)?)(?<!\.json)(?<!\.pkl)(?<!\.model)(?:@(.+))?")


@dataclass(frozen=True)
class TokenizerFiles:
    model: str | bytes = field(repr=False)  # the content of `file`
    end_token: str
    file: str = JSON_FILE
    roles: tuple[tuple[str, str], ...] = ()  # those of ROLES that are not the end token
    markers: tuple[str, ...] = ()  # a pickle's special tokens that are not control tokens
    origin: str = field(default="The tokenizer", compare=False)
    commit: str | None = field(default=None, compare=False)  # on the Hub

    @classmethod
    def given(cls, spec: TokenizerSpec) -> "TokenizerFiles | None":
        """The recipe's tokenizer, checked; None if it is one to train."""
        if spec.kind == "rustbpe":
            import_tiktoken()  # before the stories are built, not after
        if spec.kind == "bytes":
            vocab = {token: n for n, token in enumerate([*byte_level.ALPHABET, END])}
            added = [AddedToken(END, special=True, normalized=False)]
            model = byte_level.assemble(vocab, [], byte_level.GPT2, added).to_str(pretty=True)
            return cls(model, END, origin="bytes")
        if not spec.path:
            return None
        files = _find(spec)
        backend = files.load()
        # One form for a pickle, whatever its protocol, and whole where it held only a name.
        model = backend.with_added(()) if files.file == PICKLE_FILE else files.model
        return replace(files, model=model, end_token=backend.end_token)

    @classmethod
    def read(cls, path: Path, end_token: str | None = None) -> "TokenizerFiles":
        """A folder or its model file. The end token is by default the config's, if any."""
        names = [name for name in _ANY_FILE if Path(name).suffix == path.suffix]
        files = _read(path, _ANY_FILE if path.is_dir() else names or [JSON_FILE], end_token)
        return files if files.end_token else replace(files, end_token=files.load().end_token)

    @property
    def content(self) -> bytes:
        return self.model.encode() if isinstance(self.model, str) else self.model

    @property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.content).hexdigest()
        return fingerprint(digest, self.end_token, self.roles, self.markers)

    def load(self) -> Backend:
        if self.file == PICKLE_FILE:
            return TiktokenBackend(self.content, self.end_token, self.origin, self.markers)
        kind = SentencePieceBackend if self.file == PIECES_FILE else JsonBackend
        return kind(self.content, self.end_token, self.origin)

    def with_added(self, tokens: Sequence[str]) -> "TokenizerFiles":
        """Marker tokens, with ids at the end of the vocabulary. One that is there keeps its id."""
        backend = self.load()
        if isinstance(tokens, str) or not all(tokens):
            raise TopkError("Give the marker tokens as a list of non-empty strings.")
        if taken := [token for token in tokens if token in backend.controls]:
            raise TopkError(f"{taken[0]} is a control token of {self.origin}. Use another marker.")
        tokens = list(dict.fromkeys(tokens))
        new = tuple(token for token in tokens if backend.token_id(token) is None)
        markers = self.markers + new if self.file == PICKLE_FILE else ()
        return replace(self, model=backend.with_added(tokens), markers=markers)

    def write(self, folder: Path) -> None:
        config: dict[str, Any] = {"eos_token": self.end_token}
        folder.mkdir(parents=True, exist_ok=True)
        (folder / self.file).write_bytes(self.content)
        if self.file == PICKLE_FILE:
            ranks = Ranks.from_pickle(self.content, self.origin)
            write_token_bytes(ranks, folder / TOKEN_BYTES_FILE)
        if model := as_json(self):
            (folder / JSON_FILE).write_bytes(model.encode())
            config = _transformers_config(model, self.end_token)
        config |= {f"{role}_token": token for role, token in self.roles}
        config |= {"marker_tokens": self.markers} if self.markers else {}
        (folder / CONFIG_FILE).write_text(json.dumps(config, indent=1))


@lru_cache(maxsize=2)  # converting 50,000 ranks takes a second
def as_json(files: TokenizerFiles) -> str | None:
    return files.content.decode() if files.file == JSON_FILE else files.load().to_json()


def _transformers_config(model: str, end_token: str) -> dict[str, Any]:
    added = json.loads(model).get("added_tokens") or []
    special = [token["content"] for token in added if token["special"]]
    return {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": end_token,
        "eos_token": end_token,
        "pad_token": PAD if PAD in special else end_token,
        "additional_special_tokens": [token for token in special if token not in (end_token, PAD)],
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
    }


def _find(spec: TokenizerSpec) -> TokenizerFiles:
    """What exists on disk comes first. A missing file or subfolder is not looked for elsewhere."""
    assert spec.path
    path, names = Path(os.path.expanduser(spec.path)), _FILES_OF[spec.kind]
    is_name = (
        spec.kind == "tiktoken" and re.fullmatch(r"\w+", spec.path) and not os.path.exists(path)
    )
    if is_name or spec.path.startswith("tiktoken:"):
        model = Ranks.named(spec.path.removeprefix("tiktoken:")).to_pickle()
        files = TokenizerFiles(model, spec.eos_token or "", PICKLE_FILE, origin=spec.path)
    elif (found := _HUB_ID.fullmatch(spec.path)) and not os.path.exists(path.parts[0]):
        file = _download(found[1], spec.revision or found[2], names)
        return replace(_read(file, [file.name], spec.eos_token), commit=file.parent.name)
    else:
        files = _read(path, names, spec.eos_token)
    if spec.revision:
        raise TopkError(f"{spec.path} is not on the Hub. Remove tokenizer.revision.")
    return files


def _download(repo: str, revision: str | None, models: Sequence[str]) -> Path:
    """The first of `models` that the repo has, with its config beside it if there is one.

    It lies in the client's cache, in a folder named after the commit.
    """
    # The client is slow to import, and most tokenizers are local.
    from huggingface_hub import HfApi, constants, hf_hub_download, try_to_load_from_cache

    from topk_assets.engine.hub_client import call_hub

    if constants.HF_HUB_OFFLINE:
        for name in models:
            cached = try_to_load_from_cache(repo, name, revision=revision)
            if isinstance(cached, str):
                return Path(cached)
    doing = f"fetch the tokenizer {repo}, which is not a local path, from the Hub"
    info = call_hub(lambda: HfApi().model_info(repo, revision=revision), doing)
    listed = {file.rfilename for file in info.siblings or ()}
    model = next((name for name in models if name in listed), None)
    if model is None:
        raise TopkError(
            f"The Hub repo {repo} has no {' or '.join(models)}.\nName a repo with a tokenizer."
        )

    def fetch(name: str) -> str:
        return call_hub(lambda: hf_hub_download(repo, name, revision=info.sha), doing)

    if CONFIG_FILE in listed:
        fetch(CONFIG_FILE)
    return Path(fetch(model))


def _read(path: Path, names: Sequence[str], end_token: str | None) -> TokenizerFiles:
    """The first of `names` in a folder, or a file as the first of them. No end token is ""."""
    file, name = path, names[0]
    try:
        if path.is_dir():
            name = next((name for name in names if (path / name).exists()), name)
            file = path / name
        with file.open("rb") as opened:
            content = opened.read(MOST_BYTES + 1 if name == PICKLE_FILE else -1)
        model = content.decode() if name == JSON_FILE else content
        config = _read_config(file.with_name(CONFIG_FILE)) if file.name == name else {}
    except (OSError, ValueError) as error:
        place = getattr(error, "filename", None) or file
        raise TopkError(
            f"Cannot read the tokenizer {place}: {getattr(error, 'strerror', error)}.\n"
            f"Give a {JSON_FILE}, a {PICKLE_FILE}, a SentencePiece .model, a folder with one of "
            "them, a Hub id, tiktoken:<name> or bytes."
        ) from None
    named = config.get("eos_token")
    others = ((role, config.get(f"{role}_token")) for role in ROLES)
    roles = tuple((role, token) for role, token in others if token and token != named)
    markers = tuple(config.get("marker_tokens", ())) if name == PICKLE_FILE else ()
    return TokenizerFiles(
        model, end_token or named or "", name, roles, markers, str(file.absolute())
    )


def _read_config(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        config = json.loads(path.read_bytes())
        named = {key: config.get(key) or "" for key in (f"{r}_token" for r in ("eos", *ROLES))}
        tokens = {key: t["content"] if isinstance(t, dict) else t for key, t in named.items()}
        markers = list(config.get("marker_tokens", ()))
        if not all(isinstance(token, str) for token in (*tokens.values(), *markers)):
            raise ValueError("a token is not a string")
        "".join((*tokens.values(), *markers)).encode()  # half a surrogate pair is a ValueError
    except (ValueError, KeyError, AttributeError, TypeError, RecursionError) as error:
        raise TopkError(f"{path} is not a valid config: {error}.\nMend or remove it.") from None
    return tokens | {"marker_tokens": markers}
