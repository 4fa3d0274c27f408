"""Substitutes, by the shipped tables and by the user's own. The cases are model-written."""

import csv
import re
from itertools import count

import pytest

from topk_assets import TopkError, restore, rewrite
from topk_assets.vocabulary.substitutes.table import FOLDER, read_table
from topk_assets_tests.vocabulary.lexicons import chosen_from, lexicon_of

MARKED = re.compile(r"\[(.*?)\]")
SPARE = (
    "a an some animal animals bird birds food man toy said say says starting took take taken big "
    "happy small"
)

# Words in [brackets] are outside the lexicon. Without "=>", each must become an <UNK>.
CASES = """
A [tiny] hen [began] to sing. => A small hen started to sing.
[Glad] and warm, she had [begun] to sing. => Happy and warm, she had started to sing.
"No," she [replied]. => "No," she said.
She [explained] the rules.
He [grabbed] the box, and she had [grabbed] the bag. => He took the box, and she had taken the bag.
An [owl] sat. The [owl's] box was red. => A bird sat. The bird's box was red.
The [owls] sat. => The birds sat.
She ate a [carrot]. => She ate some food.
She ate two [carrots].
She made a [carrot] cake.
She did not like [carrots].
She had never seen an [owl]. => She had never seen a <UNK_1>.
The bird and the animal saw the [owl].
The [owl] saw the [crow]. The animal sat. => The bird saw the <UNK_1>. The animal sat.
She was happy and [glad].
The small box was by the door, and the [tiny] box was not.
She saw an [enormous] egg. => She saw a very big egg.
A [zebra] sat by the door. => An animal sat by the door.
A [zebra] sat by the dogs.
A [zebra] sat by the [camel].
This is [Zork] the [zebra]. => This is <NAME_1> the <UNK_1>.
One day the [owl] turned into a hat.
It was not a hat, but an [owl]. => It was not a hat, but a <UNK_1>.
The [owl] sat. "Hello, Mr. [Owl]," she said. => The <UNK_1> sat. "Hello, Mr. <NAME_1>," she said.
She ate a [chubby] [peach]. => She ate a big <UNK_1>.
The [puppy] was little. => The dog was little.
The [crystal] was shiny. => The rock was shiny.
She let go of the [balloon].
He waved to his [sailor].
She held on, and the horse [carried] her far.
The hen went after it, and the cat [followed] the hen.
They were with lots of friends, who kept the house [full] of song.
She sat from start to end, but liked the very [beginning].
"""


def result(marked, expected="", names=(), **options):
    inside = re.findall("[a-z]+", f"{SPARE} {MARKED.sub(' ', marked)} {expected}".lower())
    options = {"substitute": "broader"} | options
    return rewrite(MARKED.sub(r"\1", marked), lexicon_of(inside, names), **options)


@pytest.mark.parametrize("case", CASES.strip().splitlines())
def test_the_shipped_tables(case):
    marked, _, expected = case.partition(" => ")
    numbers = count(1)
    expected = expected or MARKED.sub(lambda _: f"<UNK_{next(numbers)}>", marked)
    assert result(marked, expected).text == expected


def test_synonyms_never_generalize_and_nothing_is_on_by_default():
    marked = "The [owl] was [glad]."
    assert result(marked, substitute="synonyms").text == "The <UNK_1> was happy."
    assert result(marked, substitute=None).text == "The <UNK_1> was <UNK_2>."


def test_a_word_that_cannot_be_substituted_everywhere_is_substituted_nowhere():
    story = result("The [carrot] fell. She ate two [carrots].")
    assert story.text == "The <UNK_1> fell. She ate two <UNK_1>."


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("A girl named [Zork] sat. [Zork's] hat fell.", "A girl named Mia sat. Mia's hat fell."),
        ("A cat named [Zork] sat. He ate.", "A cat named Tom sat. He ate."),
        ("Tom saw [Sophie] and [Oliver].", "Tom saw Mia and <NAME_1>."),
        ("She saw a town called [Zork].", "She saw a town called <NAME_1>."),
        ("She went to [Zork].", "She went to <NAME_1>."),
    ],
)
def test_a_name_becomes_a_free_one_with_the_same_pronoun(marked, expected):
    assert result(marked, names=["Mia", "Tom"], substitute_names=True).text == expected


def test_a_name_does_not_become_the_short_form_of_another():
    story = result("A boy named [Zork] met Tommy.", names=["Tom", "Tommy"], substitute_names=True)
    assert story.text == "A boy named <NAME_1> met Tommy."


