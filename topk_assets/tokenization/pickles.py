"""tokenizer.pkl, a pickled `tiktoken.Encoding`, read as data and written without tiktoken."""

import functools
import io
import pickle
from typing import Any

MOST_BYTES = 32 << 20  # 200,000 tokens take about 4 MB, and 13 MB in protocol 0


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
    unpickler = _Unpickler(data)
    try:
        found = unpickler.load()
    except Exception as error:  # noqa: BLE001 - pickle documents that damage can raise anything
        raise ValueError(f"{str(error) or 'it is damaged':.120}") from None
    if not isinstance(found, unpickler.encoding):
        raise ValueError("it holds something else")
    return vars(found).get("state")


# The unpickler in C allocates a memo as long as any index says, which is gigabytes for one bad bit.
class _Unpickler(pickle._Unpickler):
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
        if (asked := f"{module}.{name}") not in self._allowed:
            raise pickle.UnpicklingError(f"it asks for {asked[:60]!r}, which was not run")
        return self._allowed[asked]
