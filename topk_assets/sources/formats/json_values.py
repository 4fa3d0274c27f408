"""JSON files: an array of objects or of strings, an object that wraps one, or objects in a row.

ijson takes one item at a time. A file with an object on each line goes to the JSON Lines reader.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

from topk_assets.sources.formats import jsonl
from topk_assets.sources.formats.columns import names_the_text
from topk_assets.sources.formats.decoding import utf8_blocks
from topk_assets.sources.formats.json_records import BY_COLUMNS, Records
from topk_assets.sources.formats.names import format_name
from topk_assets.sources.formats.reading import CUT_SHORT, SAMPLE_BYTES, Batch, Fault, Reading
from topk_assets.sources.formats.splitting import whole_records

_OBJECT_A_LINE = re.compile(rb"\s*+\{[^\n]*+(?<![\[,])\n\s*+(?<=\n)\{")
_NAN = re.compile(rb'(?<!\\)": ?NaN\b')  # Python writes a missing number so, though it is not JSON
_HALF_A_PAIR = re.compile(rb"\\ud(?<!\\\\ud)[89ab]..(?:[^\\]|\\[^u]|\\u[^dD])")
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
# A group ends with the item that reaches this size. A stream's order depends on where groups end,
# and so does every saved state.
_GROUP_CHARACTERS = 1 << 20
_CLOSER = re.compile(r'[]}",]')


def batches(reading: Reading, stream: BinaryIO) -> Iterator[Batch]:
    head, blocks = utf8_blocks(reading, stream)
    is_array = head.lstrip().startswith(b"[")
    named_lines = format_name(reading.file.name, reading.spec) == "jsonl"
    if _OBJECT_A_LINE.match(head) or not head.strip() or (named_lines and not is_array):
        yield from jsonl.batches(reading, blocks)
        return
    records, done, of_strings = Records(reading), 0, False
    for items in _item_groups(reading, head, blocks):
        of_strings = of_strings if done else isinstance(items[0], str)
        if of_strings:
            items = [{(reading.spec.text_columns or ["text"])[0]: item} for item in items]
        yield records.batch(items, lambda row, before=done: f"item {before + row + 1}")  # type: ignore[misc]
        done += len(items)


def _item_groups(reading: Reading, head: bytes, blocks: Iterable[bytes]) -> Iterator[list[Any]]:
    import ijson

    items, events = ijson.sendable_list(), ijson.sendable_list()
    prefix = "item" if head.lstrip().startswith(b"[") else _prefix_in_object(reading, head)
    parsers = [ijson.items_coro(items, prefix, multiple_values=not prefix)]
    if "." in prefix:
        parsers.append(ijson.parse_coro(events))
    held, parsed, room, line = 0, 0, reading.max_record_bytes, 1
    try:
        for line, data in whole_records(reading, blocks, b",", room):
            if data is None or (held := held + len(data)) > room + 2 * SAMPLE_BYTES:
                raise reading.error(f"line {line}", reading.too_long("an item"))
            text, at = _safe_for_ijson(data).decode(errors="surrogateescape"), 0
            while at < len(text):
                is_due, before = parsed >= _GROUP_CHARACTERS - 1, len(items)
                size = _to_next_closer(text, at) if is_due else _GROUP_CHARACTERS - 1 - parsed
                piece = text[at : at + size]
                for parser in parsers:
                    parser.send(piece.encode(errors="surrogateescape"))
                _check_wrapper(reading, prefix.removesuffix(".item"), events)
                events.clear()
                at, parsed = at + len(piece), parsed + len(piece)
                if len(items) > before:
                    held = 0
                    if is_due:
                        yield items[:]
                        items[:], parsed = [], 0
        for parser in parsers:
            parser.close()
    except (ijson.JSONError, ValueError, ArithmeticError) as error:
        cause = error.args[0] if isinstance(error, ijson.JSONError) else error
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else str(cause)
        raise reading.error(
            f"line {line} or later",
            f"not valid JSON ({cause.strip()})\n"
            f"Repair it, or set the source's `encoding` if the file has another. {CUT_SHORT}",
        ) from error
    finally:
        for parser in parsers:
            with suppress(ijson.JSONError):  # an unfinished parser would complain when collected
                parser.close()
    if items:
        yield items


def _to_next_closer(text: str, at: int) -> int:
    return (closer.end() if (closer := _CLOSER.search(text, at)) else len(text)) - at


def _safe_for_ijson(data: bytes) -> bytes:
    if b"[" * 1000 in data:  # its memory grows with the square of the depth
        raise ValueError("it is nested too deeply")
    if b"0" * 4000 in data.translate(_DIGITS_AS_ZERO):  # it would crash the process
        raise ValueError("a number is too long")
    if half := _HALF_A_PAIR.search(data):  # it would silently become "?"
        raise ValueError(f"{half[0][:6].decode()} is half of a surrogate pair")
    return _NAN.sub(b'":null', data) if b"NaN" in data else data


def _prefix_in_object(reading: Reading, head: bytes) -> str:
    """Where ijson finds the rows: in the object's array, or "" if the object is itself a row."""
    import ijson

    array = ""
    with suppress(ijson.JSONError, ValueError, ArithmeticError):  # the real pass reports them
        events = ijson.parse(_safe_for_ijson(head))
        for path, event, value in events:
            if event == "string" and names_the_text(path, reading.spec.column):
                return ""
            if event == "start_array" and "." not in path:
                array = array or f"{path}.item"
            if event == "map_key" and value == "0" and names_the_text(path, reading.spec.column):
                raise Fault(f"{path!r} holds an object, not text.\n{BY_COLUMNS}")
    return array


def _check_wrapper(reading: Reading, array: str, events: list[tuple[str, str, object]]) -> None:
    for path, event, _ in events:
        if "." in path:
            continue
        if event == "start_array" and path != array:
            raise Fault(
                f"the object holds several arrays, {array!r} and {path!r}.\n"
                "Save the one with the documents as a file of its own, as pandas does with "
                '`to_json(orient="records")`.'
            )
        if event == "string" and names_the_text(path, reading.spec.column):
            raise Fault(
                f"{array!r} was read as the documents, but more text follows it.\n"
                "If each line is a row, set the source's `format` to jsonl."
            )