@pytest.mark.parametrize(
    "content",
    [
        b"yak,bird\nZork,Tom\n",
        b"\xef\xbb\xbfMy table;\r\n\r\nWord; Substitute\r\nYak; Bird\r\n;\r\nZork;Tom\r\n",
        "yak\tbird\n# a note\nZork\tTom".encode("utf-16"),
        b'sep=;\nword;pos;broader;synonyms\n"yak";NOUN;zebu/bird;\nZork;;;Tom\n',
    ],
)
def test_a_table_of_ones_own_extends_ours_however_it_is_saved(tmp_path, content):
    (table := tmp_path / "mine.csv").write_bytes(content)
    marked = "[Zork] was [glad]. The [yaks] sat."
    assert result(marked, names=["Tom"], substitute=table).text == "Tom was <UNK_1>. The birds sat."
    both = result(marked, names=["Tom"], substitute=["synonyms", table])
    assert both.text == "Tom was happy. The birds sat."


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("yak,bird\nelk\n", "line 2: 'elk' has no substitute"),
        ("yak,bird,noun\n", "line 1: it has more than 2 cells"),
        ("word,synonyms,frame\nyak,bird,_\n", "line 1: the column 'frame' is unknown"),
        ("word,synonyms,frames\nyak,bird,_ NOUNS\n", "line 2: NOUNS is none of"),
        ("word,synonyms,frames\nyak,bird,the\n", "needs one _"),
        ("word,synonyms,frames\nyak,bird,_ up//down\n", "line 2: the frame '_ up//down' has a /"),
        ("word,synonyms,frames\nyak,bird,_ up/\n", "has a / or ~ without its word"),
        ("word,synonyms,frames\nyak,bird,~ cave\n", "has a / or ~ without its word"),
        ("word,pos,synonyms\nyak,thing,bird\n", "'thing' is none of noun"),
        ("\n\n", "it has no rows"),
    ],
)
def test_a_mistake_in_a_table_is_named(tmp_path, content, problem):
    (table := tmp_path / "mine.csv").write_text(content)
    with pytest.raises(TopkError, match=f"mine.csv.*{re.escape(problem)}"):
        read_table(str(table))


@pytest.mark.parametrize("frame", ["_ sat/ran", "_ sat / ran", "_ sat/ ran", "~ran / sat"])
def test_spaces_around_a_slash_make_no_difference_to_a_frame(tmp_path, frame):
    (table := tmp_path / "mine.csv").write_text(f"word,pos,synonyms,frames\nyak,noun,bird,{frame}")
    assert result("The [yak] sat", substitute=table).text == "The bird sat"


def test_a_misspelled_choice_is_not_taken_for_a_file():
    with pytest.raises(TopkError, match="Give synonyms, broader, or a file"):
        result("A hen.", substitute="synonym")


def test_each_shipped_name_has_one_pronoun():
    _, *rows = csv.reader((FOLDER / "names.csv").read_text().splitlines())
    assert len(dict(rows)) == len(rows) and {pronoun for _, pronoun in rows} == {"he", "she"}


def test_function_words_take_their_slots_first():
    text = "Hens, hens and hens. Dogs, dogs than"
    assert chosen_from(text, k=3).lemmas == ("hen", "dog", "and")
    assert chosen_from(text, k=3, function_words=True).lemmas == ("and", "than", "hen")


def test_restore_gives_back_a_prompt_and_its_continuation():
    options = {"substitute": None, "substitute_names": True, "keep_inflection": True}
    story = result("A girl named [Zork] [swam] to an [otter], [Mr. Yax].", names=["Mia"], **options)
    assert story.text == "A girl named Mia <UNK_1>ed to a <UNK_2>, <NAME_1>."
    more = ' <UNK_2>s were <UNK_1>ing. "A <UNK_2>!" said Mia\'s <UNK_9> to <NAME_1>.'
    english = ' Otters were swimming. "An otter!" said Zork\'s <UNK_9> to Mr. Yax.'
    assert restore(story.text + more, story) == story.original + english
    assert restore(more.strip(), story) == english.strip()


def test_a_table_may_have_remarks_split_accents_and_a_line_break_in_a_cell(tmp_path):
    rows = 'word,pos,broader,Remarks\ncafe\u0301,noun,place,mine\n"sea\notter",noun,animal,\n'
    (table := tmp_path / "t.csv").write_text(rows, "utf-8")
    assert [entry.word for entry in read_table(str(table))] == ["caf\xe9", "sea otter"]


def test_each_of_many_frames_can_wait_for_an_earlier_substitute(tmp_path):
    def table(count):
        others = [f"~z{'z' * n}" for n in range(count - 1)]
        frames = " | ".join([*(["_ up"] * 10), *others, "~bird"])
        path = tmp_path / f"{count}.csv"
        path.write_text(f"word,pos,synonyms,frames\nowl,noun,bird,\nworm,noun,food,{frames}\n")
        return path

    lexicon = lexicon_of("the bird ate food cat")
    assert rewrite("The owl ate the worm.", lexicon, substitute=table(60)).text == (
        "The bird ate the food."
    )
    assert rewrite("The cat ate the worm.", lexicon, substitute=table(60)).n_unk == 1
    with pytest.raises(TopkError, match=r"61\.csv, line 3: more than 60 of its frames"):
        rewrite("The owl.", lexicon, substitute=table(61))
