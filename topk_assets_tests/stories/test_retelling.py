"""Which replies are kept, and how batch files are read."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topk_assets.engine.errors import TopkError
from topk_assets.stories.retelling.batches import RequestId, read_replies, reply_line
from topk_assets.stories.retelling.requests import Reply, reply_in
from topk_assets.stories.retelling.verdicts import verdict_on
from topk_assets_tests.loopback_model import completion

STORY = (
    "Lily found a shiny pebble by the water. She put it in her box and ran home. "
    'Her mom smiled and said, "What a pretty pebble!" Lily kept it under her bed.'
)
GOOD = STORY.replace("shiny pebble", "nice rock").replace("pebble", "rock")
OTHER = (
    "Tom had a red ball. He took it to the park and threw it for his dog. "
    'The dog jumped, and dad said, "What a good dog!" Tom laughed a long time.'
)
FORMS = frozenset(f"{GOOD} {OTHER}".lower().replace(".", "").replace("!", " ").split())


@pytest.mark.parametrize(
    ("text", "finish", "verdict"),
    [
        (GOOD, "stop", "kept"),
        (f"\n{GOOD.replace(chr(34), '“', 1)}\r\n\nThe end.", "stop", "kept"),
        (GOOD, "length", "retell_cut_off"),
        (GOOD[:-9], "stop", "retell_cut_off"),
        ("", "stop", "retell_refusal"),
        ("I’m sorry, I can't do that.", "stop", "retell_refusal"),
        (GOOD, "content_filter", "retell_refusal"),
        (f"Here is the story:\n\n{GOOD}", "stop", "retell_preamble"),
        (f"Sure! {GOOD}", "stop", "retell_preamble"),
        (f"Lily and the Rock\n\n{GOOD}", "stop", "retell_preamble"),
        (f"{GOOD}\n\nI hope you like it!", "stop", "retell_preamble"),
        (GOOD + " She hid, hid, hid" + ", hid" * 15 + ".", "stop", "retell_loops"),
        (f"{GOOD} {GOOD}", "stop", "retell_loops"),
        ("Lily found a rock and ran home.", "stop", "retell_too_short"),
        (f"{GOOD} {OTHER}", "stop", "retell_too_long"),
        (OTHER, "stop", "retell_off_topic"),
        (re.sub("water|box|home|bed", "dog", GOOD), "stop", "retell_off_topic"),  # half its plot
    ],
)
def test_being_inside_the_vocabulary_is_not_enough(text, finish, verdict):
    assert verdict_on(STORY, Reply(text, finish), [], FORMS) == verdict


def test_a_short_loop_in_a_long_story_is_a_loop():
    story = f"{STORY} {OTHER}"
    for more, verdict in (
        (" She hid, hid.", "kept"),
        (" She" + " hid," * 9 + " ran.", "retell_loops"),
    ):
        assert verdict_on(story, Reply(f"{GOOD}{more} {OTHER}", "stop"), [], FORMS) == verdict


@pytest.mark.parametrize("finish", ["abort", "error", "model_length"])
def test_a_reply_that_the_server_gave_up_is_cut_off(finish):
    assert verdict_on(STORY, reply_in(completion(GOOD, finish)), [], FORMS) == "retell_cut_off"


@pytest.mark.parametrize("opening", ["Sorry was a word that Lily knew. ", "Here is a tale. "])
def test_what_the_story_itself_does_is_allowed(opening):
    refrain = " Run, run, run away." * 9
    reply = Reply(opening + GOOD + refrain, "stop")
    assert verdict_on(opening + STORY + refrain, reply, [], FORMS) == "kept"


IDS = st.builds(
    RequestId, st.just("0123456789abcdef"), st.integers(-(2**63), 2**63 - 1), st.integers(1, 20)
)
REPLIES = st.builds(
    Reply, st.text(), st.sampled_from(["stop", "length", "rejected"]), *[st.integers(0, 9)] * 2
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=3,
)


@settings(max_examples=50)
@given(st.lists(st.tuples(IDS, REPLIES), max_size=3))
def test_published_replies_read_back_as_they_were(tmp_path_factory, replies):
    path = tmp_path_factory.getbasetemp() / "replies.jsonl"
    path.write_text("".join(reply_line(*each) for each in replies))
    assert list(read_replies(path)) == replies


ANSWER = {"status_code": 200, "request_id": "r", "body": completion("Zoë\u2028ran.")}
# Lines in the shapes of vLLM and OpenAI, each with how it finishes. None is still due.
SHAPES = [
    ({"response": ANSWER, "error": None}, "stop"),
    ({"response": {"status_code": 400, "body": None}, "error": "too long"}, "rejected"),
    ({"response": {"status_code": 400, "body": {"error": {}}}, "error": None}, "rejected"),
    ({"response": {"status_code": 404, "body": None}, "error": {"error": {"code": 404}}}, None),
    ({"response": {"status_code": 500, "body": {"error": {}}}, "error": None}, None),
    ({"response": None, "error": {"code": "batch_expired"}}, None),
]


@settings(max_examples=60)
@given(
    st.lists(st.tuples(IDS, st.sampled_from(SHAPES)), max_size=4),
    st.sampled_from(["", "\ufeff", "\ufeff\r\n", "\n"]),
    st.sampled_from(["\n", "\r\n", "\n \n"]),
    st.booleans(),
)
def test_a_batch_reads_alike_however_it_was_saved(tmp_path_factory, lines, start, end, escaped):
    rows = [{"id": "b", "custom_id": str(id), **shape} for id, (shape, _) in lines]
    path = tmp_path_factory.getbasetemp() / "saved.jsonl"
    path.write_bytes((start + end.join(json.dumps(r, ensure_ascii=escaped) for r in rows)).encode())
    for (id, reply), (written, (_, finish)) in zip(read_replies(path), lines, strict=True):
        assert (id, getattr(reply, "finish", None)) == (written, finish)
        assert finish != "stop" or reply == Reply("Zoë\u2028ran.", "stop", 100, 10)


@settings(max_examples=200)
@given(st.data(), JSON)
def test_a_damaged_line_gives_a_reply_or_names_its_place(tmp_path_factory, data, value):
    line = holder = json.loads(reply_line(RequestId("0" * 16, 1, 1), Reply("A.", "stop")))
    while True:
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else [0]))
        if not isinstance(holder[key], dict | list) or data.draw(st.integers(0, 3)) == 0:
            break
        holder = holder[key]
    holder[key] = value
    path = tmp_path_factory.getbasetemp() / "damaged.jsonl"
    path.write_text(f"\n{json.dumps(line)}\n")
    try:
        [(_, reply)] = read_replies(path)
    except TopkError as error:
        assert "damaged.jsonl, line 2" in str(error)
    else:
        assert isinstance(reply, str) or isinstance(reply.text, str)
