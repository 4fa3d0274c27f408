"""The public class, and the names that it and a recipe take."""

import inspect
import json
import shutil
import sys

import numpy as np
import pytest
from huggingface_hub import constants

from topk_assets import Tokenizer, TopkError
from topk_assets.assets.run import build_recipe
from topk_assets.engine import hub_client
from topk_assets.recipe import TokenizerSpec
from topk_assets.tokens.files import TokenizerFiles
from topk_assets_tests.helpers import read_json, recipe_for, run

BYTES = Tokenizer("bytes")


def spec(settings):
    return TokenizerSpec.from_settings(settings, origin="It")


def test_it_has_every_method_of_the_script_with_the_same_arguments(wrapper, built):
    def arguments(method):
        return [(each.name, each.default) for each in inspect.signature(method).parameters.values()]

    theirs = wrapper(built("rustbpe") / "tokenizer")
    for name in ["__init__", *(name for name in dir(theirs) if name[0] != "_")]:
        mine, its = getattr(BYTES, name), getattr(theirs, name)
        assert not callable(its) or arguments(mine) == arguments(its)


def test_importing_it_loads_nothing_heavy():
    code = (
        "import sys, topk_assets; topk_assets.Tokenizer('bytes').encode('a'); print(*sys.modules)"
    )
    loaded = set(run(sys.executable, "-c", code).stdout.split())
    assert "tokenizers" in loaded and not loaded & {"dagster", "numba", "transformers", "tiktoken"}


def test_a_batch_stays_aligned(caplog):
    batch = ["a", None, "\ud800", "b"]
    assert BYTES.encode_batch(batch, skip_errors=True) == [[256, 97], [], [], [256, 98]]
    assert "Row 1" in caplog.text and "Row 2" in caplog.text
    with pytest.raises(TopkError, match="Text 1 is NoneType"):
        BYTES.encode_batch(batch)
    assert BYTES.encode_batch([]) == []


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("encode", [None]),
        ("encode_batch", ["abc"]),
        ("encode_batch", ["abc", True, False, True]),
        ("encode_large_text", ["a", True, False, 0]),
        ("iter_encode_chunks", ["a", True, False, 9, 0]),
        ("decode", ["12"]),
        ("decode_batch", [[1, 2]]),
        ("encode_special_id", ["<|user_start|>"]),
    ],
)
def test_a_wrong_argument_is_refused(method, arguments):
    with pytest.raises(TopkError) as error:
        getattr(BYTES, method)(*arguments)
    assert isinstance(error.value, ValueError)


def test_decode_takes_labels():
    labels = np.array([[256, 104, -100, 105, 999]])
    assert BYTES.decode_batch(labels) == ["hi"]
    assert BYTES.decode_batch(labels, skip_special_tokens=False) == ["<|endoftext|>hi"]


def test_a_config_accepts_only_its_own_tokenizer(built, tmp_path, caplog):
    folder, config = built("rustbpe") / "tokenizer", tmp_path / "config.json"
    Tokenizer(folder).save_config(config)
    for same in (
        folder,
        folder / "tokenizer.json",
        shutil.copy(folder / "tokenizer.pkl", tmp_path),
    ):
        assert Tokenizer.from_config(same, config).vocab_size == read_json(config)["vocab_size"]

    model = read_json(folder / "tokenizer.json")
    vocab = model["model"]["vocab"]
    vocab["a"], vocab["b"] = vocab["b"], vocab["a"]
    (other := tmp_path / "other.json").write_text(json.dumps(model))
    with pytest.raises(TopkError, match=r"mismatch in sha256\."):
        Tokenizer.from_config(other, config)

    config.write_text(json.dumps({k: v for k, v in read_json(config).items() if k != "sha256"}))
    assert Tokenizer.from_config(folder, config) and "only the size and ids" in caplog.text
    config.write_text("{}")
    for path, told in {config: "needs vocab_size", tmp_path / "gone.json": "No such file"}.items():
        with pytest.raises(TopkError, match=told):
            Tokenizer.from_config(folder, path)


