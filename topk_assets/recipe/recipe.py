"""A recipe: its keys, the rules between them, and how its file is found and read."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
import yaml
from pydantic import Field, StrictBool

from topk_assets.engine.errors import TopkError
from topk_assets.engine.paths import local_path, without_secrets
from topk_assets.recipe.parsing import (
    EACH_ONCE,
    Count,
    Flag,
    HubName,
    Listed,
    LocalPath,
    OneOrMore,
    Positive,
    Section,
    Switch,
    Text,
    load_yaml,
)
from topk_assets.recipe.retell import RetellSpec
from topk_assets.recipe.sections import (
    CONTROL,
    BlocksSpec,
    Cleaning,
    CleanSpec,
    HubSpec,
    ModelSpec,
    PerturbationsSpec,
    ScoresSpec,
    StudySpec,
    SweepSpec,
    TokenizerSpec,
    VocabularySpec,
)
from topk_assets.recipe.source import SAMPLE, SAMPLE_FOLDER, SourceSpec

_MOST_UNKS_IN_A_STUDY = 10_000  # its tokenizer has a token for each
_ID_KEYS = {"path", "format", "split", "name", "license", "credit", "citation"}

ExportFormat = Literal["nanogpt", "llmc", "megatron", "datatrove"]


class Recipe(Section):
    name: Annotated[HubName, Flag("Name of the build.", unset="tinystories-top<k>")]
    source: Annotated[
        OneOrMore[SourceSpec], Flag("Hub dataset, file, folder or glob.", unset="TinyStories")
    ]
    total_tokens: Annotated[Positive | None, Flag("Stop at this many training tokens.")] = None
    sample_bytes: Positive = 200_000_000
    clean: CleanSpec = CleanSpec()
    vocabulary: VocabularySpec | None = None
    retell: RetellSpec | None = None
    tokenizer: Annotated[
        TokenizerSpec,
        Flag("A kind to train, or a given one: a file, a Hub id, tiktoken:NAME.", unset="bpe"),
    ] = TokenizerSpec()
    blocks: BlocksSpec = BlocksSpec()
    exports: Annotated[Listed[ExportFormat], EACH_ONCE] = ()
    perturbations: PerturbationsSpec | None = None
    study: StudySpec | None = None
    model: ModelSpec | None = None
    scores: ScoresSpec | None = None
    sweep: SweepSpec = SweepSpec()
    hub: HubSpec | None = None
    mirror: Annotated[
        Text | None,
        Field(repr=False),  # it may hold a password
        Flag("Copy the finished build to this URL or folder."),
    ] = None
    replace: Annotated[
        StrictBool, Switch("Replace what was built from another source or word list.")
    ] = False
    schedule: Annotated[str, Field(pattern=r"^(@[a-z]+|\S+( +\S+){4})$")] = "0 3 * * *"
    val_frac: Annotated[
        float, Field(ge=0, lt=1, strict=True), Flag("Share of stories held out.")
    ] = 0.005
    shard_size: Annotated[Positive, Flag("Source stories a story shard.")] = 100_000
    limit: Annotated[Count, Flag("Use only this many source stories; 0 is all.")] = 0
    out: Annotated[LocalPath | None, Flag("Output folder.", unset="out/<name>")] = None
    workers: Annotated[
        Annotated[Positive, Field(le=1024)] | None, Flag("Processes.", unset="the usable cores")
    ] = None
    scheduler: Annotated[Text | None, Flag("Address of a Dask scheduler to work on.")] = None
    batch_size: Annotated[
        Positive, Field(le=10_000_000), Flag("Stories a worker holds at once.")
    ] = 4096

    @pydantic.field_validator("vocabulary", mode="before")
    @classmethod
    def _not_left_blank(cls, value: object) -> object:
        if value is None:
            raise ValueError("is blank. Write `{}` for the defaults, or leave the key out.")
        return value

    @pydantic.model_validator(mode="after")
    def _check_mix(self) -> Self:
        labels = [source.label for source in self.source]
        repeated = [label for label in labels if labels.count(label) > 1]
        if repeated:
            raise ValueError(f"Two sources are called {repeated[0]}. Give each its own `name`.")
        weighted = [source.weight is not None for source in self.source]
        if any(weighted) and not self.total_tokens:
            raise ValueError("A `weight` is a share of `total_tokens`. Set that too.")
        if any(weighted) and not all(weighted):
            raise ValueError(
                f"Give {labels[weighted.index(False)]} a `weight`, as the others have."
            )
        if self.is_mix and self.limit:
            raise ValueError("`limit` is for one source. For a small mix, lower `total_tokens`.")
        given = self.vocabulary.model_fields_set if self.vocabulary else ()
        if self.samples_by_bytes and "lexicon_sample" in given:
            raise ValueError("In a mix, `sample_bytes` takes the place of `lexicon_sample`.")
        return self

    @pydantic.model_validator(mode="after")
    def _check_ids(self) -> Self:
        if not self.reads_ids:
            return self
        if "://" in self.source[0].path:
            raise ValueError(f"Files of ids must be local. Download {self.source[0].shown_path}.")
        if self.tokenizer.is_trained:
            raise ValueError("Files of ids need the `tokenizer` that made them.")
        for_text = {
            "a mix": self.is_mix,
            "`vocabulary`": self.vocabulary,
            "`clean`": self.clean != CleanSpec(),
            "`limit`": self.limit,
            "`model` and `scores` (use `topk train` on the blocks)": self.model or self.scores,
            "`exports` (use `topk export` on the blocks)": self.exports,
            "`write_ids`": self.perturbations and self.perturbations.write_ids,
            **{f"`{key}`": True for key in settings_of(self.source[0]).keys() - _ID_KEYS},
        }
        given = [what for what, is_set in for_text.items() if is_set]
        if given:
            raise ValueError(f"Files of ids are used as they are. Remove {min(given)}.")
        return self

    @pydantic.model_validator(mode="before")
    @classmethod
    def _give_a_study_a_vocabulary(cls, settings: Any) -> Any:
        is_study = isinstance(settings, dict) and settings.get("study")
        return {"vocabulary": {}} | settings if is_study else settings

    @pydantic.model_validator(mode="after")
    def _check_study(self) -> Self:
        if not (self.study and self.vocabulary):
            return self
        unfit = {
            "a second source, or `per_shard_cap_tokens`": self.is_mix,
            "`vocabulary.lexicon`, and give it in `study.lexicons`": self.vocabulary.lexicon,
            "`perturbations`": self.perturbations,
        }
        given = [what for what, is_set in unfit.items() if is_set]
        if given:
            raise ValueError(f"A study compares vocabularies on one source. Remove {given[0]}.")
        if self.study.lexicons and self.tokenizer.kind == "word":
            raise ValueError("A `word` tokenizer fits one word list. Use `bpe` with `lexicons`.")
        if self.study.match == "stories" and self.vocabulary.keep != "stories":
            raise ValueError("Each arm cuts its own passages, so they need `match: tokens`.")
        if (self.vocabulary.unk_cap or 0) > _MOST_UNKS_IN_A_STUDY:
            raise ValueError(
                f"In a study, the limit of `vocabulary.max_unk` is {_MOST_UNKS_IN_A_STUDY:,}. "
                "Lower it, or remove the cap with `null` (--max-unk none)."
            )
        return self

    @pydantic.model_validator(mode="after")
    def _check_word_lists(self) -> Self:
        spec, has_list = self.vocabulary, any(each.has_word_list for each in self.given_words)
        if spec and (spec.exact_forms or spec.lexicon_column) and not has_list:
            key = "exact_forms" if spec.exact_forms else "lexicon_column"
            raise ValueError(f"`vocabulary.{key}` is for a word list. Give one as `lexicon`.")
        return self

    @pydantic.model_validator(mode="after")
    def _check_retell(self) -> Self:
        if not self.retell:
            return self
        if not self.vocabulary:
            raise ValueError("`retell` needs a `vocabulary` to retell into.")
        unfit = {
            "a second source, or a quota of tokens": self.is_mix,
            "`rules: original`": self.vocabulary.rules == "original",
            "`vocabulary.keep`": self.vocabulary.keep != "stories",
        }
        given = [what for what, is_set in unfit.items() if is_set]
        if given:
            raise ValueError(f"`retell` is for the whole stories of one source. Remove {given[0]}.")
        return self

    @pydantic.model_validator(mode="after")
    def _check_packing(self) -> Self:
        if self.blocks.packing == "whole" and (self.perturbations or self.reads_ids):
            what = "`perturbations`" if self.perturbations else "Files of ids"
            raise ValueError(
                f"{what} make one stream of shuffled sentences, which `packing: whole` would sort "
                "by length. Remove `blocks.packing` (--packing), or build them in another recipe."
            )
        return self

    @property
    def folder(self) -> Path:
        return local_path(self.out or f"out/{self.name}").absolute()

    @property
    def given_words(self) -> list[VocabularySpec]:
        """The vocabulary of each word list or lexicon that the recipe gives."""
        spec = self.vocabulary
        if spec and self.study:
            return [spec.of_list(path) for path in self.study.lexicons]
        return [spec] if spec and spec.lexicon else []

    @property
    def arms(self) -> dict[str, "Recipe"]:
        """For a study, the recipe of each arm, by the name of its folder. The least k is first."""
        if not (self.study and self.vocabulary):
            return {}
        vocabularies: dict[str, VocabularySpec | None] = {
            f"k{k}": self.vocabulary.of_top(k) for k in self.study.k
        }
        vocabularies.update(zip(self.study.lists, self.given_words, strict=True))
        if self.study.control:
            vocabularies[CONTROL] = None
        return {place: self._arm(place, vocabulary) for place, vocabulary in vocabularies.items()}

    def _arm(self, place: str, vocabulary: VocabularySpec | None) -> "Recipe":
        changes = {
            "name": f"{self.name}-{place}",
            "out": str(self.folder / place),
            "mirror": self.mirror and re.sub(r"/*(?=\?|$)", f"/{place}", self.mirror, count=1),
            "vocabulary": vocabulary,
            "retell": vocabulary and self.retell,
            "study": None,
            "total_tokens": None,
        }
        return self.model_copy(update=changes)

    @property
    def reads_ids(self) -> bool:
        return any(source.format == "ids" for source in self.source)

    @property
    def num_shards(self) -> int | None:
        """Equal shards leave a few blocks over, so a research script's data gets its number."""
        as_script = 1 if self.reads_ids else 16 if self.follows_script else None
        return self.blocks.num_shards or as_script

    @property
    def is_mix(self) -> bool:
        """Whether each source is an asset of its own, and is measured in tokens."""
        first = self.source[0]
        has_quota = self.total_tokens and not self.study
        return bool(self.source[1:] or has_quota or first.per_shard_cap_tokens)

    @property
    def samples_by_bytes(self) -> bool:
        """Whether the lexicon's sample is weighted like the mix. One source has no need of that."""
        is_set = "sample_bytes" in self.model_fields_set
        return self.is_mix and bool(
            self.source[1:] or self.source[0].per_shard_cap_tokens or is_set
        )

    @property
    def follows_script(self) -> bool:
        """Whether it is a build that the research script can make, and so must equal."""
        spec = self.vocabulary
        is_original = bool(spec and spec.rules == "original" and spec.keep == "stories")
        return is_original and not (self.is_mix or self.study or self.source[0].has_own_validation)

    @property
    def chooses_val_frac(self) -> bool:
        """Whether the size of the source decides it. `val_frac` is then that of a large one."""
        is_fixed = "val_frac" in self.model_fields_set or self.follows_script or self.reads_ids
        return not (is_fixed or all(source.has_own_validation for source in self.source))

    @property
    def allows_leaks(self) -> bool:
        """Whether validation text may stay in training."""
        return self.clean.allows_leaks or (self.follows_script and self.clean.decontaminate is None)

    @property
    def guards_training(self) -> bool:
        """Whether training gives way to validation: to all of it, or to the rows that are named."""
        is_named = any(source.has_own_validation for source in self.source)
        return self.clean.decontaminate is not None or (is_named and not self.allows_leaks)

    @property
    def can_sweep(self) -> bool:
        return bool(self.vocabulary and not self.is_mix)

    def cleaning_of(self, source: SourceSpec) -> Cleaning:
        return self.clean.for_source(source, self.vocabulary.rules if self.vocabulary else None)

    def share_of(self, source: SourceSpec) -> float:
        return (source.weight or 1) / sum(each.weight or 1 for each in self.source)

    def quota_of(self, source: SourceSpec) -> int | None:
        return self.total_tokens and max(round(self.total_tokens * self.share_of(source)), 1)

    @property
    def is_sample(self) -> bool:
        return self.source[0].shared_path == SAMPLE

    @property
    def source_label(self) -> str:
        return ", ".join(source.shared_path for source in self.source)

    @property
    def lexicon_name(self) -> str:
        assert self.vocabulary
        if self.vocabulary.lexicon:
            return Path(self.vocabulary.lexicon).stem
        origin = self.name if self.samples_by_bytes else Path(self.source_label).name
        return f"{origin}_top{self.vocabulary.k}"


