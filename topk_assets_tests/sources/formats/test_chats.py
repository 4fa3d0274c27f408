import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topk_assets.engine.errors import TopkError
from topk_assets.sources.formats import decoding
from topk_assets.sources.formats.chats import chat_text
from topk_assets_tests.helpers import build, kept
from topk_assets_tests.sources.files import encode, texts

NAMES = ["a.jsonl", "a.json", "a.parquet", "a.arrow"]
SAID = [["Who sat?", "The hen sat."], ["Hi."]]
JOINED = ["Who sat?\nThe hen sat.", "Hi."]


def rows(column, turn):
    return [{"topic": "farm life", column: [turn(text) for text in said]} for said in SAID]


def openai(text):
    return {"role": "user", "content": text}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("column", "turn"),
    [
        ("messages", openai),
        ("Conversations", lambda text: {"from": "human", "value": text}),
        ("messages", lambda text: openai([{"type": "image"}, {"type": "text", "text": text}])),
        ("conversation", str),
        ("talk", openai),
    ],
)
def test_a_chat_is_the_text_and_its_label_is_not(name, column, turn):
    content = encode(name, rows(column, turn))
    assert texts(name, content) == texts(name, content, column=column) == JOINED
    assert texts(name, content, column="topic") == ["farm life"] * 2


@pytest.mark.parametrize("name", NAMES)
def test_other_lists_are_read_only_if_they_are_named(name):
    content = encode(name, rows("lines", str))
    assert texts(name, content) == ["farm life"] * 2
    assert texts(name, content, column="lines") == JOINED


@pytest.mark.parametrize("name", NAMES)
def test_a_turn_may_say_nothing_but_may_not_hide_its_text(name):
    chats = [{"messages": [openai(None), openai("Hi.")]}, {"messages": []}, {"messages": None}]
    assert texts(name, encode(name, chats)) == ["Hi.", "", None]
    with pytest.raises(TopkError, match=r"(line|item|row) 1: .* 'role', 'body', but no text"):
        texts(name, encode(name, rows("messages", lambda text: {"role": "user", "body": text})))


LINES = st.sampled_from(["", "Hi.", "Zoë\nsat."])
TURNS = st.one_of(
    *[st.builds(openai, LINES)] * 3,
    st.fixed_dictionaries({"value": LINES}, optional={"content": st.none() | LINES, "text": LINES}),
    st.sampled_from([None, openai(None)]),
)


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet", "a.arrow"])
@settings(max_examples=40)
@given(st.lists(st.none() | st.lists(TURNS, max_size=3), max_size=12))
def test_chats_read_alike_by_the_block_and_one_by_one(name, chats):
    chats = [[openai("Who sat?")], *chats]
    content = encode(name, [{"messages": turns} for turns in chats])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "BLOCK_BYTES", 200)
        assert texts(name, content) == [c if c is None else chat_text("", c) for c in chats]


def test_indented_chats_in_a_row():
    content = "\n".join(json.dumps(row, indent=1) for row in rows("messages", openai))
    assert texts("a.json", content) == JOINED


def test_a_build_sees_an_edit_to_any_key_of_a_parquet_chat(tmp_path):
    source = tmp_path / "a.parquet"
    settings = {"source": str(source), "vocabulary": {"k": 9}, "val_frac": 0}
    for animal in ("hen", "dog"):
        turns = [openai("Who sat?"), openai(f"The {animal} sat.")]
        source.write_bytes(encode(source.name, [{"messages": turns, "topic": "farm"}] * 60))
        assert set(kept(build(tmp_path / "out", **settings))) == {f"Who sat?\nThe {animal} sat."}
