"""`topk rewrite` and `topk check`."""

import pytest
from typer.testing import CliRunner

from topk_assets.cli import app
from topk_assets_tests.vocabulary.lexicons import lexicon_of


@pytest.fixture
def topk(project):
    (project / "lexicon.json").write_text(lexicon_of("a an he saw apple").to_json())
    return lambda text, *words: CliRunner().invoke(app, [*words, "--lexicon", "lexicon.json"], text)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], "He saw an apple, <UNK_1>.\n"),
        (["--no-delete", "--keep-inflection"], "He saw a <UNK_1> apple, <UNK_2>ing.\n"),
    ],
)
def test_rewrite_prints_only_the_story(topk, flags, expected):
    result = topk("\ufeffHe saw a shiny apple, walking.\r\n", "rewrite", *flags)
    assert (result.exit_code, result.stdout, result.stderr) == (0, expected, "")


def test_explain_gives_each_edit_and_the_verdict(topk):
    lines = topk("He saw a shiny apple.", "rewrite", "--explain").stdout.splitlines()
    assert [" ".join(line.split()) for line in lines] == [
        "He saw an apple.",
        "",
        "7 mend_article 'a' -> 'an'",
        "9 delete_adjective 'shiny ' -> ''",
        "A build would keep this story, with 0 <UNK>s.",
    ]


def test_rewrite_says_why_a_story_would_be_dropped(topk):
    assert "too_many_unk: it needs 1 <UNK>s" in topk("He fell.", "rewrite", "--max-unk", "0").stderr
    assert "vocabulary '+'" in topk("He + he", "rewrite", "--explain").stdout


def test_check_counts_strays_and_fails_only_if_there_are_any(topk):
    clean = topk("He saw <UNK_1>.<|endoftext|>", "check")
    assert (clean.exit_code, clean.stdout) == (0, "")
    strayed = topk("He saw Zork, a yak, a yak.", "check")
    assert strayed.exit_code == 1
    assert strayed.stdout.split() == ["2", "word", "yak", "1", "name", "Zork"]


def test_input_that_is_not_utf8_is_refused(topk):
    assert "not UTF-8 (byte 3)" in str(topk(b"caf\xe9", "check").exception)
