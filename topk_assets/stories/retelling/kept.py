"""The retellings that were kept, in a file that a `Judge` consults before the rules."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from topk_assets.engine.texts import Array, Texts, as_texts, count_words
from topk_assets.engine.workers import reused
from topk_assets.stories.retelling.replies import keys_of
from topk_assets.vocabulary.rewriter import Kept, Rewriter, keep_every_word

# Stories before they are sent, and their retellings after. `n_oov` is of the story in both.
SCHEMA = pa.schema([("key", pa.int64()), ("text", pa.large_string()), ("n_oov", pa.int32())])


@dataclass(frozen=True)
class KeptRetellings:
    path: Path
    digest: str

    def rewrite(self, originals: Texts, rewriter: Rewriter) -> Kept:
        """Each story's retelling if it has one, and otherwise what the rules make of it."""
        table, keys, rows = _opened(self)
        wanted = keys_of(originals)
        places = np.minimum(np.searchsorted(keys, wanted), max(len(keys) - 1, 0))
        is_retold = keys[places] == wanted if len(keys) else np.zeros(len(wanted), np.bool_)
        found = rows[places[is_retold]].tolist()
        texts, n_oov = table["text"], table["n_oov"]
        retold = keep_every_word(as_texts([texts[row].as_py() for row in found])).stories
        columns = {
            "original": originals.filter(is_retold),
            "n_words": count_words(originals.filter(is_retold)),
            "n_oov": [n_oov[row].as_py() for row in found],
            "retold": np.ones(len(found), np.bool_),
        }
        by_rules = rewriter.keep(originals.filter(~is_retold))
        schema = by_rules.stories.schema
        retold = pa.record_batch(
            [pa.array(columns.get(f.name, retold[f.name])).cast(f.type) for f in schema], schema
        )
        verdicts = np.zeros(len(originals), by_rules.verdicts.dtype)  # which is KEPT
        verdicts[~is_retold] = by_rules.verdicts
        taken = np.append(np.flatnonzero(~is_retold)[by_rules.rows], np.flatnonzero(is_retold))
        order = np.argsort(taken)
        stories = pa.concat_batches([by_rules.stories, retold]).take(order)
        return Kept(verdicts, stories, taken[order])


@reused
def _opened(kept: KeptRetellings) -> tuple[pa.Table, Array, Array]:
    """The mapped table, its keys in order, and the row of each of those."""
    table = pa.ipc.open_stream(pa.memory_map(str(kept.path))).read_all()
    keys = np.asarray(table["key"].combine_chunks())
    rows = np.argsort(keys)
    return table, keys[rows], rows
