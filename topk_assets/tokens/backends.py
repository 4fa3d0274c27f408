"""What the package needs from a tokenizer library, and that from `tokenizers` and SentencePiece."""

import json
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby, islice
from typing import Any, Protocol

from tokenizers import AddedToken, Tokenizer

from topk_assets.engine.errors import TopkError, missing_extra
from topk_assets.tokens import byte_level
from topk_assets.tokens.byte_level import BOS, END, is_placeholder

_USUAL_ENDS = (END, "</s>", "<eos>", "<|end_of_text|>", "[SEP]", BOS)
_UNWRITABLE = "\U0010ffff\0"  # before a token's name, so that no text spells it
_SPACE = "▁"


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


class JsonBackend:
    """A tokenizer.json."""

    def __init__(self, content: bytes, end_token: str | None, origin: str) -> None:
        try:
            self._given = content.decode()
            model = json.loads(self._given) | {"truncation": None, "padding": None}
            added = {token["content"]: token for token in model.get("added_tokens") or []}
            end_token = end_token or next((name for name in _USUAL_ENDS if name in added), END)
            for name, token in added.items():
                is_control = token["special"] or name == end_token
                token["special"] = is_control and not is_placeholder(name)
            self._runnable = json.dumps(model)
            self.library = self._writer = _load(self._runnable)
        except Exception as error:  # noqa: BLE001 (`tokenizers` raises nothing narrower)
            raise TopkError(
                f"{origin} is not a tokenizer.json: {error!s:.200}.\n"
                "Give a tokenizer.json, a tokenizer.pkl or a SentencePiece .model."
            ) from None
        self.controls = {
            name: self.library.token_to_id(name) for name in added if added[name]["special"]
        }
        if self.token_id(end_token) is None:
            raise no_end_token(origin, end_token, self.controls)
        self.end_token, self._origin = end_token, origin
        self.vocab_size: int = max(self.library.get_vocab().values()) + 1
        unknown = self.token_id(model["model"].get("unk_token") or "")
        unknown = model["model"].get("unk_id") if unknown is None else unknown
        self.own_ids = {} if unknown is None else {"unk": unknown}
        self.can_cut = byte_level.can_cut(model)

        # A model whose own vocabulary lists a control token, as T5's does, finds it in text.
        hidden = {name: n for name, n in self.controls.items() if n != unknown}
        if not self.can_cut or any(map(self._spells_control, hidden)):
            self._writer = _load(json.dumps(_hide(model, hidden)))

    def token_id(self, token: str) -> int | None:
        found: int | None = self.library.token_to_id(token)
        return found

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        try:
            encoded = self._writer.encode_batch_fast(texts, add_special_tokens=False)
        except Exception as error:  # noqa: BLE001 (as above)
            raise TopkError(
                f"{self._origin} cannot encode a text: {error}.\nUse a tokenizer that covers it."
            ) from None
        return [each.ids for each in encoded]

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.library.decode(ids, skip_special_tokens=False))

    def to_json(self) -> str:
        """Without truncation or padding, and with placeholders as ordinary added tokens."""
        return self._runnable

    def with_added(self, tokens: Sequence[str]) -> str:
        model = json.loads(self._given)
        if self.library.get_vocab_size() < self.vocab_size:
            # `tokenizers` numbers an added token by counting, which is wrong after a gap.
            new = [token for token in tokens if self.token_id(token) is None]
            numbered = {token: n for n, token in enumerate(new, self.vocab_size)}
            model["model"]["vocab"] = self.library.get_vocab() | numbered
        larger = Tokenizer.from_str(json.dumps(model))
        larger.add_tokens([AddedToken(token, special=False, normalized=False) for token in tokens])
        return str(larger.to_str(pretty=True))

    def _spells_control(self, name: str) -> bool:
        return self.controls[name] in self.encode([name])[0]


def _load(text: str) -> Any:
    tokenizer = Tokenizer.from_str(text)
    tokenizer.encode_special_tokens = True
    return tokenizer


def _hide(model: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    """The same tokenizer, in which these tokens keep their ids but cannot be spelled."""

    def renamed(token: str) -> str:
        return _UNWRITABLE + token if token in names else token

    inner = dict(model["model"])
    if isinstance(inner["vocab"], dict):
        inner["vocab"] = {renamed(token): n for token, n in inner["vocab"].items()}
    else:
        inner["vocab"] = [(renamed(token), score) for token, score in inner["vocab"]]
    if "merges" in inner:
        pairs = (pair.split(" ") if isinstance(pair, str) else pair for pair in inner["merges"])
        inner["merges"] = [p for p in pairs if not any(t in names for t in (*p, "".join(p)))]
    added = [t | {"content": renamed(t["content"])} for t in model.get("added_tokens") or []]
    return model | {"model": inner, "added_tokens": added}


class SentencePieceBackend:
    can_cut = False  # it normalizes, and puts a space before each text

    def __init__(self, content: bytes, end_token: str | None, origin: str) -> None:
        try:
            from sentencepiece import SentencePieceProcessor
        except ImportError:
            raise missing_extra("A SentencePiece tokenizer", "sentencepiece") from None
        self.library, self._content = SentencePieceProcessor(), content
        try:
            self.library.load_from_serialized_proto(content)
        except (RuntimeError, ValueError, OSError) as error:
            raise TopkError(
                f"{origin} is not a SentencePiece model: {error!s:.200}\n"
                "Give the .model file that SentencePiece wrote."
            ) from None
        self.vocab_size: int = self.library.vocab_size()
        named = {role: getattr(self.library, f"{role}_id")() for role in ("bos", "pad", "unk")}
        self.own_ids = {role: n for role, n in named.items() if n >= 0}
        controls = [*filter(self.library.is_control, range(self.vocab_size)), named["unk"]]
        if not end_token and self.library.eos_id() >= 0:
            end_token = self.library.id_to_piece(self.library.eos_id())
        end_id = self.token_id(end_token) if end_token else None
        if not end_token or end_id is None:
            raise no_end_token(origin, end_token, map(self.library.id_to_piece, controls))
        self.end_token, self._control_ids = end_token, {*controls, end_id}
        self.controls = {self.library.id_to_piece(n): n for n in sorted(self._control_ids)}
        if end_id not in controls:  # a user-defined symbol, which text would encode to
            model = self._parsed()
            model.pieces[end_id].type = model.SentencePiece.CONTROL
            self.library = SentencePieceProcessor(model_proto=model.SerializeToString())

    def token_id(self, token: str) -> int | None:
        piece = token.replace(" ", _SPACE)
        found: int = self.library.piece_to_id(piece)
        return found if self.library.id_to_piece(found) == piece else None

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [self.library.encode(text) for text in texts]

    def decode(self, ids: Sequence[int]) -> str:
        return "".join(
            "".join(map(self.library.id_to_piece, run))
            if is_control
            else self.library.decode(list(run))
            for is_control, run in groupby(ids, self._control_ids.__contains__)
        )

    def to_json(self) -> None:
        return None

    def with_added(self, tokens: Sequence[str]) -> bytes:
        model = self._parsed()
        for token in tokens:
            if self.token_id(token) is None:
                piece = token.replace(" ", _SPACE)
                model.pieces.add(piece=piece, score=0, type=model.SentencePiece.USER_DEFINED)
        return bytes(model.SerializeToString(deterministic=True))

    def _parsed(self) -> Any:
        from sentencepiece.sentencepiece_model_pb2 import ModelProto

        return ModelProto.FromString(self._content)
