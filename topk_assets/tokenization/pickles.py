"""tokenizer.pkl, a pickled `tiktoken.Encoding`, read as data and written without tiktoken.

An unpickler that only restricts globals still allocates whatever a file asks for, and hashes
tuples of any depth. So this reads the few opcodes that such a file has, in every protocol.
"""

import io
import pickle
import pickletools
from enum import Enum
from typing import Any

MOST_BYTES = 32 << 20  # 200,000 tokens take about 4 MB, and 13 MB in protocol 0
_MOST_STEPS, _MOST_MEMOS, _DEEPEST, _MOST_DICTS = 5_000_000, 1_500_000, 10_000, 8

_VALUES = {
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "NONE"),
    *("UNICODE", "SHORT_BINUNICODE", "BINUNICODE", "SHORT_BINBYTES", "BINBYTES"),
}
_TUPLE_SIZES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


class _Name(Enum):
    """Stands for a global, which is never imported."""

    ENCODING = "tiktoken.core Encoding"
    ENCODE = "_codecs encode"  # bytes, before protocol 3
    RECONSTRUCTOR = "copy_reg _reconstructor"  # objects, before protocol 2
    OBJECT = "__builtin__ object"


class _Instance:
    state: object = None


def write_state(state: dict[str, Any]) -> bytes:
    pickler = pickle.Pickler(buffer := io.BytesIO(), protocol=3)
    pickler.fast = True  # no memo, whose bytes would depend on which strings are one object
    pickler.dump(state)
    start, body = buffer.getvalue()[:2], buffer.getvalue()[2:-1]
    new = pickle.GLOBAL + b"tiktoken.core\nEncoding\n" + pickle.EMPTY_TUPLE + pickle.NEWOBJ
    return start + new + body + pickle.BUILD + pickle.STOP


def read_state(data: bytes) -> object:
    """The encoding's state. Raises ValueError for anything else."""
    if len(data) > MOST_BYTES:
        raise ValueError(f"it is larger than {MOST_BYTES >> 20} MB")
    reader, at = _Reader(len(data)), 0
    try:
        for steps, (opcode, argument, position) in enumerate(pickletools.genops(data)):
            at = position or 0
            reader.step(opcode.name, argument)
            if steps > _MOST_STEPS or len(reader.stack) + len(reader.marks) > _DEEPEST:
                raise ValueError("it holds too much")
    except (IndexError, KeyError, OverflowError):
        raise ValueError(f"it is damaged near byte {at:,}") from None
    except ValueError as error:
        raise ValueError(f"{error!s:.120}, near byte {at:,}") from None
    match reader.stack:
        case [_Instance(state=state)]:
            return state
    raise ValueError("it holds something else")


class _Reader:
    def __init__(self, size: int) -> None:
        self.stack: list[Any] = []
        self.marks: list[int] = []
        self._memo: dict[int, Any] = {}
        self._bytes_left, self._dicts_left = size, _MOST_DICTS

    def step(self, opcode: str, argument: Any) -> None:
        stack = self.stack
        match opcode:
            case _ if opcode in _VALUES:
                stack.append(argument)
            case "MEMOIZE" | "PUT" | "BINPUT" | "LONG_BINPUT":
                index = len(self._memo) if argument is None else argument
                if not 0 <= index < _MOST_MEMOS:
                    raise ValueError("it holds too much")
                self._memo[index] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                stack.append(self._memo[argument])
            case "MARK":
                self.marks.append(len(stack))
            case "EMPTY_TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3" | "TUPLE":
                items = self._take(_TUPLE_SIZES.get(opcode))
                if len(items) > 3 or any(isinstance(item, tuple) for item in items):
                    raise ValueError("it holds an unexpected tuple")
                stack.append(tuple(items))
            case "EMPTY_DICT" | "DICT":
                self._dicts_left -= 1
                if self._dicts_left < 0 or (opcode == "DICT" and self._take(None)):
                    raise ValueError("it holds an unexpected dict")
                stack.append({})
            case "SETITEM" | "SETITEMS":
                items = self._take(2 if opcode == "SETITEM" else None)
                has_keys = all(isinstance(key, str | bytes) for key in items[::2])
                if not (has_keys and isinstance(stack[-1], dict)):
                    raise ValueError("it holds an unexpected key")
                stack[-1].update(zip(items[::2], items[1::2], strict=True))
            case "GLOBAL":
                stack.append(_name(argument))
            case "STACK_GLOBAL":
                stack.append(_name(" ".join(p for p in self._take(2) if isinstance(p, str))))
            case "REDUCE" | "NEWOBJ":
                stack.append(self._call(*self._take(2)))
            case "BUILD" if isinstance(stack[-2], _Instance):
                state = stack.pop()
                stack[-1].state = state
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _:
                raise ValueError(f"it has the opcode {opcode}")

    def _take(self, count: int | None) -> list[Any]:
        """The top `count` items, or those above the last mark."""
        start = self.marks.pop() if count is None else len(self.stack) - count
        if start < 0:
            raise IndexError
        items = self.stack[start:]
        del self.stack[start:]
        return items

    def _call(self, function: object, arguments: object) -> object:
        match function, arguments:
            case _Name.ENCODE, (str(text), "latin1") if len(text) <= self._bytes_left:
                self._bytes_left -= len(text)
                return text.encode("latin-1")
            case (_Name.ENCODING, ()) | (_Name.RECONSTRUCTOR, (_Name.ENCODING, _Name.OBJECT, None)):
                return _Instance()
        raise ValueError("it makes an unexpected call")


def _name(name: str) -> _Name:
    for known in _Name:
        if known.value == name:
            return known
    raise ValueError(f"it asks for {name[:60].replace(' ', '.')!r}, which was not run")
