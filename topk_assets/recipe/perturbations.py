"""The `perturbations` of a recipe."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from topk_assets.recipe.section import Count, Section, each_once, listed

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
_SOME = BeforeValidator(listed), Field(min_length=1), AfterValidator(each_once)


class PerturbationsSpec(Section):
    languages: Annotated[tuple[LanguageName, ...], *_SOME]
    seeds: Annotated[tuple[Count, ...], *_SOME] = (0,)
    write_ids: Literal["10M", "100M"] | None = None

    @property
    def partitions(self) -> dict[str, tuple[str, int]]:
        """Each language with each seed, by partition key."""
        return {
            f"{name}_seed{seed}": (name, seed) for name in self.languages for seed in self.seeds
        }
