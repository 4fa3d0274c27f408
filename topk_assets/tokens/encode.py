"""Story files, each encoded once by a worker and cached under its digest and the tokenizer's."""

import logging
import uuid
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import pyarrow as pa
import xxhash

from topk_assets.errors import TopkError
from topk_assets.progress import track_files
from topk_assets.store import fingerprint
from topk_assets.text.columns import Texts
from topk_assets.text.story_files import read_texts
from topk_assets.tokenization.encode import Encoder, encoder_for
from topk_assets.tokenization.files import TokenizerFiles
from topk_assets.tokens.tokenized import TokenFile, Tokenized
from topk_assets.workers import Workers

log = logging.getLogger(__name__)

CACHE = "token-ids"  # in a store's cache
ENCODING_VERSION = 1  # raise it when the same stories and tokenizer can give other ids


def cache_key(sha256: str, tokenizer_fingerprint: str) -> str:
    """Each cached file's name is this, or starts with this and a dot."""
    return fingerprint(ENCODING_VERSION, sha256, tokenizer_fingerprint)


def encode_files(
    digests: Mapping[Path, str], tokenizer: Path, workers: Workers, *, cache: Path, into: Path
) -> Iterator[TokenFile]:
    """In order. `digests` has each story file's SHA-256. What `cache` lacks is written `into`."""
    into.mkdir(parents=True, exist_ok=True)
    of_tokenizer = TokenizerFiles.read(tokenizer).fingerprint
    distinct = {sha256: file for file, sha256 in digests.items()}  # all empty files are alike
    tasks = [(file, cache_key(sha256, of_tokenizer)) for sha256, file in distinct.items()]
    results = workers.map(partial(_find_or_encode, tokenizer, cache, into), tasks)
    tracked, files, encoded = track_files(results, "encoding", len(tasks)), {}, 0
    for sha256 in digests.values():
        if sha256 not in files:
            files[sha256], is_new = next(tracked)
            encoded += files[sha256].tokens if is_new else 0
        yield files[sha256]
    if encoded:
        log.info(f"encoded {encoded:,} tokens")


def _find_or_encode(
    tokenizer: Path, cache: Path, into: Path, task: tuple[Path, str]
) -> tuple[TokenFile, bool]:
    stories, key = task
    encoder = encoder_for(TokenizerFiles.read(tokenizer))
    if _is_whole(cached := TokenFile(cache / key, encoder.dtype)):
        return cached, False
    # Aside, since a task may run twice at once, and two story files may have the same bytes.
    aside = TokenFile(into / f".{uuid.uuid4().hex}", encoder.dtype).write(_encode(encoder, stories))
    _checksum_path(aside).write_bytes(_checksum(aside))
    file = TokenFile(into / key, encoder.dtype)
    for written, place in zip(_paths(aside), _paths(file), strict=True):
        written.replace(place)
    return file, True


def _encode(encoder: Encoder, stories: Path) -> Iterator[Tokenized]:
    for number, texts in enumerate(_read(stories)):
        if number == 0:
            encoder.check(texts)
        yield Tokenized(*encoder.encode_with_ends(texts))


def _read(stories: Path) -> Iterator[Texts]:
    again = "Build or copy the folder again."
    try:
        for texts in filter(len, read_texts(stories)):
            if texts.null_count:
                raise TopkError(f"{stories} has nulls in its `text` column.\n{again}")
            yield texts
    except (OSError, KeyError, pa.ArrowException) as error:
        raise TopkError(f"Cannot read the `text` column of {stories}: {error}\n{again}") from None


def _is_whole(file: TokenFile) -> bool:
    exists = all(path.is_file() for path in _paths(file))
    return exists and _checksum_path(file).read_bytes() == _checksum(file)


def _paths(file: TokenFile) -> list[Path]:
    return [file.path, file.lengths_path, _checksum_path(file)]


def _checksum_path(file: TokenFile) -> Path:
    return file.path.with_name(f"{file.path.name}.checksum")


def _checksum(file: TokenFile) -> bytes:
    hasher = xxhash.xxh3_128()
    for path in (file.path, file.lengths_path):
        with path.open("rb") as stream:
            while part := stream.read(1 << 20):
                hasher.update(part)
    return hasher.digest()
