"""What a person sees of `topk` and of Dagster's command."""

import os
import pty
import re
import signal
import subprocess
import sys

import dagster as dg
import pytest

from topk_assets.engine.progress import INTERRUPTED
from topk_assets_tests.helpers import (
    build,
    kept,
    read_json,
    run,
    wait_for,
    write_jsonl,
    write_recipe,
)

DAGSTER = ("dagster", "asset", "materialize", "--select")
PLAIN = ("--config-json", '{"loggers": {"plain": {}}}')
COMMANDS = [("topk", "build", "topk.yaml"), (*DAGSTER, "blocks128")]


def own_lines(stderr):
    """Without Dagster's notice about `dg`, which only a checkout can switch off."""
    return re.sub(r".*SupersessionWarning.*\n.*\n", "", stderr).splitlines()


@pytest.mark.parametrize("word", ["color", "colour"])
def test_the_summary_gives_the_share_of_placeholders(tmp_path, capsys, word):
    plain = "The dog saw the ball. The dog liked the color of the ball."
    source = write_jsonl(tmp_path / "a.jsonl", [plain, f"The zebra saw the {word}."] * 40)
    (tmp_path / "words.txt").write_text("the\ndog\nsee\nsaw\nball\nlike\ncolor\nof\n")
    settings = {
        "source": source,
        "val_frac": 0,
        "vocabulary": {"lexicon": str(tmp_path / "words.txt")},
    }
    text = " ".join(kept(build(tmp_path / "out", **settings)))
    assert (text.count("<UNK_"), len(text.split())) == (40, 720)
    assert "720, of which 5.6% are placeholders" in capsys.readouterr().out


def test_warnings_close_the_summary_once_even_when_nothing_is_rebuilt(tmp_path, capsys):
    for _ in range(2):
        out = build(tmp_path / "out", val_frac=0.02, blocks={"num_shards": 50})
        printed = capsys.readouterr()
        few, lost = printed.out.splitlines()[-2:]
        dropped = read_json(out / "blocks128/meta.json")["splits"]["train"]["blocks_dropped"]
        assert re.match(r"Warning: .* validation block.*Raise val_frac", few)
        assert lost.startswith(f"Warning: blocks128 leaves out {dropped} train block(s)")
        assert (printed.out + printed.err).count("Warning") == 2


@pytest.mark.slow
def test_the_sample_is_a_few_plain_lines_and_the_run_log_has_them(project):
    result = run(*DAGSTER, "blocks512")
    lines = own_lines(result.stderr)
    assert result.returncode == 0 and "Warning" not in result.stdout
    stages = ["source:", "lexicon:", "stories:", "tokenizer:", "encoded", "encoded"]
    assert [line.split()[0] for line in lines if not line.endswith(("so far", "left"))] == stages
    with dg.DagsterInstance.get() as instance:
        logged = {e.user_message for e in instance.all_logs(instance.get_runs()[-1].run_id)}
    assert set(lines) <= logged


@pytest.mark.slow
def test_a_mistake_in_a_recipe_comes_first(project):
    write_recipe("topk.yaml", "out", shard_sise=5)
    result = run(*DAGSTER, "blocks128")
    assert result.returncode == 1 and own_lines(result.stderr)[0].startswith("Error: ")
    assert "shard_sise" in result.stderr and "Traceback" not in result.stderr


@pytest.mark.slow
def test_a_code_location_reports_the_mistake_with_no_wrapper_or_cause(project):
    from dagster._core.types.loadable_target_origin import LoadableTargetOrigin
    from dagster._grpc.server import GrpcServerProcess

    write_recipe("topk.yaml", "out", shard_sise=5)
    target = LoadableTargetOrigin(
        executable_path=sys.executable, module_name="topk_assets.definitions"
    )
    with GrpcServerProcess(None, loadable_target_origin=target, wait_on_exit=True) as server:
        error = dg.deserialize_value(server.create_client().list_repositories())
    assert "shard_sise" in error.message and not (error.cause or error.context)


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_a_failed_build_ends_with_its_message_and_no_stack_trace(project, command):
    write_recipe("topk.yaml", "out", blocks={"num_shards": 500})
    result = run(*command)
    assert result.returncode == 1 and result.stderr.count("too few for 500 shards") == 1
    assert "too few" in own_lines(result.stderr)[-2] and 'File "' not in result.stderr


@pytest.mark.slow
def test_a_bug_keeps_its_stack_trace(project):
    (project / "broken.py").write_text(
        "from topk_assets.definitions import defs\n"
        "from topk_assets.assets.lexicon import LexiconStep\n"
        "LexiconStep.make = lambda *_: 1 / 0\n"
    )
    result = run(
        "dagster", "asset", "materialize", "-f", "broken.py", *PLAIN, "--select", "blocks512"
    )
    assert result.returncode == 1 and result.stderr.count("ZeroDivisionError") == 1
    assert 'broken.py", line 3' in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_ctrl_c_is_one_line(project, command):
    write_recipe("topk.yaml", "out", shard_size=1)
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    wait_for((project / "out/.topk/manifests/stories-00001.json").exists)
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    lines = process.communicate(timeout=60)[1].splitlines()
    # With Dagster's command, the processes that copy its output are interrupted too.
    assert lines[-1] == INTERRUPTED and not any("topk_assets/" in line for line in lines)
    assert lines.count(INTERRUPTED) == 1
    assert process.returncode == (130 if command[0] == "topk" else 1)


def test_a_terminal_gets_a_bar_instead_of_lines_and_names_stay_text(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    code = """
import logging, time
from topk_assets.engine import progress
from topk_assets.engine import progress as terminal
terminal.show_log()
progress.SECONDS_UNSHOWN = progress.SECONDS_A_LINE = 0
with progress.Progress("reading [red]", 10, "rows", done=5):
    while not terminal.show_log()._bars:
        time.sleep(0.01)
    logging.getLogger("topk_assets").warning("[bold]a.txt")
"""
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb", 0) as screen, os.fdopen(theirs, "wb") as terminal:
        subprocess.run([sys.executable, "-c", code], stderr=terminal, check=True, timeout=60)
        shown = screen.read(1 << 16).decode()
    assert "reading [red] " in shown and "━" in shown and "5 of 10 rows" in shown
    assert "Warning: [bold]a.txt" in shown and "reading [red]:" not in shown
