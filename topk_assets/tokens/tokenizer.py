"""`topk_assets.Tokenizer`: every kind of tokenizer, with the ids that a build gives."""

import hashlib
import json
import logging
import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, Self, SupportsInt

import numpy as np
from numpy.typing import NDArray

from topk_assets.engine.errors import TopkError
from topk_assets.recipe import TokenizerSpec
from topk_assets.tokens.byte_level import CUT, PAD
from topk_assets.tokens.files import ROLES, TokenizerFiles

log = logging.getLogger(__name__)

_CHUNK_CHARS = 500_000
_SAVED = ("vocab_size", "pad_id", "unk_id", "bos_id", "eos_id")


class _BadValue(TopkError, ValueError):
    """Code written for other tokenizers catches ValueError."""


class Tokenizer:
    """From a folder, a tokenizer.json, .pkl or .model, a Hub id, `tiktoken:<name>` or `bytes`.

    >>> tokenizer = Tokenizer("bytes")
    >>> tokenizer.encode("Hi"), tokenizer.decode([256, 72, 105, -100])
    ([256, 72, 105], 'Hi')
    """

    def __init__(self, model_path: str | os.PathLike[str]) -> None:
        name = (
            os.path.abspath(os.path.expanduser(model_path))
            if isinstance(model_path, os.PathLike)
            else model_path
        )
        spec = TokenizerSpec.from_settings(name, origin="The tokenizer's name")
        files = TokenizerFiles.given(spec)
        if files is None:
            raise _BadValue(f"A build trains `{spec.kind}`. Give that build's tokenizer folder.")
        self.__setstate__(files)

    def __getstate__(self) -> TokenizerFiles:
        return self._files

    def __setstate__(self, files: TokenizerFiles) -> None:
        self._files, self._backend = files, files.load()
        self.enc: Any = self._backend.library
        self.model_path = files.origin
        self.vocab_size = self._backend.vocab_size
        self.eos_id = self.encode_special_id(files.end_token)
        tokens = {"pad": PAD} | dict(files.roles)
        named = {role: self._backend.token_id(token) for role, token in tokens.items()}
        ids = self._backend.own_ids | {role: n for role, n in named.items() if n is not None}
        self.bos_id, self.pad_id, self.unk_id = (ids.get(role, self.eos_id) for role in ROLES)
        self._control_ids = frozenset(self._backend.controls.values())

    def encode(self, text: str, add_bos: bool = True, add_eos: bool = False) -> list[int]:
        """A control token in `text` stays text; `encode_special_id` gives its id."""
        return self._framed(self._backend.encode([_checked(text)])[0], add_bos, add_eos)

    def encode_batch(
        self,
        texts: Iterable[str],
        add_bos: bool = True,
        add_eos: bool = False,
        skip_errors: bool = False,
    ) -> list[list[int]]:
        """One row for each text. With `skip_errors`, a text that fails gets an empty one."""
        if isinstance(texts, str | bytes):
            raise _BadValue("encode_batch takes a list of texts. For one text, call encode.")
        texts = list(texts)
        if not skip_errors:
            checked = [_checked(text, f"Text {at}") for at, text in enumerate(texts)]
            return [self._framed(ids, add_bos, add_eos) for ids in self._backend.encode(checked)]
        rows = []
        for at, text in enumerate(texts):
            try:
                rows.append(self.encode(text, add_bos, add_eos))
            except TopkError as error:
                log.warning("Row %d of the batch is left empty: %s", at, error)
                rows.append([])
        return rows

    def iter_encode_chunks(
        self,
        text: str,
        add_bos: bool = True,
        add_eos: bool = True,
        chunk_chars: int = _CHUNK_CHARS,
        batch_size: int | None = None,
    ) -> Iterator[NDArray[np.int32]]:
        """The ids of `encode`, in arrays. `batch_size` chunks are encoded at a time."""
        if chunk_chars <= 0 or (batch_size is not None and batch_size <= 0):
            raise _BadValue("chunk_chars and batch_size must be 1 or more.")
        _checked(text)
        chunks = _cut(text, chunk_chars) if self._backend.can_cut else iter([text])
        at_once = batch_size or min(16, max(1, 4_000_000 // chunk_chars))
        return self._arrays(chunks, add_bos, add_eos, chunk_chars, at_once)

    def encode_large_text(
        self,
        text: str,
        add_bos: bool = True,
        add_eos: bool = False,
        chunk_chars: int = _CHUNK_CHARS,
    ) -> list[int]:
        arrays = list(self.iter_encode_chunks(text, add_bos, add_eos, chunk_chars))
        ids: list[int] = np.concatenate(arrays).tolist()
        return ids

    def decode(self, ids: Iterable[SupportsInt], skip_special_tokens: bool = True) -> str:
        """Ids outside the vocabulary, such as masked labels, are left out. Placeholders stay."""
        if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
            raise _BadValue(f"decode takes a list of ids, not {type(ids).__name__}.")
        skipped = self._control_ids if skip_special_tokens else ()
        numbers = map(int, ids.tolist() if hasattr(ids, "tolist") else ids)
        return self._backend.decode(
            [n for n in numbers if 0 <= n < self.vocab_size and n not in skipped]
        )

    def decode_batch(
        self, batch_ids: Iterable[Iterable[SupportsInt]], skip_special_tokens: bool = True
    ) -> list[str]:
        return [self.decode(ids, skip_special_tokens) for ids in batch_ids]

    def encode_special_id(self, name: str) -> int:
        found = self._backend.token_id(_checked(name, "The name"))
        if found is None:
            known = ", ".join(islice(self._backend.controls, 12))
            raise _BadValue(f"{self.model_path} has no token {name!r}. Special ones: {known}.")
        return found

    def save_config(self, path: str | os.PathLike[str]) -> None:
        try:
            Path(path).write_text(json.dumps(self._config(), indent=2), encoding="utf-8")
        except OSError as error:
            raise TopkError(f"Cannot write {path}: {error.strerror}. Give another path.") from None

    @classmethod
    def from_config(
        cls, model_path: str | os.PathLike[str], config_path: str | os.PathLike[str] | None = None
    ) -> Self:
        """The tokenizer, if it is the very one that saved the config."""
        tokenizer = cls(model_path)
        if config_path is None:
            return tokenizer
        try:
            saved = json.loads(Path(config_path).read_bytes())
            if not isinstance(saved, dict) or not saved.keys() >= set(_SAVED):
                raise ValueError(f"it needs {', '.join(_SAVED)}")
        except (OSError, ValueError, RecursionError) as error:
            raise _BadValue(
                f"Cannot use the config {config_path}: {getattr(error, 'strerror', error)}.\n"
                "Give a file that save_config wrote."
            ) from None
        differing = [key for key, own in tokenizer._config().items() if saved.get(key, own) != own]
        if differing:
            raise _BadValue(
                f"{config_path} was saved by another tokenizer than {tokenizer.model_path}: "
                f"mismatch in {', '.join(differing)}.\nLoad the tokenizer that saved it."
            )
        if "sha256" not in saved:
            log.warning("%s has no sha256, so only the size and ids were checked.", config_path)
        return tokenizer

    def _config(self) -> dict[str, object]:
        # The digest of the tokenizer.json where there is one, so that a pickle and its copy agree.
        content = self._files.content
        if model := self._backend.to_json():
            content = json.dumps(json.loads(model), sort_keys=True).encode()
        digest = hashlib.sha256(content).hexdigest()
        return {key: getattr(self, key) for key in _SAVED} | {"sha256": digest}

    def _framed(self, ids: list[int], add_bos: bool, add_eos: bool) -> list[int]:
        if add_bos:
            ids.insert(0, self.bos_id)
        if add_eos:
            ids.append(self.eos_id)
        return ids

    def _arrays(
        self, chunks: Iterator[str], add_bos: bool, add_eos: bool, most: int, at_once: int
    ) -> Iterator[NDArray[np.int32]]:
        batch = list(islice(chunks, at_once))
        while batch:
            rows, batch = self._backend.encode(batch), list(islice(chunks, at_once))
            self._framed(rows[0], add_bos, False)
            self._framed(rows[-1], False, add_eos and not batch)
            add_bos = False
            for ids in rows:
                yield from np.split(np.array(ids, np.int32), range(most, len(ids), most))


def _cut(text: str, size: int) -> Iterator[str]:
    """Pieces of at least `size` characters, but for the last, that end where no id changes."""
    start = 0
    while start + size < len(text) and (found := CUT.search(text, start + size)):
        yield text[start : found.start()]
        start = found.start()
    yield text[start:]


def _checked(text: object, what: str = "The text") -> str:
    if not isinstance(text, str):
        raise _BadValue(f"{what} is {type(text).__name__}, not a string.")
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError as error:
        raise _BadValue(f"{what} has a lone surrogate at character {error.start}.") from None
    return text
