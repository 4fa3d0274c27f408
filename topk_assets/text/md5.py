"""The first 32 bits of many texts' MD5 digests (RFC 1321).

One MD5 is a chain of dependent steps, so hashlib would take a tenth of a build at k=300. Here 128
texts of like length take each step side by side, in a loop that the compiler vectorizes.
"""

import numpy as np

from topk_assets.text.columns import Array, Texts, buffers, compiled

_LANES = 128
_STEPS = np.arange(64)
_ROUNDS = _STEPS // 16
_CONSTANTS = (np.abs(np.sin(_STEPS + 1)) * 2**32).astype(np.uint32)
_WORDS = (np.array([1, 5, 3, 7])[_ROUNDS] * _STEPS + np.array([0, 1, 5, 0])[_ROUNDS]) % 16
_SHIFTS = np.array([[7, 12, 17, 22], [5, 9, 14, 20], [4, 11, 16, 23], [6, 10, 15, 21]], np.uint32)
_START = np.array([0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476], np.uint32)


def md5_prefixes(texts: Texts) -> Array:
    """For each text, `int(hashlib.md5(text.encode()).hexdigest()[:8], 16)`."""
    data, offsets = buffers(texts)
    first_words = np.empty(len(texts), np.uint32)
    block, state, before = (np.empty((rows, _LANES), np.uint32) for rows in (16, 4, 4))
    longest_first = np.argsort(-np.diff(offsets))
    _hash(data, offsets, longest_first, block, state, before, first_words)
    return first_words.byteswap()


@compiled
def _hash(
    data: Array, offsets: Array, order: Array, block: Array, state: Array, before: Array, out: Array
) -> None:
    for first in range(0, len(order), _LANES):
        rows = order[first : first + _LANES]
        for word in range(4):
            for lane in range(_LANES):
                state[word, lane] = _START[word]
        active, done = len(rows), 0
        while active:
            for lane in range(active):
                _load(data, offsets[rows[lane]], offsets[rows[lane] + 1], done, block, lane)
            _compress(block, state, before, active)
            done += 64
            while active and offsets[rows[active - 1] + 1] - offsets[rows[active - 1]] + 9 <= done:
                active -= 1
                out[rows[active]] = state[0, active]


@compiled
def _load(data: Array, start: int, stop: int, done: int, block: Array, lane: int) -> None:
    """Bytes `done` to `done + 64` of the padded text, as little-endian words."""
    left = stop - start - done
    whole = max(min(left // 4, 16), 0)
    for word in range(whole):
        at, value = np.uint64(start + done + 4 * word), np.uint64(0)
        for i in range(4):
            value |= np.uint64(data[at + np.uint64(i)]) << np.uint64(8 * i)
        block[word, np.uint64(lane)] = value
    for word in range(whole, 16):
        block[word, lane] = 0
    if 0 <= left < 64:
        for i in range(4 * whole, left):
            block[whole, lane] |= np.int64(data[start + done + i]) << 8 * (i % 4)
        block[whole, lane] |= 0x80 << 8 * (left % 4)
    if left <= 55:
        block[14, lane], block[15, lane] = (stop - start) << 3, (stop - start) >> 29


@compiled
def _compress(block: Array, state: Array, before: Array, lanes: int) -> None:
    for word in range(4):
        for lane in range(lanes):
            before[word, lane] = state[word, lane]
    for step in range(64):
        a, b, c, d = (
            state[-step % 4],
            state[(1 - step) % 4],
            state[(2 - step) % 4],
            state[(3 - step) % 4],
        )
        words, constant, stage = block[_WORDS[step]], _CONSTANTS[step], step // 16
        shift = _SHIFTS[stage, step % 4]
        back = np.uint32(32 - shift)
        for lane in range(lanes):
            x, y, z = b[lane], c[lane], d[lane]
            if stage == 0:
                mixed = z ^ x & (y ^ z)
            elif stage == 1:
                mixed = y ^ z & (x ^ y)
            else:
                mixed = x ^ y ^ z if stage == 2 else y ^ (x | ~z)
            total = np.uint32(a[lane] + mixed + constant + words[lane])
            a[lane] = x + (np.uint32(total << (shift & 31)) | np.uint32(total >> (back & 31)))
    for word in range(4):
        for lane in range(lanes):
            state[word, lane] += before[word, lane]
