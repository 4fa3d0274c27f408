"""`topk build` in a forked process that can be halted at a chosen file operation.

Forking saves importing Dagster and loading the kernels for each build. Counting operations instead
of seconds puts a seeded moment in the same place on a busy machine.
"""

import ctypes
import mmap
import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from topk_assets import assets as steps
from topk_assets import cli

_OPERATIONS = {"open", "os.mkdir", "os.rename", "os.remove", "os.rmdir", "shutil.rmtree"}
_STAGES = str(Path(steps.__file__).parent)
_NEAR_COPIES = ("selection/similar.py", "selection/leaks.py")  # stages of their own, within a step
_MOST_SECONDS = 300
_CAPABILITY_VERSION = 0x20080522


class Child:
    def __init__(self, recipe: str, *, workers: int = 1, halt_at: int | None = None) -> None:
        self.status: int | None = None  # negative for a signal
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self._trace = mmap.mmap(-1, 1 << 18)
        sys.stdout.flush()
        self.pid = os.fork()
        if not self.pid:
            self._build(recipe, workers, halt_at)

    @property
    def output(self) -> str:
        return os.pread(self._log.fileno(), 1 << 20, 0).decode(errors="replace")

    @property
    def stages(self) -> list[str]:
        """The stage of each operation so far."""
        return self._trace[:].rstrip(b"\0").decode().split()

    def wait(self, flags: int = 0) -> int | None:
        """None if it is still there."""
        if self.status is None:
            pid, status = os.waitpid(self.pid, flags)
            if pid and not os.WIFSTOPPED(status):
                self.status = os.waitstatus_to_exitcode(status)
        return self.status

    def wait_for_halt(self, later: float) -> None:
        """Some seconds `later`, it is between operations or inside a write."""
        if self.wait(os.WUNTRACED) is None and later:
            self.send(signal.SIGCONT)
            time.sleep(later)
            self.send(signal.SIGSTOP)
            self.wait(os.WUNTRACED)

    def send(self, number: int) -> None:
        if self.status is None:
            os.kill(self.pid, number)

    def finish(self) -> int | None:
        self.send(signal.SIGCONT)
        return self.wait()

    def _build(self, recipe: str, workers: int, halt_at: int | None) -> NoReturn:
        status = 1
        try:
            for stream in (1, 2):
                os.dup2(self._log.fileno(), stream)
            signal.alarm(_MOST_SECONDS)
            _drop_capabilities()
            self._count_operations(halt_at)
            sys.argv = ["topk", "build", recipe, "--workers", str(workers)]
            cli.main()
        except SystemExit as end:
            if isinstance(end.code, str):
                print(end.code)
            else:
                status = end.code or 0
        except BaseException:  # noqa: BLE001 (as the interpreter would)
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(status)

    def _count_operations(self, halt_at: int | None) -> None:
        folder, done = os.getcwd(), 0

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            nonlocal done
            if event in _OPERATIONS and str(arguments[0]).startswith(folder):
                self._trace.write(f"{_stage()} ".encode())
                if (done := done + 1) - 1 == halt_at:
                    os.kill(os.getpid(), signal.SIGSTOP)

        sys.addaudithook(hook)


@contextmanager
def running(recipe: str, *, workers: int = 1, halt_at: int | None = None) -> Iterator[Child]:
    child = Child(recipe, workers=workers, halt_at=halt_at)
    try:
        yield child
    finally:
        child.send(signal.SIGKILL)
        child.wait()


def _stage() -> str:
    """The innermost module of `steps` at work; `commit` is the store's work between two steps."""
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe())]
    stages = [
        Path(file).stem for file in files if file.startswith(_STAGES) or file.endswith(_NEAR_COPIES)
    ]
    if "finish" in stages:
        return "finish"
    if stages:
        return "start" if stages[0] in ("opening", "earlier") else stages[0]
    return "commit" if any(file.endswith("graph.py") for file in files) else "other"


def _drop_capabilities() -> None:
    """Or root would write to a folder whatever its mode."""
    header, nothing = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    if ctypes.CDLL(None, use_errno=True).capset(header, nothing):
        raise OSError(ctypes.get_errno(), "capset failed")
