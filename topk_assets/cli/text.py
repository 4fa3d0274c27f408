"""`topk rewrite` and `topk check`: standard input against a lexicon."""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from topk_assets.cli import flags
from topk_assets.cli.flags import switch
from topk_assets.engine.errors import TopkError

if TYPE_CHECKING:
    from topk_assets.vocabulary.lexicon import Lexicon

LexiconFile = Annotated[Path, typer.Option(help="The lexicon.json of a build, or a word list.")]
RuleSet = Annotated[str, typer.Option(help="careful or original.")]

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
    lexicon: LexiconFile,
    rules: RuleSet = "careful",
    explain: Annotated[bool, switch("--explain", "List each edit and its rule.")] = False,
    max_unk: flags.MaxUnk = None,
    max_unk_share: flags.MaxUnkShare = None,
    no_delete: Annotated[bool, switch("--no-delete", "Only use placeholders.")] = False,
    keep_inflection: Annotated[
        bool, switch("--keep-inflection", "Write <UNK_1>s, <UNK_1>ed and so on.")
    ] = False,
    symbols: flags.Symbols = None,
    exact_forms: flags.ExactForms = None,
    substitute: flags.Substitute = None,
    substitute_names: flags.SubstituteNames = None,
    keep: flags.Keep = None,
    min_words: flags.MinWords = None,
) -> None:
    """Rewrite standard input, as one story, to standard output."""
    from topk_assets.stories import api

    words = _read_lexicon(lexicon, symbols, exact_forms)
    result = api.rewrite(
        _read_input(),
        words,
        rules=rules,
        max_unk=flags.cap_of(max_unk or "8"),
        max_unk_share=max_unk_share,
        delete=not no_delete,
        keep_inflection=keep_inflection,
        substitute=substitute,
        substitute_names=bool(substitute_names),
        keep=keep or "stories",
        min_words=min_words,
    )
    in_passages = (keep or "stories").lower() != "stories"
    passages = "\n\n".join(passage.text for passage in result.passages)
    print(passages if in_passages and not explain else result.text)
    if explain:
        print()
        for edit in result.edits:
            print(f"{edit.start:>6}  {edit.rule:<22} {edit.old!r} -> {edit.new!r}")
    if result.dropped:
        why = _WHY[result.dropped].format(n_unk=result.n_unk)
        if result.dropped in ("symbol", "invalid"):
            strays = api.check(result.text, words, rules=rules)
            why += "".join(dict.fromkeys(f" {stray.text!r}" for stray in strays))
        message = f"A build would drop this story as {result.dropped}: {why}."
        print(message, file=sys.stdout if explain else sys.stderr)
    elif explain and in_passages:
        print(f"A build would keep {len(result.passages)} passage(s):\n\n{passages}")
    elif explain:
        print(f"A build would keep this story, with {result.n_unk} <UNK>s.")


def check(
    lexicon: LexiconFile,
    rules: RuleSet = "careful",
    symbols: flags.Symbols = None,
    exact_forms: flags.ExactForms = None,
) -> None:
    """List what is outside the vocabulary in standard input. Exits with 1 if anything is."""
    from topk_assets.stories import api

    words = _read_lexicon(lexicon, symbols, exact_forms)
    strays = Counter(api.check(_read_input(), words, rules=rules))
    for (kind, text), count in strays.most_common():
        print(f"{count:>6}  {kind:<6}  {text if text.isprintable() else ascii(text)}")
    if strays:
        raise typer.Exit(1)


def _read_lexicon(path: Path, symbols: str | None, exact_forms: bool | None) -> "Lexicon":
    from topk_assets.vocabulary.lexicon import Lexicon, with_symbols

    return with_symbols(Lexicon.read(path, exact_forms=bool(exact_forms)), symbols or "")


def _read_input() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise TopkError(
            f"Standard input is not UTF-8 (byte {error.start:,}). Convert it to UTF-8."
        ) from None
