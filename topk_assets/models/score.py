"""Models, their checkpoints and two baselines, all scored on the same exam and then compared."""

import csv
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from topk_assets.engine.errors import TopkError
from topk_assets.engine.manifest import fingerprint
from topk_assets.engine.progress import Progress
from topk_assets.loader import BlockLoader
from topk_assets.models.exam import Exam, Marks, Scores, Sitting, right_of
from topk_assets.models.folder import CURVE_FILE, Record, checkpoints_of, finished_record
from topk_assets.models.intervals import Measure, over_seeds
from topk_assets.models.network import Network
from topk_assets.models.pairs import Pair
from topk_assets.models.verdict import compare, verdict
from topk_assets.models.words import Words, count_words
from topk_assets.report.scores import LOSS, PAIRS, by_dataset
from topk_assets.sources.sampling import sample_texts
from topk_assets.tokens.blocks import BlockFolder

_STORIES_COUNTED = 20_000  # of training, for each word's share


class Model(NamedTuple):
    name: str
    folder: Path
    hub_id: str | None = None  # transformers then fetches the weights, in the format that it likes


class Evaluation(NamedTuple):
    scores: Scores
    pairs: list[Pair]
    marks: list[tuple[str, Marks]]  # of each model, and then of each baseline

    def of_pairs(self) -> list[dict[str, Any]]:
        return [
            {"model": name, **pair._asdict(), "good_loss": good, "bad_loss": bad, "right": right}
            for name, marks in self.marks
            for pair, (good, bad), right in zip(
                self.pairs, marks.of_pairs.tolist(), right_of(marks.of_pairs).tolist(), strict=True
            )
        ]


def evaluate(
    models: Sequence[Model], blocks: BlockFolder, validation: Sequence[Path], pairs: Sequence[Pair]
) -> Evaluation:
    """`validation` are the story files of the build that has `blocks`."""
    for model in models:
        finished_record(model.folder)
        if not (model.folder / "config.json").is_file():
            where = model.hub_id or model.folder
            raise TopkError(f"{where} is not a model. Make one with `topk train`.")
    exam = Exam(blocks, validation, pairs, [model.folder for model in models])
    in_training = Counter[str]()
    if any(checkpoints_of(model.folder) for model in models):
        files = sorted(blocks.path.parent.glob("data/train-*.parquet"))
        in_training = count_words(sample_texts(files, _STORIES_COUNTED))

    scored, marks = [], []
    for number, (model, tokenizer) in enumerate(zip(models, exam.tokenizers[1:], strict=True), 1):
        with Progress(f"scoring model {number} of {len(models)}", unit="tokens") as progress:
            about, own = _score(model, exam, Sitting(exam, tokenizer), in_training, progress)
        scored.append(about)
        marks.append((model.name, own))
    sitting = Sitting(exam, exam.tokenizers[0])
    baselines = {
        "unigram": sitting.mark(exam.baselines.unigram_losses)[0],
        "bigram": sitting.mark(exam.baselines.bigram_losses)[0],
    }
    scores: Scores = {
        "text": {
            "dataset": str(blocks.meta.get("dataset")).removeprefix("local/"),
            "stories": len(exam.bytes),
            "fingerprint": fingerprint(exam.texts)[:12],
            "trained_on": exam.unseen.left_out,
            "unchecked": _unchecked(models, exam, blocks),
        },
        "pairs": {
            "scored": len(exam.pairs),
            "in_files": exam.in_files,
            "fitting": exam.fitting,
            "left_out": exam.left_out,
            "fingerprint": fingerprint(exam.pairs)[:12],
        },
        "models": scored,
        "baselines": {name: each.scores for name, each in baselines.items()},
    }
    # A copy of a model is no second seed.
    marks_of = {id(about): own for about, (_, own) in zip(scored, marks, strict=True)}
    arms = {
        name: list({about.get("seed"): marks_of[id(about)] for about in group}.values())
        for name, group in by_dataset(scores).items()
    }
    scores["arms"] = {name: {"pairs": _pairs_over_seeds(seeds)} for name, seeds in arms.items()}
    scores["comparisons"] = compare(_measures(exam, arms))
    marks += [(f"({name})", each) for name, each in baselines.items()]
    return Evaluation({"verdict": verdict(scores), **scores}, exam.pairs, marks)


