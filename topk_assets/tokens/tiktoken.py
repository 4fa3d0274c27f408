"""A tokenizer.pkl: a pickled `tiktoken.Encoding`, as nanochat saves it.

The pickle is read as plain data, so nothing in it runs, and written without tiktoken. Beside it
goes token_bytes.pt, from which nanochat computes bits per byte. That is written without torch.
"""

import copy
import functools
import io
import math
import os
import pickle
import pickletools
import re
import zipfile
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import AddedToken

from topk_assets.engine.errors import TopkError, missing_extra
from topk_assets.tokens import byte_level
from topk_assets.tokens.backends import no_end_token
from topk_assets.tokens.byte_level import (
    BOS,
    END,
    NANOCHAT,
    RESERVED,
    SAME_SPLIT,
    is_placeholder,
    placeholder_tokens,
    spans_no_cut,
    spell,
)

MOST_BYTES = 32 << 20  # 200,000 tokens take about 4 MB, and 13 MB in protocol 0
_MOST_IDS, _LONGEST_PATTERN, _LONGEST_CONVERTED = 1 << 24, 10_000, 1024
_THREADED_FROM = 20_000  # characters a text; below this, threads cost more than they save


@dataclass(frozen=True)
class Ranks:
    name: str
    pat_str: str
    mergeable_ranks: dict[bytes, int]
    special_tokens: dict[str, int]

    @classmethod
    def named(cls, name: str) -> "Ranks":
        tiktoken = import_tiktoken()
        names = tiktoken.list_encoding_names()
        if name not in names:
            raise TopkError(f"tiktoken has no encoding {name[:60]!r}.\nIt has {', '.join(names)}.")
        try:
            found = tiktoken.get_encoding(name)
        except (OSError, ValueError) as error:
            raise TopkError(
                f"tiktoken cannot fetch the encoding {name} ({type(error).__name__}).\n"
                "Check the network, or set TIKTOKEN_CACHE_DIR to a folder that holds it."
            ) from error
        # The registered object pickles as its name alone, and a copy of it in full.
        return cls(**copy.copy(found).__getstate__())

    @classmethod
    def from_pickle(cls, data: bytes, origin: str) -> "Ranks":
        try:
            match read_state(data):
                case str(name):
                    return cls.named(name)
                case {
                    "name": str(name),
                    "pat_str": str(pattern),
                    "mergeable_ranks": dict(ranks),
                    "special_tokens": dict(special),
                }:
                    _check(name + pattern, ranks, special)
                    return cls(name, pattern, ranks, special)
            raise ValueError("its fields are not those of an encoding")
        except ValueError as error:
            raise TopkError(
                f"{origin} is not a pickled tiktoken encoding: {error}.\n"
                "Give the tokenizer.pkl of a build, or one that nanochat saved."
            ) from None

    def to_pickle(self) -> bytes:
        by_rank = dict(sorted(self.mergeable_ranks.items(), key=lambda item: item[1]))
        return write_state(vars(self) | {"mergeable_ranks": by_rank})

    @property
    def special_names(self) -> dict[int, str]:
        """Several names can share an id. The first is the one that it decodes to."""
        return {n: name for name, n in reversed(self.special_tokens.items())}

    def plain_pattern(self) -> tuple[str | None, list[str]]:
        """The split as `tokenizers` writes it, if known, and the placeholders kept whole."""
        reserved = dict.fromkeys(RESERVED, 0)
        for kind in reserved:
            while f"<{kind}_{reserved[kind] + 1}>".encode() in self.mergeable_ranks:
                reserved[kind] += 1
        tokens = placeholder_tokens(reserved)
        has_all = tokens and all(token.encode() in self.mergeable_ranks for token in tokens)
        if has_all and self.pat_str == pattern_with_placeholders(reserved):
            return NANOCHAT, tokens
        return SAME_SPLIT.get(self.pat_str), []

    def to_json(self, markers: Collection[str]) -> str | None:
        """A tokenizer.json with the same ids for every text, or None if none is known to be."""
        pattern, placeholders = self.plain_pattern()
        if pattern is None or max(map(len, self.mergeable_ranks)) > _LONGEST_CONVERTED:
            return None
        ranks = dict(self.mergeable_ranks)
        added = {token: ranks.pop(token.encode()) for token in placeholders}
        added |= {name: n for n, name in sorted(self.special_names.items())}
        vocab = {spell(token): n for token, n in ranks.items()}
        if not vocab.keys().isdisjoint(added):
            return None
        last_merges = (_last_merge(token, ranks) for token in sorted(ranks, key=ranks.__getitem__))
        merges = [(spell(parts[0]), spell(parts[1])) for parts in last_merges if len(parts) == 2]
        tokens = [
            AddedToken(
                token, special=not (is_placeholder(token) or token in markers), normalized=False
            )
            for token in added
        ]
        converted = byte_level.assemble(vocab | added, merges, pattern, tokens, whole_words=True)
        return str(converted.to_str(pretty=True))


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
        end_id = self.token_id(self.end_token)
        if end_id is None:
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


