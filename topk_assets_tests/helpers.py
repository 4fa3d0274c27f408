"""Small builds from the packaged sample."""

import hashlib
import json
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import yaml

from topk_assets.assets import steps
from topk_assets.assets.run import build_recipe, open_build
from topk_assets.engine.errors import TopkError
from topk_assets.recipe import SAMPLE_FOLDER, Recipe

SAMPLE = SAMPLE_FOLDER / "stories.jsonl"
STORIES = [json.loads(line)["text"] for line in SAMPLE.read_text("utf-8").splitlines()]


def settings_for(out, **changes):
    settings = {
        "name": "tiny",
        "source": str(SAMPLE),
        "vocabulary": {},
        "blocks": {"seq_len": 128, "num_shards": 2},
        "val_frac": 0.1,
        "shard_size": 50,
        "workers": 1,
        "out": str(out),
    }
    for key, value in changes.items():
        merge = isinstance(value, dict) and isinstance(settings.get(key), dict)
        settings[key] = settings[key] | value if merge else value
    return {key: value for key, value in settings.items() if value is not None}


def recipe_for(out, **changes):
    return Recipe.from_settings(settings_for(out, **changes), origin="test")


def write_recipe(path, out, **changes):
    Path(path).write_text(yaml.safe_dump(settings_for(out, **changes)))
    return str(path)


def build(out, **changes):
    build_recipe(recipe_for(out, **changes))
    return out


def failure(out, **changes):
    """The message of a build that must fail."""
    with pytest.raises(TopkError) as error:
        build_recipe(recipe_for(out, **changes))
    return str(error.value)


def kept(out, split="*", column="text"):
    files = sorted(out.glob(f"data/{split}-*.parquet"))
    return [value for file in files for value in pq.read_table(file)[column].to_pylist()]


def write_jsonl(path, texts):
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return str(path)


def read_json(path):
    return json.loads(path.read_text())


def _files(folder):
    """All but the cache, which holds as much of a source as any earlier build needed."""
    files = {p.relative_to(folder).as_posix(): p for p in folder.rglob("*") if p.is_file()}
    return {name: path for name, path in files.items() if not name.startswith(".topk/cache/")}


def digests(folder):
    return {name: hashlib.sha256(p.read_bytes()).hexdigest() for name, p in _files(folder).items()}


def stamps(folder):
    """Changes for a file when it is written again, even with the same bytes."""
    files = {name: p.stat() for name, p in _files(folder).items() if not name.startswith(".")}
    return {name: (stat.st_ino, stat.st_mtime_ns) for name, stat in files.items()}


def rewritten(before, folder):
    return {name for name, stamp in stamps(folder).items() if before.get(name) != stamp}


def run(*command, **options):
    command = [str(part) for part in command]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def on_small_disk(size, script):
    """Run it with a tmpfs at ./disk, which only its commands see."""
    Path("disk").mkdir()
    in_namespace = "unshare", "--map-root-user", "--mount", "sh", "-c"
    mount = f"mount -t tmpfs -o size={size} tmpfs disk"
    if not shutil.which("unshare") or run(*in_namespace, mount).returncode:
        pytest.skip("needs `unshare`, to mount a tmpfs")
    result = run(*in_namespace, f"{mount} && {script}")
    assert result.returncode == 0, result.stderr
    return result


def wait_for(condition, seconds=180, pause=0.005):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return result


@contextmanager
def opened(out, **changes):
    """A build and its steps by name, without Dagster. Nothing is built yet."""
    recipe = recipe_for(out, **changes)
    with open_build(recipe, steps(recipe)) as build:
        yield build, {step.key: step for step in build.steps}
