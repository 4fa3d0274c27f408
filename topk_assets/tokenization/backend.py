"""What the rest of the package needs from a tokenizer library."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, Protocol

from topk_assets.errors import TopkError


class Backend(Protocol):
    """No text ever encodes to a control token, and nothing is added before or after it."""

    library: Any  # the library's own object
    vocab_size: int  # the highest id, plus one
    end_token: str
    controls: dict[str, int]
    own_ids: dict[str, int]  # those of "bos", "pad" and "unk" that the model itself names
    can_cut: bool  # whether a text cut at `byte_level.CUT` is known to keep its ids

    def token_id(self, token: str) -> int | None: ...

    def encode(self, texts: Sequence[str]) -> list[list[int]]: ...

    def decode(self, ids: Sequence[int]) -> str:
        """The text, control tokens included."""

    def to_json(self) -> str | None:
        """A tokenizer.json with the same ids, if there is one."""

    def with_added(self, tokens: Sequence[str]) -> str | bytes:
        """The model file with these tokens, which text encodes to. New ones get the next ids."""


def no_end_token(origin: str, token: str | None, special: Iterable[str]) -> TopkError:
    return TopkError(
        f"{origin} has no token {f'{token} ' if token else ''}to end documents with.\n"
        "Set tokenizer.eos_token, or eos_token in its tokenizer_config.json, to one that it has. "
        f"Special ones: {', '.join(islice(special, 12)) or 'none'}."
    )
