"""Defaults for Dagster's commands in an editable install, set at start-up by a `.pth` file.

`dagster asset materialize` reads its module from no project file, and without DAGSTER_HOME its
history is gone at exit. A wheel has no such file, so it leaves other projects alone.
"""

import os
import sys

TYPE_CHECKING = False  # not from `typing`: every Python process imports this module
if TYPE_CHECKING:
    import filelock

_MODULE_VARIABLE = "DAGSTER_CLI_ASSET_MATERIALIZE_MODULE_NAME"
_OTHER_TARGETS = ("-m", "-f", "--module-name", "--python-file", "--package-name", "--autoload")
_TARGET_VARIABLES = ("MODULE_NAME", "PYTHON_FILE", "PACKAGE_NAME")
QUICK_INSTANCE = "instance_class: {module: topk_assets.assets.history, class: QuickInstance}"
_CONFIG = (
    f"telemetry:\n  enabled: false\npython_logs:\n  python_log_level: INFO\n{QUICK_INSTANCE}\n"
)


def set_defaults() -> None:
    programs = {os.path.basename(argument) for argument in sys.orig_argv[1:3]}
    if not programs & {"dagster", "dagster-webserver", "dagster-daemon", "dg", "topk"}:
        return
    if "materialize" in sys.orig_argv and not _names_a_target():
        os.environ.setdefault(_MODULE_VARIABLE, "topk_assets.definitions")
    if "materialize" in sys.orig_argv:
        import warnings  # here, since every Python process imports this module

        warnings.filterwarnings("ignore", "Function `asset_materialize_command` is superseded")
    if "DAGSTER_HOME" not in os.environ:
        checkout = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
        if os.access(checkout, os.W_OK):  # if not, Dagster says that it uses a temporary home
            os.environ["DAGSTER_HOME"] = _make_home(os.path.join(checkout, ".dagster"))
    home = os.environ.get("DAGSTER_HOME", "")
    if "topk" not in programs and os.path.isabs(home) and os.access(home, os.W_OK):
        _set_up_once(home)  # `topk` takes the same lock when it needs the home


def _set_up_once(home: str) -> None:
    """Let one process make Dagster's databases. Two at once can break them for good."""
    done = os.path.join(home, ".topk-set-up")
    if os.path.exists(done):
        return
    import subprocess

    with one_at_a_time(home):
        # A process of its own, since Python may still be starting. If it fails, then so will the
        # command, and with the reason.
        command = [sys.executable, "-c", "import dagster; dagster.DagsterInstance.get()"]
        if os.path.exists(done) or subprocess.run(command, capture_output=True).returncode == 0:
            open(done, "w").close()


def one_at_a_time(home: str) -> "filelock.BaseFileLock":
    import filelock

    return filelock.FileLock(os.path.join(home, ".topk-lock"))


def _names_a_target() -> bool:
    arguments = sys.orig_argv[sys.orig_argv.index("materialize") :]
    return any(argument.startswith(_OTHER_TARGETS) for argument in arguments) or any(
        name.startswith("DAGSTER_") and name.endswith(_TARGET_VARIABLES) for name in os.environ
    )


def _make_home(home: str) -> str:
    os.makedirs(home, exist_ok=True)
    config = os.path.join(home, "dagster.yaml")
    if not os.path.exists(config):
        with open(aside := f"{config}.{os.getpid()}", "w") as file:
            file.write(_CONFIG)
        os.replace(aside, config)  # another first command must not read half of it
    return home
