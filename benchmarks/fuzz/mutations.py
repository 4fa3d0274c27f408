"""Seeded damage to bytes, to JSON-like values and to YAML."""

import copy
import json
import re
from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

import yaml

_FRAGMENTS = [
    *(bytes([byte]) for byte in b'"\n\r\t ,;{}[]:\\-9\0\x7f\x80\xe9\xff'),
    *(b"\\ud800", b"1e999", b"\xff\xff\xff\x7f", b"\xef\xbb\xbf", b"9" * 5000, b"[" * 5000),
]
_ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 2**31, 2**64, 10**400, 0.5, 1e308, float("inf"), float("nan")),
    *("", " ", ".", "..", "/", "../a", "~nobody-here/a", "a\0b", "a\nb", "\ud800", "é²", "*", "1"),
    *("x" * 300, "x" * 20_000, "http://[", "a::b://", "hf://", "{0}%s"),
    *([], [[]], [None], [1, "a"], [{}], {}, {"": None}, {"a": {"b": []}}, {1: 2}, {None: None}),
]


def _alias_bomb(first: str, later: str) -> str:
    """A few hundred bytes that stand for 9**12 values."""
    levels = (f"&b{n + 1} " + later.format(", ".join([f"*b{n}"] * 9)) for n in range(12))
    return f"[&b0 {first}, {', '.join(levels)}]"


_ODD_YAML = [
    *("2001-13-45", "2001-01-01", "1:2:3", "0x", "0b_", "0x" + "f" * 5000, "=", "<<", "*nowhere"),
    *(f"!!{tag} {text}" for tag in ("int", "float", "bool", "timestamp") for text in ("x", "''")),
    *("!!binary aGk=", "!!set {a, b}", "!!set [a]", "!!omap [a: 1]", "!!map a", "!!python/name:id"),
    *("&me [*me]", "&me {path: *me}", "&me {<<: *me}", "{[a]: b}", '"\\UFFFFFFFF"', "{<<: 1}"),
    *("[" * 2000 + "]" * 2000, "[" * 250 + "]" * 250),
    *(_alias_bomb("[a]", "[{}]"), _alias_bomb("{a: b}", "{{<<: [{}]}}")),
]


def damage(content: bytes, random: Random) -> bytes:
    """Headers and footers are short, and most of what there is to parse, so they get more."""
    for _ in range(random.randint(1, 3)):
        near = min(random.randrange(200), len(content))
        at = random.choice([near, len(content) - near, *[random.randint(0, len(content))] * 2])
        size = random.choice([0, 1, 1, 1, 4, 8, 60, 10_000])
        fillers = random.choice(_FRAGMENTS), random.randbytes(size % 100), content[:size], b""
        content = content[:at] + random.choice(fillers) + content[at + size :]
    return content


def distort(value: Any, random: Random, odd: Sequence[Any] = _ODD_VALUES) -> Any:
    """A copy in which one or two entries are removed, renamed or given another value."""
    holder = [copy.deepcopy(value)]
    for _ in range(random.choice([1, 1, 2])):
        places = list(_places(holder))
        (parent, key), (other, other_key) = random.choices(places, k=2)
        new = copy.deepcopy(other[other_key] if random.random() < 0.15 else random.choice(odd))
        draw = random.random() if parent is not holder else 1
        if draw < 0.1:
            del parent[key]
        elif draw < 0.2 and isinstance(parent, dict) and not isinstance(new, list | dict):
            parent[new] = parent.pop(key)
        else:
            parent[key] = new
    return holder[0]


def odd_json(value: Any, random: Random) -> bytes:
    if random.random() < 0.3:
        return damage(json.dumps(value).encode(), random)
    return json.dumps(distort(value, random)).encode()


def odd_yaml(value: Any, random: Random) -> bytes:
    draw = random.random()
    if draw < 0.2:
        return damage(yaml.safe_dump(value).encode(), random)
    if draw < 0.7:
        return yaml.safe_dump(distort(value, random), sort_keys=False).encode()
    marked = yaml.safe_dump(distort(value, random, ["HERE"]), sort_keys=False)
    return re.sub("HERE", lambda _: random.choice(_ODD_YAML), marked).encode()


def _places(parent: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(parent, list | dict):
        for key in parent if isinstance(parent, dict) else range(len(parent)):
            yield parent, key
            yield from _places(parent[key])
