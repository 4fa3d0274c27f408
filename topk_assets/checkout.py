"""Defaults for Dagster's commands in an editable install, set at start-up by a `.pth` file.

`dagster asset materialize --select blocks512` reads its module and its logger from no project file,
and without DAGSTER_HOME its history is gone at exit. A wheel has no such file, so it leaves other
projects alone.
"""

import os
import sys

TYPE_CHECKING = False  # not from `typing`: every Python process imports this module
if TYPE_CHECKING:
    import filelock

_DEFAULT_OF = "DAGSTER_CLI_ASSET_MATERIALIZE_"  # and the name of one of the command's options
_OTHER_TARGETS = ("-m", "-f", "--module-name", "--python-file", "--package-name", "--autoload")
_TARGET_VARIABLES = ("MODULE_NAME", "PYTHON_FILE", "PACKAGE_NAME")
_CONFIG = "telemetry:\n  enabled: false\npython_logs:\n  python_log_level: INFO\n"
_OLD_LINE = "instance_class: {module: topk_assets.assets.history, class: QuickInstance}\n"


def set_defaults() -> None:
    programs = {os.path.basename(argument) for argument in sys.orig_argv[1:3]}
    if not programs & {"dagster", "dagster-webserver", "dagster-daemon", "dg", "topk"}:
        return
    if "materialize" in sys.orig_argv:
        _default_to_our_assets(sys.orig_argv[sys.orig_argv.index("materialize") :])
    checkout = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    ours = os.path.join(checkout, ".dagster")
    # If it cannot be written, Dagster says that it uses a temporary home.
    if os.environ.get("DAGSTER_HOME", ours) == ours and os.access(checkout, os.W_OK):
        make_home(ours)
        os.environ["DAGSTER_HOME"] = ours
    home = os.environ.get("DAGSTER_HOME", "")
    if "topk" not in programs and os.path.isabs(home) and os.access(home, os.W_OK):
        _set_up_once(home)  # `topk` takes the same lock when it needs the home


def _default_to_our_assets(arguments: list[str]) -> None:
    import warnings

    warnings.filterwarnings("ignore", "Function `asset_materialize_command` is superseded")
    is_given = any(argument.startswith(_OTHER_TARGETS) for argument in arguments)
    is_set = any(n.startswith("DAGSTER_") and n.endswith(_TARGET_VARIABLES) for n in os.environ)
    if is_given or is_set:
        return
    os.environ[f"{_DEFAULT_OF}MODULE_NAME"] = "topk_assets.definitions"
    if not any(argument.startswith(("-c", "--config")) for argument in arguments):
        os.environ.setdefault(f"{_DEFAULT_OF}CONFIG_JSON", '{"loggers": {"plain": {}}}')


def make_home(home: str) -> None:
    """With a dagster.yaml. One that release 2 wrote loses the line that names a class of ours."""
    os.makedirs(home, exist_ok=True)
    config, content = os.path.join(home, "dagster.yaml"), _CONFIG
    if os.path.exists(config):
        with open(config) as file:
            content = file.read()
        if _OLD_LINE not in content:
            return
    aside = f"{config}.{os.getpid()}"  # another first command must not read half of it
    with open(aside, "w") as file:
        file.write(content.replace(_OLD_LINE, ""))
    os.replace(aside, config)


def one_at_a_time(home: str) -> "filelock.BaseFileLock":
    """For making Dagster's databases. Two processes at once can break them for good."""
    import filelock

    return filelock.FileLock(os.path.join(home, ".topk-lock"))


def _set_up_once(home: str) -> None:
    done = os.path.join(home, ".topk-set-up")
    if os.path.exists(done):
        return
    import subprocess

    with one_at_a_time(home):
        # A process of its own, since Python is still starting. If it fails, then so will the
        # command, and with the reason.
        command = [sys.executable, "-c", "import dagster; dagster.DagsterInstance.get()"]
        if os.path.exists(done) or subprocess.run(command, capture_output=True).returncode == 0:
            open(done, "w").close()