def settings_of(source: SourceSpec) -> dict[str, Any]:
    """The source's keys that are not at their defaults, fit to be shown."""
    return source.model_dump(mode="json", exclude_defaults=True) | {"path": source.shared_path}


def read_settings(path: Path) -> dict[str, Any]:
    """The mapping in a recipe file, not yet validated."""
    try:
        settings = load_yaml(local_path(path).read_bytes())
    except OSError as error:
        raise TopkError(
            f"Cannot read the recipe {path}: {error.strerror}. `topk init` writes one."
        ) from None
    except yaml.YAMLError as error:
        raise TopkError(f"{path} is not valid YAML: {without_secrets(str(error))}") from None
    if not isinstance(settings, dict):
        raise TopkError(f"{path} must hold `key: value` lines. `topk init` writes an example.")
    return settings


def recipe_from(settings: dict[str, Any], *, origin: str) -> Recipe:
    """For what a user wrote. A stored recipe already states all that it was built with."""
    return with_tinystories_defaults(Recipe.from_settings(settings, origin=origin))


def load_recipe(path: str | Path) -> Recipe:
    return recipe_from(read_settings(Path(path)), origin=str(path))


def own_recipe() -> Path | None:
    """./topk.yaml, even if it is a broken link, which must not pass for no recipe."""
    return Path("topk.yaml") if os.path.lexists("topk.yaml") else None


