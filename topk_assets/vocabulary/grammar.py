"""A lexicon as a GBNF grammar, which accepts only text that passes the careful check.

The check itself says which spellings are allowed. The rules here say only how they may be joined,
so that two allowed words never run together into a third.
"""

import json
from collections.abc import Iterable
from itertools import groupby

from topk_assets.engine.patterns import CLITICS, PLACEHOLDER_KINDS
from topk_assets.vocabulary.careful.spelling import INFLECTIONS, NEGATED
from topk_assets.vocabulary.check import Allowed, find_strays, is_one_word
from topk_assets.vocabulary.dictionary import SYMBOLS

JOINTS = "'’-.,"  # one of these alone does not part two words, or two numbers
LONGEST_PLACEHOLDER = "<NAME_9999>"

_MOST_WORDS_A_GROUP = 200  # llama.cpp refuses an optional group that unfolds into 2,000 rules

_ENDINGS = " | ".join(f'"{case(each[1:])}"' for case in (str.lower, str.upper) for each in CLITICS)
_KINDS = " | ".join(f'"{kind}"' for kind in PLACEHOLDER_KINDS)
_RULES = rf"""
text ::= mark* (word after-word)?
after-word ::= (gap word)* mark*
gap ::= divider mark* | joint mark+
clitic ::= ("'" | "’") ({_ENDINGS})
number ::= [0-9] ([0-9] ([0-9] [0-9]?)?)? ("." [0-9] [0-9]? | "st" | "nd" | "rd" | "th" | "s")?
"""


def gbnf(lexicon: Allowed, *, placeholders: bool, root: str = "text") -> str:
    """With `root="after-word"`, it accepts what may follow any word without changing that word."""
    allowed = spellings(lexicon)
    # The check divides at every hyphen, so a word that needs its own cannot be part of another.
    stems = {word for word in allowed if "-" not in word and _is_allowed(f"{word}'s", lexicon)}
    wholes = allowed - stems
    wholes |= {f"{w}{end}" for w in wholes for end in ("'s", "’s") if _is_allowed(w + end, lexicon)}
    symbols = {
        each
        for each in (*SYMBOLS, *lexicon.symbols, " ", "\n")
        if each == "\n" or (each.isprintable() and not is_one_word(each))
    }
    parts, words = ["number"], ['part ("-" part)*']
    classes = {"joint": {*JOINTS}, "divider": symbols - {*JOINTS}, "mark": symbols | {*JOINTS}}
    rules = {name: _one_of(characters) for name, characters in classes.items()}
    if stems:
        parts.append("stem clitic?")
        rules["stem"] = _any_of(stems, rules)
    if wholes:
        words.append("whole")
        rules["whole"] = _any_of(wholes, rules)
    if placeholders:
        parts.append(f"placeholder ({_any_of(INFLECTIONS, rules)})? clitic?")
        rules["placeholder"] = f'"<" ({_KINDS}) "_" [1-9] ([0-9] ([0-9] [0-9]?)?)? ">"'
    rules = {"word": " | ".join(words), "part": " | ".join(parts), **rules}
    # One rule under the root, so that llguidance compiles it all into a single automaton.
    return f"root ::= {root}{_RULES}" + "".join(f"{n} ::= {body}\n" for n, body in rules.items())


def spellings(lexicon: Allowed) -> set[str]:
    """The forms, names and negations, in each usual case and with either apostrophe.

    >>> from topk_assets import Lexicon
    >>> sorted(spellings(Lexicon(name="", lemmas=(), forms={"go"}, names={"Jo"})))
    ['GO', 'Go', 'JO', 'Jo', 'go']
    """
    return {
        written
        for word in (*lexicon.forms, *lexicon.names, *NEGATED)
        for cased in (word, word[:1].upper() + word[1:], word.upper())
        for written in (cased, cased.replace("'", "’"))
        if _is_allowed(written, lexicon)
    }


def _is_allowed(word: str, lexicon: Allowed) -> bool:
    return is_one_word(word) and not any(find_strays(word, lexicon))


def _one_of(characters: Iterable[str]) -> str:
    r"""As a class, which llama.cpp follows as one alternative.

    >>> print(_one_of("]…^"))
    [\x5d\x5e…]
    """
    escaped = (rf"\x{ord(each):02x}" if each.isascii() else each for each in sorted(characters))
    return f"[{''.join(escaped)}]"


def _any_of(words: Iterable[str], rules: dict[str, str]) -> str:
    """As a tree of shared beginnings, since llama.cpp follows each open alternative separately.

    Large branches are added to `rules`.

    >>> print(_any_of(["do", "dog", "dogs", "door", "up"], {}))
    "do" ("g" ("s")? | "or")? | "up"
    """
    branches = []
    for _, group in groupby(sorted(set(words)), key=lambda word: word[0]):
        alike = list(group)
        first, last, shared = alike[0], alike[-1], 1
        while shared < len(first) and first[shared] == last[shared]:
            shared += 1
        branch = json.dumps(first[:shared], ensure_ascii=False)
        endings = [word[shared:] for word in alike if word[shared:]]
        if endings:
            rest = _any_of(endings, rules)
            if len(endings) > _MOST_WORDS_A_GROUP:
                name = f"branch-{len(rules)}"
                rules[name], rest = rest, name
            branch += f" ({rest})" + ("?" if shared == len(first) else "")
        branches.append(branch)
    return " | ".join(branches)
