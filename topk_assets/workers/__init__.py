"""A map over shards, on local processes or a Dask cluster.

Tasks carry paths and row ranges, so no corpus text crosses a process. A task may run twice, so
it writes only to its own scratch files.
"""

import functools
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Protocol, TypeVar

from topk_assets.errors import TopkError

Task = TypeVar("Task")
Result = TypeVar("Result")


class WorkerKilled(TopkError):
    """A caller that knows what the tasks were reading can add that."""


class Workers(Protocol):
    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        """The results in the order of `tasks`."""

    def warm_up(self, function: Callable[[], object], tasks: int) -> None:
        """A hint that about this many tasks are coming: `function` loads what they will need."""

    def close(self) -> None: ...


def reused(make: Callable[..., Result]) -> Callable[..., Result]:
    """Keep the last result between tasks, one for each thread of a Dask worker."""
    kept = threading.local()

    @functools.wraps(make)
    def get(*arguments: Hashable) -> Result:
        if getattr(kept, "arguments", None) != arguments:
            kept.result, kept.arguments = make(*arguments), arguments
        result: Result = kept.result
        return result

    return get