def find_recipes() -> list[Recipe]:
    """What Dagster loads: the files in $TOPK_RECIPE, else ./topk.yaml, else the packaged sample."""
    named = os.environ.get("TOPK_RECIPE")
    if named:
        return [load_recipe(path) for path in named.split(os.pathsep) if path]
    return [load_recipe(own_recipe() or SAMPLE_FOLDER / "recipe.yaml")]


# The default source, and what its dataset card asks of those who use it.
TINYSTORIES = "karpathy/tinystories-gpt4-clean"
_CREDIT = "TinyStories, by Ronen Eldan and Yuanzhi Li (2023)"
_VALIDATION_ROWS = (10_000, 20_000)  # the rows before them are left for testing
_TRAINING_ROWS = (20_000, None)

_ANY_SPELLING = re.compile(
    rf"(hf://datasets/|https://huggingface\.co/datasets/)?{TINYSTORIES}([@/].*)?", re.IGNORECASE
)


def with_tinystories_defaults(recipe: Recipe) -> Recipe:
    """The recipe, with the keys filled in that it leaves out of this source."""
    # A share that the user asks for is drawn from the training rows. So is that of a mix, whose
    # validation split is made of all its sources alike.
    is_share_given = "val_frac" in recipe.model_fields_set and recipe.val_frac is not None
    draws_validation = is_share_given or len(recipe.source) > 1
    sources = tuple(_with_credit_and_rows(source, draws_validation) for source in recipe.source)
    return recipe.model_copy(update={"source": sources})


def _with_credit_and_rows(source: SourceSpec, draws_validation: bool) -> SourceSpec:
    if not _ANY_SPELLING.fullmatch(source.path):
        return source
    keys = dict(source) | {"credit": source.credit or _CREDIT}
    if not (source.rows or source.per_shard_cap_tokens):  # under a cap, rows cannot be counted
        keys["rows"] = _TRAINING_ROWS
        if not (draws_validation or source.has_own_validation):
            keys["validation_rows"] = _VALIDATION_ROWS
    checked = SourceSpec.from_settings(keys, origin=f"With its reserved rows, {TINYSTORIES}")
    # They count as not set, so that they do not follow a run's config to another `path`.
    return SourceSpec.model_construct(source.model_fields_set, **dict(checked))
