"""A column of conversations. Each is a list of turns, and its text is theirs, one a line."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.sources.files import name_some
from topk_assets.sources.formats.reading import Fault

_USUAL_NAMES = ("messages", "conversations", "conversation")
_SPEAKER_KEYS = ("role", "from", "speaker")
_TEXT_KEYS = ("content", "value", "text")
USUAL_CHAT = pa.list_(pa.struct(dict.fromkeys(_TEXT_KEYS, pa.large_string())))
_STRINGS = pa.string(), pa.large_string()


def is_chat(name: str, value: object) -> bool:
    """Whether a JSON value is a conversation, going by its name or by its first turn."""
    if not isinstance(value, list) or not value:
        return False
    return _is_chat(name, value[0] if isinstance(value[0], dict) else ())


def is_chat_field(field: pa.Field) -> bool:
    if not may_hold_turns(field.type):
        return False
    turn = field.type.value_type
    return _is_chat(field.name, turn.names if pa.types.is_struct(turn) else ())


def may_hold_turns(kind: pa.DataType) -> bool:
    if not isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return False
    turn = kind.value_type
    return pa.types.is_struct(turn) or turn in _STRINGS


def _is_chat(name: str, keys: Collection[str]) -> bool:
    has_turns = any(key in keys for key in _SPEAKER_KEYS) and any(key in keys for key in _TEXT_KEYS)
    return has_turns or name.strip().casefold() in _USUAL_NAMES


def usual_chat_texts(chats: pa.Array) -> pa.LargeStringArray | None:
    """What `chat_text` gives for each, or None unless every turn simply has a string."""
    turns = chats.flatten()
    said = [turns]
    if pa.types.is_struct(turns.type):
        said = [pc.struct_field(turns, [key]) for key in _TEXT_KEYS if key in turns.type.names]
    if not said or any(each.type not in _STRINGS for each in said):
        return None
    lines = pc.coalesce(*(each.cast(pa.large_string()) for each in said))
    if lines.null_count:
        return None
    has_line = np.asarray(pc.binary_length(lines)) > 0
    first_turns = np.append(0, np.cumsum(pc.list_value_length(chats).fill_null(0)))
    starts = np.append(0, np.cumsum(has_line))[first_turns]
    by_chat = pa.LargeListArray.from_arrays(starts, lines.filter(has_line), mask=chats.is_null())
    return pc.binary_join(by_chat, pa.scalar("\n", pa.large_string()))


def chat_text(column: str, turns: list[object]) -> str:
    """A turn that says nothing, such as the call of a tool, gets no line.

    >>> chat_text("messages", [{"role": "user", "content": "Hi."}, {"content": None}, "Hello."])
    'Hi.\\nHello.'
    """
    return "\n".join(filter(None, (_text_of(column, turn) for turn in turns)))


def _text_of(column: str, turn: object) -> str | None:
    if isinstance(turn, str | None):
        return turn
    if isinstance(turn, Fault):
        raise turn
    if isinstance(turn, list):  # the parts of one turn
        return chat_text(column, turn)
    if not isinstance(turn, dict):
        raise Fault(f"{column!r} has a turn that holds {turn!r:.40}, not text.\nMake it a string.")
    for key in _TEXT_KEYS:
        if turn.get(key) is not None:
            return _text_of(column, turn[key])
    is_picture = "type" in turn and turn.keys().isdisjoint(_SPEAKER_KEYS)
    if not is_picture and turn.keys().isdisjoint((*_TEXT_KEYS, "tool_calls", "function_call")):
        raise Fault(
            f"{column!r} has a turn with the keys {name_some(map(repr, turn))}, but no text.\n"
            "Name its text `content`, `value` or `text`, or set the source's `column` to another."
        )
    return None
