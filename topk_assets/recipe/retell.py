"""The section `retell`: which model retells the stories that the rules cannot keep whole."""

from typing import Annotated, Literal

import pydantic
from pydantic import Field, JsonValue

from topk_assets.engine.paths import shared_name
from topk_assets.recipe.parsing import LocalPath, Positive, Section, Text

_OURS = ("model", "messages", "stream", "n")  # keys of a request


class RetellSpec(Section):
    url: Annotated[Text | None, Field(repr=False)] = None  # it may hold a password
    model: Text
    stories: Positive
    attempts: Annotated[Positive, Field(le=20)] = 3
    grammar: Literal["none", "llama.cpp", "vllm"] = "none"
    prompt: LocalPath | None = None
    options: dict[str, JsonValue] = Field(default={})
    concurrency: Annotated[Positive, Field(le=1000)] = 16

    @pydantic.field_validator("url")
    @classmethod
    def _is_an_address(cls, url: str | None) -> str | None:
        if url is None:
            return None
        try:
            pydantic.AnyHttpUrl(url)
        except ValueError:
            raise ValueError("needs an address such as http://localhost:8000/v1.") from None
        return url.strip().rstrip("/").removesuffix("/chat/completions")

    @pydantic.field_validator("model")
    @classmethod
    def _can_be_published(cls, model: str) -> str:
        if shared_name(model) != model:
            raise ValueError(
                "is published in the cards, so it cannot be a path on this machine. Give the "
                "model a name, with vLLM's --served-model-name or llama-server's --alias."
            )
        return model

    @pydantic.field_validator("options")
    @classmethod
    def _can_be_passed_on(cls, options: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for key in options:
            if key in _OURS:
                raise ValueError(f"cannot set `{key}`, which the build decides. Remove it.")
            if key.lower() in ("api_key", "key", "authorization"):
                raise ValueError("are published with the recipe. Put the key in OPENAI_API_KEY.")
        return dict(sorted(options.items()))
