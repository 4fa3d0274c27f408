import io
import random

from hypothesis import given
from hypothesis import strategies as st

from topk_assets.sources import remote

MIB = 1 << 20


def fetched_by(reading, size):
    sizes = []
    reading(remote.open_ranges(size, lambda offset, size: sizes.append(size) or bytes(size)))
    return [size / MIB for size in sizes]


def test_ranges_double_up_to_a_cap():
    sizes = fetched_by(lambda stream: [stream.read(MIB // 4) for _ in range(508)], 999 * MIB)
    assert sizes == [1, 2, 4, 8, 16, 32, 32, 32]


def test_a_short_skip_keeps_them_growing_and_a_jump_starts_small():
    def reading(stream):
        for offset in (0, 1.5, 4, 500, 100):
            stream.seek(int(offset * MIB))
            stream.read(10)

    assert fetched_by(reading, 999 * MIB) == [1, 2, 4, 1, 1]


CONTENT = random.Random(0).randbytes(5 * MIB)
OFFSETS = st.integers(0, 24).map(lambda n: n * (MIB // 4 - 1))


@given(st.lists(st.tuples(st.none() | OFFSETS, st.just(-1) | OFFSETS), max_size=8))
def test_any_reads_give_the_file(steps):
    stream = remote.open_ranges(len(CONTENT), lambda offset, size: CONTENT[offset : offset + size])
    plain = io.BytesIO(CONTENT)
    for offset, size in steps:
        if offset is not None:
            assert stream.seek(offset) == plain.seek(offset)
        assert stream.read(size) == plain.read(size)
