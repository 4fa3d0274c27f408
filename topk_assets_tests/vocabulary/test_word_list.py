"""Word lists in the layouts in which they are published."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topk_assets import Lexicon, TopkError, check
from topk_assets.recipe import VocabularySpec
from topk_assets.vocabulary.careful.choose import choose_lexicon
from topk_assets.vocabulary.dictionary import word_set
from topk_assets.vocabulary.word_list import read_word_list
from topk_assets_tests.mutations import damaged, read_or_refused
from topk_assets_tests.vocabulary.lexicons import census_of


@pytest.fixture
def read(tmp_path):
    def read(content, column=None):
        path = tmp_path / "words.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_word_list(str(path), column)

    return read


@pytest.mark.parametrize(
    "content",
    [
        "go\nred\nHen\nhen\n",
        b'\xef\xbb\xbf# Basic words\r\n"go", red;\then # a bird\r\n\r\n',
        "go\rred\rhen".encode("utf-16"),
        "go red hen",
        "Word\ngo\nred\nhen",
        "Farm Animals\n\n1. go\n2. red\n3. hen",
        "Week 1\n- go\n- red\nAnimals:\n- hen",
        "headword,pos\ngo,verb\nred,adjective\nhen,noun",
        "go,verb\nred,adjective\nhen,noun",
        "go verb\nred adjective\nhen noun",
        "go 900\nred 41\nhen 7",
        "My own words\n1 go 900\n2 red 41\n3 hen 7",
        "Our list, spring term\n;;\n#;LEMMA;Share\n1;go;0,5\n;;\n2;red;0,3\n3;hen;0,1",
        "Place\tToken\tUses\n1\tgo\t900\n2\tred\t41\n3\then\t7",
        'Word,Definition\ngo,"to move, or\nto leave"\nred,a color, as of blood\nhen',
        "go - to move from a place\nred - the color of blood\nhen - a bird that lays eggs",
        "| Word | Level |\n|---|---|\n| go | A1 |\n| red | A1 |\n| hen | B2 |",
        "word,16,17\ngo,0.2,0.3\nred,0.0,0.1\nhen (animal),0.1,0.1",
        "The Big 3™\ngo1 modal v. A1, n. B1\nred adj./adv., number A2\nhen (bird, f.) n. B2",
        "go v. A1     red adj., n. A1\n© A Press 1 / 2\nhen /hen/ n. B2",
        "VERBS - 1 word\ngo,\nOTHERS - 2 words\nred, hen.",
        "| # | Word | Deutsch |\n| 1 | go | gehen |\n| 2 | red | rot |\n| 3 | hen | Henne |",
        "go!\nred*/hen\ncenti-",
    ],
)
def test_every_layout_gives_the_same_words(read, content):
    assert read(content).words == ("go", "hen", "red")


@pytest.mark.parametrize(
    "content",
    [
        "## Families\n\na,an\ngo,goes,went,gone\nhen,hens\nred\nword,words,worded",
        "a, an, go, goes,\nwent, gone, hen, hens,\nred, word, words, worded",
        "a an go goes went\tgone hen hens\nred word words worded",
    ],
)
def test_several_words_a_line_are_all_read(read, content):
    assert " ".join(read(content).words) == "a an go goes gone hen hens red went word worded words"


def test_a_row_of_common_words_is_no_header(read):
    listed = read("the, of, and, word\ngo, red, hen, up\nwe, cat, sit, dog")
    assert len(listed.words) == 12


def a_line(form, header=""):
    return lambda words: header + "\n".join(form.format(w, n) for n, w in enumerate(words, 1))


LAYOUTS = [
    *(", ".join, " ".join, json.dumps, repr),
    *map(a_line, ("{0}", "{0},", '"{0}";;', "{1}. {0}", "- {0}", "{0}\t{1}", "{0} n., v. A1")),
    a_line("{0} - a thing that you know"),
    a_line("{1},{0}", "Rank,Lemma\n"),
    a_line("{1},{0}", ",word\n"),
    a_line('"{1}","{0}"', '"","x"\n'),
    a_line("{0};noun", "Our list\n\nWord;POS\n"),
    a_line("| {1} | {0} |", "| # | Word |\n|--|--|\n"),
]
POOL = word_set("a all band-aid be big can can't class count egg go he I in no number of the TV")
WORDS = st.lists(st.sampled_from(sorted(POOL)), min_size=6, max_size=15, unique=True)


@settings(max_examples=100)
@given(
    WORDS,
    st.sampled_from(LAYOUTS),
    st.sampled_from([str, str.title, str.upper]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_words_read_alike_however_they_are_laid_out(read, words, layout, case, end, encoding):
    content = layout([case(word) for word in words]).replace("\n", end) + end
    assert read(content.encode(encoding)).words == tuple(sorted(map(str.lower, words)))


@settings(max_examples=100)
@given(st.data(), WORDS, st.sampled_from(LAYOUTS), st.sampled_from([None, "word", "2", "all"]))
def test_a_damaged_list_gives_words_or_is_refused_by_name(read, data, words, layout, column):
    with read_or_refused("words.txt"):
        listed = read(data.draw(damaged(layout(words).encode())), column)
        assert listed.words and VocabularySpec(include=listed.words) and listed.account()


def test_it_says_what_was_read_and_what_was_not(read):
    listed = read("Spring\nRank,Lemma\n1,Mr.\n2,ice cream\n3,kilo-\n4,can’t\n5,a.m.")
    assert listed.words == ("can't", "cream", "ice", "mr")
    assert listed.account() == [
        "read 4 words from column Lemma of words.txt",
        "split into words: 'ice cream'",
        "left out: 'Spring', 'kilo-', 'a.m.'",
    ]


@pytest.mark.parametrize(
    ("content", "column", "words"),
    [
        ("Word,Lemma\nwent,go\nhens,hen", "lemma", ("go", "hen")),
        ("Englisch;Deutsch\ngo;gehen\nhen;Henne", "Englisch", ("go", "hen")),
        ("go,gehen\nhen,Henne", "2", ("gehen", "henne")),
        ("go,red\nhen,all", "all", ("all", "go", "hen", "red")),
    ],
)
def test_an_unclear_column_is_asked_for(read, content, column, words):
    with pytest.raises(TopkError, match=r"several columns.*\n.*lexicon_column"):
        read(content)
    assert read(content, column).words == words
    with pytest.raises(TopkError, match="no column 'nope'"):
        read(content, "nope")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"# nothing\n", "is empty"),
        (b"word,definition\n", "is empty"),
        (b"12\n13\ngo", "not words, such as '12'"),
        (b'{"lemmas": ["go"]}', "must end in .json"),
        (b'word,note\ngo,"to move\nhen,a bird', "line 3.*quote"),
        (b"hen a bird on a farm\nred a color of a rose", "'a' 4 times"),
        (b"caf\xe9", "not UTF-8 at byte 3"),
    ],
)
def test_a_bad_list_is_refused_with_its_cause(read, content, message):
    with pytest.raises(TopkError, match=message) as error:
        read(content)
    assert "words.txt" in str(error.value)


@pytest.mark.parametrize(
    ("keys", "refused"),
    [
        ({}, "see her"),
        ({"exact_forms": True}, "gray colours realized cat went did see her"),
        ({"include": ("she",), "exclude": ("went", "cat")}, "cat went see"),
    ],
)
def test_a_build_and_a_check_allow_the_same_forms(tmp_path, keys, refused):
    (path := tmp_path / "words.txt").write_text("go\ncolour\ngrey\ncats\ndon't\nrealise\nsaw")
    census = census_of(["he went, going with colors and cats"])
    spec = VocabularySpec(lexicon=str(path), **keys)
    built = choose_lexicon(census, spec, "", read_word_list(str(path)).words)
    assert built.forms == Lexicon.read(path, **keys).forms
    strays = [each.text for each in check("gray colours realized cat went did see her", built)]
    assert " ".join(strays) == refused


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        ({}, {"Zork"}),
        ({"exact_forms": True}, set()),
        ({"exact_forms": True, "n_names": 50}, {"Zork"}),
    ],
)
def test_an_exact_list_has_no_names_unless_asked(keys, names):
    census, spec = census_of(["We met Zork."] * 3), VocabularySpec(lexicon="a.txt", **keys)
    assert choose_lexicon(census, spec, "", ["we"]).names == names


def test_regular_forms_need_not_be_in_the_dictionary(tmp_path):
    (path := tmp_path / "words.txt").write_text("meow\ndare\nband-aid\nshe\nmr.\nnew")
    strays = check("meowed dared band-aids shed mrs news", path)
    assert [each.text for each in strays] == ["shed", "mrs", "news"]
