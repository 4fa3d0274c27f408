"""Our part of a repo's card. All else in it, such as notes and tags, is its owner's and is kept.

Our text lies between two comments. The first holds a digest of that text and of each key that we
wrote in the header, so an edit shows. Written by hand, with no digest, it frees the text.
"""

import re
from typing import Any

import yaml

from topk_assets.recipe.bounded_yaml import load_yaml
from topk_assets.store import fingerprint

BEGIN, END = "<!-- topk_assets -->", "<!-- /topk_assets -->"
_HEADER = re.compile(r"\s*---\n(.*?)^---(?:\n|\Z)", re.DOTALL | re.MULTILINE)
_OUR_PART = re.compile(rf"<!-- topk_assets((?: \w+=\w+)*)[^>\n]*-->(.*){END}", re.DOTALL)


class Edited(ValueError):
    """The card cannot be brought up to date without losing what someone wrote."""


def has_our_part(card: str) -> bool:
    return bool(_OUR_PART.search(card))


def with_our_part(card: str, ours: str) -> str:
    """`card`, which may be empty, with the header's keys and the text of the whole card `ours`."""
    head, fields, body = _split(card.replace("\r\n", "\n"))
    _, our_fields, text = _split(ours)
    found = _OUR_PART.search(body)
    noted = dict(pair.split("=") for pair in found[1].split()) if found else {}
    if found and noted and noted.get("text") != _digest(found[2].strip()):
        raise Edited("the text that we wrote in it was edited")

    theirs = {key: value for key, value in fields.items() if noted.get(key) != _digest(value)}
    if found and not noted:
        theirs.pop("configs", None)
    if "configs" in our_fields and theirs.get("configs") not in (None, our_fields["configs"]):
        raise Edited("its header has `configs` that we did not write")
    if "license" in theirs:  # its name goes with it
        our_fields.pop("license_name", None)
    if (merged := our_fields | theirs) != fields:
        comments = "".join(re.findall(r"^#.*\n", head, re.MULTILINE))
        head = comments + yaml.safe_dump(merged, sort_keys=False, allow_unicode=True)

    written = {"text": text.strip()} | our_fields
    digests = " ".join(f"{key}={_digest(value)}" for key, value in written.items())
    part = f"<!-- topk_assets {digests}: write above or below this part -->\n{text}\n{END}"
    if found:
        return f"---\n{head}---\n{body[: found.start()]}{part}{body[found.end() :]}"
    return f"---\n{head}---\n{body}\n{part}\n"


def _split(card: str) -> tuple[str, dict[str, Any], str]:
    """The header as text and as keys, and the rest."""
    if not (header := _HEADER.match(card)):
        return "", {}, card
    try:
        return header[1], dict(load_yaml(header[1]) or {}), card[header.end() :]
    except (yaml.YAMLError, TypeError, ValueError):
        raise Edited("its header is not valid YAML") from None


def _digest(value: object) -> str:
    return fingerprint(yaml.safe_dump(value))[:8]
