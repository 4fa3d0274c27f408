"""Stories on their way from a judge to story files.

Where a row's fate depends on the rows before it, workers park the judged stories on disk, one
process chooses among them in order, and workers write the chosen ones.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.engine.manifest import Draft, seal
from topk_assets.engine.progress import track, track_files
from topk_assets.engine.story_files import SPLITS, StoryWriter, hash_stories, read_texts, schema_of
from topk_assets.engine.texts import Array, count_words
from topk_assets.engine.workers import Workers
from topk_assets.sources.rows import RowRange
from topk_assets.stories.copies import NO_SIGNATURES, SIZE, read_signatures
from topk_assets.stories.documents import EXAMPLES, Documents, Draw, Drops, tally, zero_counts
from topk_assets.stories.judge import SIGNATURES, Candidates, Choice, InOrder, Judge, Measure
from topk_assets.vocabulary.rewriter import KEPT, count_placeholders

# What a story has besides the columns of its file, until it is written.
_ON_THE_WAY = [("held_out", pa.bool_()), ("n_substituted", pa.int32()), ("leans", pa.bool_())]
# The folder and suffixes of the files from which the step `Validation` makes the validation files.
LEAK_CHECK, HELD_BACK, SIGNED = "leak-check", ".stories", ".signatures"


@dataclass(frozen=True)
class Chosen:
    parked: Path
    rows: Array  # which of the parked stories, as a mask
    first_id: int = 0

    def read(self) -> Iterator[pa.RecordBatch]:
        done = 0
        with pa.OSFile(str(self.parked)) as file:
            for stories in pa.ipc.open_stream(file):
                chosen = stories.filter(self.rows[done : done + len(stories)])
                yield chosen.set_column(0, "id", pc.add(chosen["id"], self.first_id))
                done += len(stories)


@dataclass(frozen=True)
class Parked:
    path: Path
    unsigned: Candidates  # their signatures wait on disk too
    drops: Drops
    first_id: int

    @property
    def candidates(self) -> Candidates:
        return replace(self.unsigned, signatures=read_signatures(_signatures_of(self.path)))

    def account(self, choice: Choice, counts: Counter[str], drops: Drops, shift: int = 0) -> None:
        """Add what became of the rows that the choice reached. `shift` moves their ids."""
        reached, before = slice(len(choice.reasons)), self.unsigned
        own = tally((), choice.reasons, before.held_out[reached], before.parts[reached])
        counts.update(own)
        drops.add(self.drops, before=self.first_id + own["read"], shift=shift)
        later = choice.reasons[before.reasons[reached] == KEPT]
        for reason in set(later.tolist()) - {KEPT}:
            if len(drops.examples.get(reason, ())) < EXAMPLES:
                rows = np.zeros(int((before.reasons == KEPT).sum()), np.bool_)
                rows[np.flatnonzero(later == reason)[:EXAMPLES]] = True
                few = pa.concat_batches(list(Chosen(self.path, rows).read()))
                found = Drops()
                found.note(reason, few["id"].to_pylist(), pc.coalesce(few["original"], few["text"]))
                drops.add(found, shift=shift)

    def settled(self, choice: Choice, judge: Judge) -> tuple[Chosen, Counter[str], Drops]:
        """For a shard of these rows alone."""
        counts, drops = zero_counts(judge.reasons), Drops()
        self.account(choice, counts, drops)
        return self.chosen(choice), counts, drops

    def chosen(self, choice: Choice, first_id: int = 0) -> Chosen:
        is_taken = np.zeros(len(self.unsigned.reasons), np.bool_)
        is_taken[: len(choice.reasons)] = choice.reasons == KEPT
        return Chosen(self.path, is_taken[self.unsigned.reasons == KEPT], first_id)


def park_all(
    workers: Workers,
    judge: Judge,
    ranges: Sequence[RowRange],
    folder: Path,
    *,
    measure: Measure | None = None,
    draws: Sequence[Draw] = (),
    doing: str = "judging",
) -> Iterator[Parked]:
    """Judge the ranges side by side. A study has one of its `draws` for each."""
    tasks = [
        (rows, folder / str(n), draws[n] if draws else judge.draw) for n, rows in enumerate(ranges)
    ]
    parked = workers.map(partial(_park, judge, measure), tasks)
    return track(parked, doing, (rows.count for rows in ranges), "rows")


def _park(
    judge: Judge, measure: Measure | None, task: tuple[RowRange, Path, Draw | None]
) -> Parked:
    rows, path, draw = task
    judge = replace(judge, draw=draw)
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    batches, drops, schema = [], Drops(), _on_the_way(judge)
    with path.open("wb") as file, pa.ipc.new_stream(file, schema, options=options) as writer:
        for documents in judge.stories(rows):
            writer.write_batch(_with_split(judge, documents))
            batches.append(Candidates.of(documents, hashed=judge.deduplicate, measure=measure))
            drops.add(documents.drops)
    candidates = Candidates.joined(batches)
    _signatures_of(path).write_bytes(candidates.signatures.tobytes())
    return Parked(path, replace(candidates, signatures=NO_SIGNATURES), drops, rows.start)


def _signatures_of(parked: Path) -> Path:
    return parked.with_name(f"{parked.name}.signatures")


def _with_split(judge: Judge, documents: Documents) -> pa.RecordBatch:
    held_out, schema = pa.array(documents.held_out[documents.is_kept]), _on_the_way(judge)
    stories = documents.kept.append_column("held_out", held_out)
    if judge.signs_files:
        assert documents.signatures is not None
        own = pa.py_buffer(documents.signatures[documents.stories[documents.is_kept]].tobytes())
        column = pa.Array.from_buffers(pa.binary(SIZE), len(stories), [None, own])
        stories = stories.append_column("signature", column)
    return stories.select(schema.names).cast(schema)


def _on_the_way(judge: Judge) -> pa.Schema:
    more = _ON_THE_WAY if judge.cuts_passages else _ON_THE_WAY[:-1]
    signature = [("signature", pa.binary(SIZE))] if judge.signs_files else []
    return pa.schema([*schema_of(passages=judge.cuts_passages), *more, *signature])


def remember_files(order: InOrder, workers: Workers, files: Sequence[Path]) -> None:
    """Let the stories of these files come before all that `order` has still to choose.

    `files` are all those of the steps that made them.
    """
    order.remember_signatures(path for path in files if path.parent.name == SIGNATURES)
    if order.deduplicates:
        files = [path for path in files if path.parent.name == "data" or path.suffix == HELD_BACK]
        for hashes in track_files(workers.map(hash_stories, files), "finding copies", len(files)):
            order.remember(hashes)


def choose_in_order(order: InOrder, parked: Iterable[Parked]) -> Iterator[tuple[Parked, Choice]]:
    for each in parked:
        yield each, order.choose(each.candidates)


def in_groups(every: list[Chosen], size: int) -> Iterator[list[Chosen]]:
    """`size` stories in each but the last, which is empty if there are none at all."""
    group, room = list[Chosen](), size
    for chosen in every:
        numbers = np.flatnonzero(chosen.rows)
        while len(numbers):
            if not room:
                yield group
                group, room = [], size
            mine, numbers = numbers[:room], numbers[room:]
            group.append(replace(chosen, rows=np.isin(np.arange(len(chosen.rows)), mine)))
            room -= len(mine)
    yield group


class ShardTask(NamedTuple):
    key: str
    rows: RowRange
    folder: Path
    # With their account, if the rows were parked. Else they are judged as they are written.
    chosen: tuple[Chosen, Counter[str], Drops] | None = None


def make_shard(judge: Judge, task: ShardTask) -> Draft:
    """One shard's story files and examples of drops, with its counts as the facts."""
    chosen, counts, drops = task.chosen or (None, zero_counts(judge.reasons), Drops())

    def judged_now() -> Iterator[pa.RecordBatch]:
        for documents in judge.stories(task.rows):
            counts.update(tally((), documents.reasons, documents.held_out, documents.parts))
            drops.add(documents.drops)
            yield _with_split(judge, documents)

    written = write_shard(judge, task.folder, task.key, chosen.read() if chosen else judged_now())
    drops.write(task.folder, task.key)
    return seal(task.folder, {**counts, **drops.counts(), **written})


