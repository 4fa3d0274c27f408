"""A deleted run of tokens, and the part that it played in its sentence."""

from dataclasses import dataclass
from functools import cached_property

from benchmarks import damage_words as english
from benchmarks.damage_alignment import Alignment, starts_sentence
from benchmarks.damage_words import words

_CLAUSE_OPENERS = words("because so when until while who where there")
JOINERS = english.CONJUNCTIONS | {","}


@dataclass(frozen=True)
class Cut:
    """A deleted run. `before(1)` and `after(1)` are the original tokens that it brings together."""

    story: Alignment
    span: range
    joint: int  # the place in the result of the token after the run

    def before(self, distance: int) -> str:
        at = self.span.start - distance
        return self.story.old[at].key if at >= 0 else ""

    def after(self, distance: int) -> str:
        at = self.span.stop + distance - 1
        return self.story.old[at].key if at < len(self.story.old) else ""

    @cached_property
    def keys(self) -> list[str]:
        return [self.story.old[at].key for at in self.span]

    @cached_property
    def content(self) -> list[str]:
        """The deleted words, less the small ones that go with a modifier."""
        glue = JOINERS | english.DEGREE | english.TITLES
        return [key for key in self.keys if key[0].isalnum() and key not in glue]

    @cached_property
    def clause(self) -> list[str]:
        """The words before the run, nearest first, back to the start of the clause."""
        found: list[str] = []
        while key := self.before(len(found) + 1):
            in_list = key in JOINERS and english.is_adjective(self.before(len(found) + 2))
            in_list = in_list and self.is_attributive and all(map(english.is_adjective, found))
            ends = not key[0].isalnum() or key in JOINERS | _CLAUSE_OPENERS
            if ends and not in_list:
                break
            found.append(key)
        return found

    @cached_property
    def opens(self) -> bool:
        return starts_sentence(self.story.old, self.span.start)

    @cached_property
    def is_adjectival(self) -> bool:
        return bool(self.content) and english.is_adjective(self.content[-1])

    @cached_property
    def noun(self) -> str:
        """The noun that the run stands before, past any other adjectives; "" if there is none."""
        noun, distance = "", 1
        while key := self.after(distance):
            if key in JOINERS and english.is_adjective(self.after(distance + 1)):
                distance += 1
                continue
            if english.is_noun(key) or (key.endswith("ing") and english.is_content(key)):
                noun = key
            if not english.is_adjective(key):
                break
            distance += 1
        if self.after(1) in JOINERS and self.before(1) not in english.DETERMINERS:
            return "" if english.is_adjective(noun) or self.after(1) != "," else noun
        return noun

    @cached_property
    def is_attributive(self) -> bool:
        return self.is_adjectival and bool(self.noun)

    @cached_property
    def hides_noun(self) -> bool:
        """Whether one placeholder stands for adjective and noun, so that nothing is claimed."""
        following = self.story.new[self.joint : self.joint + 1]
        return self.is_attributive and any(token.text.startswith("<UNK") for token in following)

    @cached_property
    def keeps_sibling(self) -> bool:
        """Whether the run is one item of a list, gone with its joiner: "glad [and proud]"."""
        return (self.keys[0] in JOINERS and english.is_modifier(self.before(1))) or (
            self.keys[-1] in JOINERS
            and (english.is_modifier(self.after(1)) or self.after(1) in english.DEGREE)
        )
