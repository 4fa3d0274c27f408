import re
import sys

from topk_assets.cli.flags import apply_flags
from topk_assets.recipe import TINYSTORIES, load_recipe
from topk_assets_tests.helpers import SAMPLE, build, read_json, run, write_recipe


def test_help_imports_nothing_heavy():
    code = "import sys, topk_assets.cli; print(*sys.modules)"
    loaded = set(run(sys.executable, "-c", code).stdout.split())
    assert "typer" in loaded and not loaded & {"dagster", "numba", "pyarrow", "numpy"}


def test_init_writes_the_full_build_and_never_overwrites(project):
    assert run("topk", "init").returncode == 0
    assert load_recipe("topk.yaml").source[0].path == TINYSTORIES
    (project / "topk.yaml").write_text("mine")
    assert "already exists" in run("topk", "init").stderr
    assert (project / "topk.yaml").read_text() == "mine"


def test_build_takes_every_flag_of_the_script(project, shared):
    source = (shared / "reference" / "build_topk_dataset.py").read_text()
    flags = set(re.findall(r'add_argument\("(--[\w-]+)', source))
    assert len(flags) == 20
    assert flags <= set(re.findall(r"--[\w-]+", run("topk", "build", "--help").stdout))


def test_flags_override_the_recipe(project):
    recipe = write_recipe("r.yaml", "out", vocabulary={"k": 280, "max_unk": 5})
    flags = ["--max-unk", 0, "--seq-len", 32, "--seq-len", 64, "--out", "other", "--no-control"]
    assert run("topk", "build", recipe, *flags).returncode == 0
    for length in (32, 64):
        meta = read_json(project / f"other/blocks{length}/meta.json")
        assert (meta["k"], meta["filter"]["max_unk"]) == (280, 0)


def test_a_given_lexicon_and_the_default_folder(project):
    lexicon = build(project / "first", vocabulary={"k": 320}) / "lexicon.json"
    result = run("topk", "build", "--source", SAMPLE, "--lexicon", lexicon, "--num-shards", 2)
    assert "320 lemmas" in result.stdout
    assert (project / "out/tinystories-top300/lexicon.json").read_text() == lexicon.read_text()
    for file in ("stats.json", "blocks512/meta.json"):
        assert read_json(project / "out/tinystories-top300" / file)["k"] == 320


def test_another_trained_kind_keeps_the_recipes_size():
    settings = {"tokenizer": {"vocab_size": 900}}
    apply_flags(settings, {"tokenizer": "word"}, {"tokenizer": "tokenizer.path"})
    assert settings == {"tokenizer": {"kind": "word", "vocab_size": 900}}


def test_mistakes_have_no_traceback_and_no_fallback(project, hub):
    for flags in (["--source", "org/missing"], ["--k", "-1"], ["absent.yaml"]):
        result = run("topk", "build", *flags)
        assert result.returncode == 1 and "Error: " in result.stderr
        assert "Traceback" not in result.stderr and not (project / "out").exists()


def test_verify_names_what_differs(project):
    out = build(project / "out")
    assert run("topk", "verify", out).returncode == 0
    (out / "blocks128/meta.json").write_text("{}")
    for folder in (out, out / "blocks128"):
        result = run("topk", "verify", folder)
        assert result.returncode == 1 and "blocks128/meta.json has 2 bytes" in result.stdout
    assert "no manifests" in run("topk", "verify", project).stderr
