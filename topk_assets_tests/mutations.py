"""Valid inputs with a few things wrong, for the properties of our parsers."""

import copy
from contextlib import contextmanager

from hypothesis import strategies as st

from topk_assets.engine.errors import TopkError

_FRAGMENTS = [
    *(bytes([byte]) for byte in b'"\n\r\t ,;{}[]:\\-9\0\x7f\x80\xe9\xff'),
    *(b"", b"\\ud800", b"1e999", b"\xef\xbb\xbf", b"9" * 5000, b"[" * 5000),
]
_ODD_VALUES = [
    *(None, True, 0, 1, -1, 2**64, 10**400, 0.5, float("inf"), float("nan")),
    *("", " ", "..", "/", "~nobody-here/a", "a\0b", "a\nb", "\ud800", "é²", "*", "x" * 300),
    *("http://[", "a::b://", "hf://", "{0}%s", [], [None], [1, "a"], [{}], {}, {"a": {"b": []}}),
]


@st.composite
def damaged(draw, content):
    """The bytes, with up to three stretches replaced."""
    for _ in range(draw(st.integers(1, 3))):
        at, size = draw(st.integers(0, len(content))), draw(st.sampled_from([0, 1, 4, 60, 10_000]))
        filler = draw(st.sampled_from(_FRAGMENTS) | st.binary(max_size=4))
        content = content[:at] + filler + content[at + size :]
    return content


@st.composite
def distorted(draw, value):
    """A copy of the lists and dicts, with one entry removed or given an odd value."""
    value = copy.deepcopy(value)
    places = list(_places(value))
    parent, key = places[draw(st.integers(0, len(places) - 1))]
    if draw(st.integers(0, 9)) == 9:
        del parent[key]
    else:
        parent[key] = copy.deepcopy(draw(st.sampled_from(_ODD_VALUES)))
    return value


def _places(parent):
    if isinstance(parent, list | dict):
        for key in parent if isinstance(parent, dict) else range(len(parent)):
            yield parent, key
            yield from _places(parent[key])


@contextmanager
def read_or_refused(name):
    """The only error allowed is one of ours that has this name in it."""
    try:
        yield
    except TopkError as error:
        assert name in str(error)