def _score(
    model: Model, exam: Exam, sitting: Sitting, in_training: Counter[str], progress: Progress
) -> tuple[Scores, Marks]:
    record, about = Record.read(model.folder), dict[str, Any](name=model.name, dataset=model.name)
    along: dict[int, Path] = {}
    if record:
        about |= record.model_dump(include={"dataset", "k", *record.run})
        along = {
            at: path for at, path in checkpoints_of(model.folder).items() if at < record.tokens
        }
    progress.total = (len(along) + 1) * sitting.tokens
    words = Words(model.folder, exam.texts, sitting.rows) if along else None
    each_marks, of_words = [], []
    for name in [*along.values(), model.hub_id or model.folder]:
        marks, of_tokens = sitting.mark(partial(Network(name).losses, progress=progress))
        each_marks.append(marks)
        if words:
            of_words.append(words.losses(of_tokens))

    about |= {"tokenizer": fingerprint(sitting.rows)[:12], **marks.scores}
    about |= {"curve": _curve_of(model.folder), "checkpoints": []}
    if record:
        tokens = [*along, record.tokens]
        for at, own in zip(tokens, each_marks, strict=True):
            about["checkpoints"].append({"tokens": at, **own.scores})
        if words:
            about["words"] = words.curves(tokens, of_words, in_training)
    return about, marks


def _curve_of(model: Path) -> list[dict[str, float | None]]:
    path = model / CURVE_FILE
    if not path.is_file():  # of release 2, or from elsewhere
        return []
    try:
        return [
            {"tokens": int(row["tokens"])}
            | {k: float(row[k]) if row[k] else None for k in ("training_loss", "validation_loss")}
            for row in csv.DictReader(path.read_text("utf-8-sig").splitlines())
        ]
    except (KeyError, ValueError) as error:
        raise TopkError(
            f"{path} is not as `topk train` wrote it: {error!r}.\nRestore it, or move it away."
        ) from None


def _unchecked(models: Sequence[Model], exam: Exam, blocks: BlockFolder) -> list[str]:
    """A model of these very blocks has not seen their validation text, with or without a record."""
    own = BlockLoader(blocks, batch_size=1).state_dict()["data"]
    unsure = [(m.name, Record.read(m.folder)) for m in models if m.folder in exam.unseen.unsure]
    return [name for name, record in unsure if not record or record.data_fingerprint != own]


def _pairs_over_seeds(seeds: Sequence[Marks]) -> Scores:
    pairs = [marks.scores["pairs"] for marks in seeds]
    names = pairs[0]["paradigms"]
    paradigms = {name: over_seeds([each["paradigms"][name] for each in pairs]) for name in names}
    return over_seeds(pairs) | {"paradigms": paradigms}


def _measures(exam: Exam, arms: Mapping[str, Sequence[Marks]]) -> dict[str, Measure]:
    """The loss a byte, which any two tokenizers share, and the mean over paradigms."""
    sizes = np.maximum(exam.bytes, 1)
    losses = {name: np.array([m.of_stories / sizes for m in seeds]) for name, seeds in arms.items()}
    measures = {LOSS: Measure(losses, sizes / sizes.sum(), np.zeros(len(sizes)))}
    counts = ~np.isin(exam.paradigms, list(exam.left_out))
    if counts.any():
        _, strata, sizes = np.unique(
            exam.paradigms[counts], return_inverse=True, return_counts=True
        )
        right = {
            name: np.array([right_of(marks.of_pairs)[counts] for marks in seeds])
            for name, seeds in arms.items()
        }
        measures[PAIRS] = Measure(right, 1 / (len(sizes) * sizes[strata]), strata)
    return measures
