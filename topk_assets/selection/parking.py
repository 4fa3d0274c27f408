"""Stories on their way to story files. Those that wait for a choice in order are parked on disk."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.progress import track_files
from topk_assets.selection.documents import Documents, tally, tally_symbols
from topk_assets.selection.judge import Judge
from topk_assets.selection.order import Candidates, Choice, InOrder, Measure
from topk_assets.sources import RowRange
from topk_assets.text.columns import Array, hash_texts
from topk_assets.text.repair import count_words
from topk_assets.text.split import SPLITS
from topk_assets.text.story_files import SCHEMA, StoryWriter, read_texts
from topk_assets.vocabulary.rewriter import KEPT
from topk_assets.workers import Workers

_WITH_SPLIT = SCHEMA.append(pa.field("held_out", pa.bool_()))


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
    candidates: Candidates
    symbols: dict[int, str]

    def counts(self, choice: Choice) -> Counter[str]:
        counts = tally((), choice.reasons, self.candidates.held_out[: len(choice.reasons)])
        counts.update(tally_symbols(self.symbols, len(choice.reasons)))
        return counts

    def chosen(self, choice: Choice, first_id: int = 0) -> Chosen:
        is_taken = np.zeros(len(self.candidates.reasons), np.bool_)
        is_taken[: len(choice.reasons)] = choice.reasons == KEPT
        return Chosen(self.path, is_taken[self.candidates.reasons == KEPT], first_id)


def park(judge: Judge, measure: Measure | None, task: tuple[RowRange, Path]) -> Parked:
    rows, path = task
    options, parts = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False), []
    symbols, done = dict[int, str](), 0
    with path.open("wb") as file, pa.ipc.new_stream(file, _WITH_SPLIT, options=options) as writer:
        for documents in judge.stories(rows):
            writer.write_batch(with_split(documents))
            parts.append(Candidates.of(documents, hashed=judge.deduplicate, measure=measure))
            symbols |= {done + row: each for row, each in documents.symbols.items()}
            done += len(documents.reasons)
    return Parked(path, Candidates.joined(parts), symbols)


def with_split(documents: Documents) -> pa.RecordBatch:
    held_out = pa.array(documents.held_out[documents.is_kept])
    stories = documents.kept.append_column("held_out", held_out)
    return stories.select(_WITH_SPLIT.names).cast(_WITH_SPLIT)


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


def write_shard(
    judge: Judge, folder: Path, key: str, batches: Iterable[pa.RecordBatch]
) -> Counter[str]:
    """Write one shard's two files. Returns its words, and the figures of the vocabulary check."""
    files, counts = [folder / f"data/{split}-{key}.parquet" for split in SPLITS], Counter[str]()
    counts.update(words_kept=0, words_hidden=0, words_deleted=0)
    with StoryWriter(files[0]) as train, StoryWriter(files[1]) as validation:
        for stories in batches:
            held_out = np.asarray(stories["held_out"])
            train.write(stories.filter(~held_out))
            validation.write(stories.filter(held_out))
            n_words = np.asarray(stories["n_words"])
            counts["words_kept"] += int(n_words.sum())
            if judge.lexicon:
                texts = stories["text"].cast(pa.large_string())
                hidden = stories["n_unk"], stories["n_names"], pc.count_substring(texts, "<NUM_")
                counts["words_hidden"] += sum(int(np.asarray(each).sum()) for each in hidden)
                counts["words_deleted"] += int(np.maximum(n_words - count_words(texts), 0).sum())
    if rewriter := judge.rewriter:
        # Read back from disk, so that the asset check does not rest on the code that it checks.
        stored = [next(read_texts(file), None) for file in files]
        inside = [rewriter.inside_vocabulary(texts) for texts in stored if texts is not None]
        counts["checked"] = sum(map(len, inside))
        counts["outside_vocabulary"] = sum(int((~each).sum()) for each in inside)
    return counts


def remember_files(order: InOrder, workers: Workers, files: Sequence[Path]) -> None:
    """Let the stories of these files come before all that `order` has still to choose."""
    for hashes in track_files(workers.map(_hash_file, files), "finding copies", len(files)):
        order.remember(hashes)


def _hash_file(path: Path) -> Array:
    return np.concatenate([np.zeros((0, 2), np.uint64), *map(hash_texts, read_texts(path))])
