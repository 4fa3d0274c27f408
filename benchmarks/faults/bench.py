"""One recipe's undisturbed builds, and the checks of a disturbed one against them."""

import hashlib
import io
import re
import shutil
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks.faults.child import Child, running
from benchmarks.faults.corpora import CORPORA, source_bytes, write_recipes, write_sources
from benchmarks.faults.mirror import READERS, as_read
from topk_assets.assets.run import build_recipe
from topk_assets.engine.errors import TopkError
from topk_assets.engine.store import LEDGER, verify
from topk_assets.publish.remote import INCOMING
from topk_assets.recipe import load_recipe

Digests = dict[str, str]
# In the folder itself, or in an arm of a study.
_CACHE = re.compile(r"(\w+/)?\.topk/cache/")
_NOT_YET_IN_PLACE = re.compile(r"(\w+/)?\.topk/(pending|scratch)/")


class Broken(Exception):
    """A promise that a round found not to hold."""


def require(holds: object, problem: str) -> None:
    if not holds:
        raise Broken(problem)


class Bench:
    """It works in the current folder, and builds into `disk/out` and perhaps `disk/mirror`."""

    def __init__(self, recipe: str) -> None:
        self.corpus, self.disk = CORPORA[recipe], Path("disk").absolute()
        self.out, self._old = self.disk / "out", Path(f"old-{recipe}")
        self.mirror = self.disk / "mirror"
        self._mirrors: dict[str, tuple[Digests, dict[str, object]]] = {}
        self._stages: dict[tuple[bool, int], list[str]] = {}
        self.reset(over_old=False)
        with redirect_stdout(io.StringIO()):
            # In this process, so that every child starts with all of it loaded.
            build_recipe(load_recipe("old.yaml"))
        shutil.copytree(self.disk, self._old)
        self.whole: dict[str, Digests] = {}
        self._learn("old")
        self._stages[False, 1] = stages = self._build_calmly(over_old=False)
        self._learn("new")
        facts = "".join(path.read_text() for path in self.out.rglob("stories.json"))
        missed = [name for name in self.corpus.counted if not re.search(f'"{name}": [1-9]', facts)]
        missed += [stage for stage in self.corpus.focus if stage not in stages]
        require(not missed, f"the recipe {recipe} does not reach {missed}")

    def reset(self, *, over_old: bool) -> None:
        write_sources()
        write_recipes(self.corpus, self.out)
        for folder in self.disk.iterdir():
            shutil.rmtree(folder)
        if over_old:
            shutil.copytree(self._old, self.disk, dirs_exist_ok=True)

    def change_source(self) -> None:
        Path(self.corpus.changing).write_bytes(source_bytes(self.corpus.changing, changed=True))

    def stages(self, *, over_old: bool, workers: int) -> list[str]:
        """The stage of each file operation of an undisturbed build's main process."""
        if (key := (over_old, workers)) not in self._stages:
            self._stages[key] = self._build_calmly(over_old=over_old, workers=workers)
            require(digests(self.out) == self.whole["new"], "two undisturbed builds differ")
        return self._stages[key]

    def learn_changed_build(self) -> None:
        if "changed" not in self.whole:
            self._build_calmly(over_old=False, changed=True)
            self._learn("changed")

    def check_verify(self, *allowed: str) -> str:
        """Which whole build `topk verify` passed, or "refused"."""
        try:
            if verify(self.out)[1]:
                return "refused"
        except TopkError:
            return "refused"
        found = {f: d for f, d in digests(self.out).items() if not _NOT_YET_IN_PLACE.match(f)}
        passed = [name for name in allowed if self.whole[name] == found]
        require(passed, f"verify passed a folder that is not a whole build ({', '.join(allowed)})")
        return passed[0]

    def check_mirror(self, *allowed: str) -> str | None:
        """Which whole copy its readers got, or "refused" if none of them got anything."""
        if not self._mirrors:
            return None
        if not (read := as_read(self.mirror)):
            return "refused"
        for name in allowed:
            files, expected = self._mirrors[name]
            if read.items() <= expected.items() and self._mirror_files() == files:
                return name
        raise Broken(f"{', '.join(read)} took a mirror that is not a whole copy")

    def check_rerun(self, expected: str) -> None:
        with running("old.yaml" if expected == "old" else "new.yaml") as child:
            require(child.wait() == 0, f"the rerun failed:\n{child.output}")
        differing = sorted({f for f, _ in digests(self.out).items() ^ self.whole[expected].items()})
        require(not differing, f"the rerun differs from the {expected} build in {differing}")
        require(not verify(self.out)[1], "verify refuses the rerun")
        if self._mirrors:
            found = self._mirror_files(), as_read(self.mirror)
            require(found == self._mirrors[expected], "the rerun did not complete the mirror")

    def _learn(self, name: str) -> None:
        self.whole[name] = digests(self.out)
        if self.mirror.exists():
            self._mirrors[name] = self._mirror_files(), as_read(self.mirror)
            require(len(self._mirrors[name][1]) == len(READERS), "a whole mirror is refused")

    def _mirror_files(self) -> Digests:
        """The ledger has the files' times. What is being written aside is no part of the copy."""
        found = digests(self.mirror)
        return {name: found[name] for name in found.keys() - {LEDGER, INCOMING}}

    def _build_calmly(
        self, *, over_old: bool, workers: int = 1, changed: bool = False
    ) -> list[str]:
        self.reset(over_old=over_old)
        if changed:
            self.change_source()
        with running("new.yaml", workers=workers) as child:
            require(child.wait() == 0, f"an undisturbed build failed:\n{child.output}")
        return child.stages


def check_ending(child: Child, *causes: str) -> None:
    """It succeeded, or it named one of these causes. Either way it showed no traceback."""
    output = child.output
    error = output.partition("Error: ")[2]
    is_explained = child.status == 1 and any(cause in error for cause in causes)
    is_clean = "Traceback" not in output and (child.status == 0 or is_explained)
    require(is_clean, f"it ended with status {child.status} and:\n{output[-1500:]}")


def digests(folder: Path) -> Digests:
    files = {p.relative_to(folder).as_posix(): p for p in folder.rglob("*") if p.is_file()}
    return {
        name: hashlib.sha256(path.read_bytes()).hexdigest()
        for name, path in files.items()
        if not _CACHE.match(name)
    }