def import_tiktoken() -> Any:
    try:
        import tiktoken
    except ImportError:
        raise missing_extra("A tiktoken or rustbpe tokenizer", "tiktoken") from None
    return tiktoken


def pattern_with_placeholders(reserved: Mapping[str, int]) -> str:
    """nanochat's pattern, with each placeholder a piece of its own and an end to the text before.

    tiktoken looks a piece up whole before it merges, so even `encode_ordinary` gives one token.
    """
    kinds = "|".join(f"{kind}_(?:{_up_to(count)})" for kind, count in reserved.items() if count)
    one, symbol = f"<(?:{kinds})>", r"[^\s\p{L}\p{N}]"
    pattern = NANOCHAT.replace(f"{symbol}++", f"(?:(?!{one}){symbol})++")
    return f" ?{one}|" + pattern.replace(r"\s+(?!\S)", rf"\s+?(?= ?{one})|\s+(?!\S)")


def _up_to(count: int) -> str:
    """A pattern for the numbers from 1 to `count`.

    >>> _up_to(64)
    '64|[1-9][0-9]{0,0}|[1-5][0-9]{1}|6[0-3][0-9]{0}'
    """
    digits = str(count)
    choices = [digits, f"[1-9][0-9]{{0,{len(digits) - 2}}}"] if count > 9 else [digits]
    for at, digit in enumerate(map(int, digits)):
        lowest = 1 if at == 0 else 0
        if digit > lowest:
            choices.append(f"{digits[:at]}[{lowest}-{digit - 1}][0-9]{{{len(digits) - at - 1}}}")
    return "|".join(choices)


def _last_merge(token: bytes, ranks: Mapping[bytes, int]) -> list[bytes]:
    """The two parts that tiktoken always makes this token from; more or fewer if it never does."""
    parts = [token[at : at + 1] for at in range(len(token))]
    while len(parts) > 2:
        found = [ranks.get(left + right, math.inf) for left, right in pairwise(parts)]
        lowest = min(found)
        if lowest == math.inf:
            break
        at = found.index(lowest)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return parts


def _check(text: str, ranks: dict[Any, Any], special: dict[Any, Any]) -> None:
    """Refuse what would make tiktoken panic."""
    for table, kind in ((ranks, bytes), (special, str)):
        for token, n in table.items():
            if not (token and type(token) is kind and type(n) is int and 0 <= n < _MOST_IDS):
                raise ValueError("a token or its id is not valid")
    ids = set(ranks.values())
    if len(ids) < len(ranks) or not ids.isdisjoint(special.values()):
        raise ValueError("two tokens have the same id")
    if not all(bytes([byte]) in ranks for byte in range(256)):
        raise ValueError("a byte has no token")
    if len(text) > _LONGEST_PATTERN:
        raise ValueError("its name or split pattern is too long")
    "".join([text, *special]).encode()  # a lone surrogate raises a ValueError


