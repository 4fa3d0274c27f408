"""Sending a task to a process costs about a millisecond, so tasks that take a few go in bundles."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from statistics import median

from topk_assets.workers import Result, Task

_ALONE = 16  # tasks for each worker. The first quarter are timed while the others keep it busy.
_SECONDS_A_BUNDLE = 0.05
_MOST_IN_A_BUNDLE = 16  # since later tasks may be far longer than those that were timed


def in_bundles(
    submit: Callable[..., Future[tuple[list[Result], float]]],
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    workers: int,
) -> Iterator[Result]:
    """The results in the order of `tasks`."""
    alone, times = _ALONE * workers, []
    # Popped as they are read, so that finished results do not pile up.
    futures = deque(submit(_run, function, [task]) for task in tasks[:alone])
    while futures:
        results, seconds = futures.popleft().result()
        times.append(seconds)
        if len(times) == alone // 4:
            size = min(int(_SECONDS_A_BUNDLE / median(times)) or 1, _MOST_IN_A_BUNDLE)
            starts = range(alone, len(tasks), size)
            futures += (submit(_run, function, tasks[start : start + size]) for start in starts)
        yield from results


def _run(function: Callable[[Task], Result], tasks: Sequence[Task]) -> tuple[list[Result], float]:
    started = time.perf_counter()
    return [*map(function, tasks)], time.perf_counter() - started