def write_shard(
    judge: Judge, folder: Path, key: str, batches: Iterable[pa.RecordBatch]
) -> Counter[str]:
    """Write one shard's two files. Returns its words, and the figures of the vocabulary check."""
    files, counts = [folder / f"data/{split}-{key}.parquet" for split in SPLITS], Counter[str]()
    schema = held_schema = schema_of(passages=judge.cuts_passages)
    if judge.holds_back:
        files[1] = folder / LEAK_CHECK / f"validation-{key}{HELD_BACK}"
        held_schema = pa.schema(field for field in _on_the_way(judge) if field.name != "signature")
    signatures, last_id = {split: bytearray() for split in SPLITS}, -1
    counts.update({f"words_{what}": 0 for what in ("kept", "left", "hidden", "deleted")})
    with StoryWriter(files[0], schema) as train, StoryWriter(files[1], held_schema) as validation:
        for stories in batches:
            held_out = np.asarray(stories["held_out"])
            train.write(stories.filter(~held_out))
            validation.write(stories.filter(held_out))
            counts.update(words_in(stories, is_rewritten=bool(judge.lexicon)))
            if judge.cuts_passages:
                counts.update(passages_in(stories))
            if judge.signs_files and len(stories):
                ids = np.asarray(stories["id"])
                is_first, last_id = np.diff(ids, prepend=last_id) != 0, ids[-1]
                for split, wanted in zip(SPLITS, (~held_out, held_out), strict=True):
                    own = stories["signature"].filter(is_first & wanted)
                    signatures[split] += b"".join(own.to_pylist())
    if judge.signs_files:
        for split, content in signatures.items():
            (folder / LEAK_CHECK / f"{split}-{key}{SIGNED}").write_bytes(content)
    if rewriter := judge.rewriter:
        # Read back from disk, so that the asset check does not rest on the code that it checks.
        stored = [next(read_texts(file), None) for file in files]
        inside = [rewriter.inside_vocabulary(texts) for texts in stored if texts is not None]
        counts["checked"] = sum(map(len, inside))
        counts["outside_vocabulary"] = sum(int((~each).sum()) for each in inside)
    return counts


def passages_in(stories: pa.RecordBatch) -> dict[str, int]:
    return {
        "passages_train": stories["held_out"].false_count,
        "passages_validation": stories["held_out"].true_count,
        "passages_leaning": stories["leans"].true_count,
        "passages_starting_late": stories["starts_story"].false_count,
        "passages_ending_early": stories["ends_story"].false_count,
    }


def words_in(stories: pa.RecordBatch, *, is_rewritten: bool) -> dict[str, int]:
    columns = {"kept": stories["n_words"], "left": stories["n_words"]}
    if is_rewritten:
        texts = stories["text"].cast(pa.large_string())
        columns["left"], columns["hidden"] = count_words(texts), count_placeholders(stories)
        columns["deleted"], columns["substituted"] = stories["n_dropped"], stories["n_substituted"]
    counts = {f"words_{what}": int(np.asarray(each).sum()) for what, each in columns.items()}
    is_retold = np.asarray(stories["retold"])
    retold_words = int(np.asarray(columns["left"])[is_retold].sum())
    return counts | {"kept_retold": int(is_retold.sum()), "words_retold": retold_words}
