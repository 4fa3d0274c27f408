"""What a step is, its fingerprint, and the one place that decides whether it must be made again.

A recipe becomes a list of steps (`assets.steps`). Each is one artifact of the store: some files
and a manifest. Most are also Dagster assets; the others are the parts of a partitioned step.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, Self

from topk_assets.engine.errors import TopkError
from topk_assets.engine.manifest import Draft, Manifest, fingerprint, seal
from topk_assets.engine.progress import track_each
from topk_assets.engine.store import Store
from topk_assets.engine.workers import Workers

Facts = Mapping[str, Any]
Metadata = dict[str, Any]  # numbers, text, JSON, or a Path, Markdown or Link


class Role(Enum):
    INPUT = "built when something needs it"
    PRODUCT = "built by `topk build`, the build job and the schedule"
    ON_REQUEST = "built only when selected, and removed once it is outdated"


class Step:
    """A subclass sets the attributes that it needs, and writes `make`."""

    # What it is made from.
    name: str
    place = ""  # in a study, the arm in whose folder it is stored
    # Raise it whenever the same inputs and settings can give other output. A test holds this.
    version = 1
    inputs: Sequence[Step] = ()
    # Sources that it reads. Their fingerprints do not pass on: `content` says what it reads of
    # them, so that a change elsewhere in a source, or to its name, rebuilds nothing.
    sources: Sequence[Step] = ()
    settings: object = None  # all else in the recipe that decides the output, as JSON
    # Settings that take effect only through `content` or `partitions`, such as a path. A change
    # to them shows in the UI, though they are in no fingerprint.
    indirect_settings: object = None
    partition_keys: Sequence[str] | None = None  # empty if they are known only once the source is

    # When it is built.
    role = Role.INPUT
    missing_key = ""  # of the recipe. Until that is set, the asset is shown and cannot be built.
    stays_unlisted = False  # when a recipe leaves it out, for as long as its inputs stay
    checks: Sequence[Check] = ()

    # How the UI shows it.
    description = ""
    group = "training_data"
    kinds: Sequence[str] = ("python",)
    columns: Sequence[tuple[str, str, str]] = ()  # name, type and meaning

    def prepare(self) -> None:
        """In a run that needs this step: refuse, before any work, what would be refused later."""

    def stamp(self) -> object:
        """Changes if a file that the recipe names may have. It must take no time to speak of."""

    def content(self, build: Build) -> object:
        """A digest of what it reads from outside the store, as JSON."""

    def partitions(self, build: Build) -> Mapping[str, Sequence[Step]]:
        """The parts of each partition. The step itself is made from all of them."""
        return {}

    def closing_parts(self, build: Build) -> Sequence[Step]:
        """Parts that are in no partition, since they are made from all the others."""
        return ()

    def make(self, build: Build) -> Draft:
        """Write the files in a scratch folder, and `seal` it with the facts."""
        raise NotImplementedError

    @classmethod
    def make_all(cls, build: Build, steps: Sequence[Self]) -> Iterator[Draft]:
        """For steps that share work or run side by side. Each draft is committed as it comes."""
        return (step.make(build) for step in steps)

    def labels(self, build: Build, folder: Path) -> Mapping[str, bytes]:
        """Small files that give names or revisions. If only they change, nothing is remade."""
        return {}

    def warnings(self, build: Build) -> Iterable[str]:
        """For every run, whether or not it made the step."""
        return ()

    def summary(self, build: Build) -> Iterable[str]:
        """The lines with which a run ends if it selected this step."""
        return ()

    def metadata(self, build: Build) -> Metadata:
        """What the UI shows besides the facts."""
        return {}

    @property
    def key(self) -> str:
        """No other step of the recipe has it."""
        return f"{self.place}/{self.name}" if self.place else self.name

    @cached_property
    def upstream(self) -> list[Step]:
        """All that comes before it, each after its own upstream."""
        return with_upstream([*self.sources, *self.inputs])

    @cached_property
    def definition(self) -> str:
        """A digest of all that the recipe and the code decide, known without reading any data."""
        before = [step.definition for step in (*self.sources, *self.inputs)]
        return fingerprint(self.name, self.version, self.settings, self.indirect_settings, before)


def with_upstream(steps: Iterable[Step]) -> list[Step]:
    """These steps and all that comes before them, each once and after its own upstream."""
    return list(dict.fromkeys(each for step in steps for each in (*step.upstream, step)))


@dataclass(frozen=True)
class Check:
    """A verdict on figures that a step measured from the files it wrote."""

    name: str
    description: str
    figures: tuple[str, ...]
    passes: Callable[[Facts], bool]
    blocking: bool = True  # a failure means corrupt data, which is never committed
    advice: str = ""

    def complaint(self, facts: Facts) -> str:
        figures = ", ".join(f"{name}: {facts[name]}" for name in self.figures)
        return f"The check {self.name} failed ({figures}). {self.advice}".rstrip()


class CheckFailed(TopkError):
    def __init__(self, step: Step, check: Check, facts: Facts) -> None:
        super().__init__(f"{check.complaint(facts)} Please report this.")
        self.step, self.check, self.facts = step, check, facts


class Markdown(str):
    """Metadata that the UI renders."""


class Link(str):
    """Metadata that the UI lets people follow."""


@dataclass(frozen=True)
class Delivered:
    version: str
    metadata: Metadata
    summary: Sequence[str]


class Delivery(Step):
    """A step that copies a finished build elsewhere. It has no files here, and always runs."""

    @classmethod
    def prepare_all(cls, steps: Sequence[Self]) -> None:
        """Refuse, before any building, what would be refused after it."""

    def deliver(self, build: Build) -> Delivered:
        raise NotImplementedError


@dataclass
class Build:
    """Steps at work in one locked folder, and in those of its arms if it is a study."""

    steps: Sequence[Step]
    store: Store
    workers: Workers
    arms: Mapping[str, Store] = field(default_factory=dict)  # by place
    notes: Mapping[Path, Facts] = field(default_factory=dict)  # of the recipe, by folder
    made: set[Step] = field(default_factory=set)  # as against found current
    warnings: list[str] = field(default_factory=list)  # for the end of the run
    _fingerprints: dict[Step, str] = field(default_factory=dict)
    _ensured: dict[Step, Manifest] = field(default_factory=dict)
    _delivered: dict[Delivery, Delivered] = field(default_factory=dict)

    def store_of(self, step: Step) -> Store:
        return self.arms[step.place] if step.place else self.store

    def parts(self, step: Step) -> list[Step]:
        divided = (part for each in step.partitions(self).values() for part in each)
        return [*dict.fromkeys(divided), *step.closing_parts(self)]

    def fingerprint(self, step: Step) -> str:
        """Workers, batch size and folders are in no fingerprint."""
        if step not in self._fingerprints:
            self._fingerprints[step] = fingerprint(
                step.name,
                step.version,
                step.settings,
                step.content(self),
                list(self._made_from(step).items()),
            )
        return self._fingerprints[step]

    def is_current(self, step: Step) -> bool:
        """Whether the store has it, with this fingerprint and with every file as recorded."""
        return self.store_of(step).current(step.name, self.fingerprint(step)) is not None

    def ensure(self, *steps: Step) -> None:
        """Make whatever of these steps, and of all before them, is not current."""
        if all(step in self._ensured for step in steps):
            return
        for _, alike in groupby(dict.fromkeys(steps), type):
            group = [step for step in alike if step not in self._ensured]
            self.ensure(*(s for step in group for s in (*step.sources, *self._needs(step))))
            group = [step for step in group if step not in self._ensured]
            if lacking := self._lacking(group):
                for step, draft in zip(lacking, lacking[0].make_all(self, lacking), strict=True):
                    self._commit(step, draft)
                    self.made.add(step)
            for step in group:
                self._take_up(step)

    @contextmanager
    def unlocked(self) -> Iterator[None]:
        """For when all that is built is in place. Other builds may use the folders meanwhile."""
        with ExitStack() as stack:
            for store in (*self.arms.values(), self.store):  # so that all lock the top one first
                stack.enter_context(store.unlocked())
            yield
        if not all(map(self.is_current, self._ensured)):
            raise TopkError(
                f"Another build changed {self.store.root} while the models trained.\n"
                "They are kept. Run this again to go on."
            )
        self._fingerprints = {step: self._fingerprints[step] for step in self._ensured}

    def deliver(self, step: Delivery) -> Delivered:
        if step not in self._delivered:
            self._delivered[step] = step.deliver(self)
        return self._delivered[step]

    def outcome(self, step: Step) -> str:
        return "is built" if step in self.made else "was already up to date"

    def has_ensured(self, step: Step) -> bool:
        return step in self._ensured

    def manifest(self, step: Step) -> Manifest:
        self.ensure(step)
        return self._ensured[step]

    def facts(self, step: Step) -> dict[str, Any]:
        return self.manifest(step).facts

    def path(self, step: Step, file: str = "") -> Path:
        """Where a file of the step is just now, which may be in `.topk/pending`."""
        self.ensure(step)
        return self.store_of(step).path(step.name, file)

    def files(self, steps: Iterable[Step], prefix: str = "") -> dict[Path, str]:
        """The steps' files that start with `prefix`, in order, each with its SHA-256."""
        return {
            self.path(step, name): record.sha256
            for step in steps
            for name, record in self.manifest(step).files.items()
            if name.startswith(prefix)
        }

    def _lacking(self, steps: Sequence[Step]) -> list[Step]:
        """To tell, every file of theirs is hashed."""
        for step in steps:  # first, since a source's shows its own progress
            self.fingerprint(step)
        checked = track_each(steps, "checking what is built", "parts")
        return [step for step in checked if not self.is_current(step)]

    def _needs(self, step: Step) -> list[Step]:
        return [*step.inputs, *self.parts(step)]

    def _made_from(self, step: Step) -> dict[str, str]:
        return {each.key: self.fingerprint(each) for each in self._needs(step)}

    def _take_up(self, step: Step) -> None:
        """A current step, with its labels brought up to date."""
        if step in self._ensured:
            return
        store = self.store_of(step)
        manifest = store.current(step.name, self.fingerprint(step))
        assert manifest
        folder = store.path(step.name, "")
        if step not in self.made and _other_labels(step, self, folder):
            manifest = self._commit(step, store.redraft(step.name))
        self._ensured[step] = manifest
        self.warnings += step.warnings(self)
        for check in step.checks:
            if not check.passes(manifest.facts):
                self.warnings.append(check.complaint(manifest.facts))

    def _commit(self, step: Step, draft: Draft) -> Manifest:
        for check in step.checks:
            if check.blocking and not check.passes(draft.facts):
                raise CheckFailed(step, check, draft.facts)
        if labels := _other_labels(step, self, draft.folder):
            for name, content in labels.items():
                (draft.folder / name).unlink(missing_ok=True)
                (draft.folder / name).write_bytes(content)
            known = {name: file for name, file in draft.files.items() if name not in labels}
            draft = seal(draft.folder, draft.facts, known=known)
        # A folder is verified alone, so a manifest names only the inputs that are beside it.
        inputs = {s.name: self.fingerprint(s) for s in self._needs(step) if s.place == step.place}
        return self.store_of(step).commit(
            step.name,
            self.fingerprint(step),
            inputs,
            draft,
            stays_unlisted=step.stays_unlisted,
        )


def _other_labels(step: Step, build: Build, folder: Path) -> dict[str, bytes]:
    """The step's labels that `folder` lacks, or has with other content."""
    return {
        name: content
        for name, content in step.labels(build, folder).items()
        if not (folder / name).exists() or (folder / name).read_bytes() != content
    }
