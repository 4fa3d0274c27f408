"""Which files in a mirror are ours. A file is noted here before it is written."""

from typing import Self

import pydantic

from topk_assets.errors import TopkError
from topk_assets.mirror.remote import Remote
from topk_assets.recipe.made_from import MadeFrom
from topk_assets.store.manifest import FileRecord
from topk_assets.store.verify import LEDGER


class Entry(pydantic.BaseModel, frozen=True):
    records: list[FileRecord]  # the old and the new, while one replaces the other
    stamp: str | None = None  # while the file has this stamp, it is its one record


class Ledger(pydantic.BaseModel, frozen=True):
    build: str
    files: dict[str, Entry]
    # Release 2 wrote none of these.
    finished: bool | None = None
    version: str | None = None
    made_from: MadeFrom | None = None

    @classmethod
    def read(cls, remote: Remote) -> Self | None:
        # With no start, s3fs first sends a HEAD request, whose refusal gives no reason.
        content = remote.read(LEDGER, start=0)
        try:
            return None if content is None else cls.model_validate_json(content)
        except pydantic.ValidationError:
            raise TopkError(
                f"{remote}/{LEDGER} is damaged, so nothing says which files a build wrote.\n"
                "Restore it, or set `mirror` to an empty place and build again."
            ) from None

    def write(self, remote: Remote) -> None:
        remote.write(LEDGER, self.model_dump_json(indent=1).encode())

    def ours(self, remote: Remote, listing: dict[str, str | None]) -> dict[str, Entry]:
        """The files that are there as we wrote them. One is read only if its stamp cannot tell."""
        found = {}
        for name in sorted(self.files.keys() & listing.keys()):
            entry, stamp = self.files[name], listing[name]
            if stamp and stamp == entry.stamp:
                found[name] = entry
            elif (record := remote.record(name)) and record in entry.records:
                found[name] = Entry(records=[record], stamp=stamp)
        return found
