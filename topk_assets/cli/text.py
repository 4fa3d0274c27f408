"""`topk rewrite` and `topk check`: standard input against a lexicon."""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from topk_assets.cli.flags import Settings, command_with, given_in, switch
from topk_assets.engine.errors import TopkError

if TYPE_CHECKING:
    from topk_assets.vocabulary.lexicon import Lexicon

LexiconFile = Annotated[Path, typer.Option(help="The lexicon.json of a build, or a word list.")]

_OF_A_WORD_LIST = "lexicon_column", "exact_forms", "include", "exclude"
_OF_A_CHECK = "rules", "symbols", *_OF_A_WORD_LIST
_OF_A_REWRITE = (
    *("max_unk", "max_unk_share", "delete", "keep_inflection"),
    *("substitute", "substitute_names", "keep", "min_words"),
)
CheckCommand = command_with(*(f"vocabulary.{key}" for key in _OF_A_CHECK))
RewriteCommand = command_with(*(f"vocabulary.{key}" for key in _OF_A_CHECK + _OF_A_REWRITE))

_WHY = {
    "empty": "it is blank",
    "no_words": "it has no letters",
    "reserved_token": "it already holds a placeholder or the end token",
    "symbol": "it has a symbol outside the vocabulary",
    "too_many_unk": "it needs {n_unk} <UNK>s, which is over the cap",
    "no_passage": "no run of its sentences is long enough and within the cap",
    "invalid": "the result is still outside the vocabulary",
}


def rewrite(
    context: typer.Context,
    lexicon: LexiconFile,
    explain: Annotated[bool, switch("--explain", "List each edit and its rule.")] = False,
) -> None:
    """Rewrite standard input, as one story, to standard output."""
    from topk_assets.stories import api

    options = given_in("vocabulary", context)
    words = _read_lexicon(lexicon, options)
    result = api.rewrite(_read_input(), words, **options)
    in_passages = options.get("keep", "stories").lower() != "stories"
    passages = "\n\n".join(passage.text for passage in result.passages)
    print(passages if in_passages and not explain else result.text)
    if explain:
        print()
        for edit in result.edits:
            print(f"{edit.start:>6}  {edit.rule:<22} {edit.old!r} -> {edit.new!r}")
    if result.dropped:
        why = _WHY[result.dropped].format(n_unk=result.n_unk)
        if result.dropped in ("symbol", "invalid"):
            strays = api.check(result.text, words, rules=options.get("rules", "careful"))
            why += "".join(dict.fromkeys(f" {stray.text!r}" for stray in strays))
        message = f"A build would drop this story as {result.dropped}: {why}."
        print(message, file=sys.stdout if explain else sys.stderr)
    elif explain and in_passages:
        print(f"A build would keep {len(result.passages)} passage(s):\n\n{passages}")
    elif explain:
        print(f"A build would keep this story, with {result.n_unk} <UNK>s.")


def check(context: typer.Context, lexicon: LexiconFile) -> None:
    """List what is outside the vocabulary in standard input. Exits with 1 if anything is."""
    from topk_assets.stories import api

    options = given_in("vocabulary", context)
    words = _read_lexicon(lexicon, options)
    strays = Counter(api.check(_read_input(), words, **options))
    for (kind, text), count in strays.most_common():
        print(f"{count:>6}  {kind:<6}  {text if text.isprintable() else ascii(text)}")
    if strays:
        raise typer.Exit(1)


def _read_lexicon(path: Path, options: Settings) -> "Lexicon":
    """It takes the options that are the lexicon's out of `options`."""
    from topk_assets.vocabulary.lexicon import Lexicon, with_symbols

    keys = {key: options.pop(key) for key in _OF_A_WORD_LIST if key in options}
    lexicon = Lexicon.read(path, **keys)
    return with_symbols(lexicon, options.pop("symbols", ""))


def _read_input() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise TopkError(
            f"Standard input is not UTF-8 (byte {error.start:,}). Convert it to UTF-8."
        ) from None
