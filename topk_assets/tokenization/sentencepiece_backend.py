"""A SentencePiece .model."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from topk_assets.errors import TopkError, missing_extra
from topk_assets.tokenization.backend import no_end_token

_SPACE = "▁"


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
        if not end_token or (end_id := self.token_id(end_token)) is None:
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
            else self.library.decode([*run])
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
