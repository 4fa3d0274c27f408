"""The `tokenizer` of a recipe."""

import os
from typing import Annotated, Literal, Self

import pydantic
from pydantic import Field

from topk_assets.paths import local_path
from topk_assets.recipe.section import LocalPath, Positive, Section, Text, as_choice

DEFAULT_VOCAB_SIZE = 4096

_TRAINED = ("bpe", "word", "rustbpe")
_GIVEN = ("tiktoken", "huggingface", "sentencepiece")
_KINDS = (*_TRAINED, *_GIVEN, "bytes")


class TokenizerSpec(Section):
    kind: Literal["bpe", "word", "rustbpe", "tiktoken", "huggingface", "sentencepiece", "bytes"] = (
        "bpe"
    )
    # For `word`, None is whatever the lexicon needs.
    vocab_size: Annotated[Positive, Field(le=1 << 24)] | None = None
    path: LocalPath | None = None
    revision: Text | None = None
    eos_token: Text | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _infer(cls, value: object) -> object:
        value = {"path": value} if isinstance(value, str) else value
        if not isinstance(value, dict):
            return value
        if "kind" in value:
            value = value | {"kind": as_choice(value["kind"], _KINDS)}
        elif isinstance(path := value.get("path"), str):
            path = path if os.path.lexists(path) else as_choice(path, _KINDS)
            is_kind = path in _KINDS
            value = value | ({"kind": path, "path": None} if is_kind else {"kind": _kind_at(path)})
        if value.get("kind", "bpe") in ("bpe", "rustbpe") and value.get("vocab_size") is None:
            value = value | {"vocab_size": DEFAULT_VOCAB_SIZE}
        return value

    @pydantic.model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.kind not in _GIVEN and (self.path or self.revision or self.eos_token):
            raise ValueError(
                f"`path`, `revision` and `eos_token` are for a given tokenizer, not `{self.kind}`."
            )
        if self.kind in _GIVEN and not self.path:
            raise ValueError(f"A `{self.kind}` tokenizer is given, so it needs a `path`.")
        if self.kind not in _TRAINED and self.vocab_size:
            raise ValueError(
                f"A `{self.kind}` tokenizer is not trained, so it takes no `vocab_size`."
            )
        return self

    @property
    def is_trained(self) -> bool:
        return self.kind in _TRAINED


def _kind_at(path: str) -> str:
    def holds(name: str) -> bool:
        return ":/" not in path and os.path.exists(local_path(path) / name)

    if path.startswith("tiktoken:") or path.endswith(".pkl") or holds("tokenizer.pkl"):
        return "tiktoken"
    if path.endswith(".model") or (holds("tokenizer.model") and not holds("tokenizer.json")):
        return "sentencepiece"
    return "huggingface"
