"""Release 2 read a chat's label, and left a backslash-n. Its runs go on as they began."""

import json

import pytest

from topk_assets import Tokenizer
from topk_assets.engine.manifest import fingerprint
from topk_assets.loader import StreamLoader

BYTES = Tokenizer("bytes")


def as_release_2_saved(state):
    old = {key: value for key, value in state.items() if key not in ("reads_chats", "checksum")}
    return old | ({"checksum": fingerprint(old)} if "checksum" in state else {})


@pytest.mark.parametrize("more", [{}, {"share_work": True, "total_tokens": 320}])
def test_a_state_keeps_the_reading_that_it_began_with(tmp_path, more):
    row = {"messages": [{"role": "user", "content": r"new\nchat"}], "topic": r"old\ntag"}
    (source := tmp_path / "a.jsonl").write_text(f"{json.dumps(row)}\n" * 40)

    def loader(state=None):
        options = {"seq_len": 32, "batch_size": 1, "val_frac": 0, "clean": {"markup": True}}
        made = StreamLoader(source, BYTES, **options, **more)
        if state:
            made.load_state_dict(state)
        return made

    def next_text(made):
        return BYTES.decode(next(iter(made))["input_ids"][0])

    new, old = loader(), loader(as_release_2_saved(loader().state_dict()))
    for run, text in ((new, "new\nchat"), (old, r"old\ntag")):
        assert text in next_text(run) and text in next_text(loader(run.state_dict()))
