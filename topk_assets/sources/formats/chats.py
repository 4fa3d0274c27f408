"""A column of conversations. Each is a list of turns, and its text is theirs, one a line."""

from collections.abc import Collection

import pyarrow as pa

from topk_assets.sources.files import name_some
from topk_assets.sources.formats.reading import Fault

_USUAL_NAMES = ("messages", "conversations", "conversation")
_SPEAKER_KEYS = ("role", "from", "speaker")
_TEXT_KEYS = ("content", "value", "text")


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
    return pa.types.is_struct(turn) or turn in (pa.string(), pa.large_string())


def _is_chat(name: str, keys: Collection[str]) -> bool:
    has_turns = any(key in keys for key in _SPEAKER_KEYS) and any(key in keys for key in _TEXT_KEYS)
    return has_turns or name.strip().casefold() in _USUAL_NAMES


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
