"""URLs as they may be shown."""

import re

# A password may hold a slash; `host:8000/a@b` is a port and a path.
_USER = re.compile(r"(?<=://)(?:[^/?\s]*|[^/?:\s]*:(?!\d+/)[^@\s]*)@")
# Outside HTTP, a `?` with no `=` after it is a wildcard.
_QUERY = re.compile(r"(https?://[^?#]*)[?#].*|(://[^?]*)\?.*=.*", re.IGNORECASE | re.DOTALL)
_HOP = re.compile(r"::(?=[\w+-]+://)")  # fsspec chains URLs: zip://a.txt::https://b.org/c.zip


def without_secrets(text: str) -> str:
    """Take the user, password and query out of a URL. Other text is left alone.

    >>> without_secrets("https://ada:s3cret@example.org/a.csv?token=s3cret")
    'https://example.org/a.csv'
    """
    return "::".join(_QUERY.sub(r"\1\2", _USER.sub("", hop)) for hop in _HOP.split(text))
