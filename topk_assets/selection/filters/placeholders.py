"""Rewritten stories that need a placeholder for which the tokenizer has no token."""

from dataclasses import dataclass

from topk_assets.text.columns import Array, Texts, matches

TOO_MANY_PLACEHOLDERS = "too_many_placeholders"


@dataclass(frozen=True)
class Placeholders:
    reserved: dict[str, int]  # how many of each kind it has

    @property
    def reasons(self) -> dict[str, str]:
        return {TOO_MANY_PLACEHOLDERS: "It needs more placeholders than the tokenizer has."}

    def __call__(self, texts: Texts) -> dict[str, Array]:
        first_lacking = "|".join(f"<{kind}_{count + 1}>" for kind, count in self.reserved.items())
        return {TOO_MANY_PLACEHOLDERS: matches(texts, first_lacking)}
