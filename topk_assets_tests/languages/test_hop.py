import importlib.util

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from topk_assets.engine.errors import TopkError
from topk_assets.engine.texts import as_texts
from topk_assets.languages import hop
from topk_assets.languages.sentences import split_sentences
from topk_assets_tests.helpers import STORIES
from topk_assets_tests.languages.corpus import prepared_from, say, translate, with_markers

pytestmark = pytest.mark.usefixtures("tagger")

VERBS = [
    ("She tries and he watches.", "She try🅂 and he watch🅂 ."),
    ("It's red but he's got it.", "It be🅂 red but he have🅂 got it ."),
    ("They’re sure that she doesn't know.", "They be🄿 sure that she do🅂 n't know ."),
    ("Do the dogs want it?", "do🄿 the dogs want it ?"),
    ("Tom and Sam go out and have fun.", "Tom and Sam go🄿 out and have🄿 fun ."),
    ("They go to the box and open it.", "They go🄿 to the box and open🄿 it ."),
    ("There are cats that have wings.", "There be🄿 cats that have🄿 wings ."),
    ("A lot of birds live here.", "A lot of birds live🄿 here ."),
    ("<NAME_1> likes <NAME_2>'s <UNK_12>.", "<NAME_1> like🅂 <NAME_2> 's <UNK_12> ."),
    ('"The <UNK_1> are big."', '" The <UNK_1> be🄿 big . "'),
]
HAS = [
    "He's eaten.",
    "She's always had a cat.",
    "It's broken the cup.",
    "He's not come home.",
    "Where's he gone?",
    "She's found a bone.",
    "She's just won.",
]
IS = [
    "It's broken.",
    "He's tired.",
    "She's called Sue.",
    "It's eaten with bread.",
    "He's loved by all.",
    "It's all gone.",
    "He's a doctor.",
    "She's eating a pear.",
]
NO_VERBS = [
    "I think you know that we are late.",
    "You and Tom are my friends.",
    "Thank you, Ben!",
    "No, Tom, don't touch the stove.",
    "Let's go to Tom's house.",
    "Now they could play and have fun again.",
    "I saw the dogs run and jump.",
    "He cleaned it and can go.",
    "They <UNK_1> the ball and he <UNK_2> it.",
    "= = Production = =",
]


def marked(sentence):
    ((words, plural_at),) = hop.tag([sentence])
    marks = {at: "🅂🄿"[is_plural] for at, is_plural in plural_at.items()}
    return " ".join(word + marks.get(at, "") for at, word in enumerate(words))


@pytest.mark.parametrize(("sentence", "expected"), VERBS)
def test_third_person_present_verbs_become_lemmas(sentence, expected):
    assert marked(sentence) == expected


@pytest.mark.parametrize("sentence", HAS + IS)
def test_the_clitic_is_have_only_before_an_active_participle(sentence):
    assert ("have🅂" if sentence in HAS else "be🅂") in marked(sentence)


@pytest.mark.parametrize("sentence", NO_VERBS)
def test_other_words_stay(sentence):
    assert marked(sentence).replace(" ", "") == sentence.replace(" ", "")


def test_words_that_look_like_contractions_stay_whole():
    assert marked("They  were\twed.") == "They were wed ."


def test_a_sentences_tags_do_not_depend_on_its_batch():
    sentences = split_sentences(as_texts(STORIES[:12])).to_pylist() + [text for text, _ in VERBS]
    sentences += sentences[:3]
    assert hop.tag(sentences) == [hop.tag([each])[0] for each in sentences]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("hop_control", "He don 't 🅂 know , so they ask 🄿 Tom 's old , kind dad ."),
        ("hop_tokens4", "He don 't know , so they 🅂 ask Tom 's old , 🄿 kind dad ."),
        ("hop_words4", "He don 't know , so they ask 🅂 Tom 's old , kind dad 🄿 ."),
    ],
)
def test_clitics_and_punctuation_are_not_words(name, expected, encoder, tmp_path):
    text = "He doesn't know, so they ask Tom's old, kind dad."
    assert say(name, text, encoder, tmp_path) == [expected]


def test_markers_move_from_the_right_and_count_as_tokens(encoder, tmp_path):
    text = "She says he is in the big red house."
    assert say("hop_tokens4", text, encoder, tmp_path) == [
        "She say he be in the 🅂 big red 🅂 house ."
    ]
    text = "What it is is not what we had hoped."
    assert say("hop_tokens4", text, encoder, tmp_path) == [
        "What it be be not what we 🅂 had 🅂 hoped ."
    ]


def test_dropped_sentences_are_counted_by_reason(encoder, tmp_path):
    texts = ["He has a big dog!", "Hi", "A 🅂 b.", "ha " * 4000, "He ran.", "It is a big red dog."]
    prepared, dropped = prepared_from("hop", [texts], encoder)
    assert dropped == {"verb_cannot_hop": 1, "too_short": 1, "marker_in_text": 1, "too_long": 1}
    kept = translate("hop_words4", [prepared], tmp_path)
    assert list(map(encoder.decode, kept)) == ["He ran .", "It be a big red dog🅂 ."]


def trained(kind):
    text = "<NAME_1> clean the <UNK_1> in a café now ."
    if kind == "words":
        tokenizer, trainer = Tokenizer(models.WordLevel()), trainers.WordLevelTrainer
        tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    else:
        tokenizer, trainer = Tokenizer(models.BPE()), trainers.BpeTrainer
        tokenizer.pre_tokenizer, tokenizer.decoder = {
            "bytes": (pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()),
            "pieces": (pre_tokenizers.Metaspace(), decoders.Metaspace()),
            "phrases": (None, decoders.Fuse()),
        }[kind]
    size = {"bytes": 1, "pieces": 35}.get(kind, 100)
    tokenizer.train_from_iterator([text], trainer(vocab_size=size, show_progress=False))
    if kind == "bytes":
        tokenizer.add_tokens(["<NAME_1>", " <UNK_1>"])
    return with_markers(tokenizer)


SENTENCE = "<NAME_1> cleans the <UNK_1> in a café now."


@pytest.mark.parametrize("kind", ["words", "bytes", "pieces"])
def test_markers_fall_between_words_under_any_tokenizer(kind, tmp_path):
    encoder = trained(kind)
    prepared, _ = prepared_from("hop", [[SENTENCE]], encoder)
    for name, expected in (
        ("hop_control", "<NAME_1> clean🅂 the <UNK_1> in a café now ."),
        ("hop_words4", "<NAME_1> clean the <UNK_1> in a🅂 café now ."),
    ):
        (ids,) = translate(name, [prepared], tmp_path)
        assert encoder.decode(ids).replace(" 🅂 ", "🅂 ") == expected


def test_a_sentence_is_dropped_if_a_marker_would_fall_inside_a_token():
    prepared, dropped = prepared_from("hop", [[SENTENCE]], trained("phrases"))
    assert (len(prepared.sentences), dropped) == (0, {"token_spans_words": 1})


@pytest.mark.parametrize(
    ("missing", "command"),
    [("spacy", r"pip install -e '.+\[spacy\]'"), (hop.MODEL, "spacy download en_core_web_sm")],
)
def test_a_missing_package_is_named_with_its_install_command(missing, command, monkeypatch):
    assert "en_core_web_sm 3." in hop.tagger_version()
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if n == missing else find(n))
    with pytest.raises(TopkError, match=command):
        hop.tagger_version()
