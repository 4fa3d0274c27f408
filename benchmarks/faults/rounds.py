"""One round: halt a build at a seeded moment, let a fault strike, check, and build again."""

import os
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random

from benchmarks.faults import disk
from benchmarks.faults.bench import Bench, check_ending, require
from benchmarks.faults.child import Child, running

_TWO_WORKERS_EVERY = 25  # they import everything anew, which costs as much as several rounds


@dataclass(frozen=True)
class Result:
    stage: str
    stopped: bool  # a fault that comes late, or touches nothing still needed, lets the build end
    verified: str
    mirrored: str | None  # what readers of the mirror got, if there is one


def kill(bench: Bench, child: Child, random: Random) -> None:
    child.send(signal.SIGKILL)
    child.wait()


def full_disk(bench: Bench, child: Child, random: Random) -> None:
    spare = random.choice([0, 0, 1, 3, None])
    with (
        disk.without_inodes(bench.disk)
        if spare is None
        else disk.without_space(bench.disk, spare_blocks=spare)
    ):
        child.finish()
    check_ending(child, f"No room to write in {bench.out}", "No space left on device")
    _require_place(bench, child)


def read_only(bench: Bench, child: Child, random: Random) -> None:
    with random.choice([disk.mounted_read_only, disk.without_permission])(bench.disk):
        child.finish()
    causes = "is not a folder that can be written", "Read-only file system", "Permission denied"
    check_ending(child, *causes)
    _require_place(bench, child)


def _require_place(bench: Bench, child: Child) -> None:
    error = child.output.partition("Error: ")[2]
    is_named = (
        str(bench.out) in error or str(bench.corpus.settings.get("mirror", bench.out)) in error
    )
    require(not child.status or is_named, f"it did not name the folder:\n{error}")


def changed_source(bench: Bench, child: Child, random: Random) -> None:
    path, how = Path(bench.corpus.changing), random.choice(["overwrite", "replace", "remove"])
    before = path.stat()
    if how != "overwrite":
        path.unlink()
    if how != "remove":
        bench.change_source()
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` can
    child.finish()
    bench.change_source()
    check_ending(child, path.name)


def two_builds(bench: Bench, child: Child, random: Random) -> None:
    with running(random.choice(["new.yaml", "old.yaml"])) as second:
        while second.wait(os.WNOHANG) is None and "Waiting for it to end" not in second.output:
            time.sleep(0.01)
        if random.random() < 0.25:
            kill(bench, child, random)
        else:
            child.finish()
            check_ending(child)
        second.wait()
        check_ending(second)
    require(bench.check_verify("old", "new") != "refused", "two builds left no whole one")


FAULTS: dict[str, Callable[[Bench, Child, Random], None]] = {
    each.__name__: each for each in (kill, full_disk, read_only, changed_source, two_builds)
}
NEED_MOUNTS = {"full_disk", "read_only"}


def play(bench: Bench, fault: str, number: int, random: Random) -> Result:
    """Odd rounds build over an older build. A stage is drawn first, so short ones are hit too."""
    over_old, changes = number % 2 == 1, fault == "changed_source"
    workers = 1 + (number % _TWO_WORKERS_EVERY == 4)
    stages = bench.stages(over_old=over_old, workers=workers)
    if changes:
        bench.learn_changed_build()
    every = sorted(set(stages))
    focus = [stage for stage in every if stage in bench.corpus.focus]  # unless workers have them
    stage = random.choice(focus if focus and number % 4 < 2 else every)
    halt_at = random.choice([at for at, each in enumerate(stages) if each == stage])
    bench.reset(over_old=over_old)
    with running("new.yaml", workers=workers, halt_at=halt_at) as child:
        child.wait_for_halt(later=random.choice([0, random.uniform(0, 0.005)]))
        stage = child.stages[-1] if child.status is None else "ended"
        FAULTS[fault](bench, child, random)
    allowed = ("old", "new", "changed") if changes else ("old", "new")
    verified, mirrored = bench.check_verify(*allowed), bench.check_mirror(*allowed)
    require(child.status or mirrored != "refused", "success, but the mirror is refused")
    if fault != "two_builds":
        require(child.status or verified in ("new", "changed"), f"success, but {verified}")
        if over_old and "finish" not in child.stages:
            require(verified == "old", "the old build was spoilt before the new one was complete")
            require(mirrored in (None, "old"), "the old mirror was spoilt before the new build")
    goes_back = over_old and random.random() < 0.25
    bench.check_rerun("changed" if changes else "old" if goes_back else "new")
    return Result(stage, child.status != 0, verified, mirrored)
