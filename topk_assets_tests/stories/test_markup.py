import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topk_assets.engine.texts import as_texts
from topk_assets.recipe import Cleaning
from topk_assets.sources.markup import remove_markup, without_markup
from topk_assets.stories.clean import normalize


def cleaned(text, markup=True, mend=True):
    return normalize(as_texts([text]), Cleaning(markup=markup, mend=mend))[0].as_py()


@pytest.mark.parametrize(
    ("marked", "plain"),
    [
        ("It rose.\n\n---\nIt set.", "It rose.\n\nIt set."),
        ("The fox was _so\nvery_ tired.", "The fox was so\nvery tired."),
        ("**Night**\n\nIt was *dark*, ***very*** ~~dark~~.", "Night\n\nIt was dark, very dark."),
        ("## The Moon ##\r\n\r\nIt rose.", "The Moon\n\nIt rose."),
        ("The Moon\n========\nIt rose.", "The Moon\nIt rose."),
        ("One.\n\n* * *\n\nTwo.", "One.\n\n\nTwo."),
        ("---\ntitle: Moon\ntags:\n- sky\n---\nIt rose.", "It rose."),
        ("> She sang.\n* milk\n* eggs", "She sang.\nmilk\neggs"),
        ('See [the *map*](http://a.b/c_d "x").![A cat](cat.png)', "See the map."),
        ('<p class="a">Tea &amp; <B>cake</B>.</p>\n<p>Go<br/>on.</p>', "Tea & cake.\n\nGo\non."),
        ("<head><title>x</title></head><!-- a\nb -->Hi.<script>1<2</script>", "Hi."),
        ("*FAT:\tlook up.\n*CHI:\ta plane!", "look up.\na plane!"),
        (r"Owls\nan owl.\r\n\r\nQ:\nWhy?", "Owls\nan owl.\n\nQ:\nWhy?"),
        (r"# Owls\n* An owl.", "Owls\nAn owl."),
        ("= = Early life = =", "Early life"),
        ("a well @-@ fed hen of 2 @.@ 5 kg", "a well-fed hen of 2.5 kg"),
        (
            "Licence\n*** START OF THE PROJECT GUTENBERG EBOOK TALES ***\nA tale.\n"
            "*** END OF THE PROJECT GUTENBERG EBOOK TALES ***\nLicence",
            "A tale.",
        ),
        (r"A star \* and _an_ oak.", "A star * and an oak."),
        ("<|endoftext|>\nA tale. <|endoftext|>\n", "A tale."),
        ("She said, â€œRun.â€ He ran. â€œNoâ€.", 'She said, "Run." He ran. "No".'),
        ("â€œRun.â€\ufffd He ran.", '"Run." He ran.'),
        ("Ã¢â‚¬Å“Run.Ã¢â‚¬ He ran.", '"Run." He ran.'),
    ],
)
def test_markup_goes(marked, plain):
    assert cleaned(marked) == plain


@pytest.mark.parametrize(
    "text",
    [
        "2 * 3 is 6, and so is 3 * 2. 2*3*4 is more.",
        "snake_case and my_other_name",
        "We are #1 in C#.",
        "x = 3, and a <b and c> d",
        "<UNK_1> saw <UNK_2> and <unk>. <|endoftext|> More.",
        "He [the king] left (at once).\n\n    1. Then  he *\nsat \\ down.  \nEnd.",
        "Mail a@b.org. Fill the ___ in.",
        r"See C:\new\notes, or \nu and \\n.",
        "- Hello, he said.",
    ],
)
def test_what_only_looks_like_markup_stays(text):
    assert cleaned(text) == text


def test_each_can_be_left_in():
    assert cleaned("_a_<|endoftext|>", markup=False) == "_a_"
    assert cleaned("_a_<|endoftext|>", markup=False, mend=False) == "_a_<|endoftext|>"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("xy 1\n*_#=@~-\\[]>", max_size=30))
def test_no_letter_is_lost_and_the_quick_test_misses_no_markup(text):
    plain = without_markup(text)
    assert [c for c in plain if c.isalnum()] == [c for c in text if c.isalnum()]
    assert cleaned(text) == plain.strip()


@settings(max_examples=500)
@given(st.lists(st.sampled_from(["-", "--", " ", "\n", "\r\n", "a", "a: b", "\t"])).map("".join))
def test_no_dashes_that_are_markup_are_passed_over(text):
    assert remove_markup(as_texts([text])).to_pylist() == [without_markup(text)]