def write_state(state: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, protocol=3)
    pickler.fast = True  # no memo, whose bytes would depend on which strings are one object
    pickler.dump(state)
    start, body = buffer.getvalue()[:2], buffer.getvalue()[2:-1]
    new = pickle.GLOBAL + b"tiktoken.core\nEncoding\n" + pickle.EMPTY_TUPLE + pickle.NEWOBJ
    return start + new + body + pickle.BUILD + pickle.STOP


def read_state(data: bytes) -> object:
    """The encoding's state. Raises ValueError for anything else."""
    if len(data) > MOST_BYTES:
        raise ValueError(f"it is larger than {MOST_BYTES >> 20} MB")
    try:
        # This numbers the memo anew. One bad bit in an index would otherwise allocate gigabytes.
        unpickler = _Unpickler(pickletools.optimize(data))
        found = unpickler.load()
    except Exception as error:  # noqa: BLE001 - pickle documents that damage can raise anything
        raise ValueError(f"{str(error) or 'it is damaged':.120}") from None
    if not isinstance(found, unpickler.encoding):
        raise ValueError("it holds something else")
    return vars(found).get("state")


class _Unpickler(pickle.Unpickler):
    """Gives a stand-in for each global that an encoding names, and imports nothing."""

    def __init__(self, data: bytes) -> None:
        super().__init__(io.BytesIO(data))

        class Encoding:  # new for each file, since a pickle can set attributes on what it names
            def __setstate__(self, state: object) -> None:
                self.state = state

        self.encoding = Encoding
        self._allowed = {
            "tiktoken.core.Encoding": Encoding,
            # Bytes before protocol 3, and objects before protocol 2.
            "_codecs.encode": functools.cache(lambda text, codec: str.encode(text, "latin-1")),
            "copy_reg._reconstructor": lambda kind, base, state: Encoding(),
            "__builtin__.object": None,
        }

    def find_class(self, module: str, name: str) -> Any:
        asked = f"{module}.{name}"
        if asked not in self._allowed:
            raise pickle.UnpicklingError(f"it asks for {asked[:60]!r}, which was not run")
        return self._allowed[asked]


def write_token_bytes(ranks: Ranks, path: Path) -> None:
    """An int32 tensor of each token's length; 0 for a special token or an unused id."""
    ids = list(ranks.mergeable_ranks.values())
    lengths = np.zeros(max([*ids, *ranks.special_tokens.values()]) + 1, "<i4")
    lengths[ids] = list(map(len, ranks.mergeable_ranks))
    records = {
        "data.pkl": _pickled_tensor(len(lengths)),
        "byteorder": b"little",
        "data/0": lengths.tobytes(),
        "version": b"3\n",
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in records.items():
            archive.writestr(zipfile.ZipInfo(f"token_bytes/{name}"), content)  # with a fixed date


def _pickled_tensor(size: int) -> bytes:
    """The call by which `torch.load` makes a vector from the record `data/0`.

    Its names are those that `torch.save` puts in every file, so they are part of the format.
    """

    def values(*items: object) -> bytes:
        return b"".join(pickle.dumps(item, 2)[2:-1] for item in items)  # without header and STOP

    def named(module: str, name: str) -> bytes:
        return pickle.GLOBAL + f"{module}\n{name}\n".encode()

    def grouped(*parts: bytes) -> bytes:
        return pickle.MARK + b"".join(parts) + pickle.TUPLE

    storage = grouped(values("storage"), named("torch", "IntStorage"), values("0", "cpu", size))
    offset, shape, stride, requires_grad = 0, (size,), (1,), False
    hooks = named("collections", "OrderedDict") + grouped() + pickle.REDUCE
    arguments = grouped(
        storage, pickle.BINPERSID, values(offset, shape, stride, requires_grad), hooks
    )
    call = named("torch._utils", "_rebuild_tensor_v2") + arguments + pickle.REDUCE
    return pickle.PROTO + b"\x02" + call + pickle.STOP