@pytest.mark.parametrize(
    ("settings", "shown"),
    [
        ({}, {"kind": "bpe", "vocab_size": 4096}),
        ("word", {"kind": "word"}),
        ({"path": "rustbpe", "vocab_size": 900}, {"kind": "rustbpe", "vocab_size": 900}),
        ("tiktoken:gpt2", {"kind": "tiktoken", "path": "tiktoken:gpt2"}),
        ("a/b.model", {"kind": "sentencepiece", "path": "a/b.model"}),
        ("ada/words", {"kind": "huggingface", "path": "ada/words"}),
    ],
)
def test_the_kind_is_inferred(settings, shown):
    assert spec(settings).model_dump(exclude_none=True) == shown and spec(shown) == spec(settings)


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"path": "bytes", "vocab_size": 9}, "takes no `vocab_size`"),
        ("sentencepiece", "needs a `path`"),
        ({"kind": "word", "path": "a.json"}, "for a given tokenizer"),
        ({"kind": "words"}, "Did you mean `word`"),
    ],
)
def test_settings_that_do_not_fit_are_refused(settings, told):
    with pytest.raises(TopkError, match=told):
        spec(settings)


def test_a_missing_or_wrong_model_is_an_error(project, hub):
    for name in ("junk.model", "junk.json"):
        (project / name).write_bytes(b"\xff junk")
    (project / "empty.model").touch()
    for name, told in {
        "gone.model": "No such file",
        "home/gone": "No such file",
        "home": "tokenizer.json: No such file",
        "junk.model": "not a SentencePiece model",
        "empty.model": "not a SentencePiece model",
        "junk.json": "Cannot read the tokenizer junk.json",
        "bpe": "A build trains `bpe`",
    }.items():
        with pytest.raises(TopkError, match=told):
            Tokenizer(name)
    assert not hub.requests()


@pytest.mark.parametrize(("kind", "extra"), [("rustbpe", "tiktoken"), ("sentencepiece",) * 2])
def test_a_missing_extra_is_an_error(built, monkeypatch, kind, extra):
    folder = built(kind) / "tokenizer"
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(TopkError, match=f"needs the `{extra}` extra"):
        TokenizerFiles.given(spec("rustbpe" if kind == "rustbpe" else str(folder)))


def test_a_hub_tokenizer_is_pinned_to_a_commit(hub, built, project, monkeypatch):
    def push(kind):
        files = {path.name: path.read_bytes() for path in (built(kind) / "tokenizer").iterdir()}
        hub.commit("ada/words", files, kind="model")
        return hub.repo("ada/words", "model").head

    first, second = push("huggingface"), push("bytes")
    assert Tokenizer("ada/words").vocab_size == 257
    assert TokenizerFiles.given(spec("ada/words")).commit == second
    pinned = TokenizerFiles.given(spec({"path": "ada/words", "revision": first}))
    assert pinned == TokenizerFiles.read(built("huggingface") / "tokenizer")
    assert not hub.requests("/resolve/main")

    hub.commit("ada/weights", {"model.bin": b"0"}, kind="model")
    monkeypatch.setattr(hub_client, "RETRY_WAITS", (0,))
    hub.inject("ada/words", status=503)
    assert Tokenizer("ada/words").vocab_size == 257
    hub.inject("ada/busy", status=503, times=2)
    for name, told in {
        "ada/gone": "does not exist",
        "ada/words@nope": "no such revision",
        "ada/weights": "has no tokenizer.json",
        "ada/busy": "HTTP 503",
    }.items():
        with pytest.raises(TopkError, match=told):
            Tokenizer(name)

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert Tokenizer(f"ada/words@{first}").bos_id == 2
    with pytest.raises(TopkError, match="offline mode"):
        Tokenizer("ada/weights")


def test_publishing_another_kind_replaces_the_model_files(hub, built, project, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.add_token("ada"))
    pieces = built("sentencepiece") / "tokenizer"
    for tokenizer, usage in {"rustbpe": "AutoTokenizer", str(pieces): "import Tokenizer"}.items():
        build_recipe(recipe_for(project / "out", tokenizer=tokenizer, hub={}), upload=True)
        files = hub.repo("ada/tiny-tokenizer", "model").files
        assert usage in files["README.md"].decode()
    assert "tokenizer.model" in files and not {"tokenizer.json", "tokenizer.pkl"} & set(files)
    assert Tokenizer("ada/tiny-tokenizer").encode("A dog") == Tokenizer(pieces).encode("A dog")
