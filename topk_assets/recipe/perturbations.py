"""The `perturbations` of a recipe."""

from typing import Annotated, Literal

from topk_assets.recipe.section import EACH_ONCE, OneOrMore, Section, Seed

LanguageName = Literal[
    "shuffle_control",
    "shuffle_nondeterministic",
    "shuffle_deterministic21",
    "shuffle_deterministic57",
    "shuffle_deterministic84",
    "shuffle_local3",
    "shuffle_local5",
    "shuffle_local10",
    "shuffle_even_odd",
    "reverse_control",
    "reverse_partial",
    "reverse_full",
    "hop_control",
    "hop_tokens4",
    "hop_words4",
]


class PerturbationsSpec(Section):
    languages: Annotated[OneOrMore[LanguageName], EACH_ONCE]
    seeds: Annotated[OneOrMore[Seed], EACH_ONCE] = (0,)
    write_ids: Literal["10M", "100M"] | None = None

    @property
    def partitions(self) -> dict[str, tuple[str, int]]:
        """Each language with each seed, by partition key."""
        return {
            f"{name}_seed{seed}": (name, seed) for name in self.languages for seed in self.seeds
        }
