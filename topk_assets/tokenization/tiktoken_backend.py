"""A tokenizer.pkl, run by tiktoken."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from topk_assets.errors import TopkError
from topk_assets.tokenization.backend import no_end_token
from topk_assets.tokenization.byte_level import spans_no_cut
from topk_assets.tokenization.ranks import Ranks, import_tiktoken
from topk_assets.tokenization.special import BOS, END, is_placeholder

_THREADED_FROM = 20_000  # characters a text; below this, threads cost more than they save


class TiktokenBackend:
    """Text encodes to a special token only if it is a placeholder or one of `markers`."""

    def __init__(
        self, content: bytes, end_token: str | None, origin: str, markers: Sequence[str]
    ) -> None:
        self._ranks = ranks = Ranks.from_pickle(content, origin)
        special, names = ranks.special_tokens, ranks.special_names
        try:
            self.library = import_tiktoken().Encoding(
                ranks.name,
                pat_str=ranks.pat_str,
                mergeable_ranks=ranks.mergeable_ranks,
                special_tokens={name: n for n, name in names.items()},
            )
        except ValueError as error:
            raise TopkError(
                f"tiktoken cannot run {origin}: {error!s:.200}.\nGive an undamaged tokenizer.pkl."
            ) from None
        self.end_token = end_token or (names[special[BOS]] if BOS in special else END)
        if (end_id := self.token_id(self.end_token)) is None:
            raise no_end_token(origin, self.end_token, special)
        self.end_token = names.get(end_id, self.end_token)
        self._origin, self._markers = origin, markers
        self._ids = {*ranks.mergeable_ranks.values(), *names}
        self.vocab_size: int = self.library.n_vocab
        self.own_ids = {"bos": special[BOS]} if BOS in special else {}

        in_text = [name for name in special if is_placeholder(name) or name in markers]
        longest_first = "|".join(map(re.escape, sorted(in_text, key=len, reverse=True)))
        self._in_text = re.compile(f"({longest_first})") if in_text else None
        self.controls = {name: n for n, name in sorted(names.items()) if name not in in_text}
        self.can_cut = bool(ranks.plain_pattern()[0]) and all(map(spans_no_cut, in_text))

    def token_id(self, token: str) -> int | None:
        ordinary = self._ranks.mergeable_ranks.get(token.encode(errors="surrogatepass"))
        return self._ranks.special_tokens.get(token, ordinary)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        is_allowed = os.environ.get("TOKENIZERS_PARALLELISM") != "false"  # as in a build's workers
        if len(texts) > 1 and sum(map(len, texts)) > _THREADED_FROM * len(texts) and is_allowed:
            with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads:
                return list(threads.map(self._encode, texts))
        return list(map(self._encode, texts))

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.library.decode([n for n in ids if n in self._ids]))

    def to_json(self) -> str | None:
        return self._ranks.to_json(self._markers)

    def with_added(self, tokens: Sequence[str]) -> bytes:
        new = [token for token in tokens if self.token_id(token) is None]
        special = self._ranks.special_tokens | {t: n for n, t in enumerate(new, self.vocab_size)}
        if self.end_token in special:  # nanochat's code needs BOS; a second name changes no id
            special.setdefault(BOS, special[self.end_token])
        return replace(self._ranks, special_tokens=special).to_pickle()

    def _encode(self, text: str) -> list[int]:
        if self._in_text is None:
            return self._encode_ordinary(text)
        ids: list[int] = []
        for at, part in enumerate(self._in_text.split(text)):
            ids += [self._ranks.special_tokens[part]] if at % 2 else self._encode_ordinary(part)
        return ids

    def _encode_ordinary(self, text: str) -> list[int]:
        try:
            ids: list[int] = self.library.encode_ordinary(text)
        except BaseException as error:
            if type(error).__name__ not in ("PanicException", "ValueError"):
                raise
            raise TopkError(
                f"tiktoken cannot split a text that begins {text[:40]!r} with the pattern of "
                f"{self._origin}: {error!s:.200}.\nRemove that text, or use another tokenizer."
            ) from None
        return ids
