"""The `tokenizer` of a recipe."""

from typing import Literal, Self

import pydantic

from topk_assets.recipe.section import Positive, Section, Text


class TokenizerSpec(Section):
    kind: Literal["bpe", "huggingface"] = "bpe"
    vocab_size: Positive = 4096
    path: Text | None = None
    eos_token: Text | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: object) -> object:
        value = {"path": value} if isinstance(value, str) else value
        if isinstance(value, dict) and value.get("path"):
            return {"kind": "huggingface", **value}
        return value

    @pydantic.model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.kind == "bpe" and (self.path or self.eos_token):
            raise ValueError("`path` and `eos_token` are for a given tokenizer; `bpe` is trained.")
        if self.kind != "bpe" and (not self.path or "vocab_size" in self.model_fields_set):
            raise ValueError("A given tokenizer needs a `path`, and takes no `vocab_size`.")
        return self

    @property
    def shown(self) -> dict[str, object]:
        """The keys that apply to this kind, as a card shows them."""
        return self.model_dump(exclude={"vocab_size"} if self.path else None, exclude_none=True)
