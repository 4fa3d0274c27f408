"""A damaged file gives valid rows or a TopkError, and nothing else."""

import random

import pytest

from topk_assets.errors import TopkError
from topk_assets_tests.sources.formats.samples import (
    NAMES,
    STORIES,
    batches,
    compress,
    encode,
    texts,
)

ROUNDS = 100
FRAGMENTS = [*(bytes([byte]) for byte in b'"\n\r\t,;{}[]:\\\0\x80\xe9\xff'), b"\\ud800", b"1e999"]


def mutate(content, rng):
    for _ in range(rng.randint(1, 3)):
        at, size = rng.randrange(len(content) + 1), rng.choice([0, 1, 1, 1, 8, 60, 10_000])
        filler = rng.choice([rng.choice(FRAGMENTS), rng.randbytes(size % 100), content[:size], b""])
        content = content[:at] + filler + content[at + size :]
    return content


@pytest.mark.parametrize("name", NAMES)
def test_mutated_files(name, any_block_size):
    rng = random.Random(name)
    clean = encode(name, STORIES * 2)
    forms = [clean, clean, clean, compress("gz", clean), compress("zst", clean)]
    if name.endswith(("sv", "txt")):
        forms.append(clean.decode().encode("utf-16"))
    refused = 0
    for _ in range(ROUNDS):
        extra = ["id"] if rng.random() < 0.5 and name != "a.txt" else []
        content, skipping = mutate(rng.choice(forms), rng), rng.random() < 0.5
        try:
            for rows in batches(name, content, extra=extra, skip_bad_rows=skipping):
                rows.texts.validate(full=True)
                assert {len(values) for values in [rows.bad, *rows.extra.values()]} == {
                    len(rows.texts)
                }
                assert list(rows.extra) == extra
                assert skipping or not rows.bad.any()
        except TopkError as error:
            assert name in str(error)
            refused += 1
    assert 0 < refused < ROUNDS


def test_every_damaged_byte_of_a_parquet_footer():
    """Some make pyarrow abort the process if the footer is looked at without care."""
    clean = encode("a.parquet", [{"text": story} for story in STORIES], store_schema=False)
    refused = 0
    for at in range(len(clean) - 8 - int.from_bytes(clean[-8:-4], "little"), len(clean)):
        for byte in (b"\0", b"\1", b"\x7f"):
            try:
                assert texts("a.parquet", clean[:at] + byte + clean[at + 1 :]) == STORIES
            except TopkError:
                refused += 1
    assert refused > 100
