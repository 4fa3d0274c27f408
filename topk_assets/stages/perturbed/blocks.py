"""`perturbed_blocks`: a language's sentences, shuffled by a seed, joined and cut into blocks."""

import json
import logging
import shutil
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from topk_assets.packing.stream import TokenStream
from topk_assets.perturbation.id_files import write_ids
from topk_assets.perturbation.id_folders import Part, id_file
from topk_assets.perturbation.languages import LANGUAGES
from topk_assets.perturbation.pieces import Piece, pack
from topk_assets.stages.artifacts import blocks_artifact, ids_artifact
from topk_assets.stages.block_folder import warn_without_validation, write_block_folder
from topk_assets.stages.build import Build
from topk_assets.stages.perturbed.sentences import (
    ensure_sentences,
    family_artifacts,
    pieces_of,
    tokenizer_for,
)
from topk_assets.stages.summary import add_up, dropped_by_reason
from topk_assets.stages.tokenizer import encoder_for
from topk_assets.store import Draft, Manifest, seal
from topk_assets.text.split import SPLITS

log = logging.getLogger(__name__)


def build_perturbed(build: Build, keys: Sequence[str]) -> dict[str, Manifest]:
    """The blocks of each partition at the recipe's first length. Every length is built."""
    spec, lengths = build.recipe.perturbations, build.recipe.blocks.seq_len
    assert spec
    for language in dict.fromkeys(spec.partitions[key][0] for key in keys):
        ensure_sentences(build, language)
        corpus = _Corpus(build, language)
        for key in (key for key in keys if spec.partitions[key][0] == language):
            for seq_len in lengths:
                corpus.ensure_blocks(
                    blocks_artifact(seq_len, key), seq_len, spec.partitions[key][1]
                )
        if spec.write_ids:
            build.ensure(ids_artifact(language), corpus.write_ids)
        corpus.delete()
    return {key: build.require(blocks_artifact(lengths[0], key)) for key in keys}


def build_id_blocks(build: Build, seq_len: int) -> Manifest:
    """`blocksN` of a source of ids."""
    assert build.plan.inputs.ids
    corpus = _Corpus(build, *build.plan.inputs.ids.by_language)
    return corpus.ensure_blocks(blocks_artifact(seq_len), seq_len, build.recipe.blocks.shuffle_seed)


def build_overview(build: Build) -> Manifest:
    """`perturbations`: every partition's counts, and whether each family's languages agree."""
    return build.ensure("perturbations", partial(_compute_overview, build))


def _compute_overview(build: Build) -> Draft:
    assert build.recipe.perturbations
    rows, contents = {}, set()
    for key, (language, _) in build.recipe.perturbations.partitions.items():
        facts = build.require(blocks_artifact(build.recipe.blocks.seq_len[0], key)).facts
        counts = (
            f"{split}_{count}" for split in SPLITS for count in ("sentences", "tokens", "blocks")
        )
        rows[key] = {name: facts[name] for name in counts} | {"dropped": dropped_by_reason(facts)}
        contents.add((LANGUAGES[language].family, facts["sentences_digest"]))
    folder = build.store.scratch()
    (folder / "perturbations.json").write_text(json.dumps(rows, indent=1))
    families = len({family for family, _ in contents})
    return seal(folder, {"partitions": rows, "families": families, "sentence_sets": len(contents)})


class _Corpus:
    """One language's sentences, made when first needed and shared by its seeds and lengths."""

    def __init__(self, build: Build, language: str | None) -> None:
        self._build, self._language = build, language
        self._tokenizer = tokenizer_for(build, language)

    @cached_property
    def pieces(self) -> dict[str, list[Piece]]:
        self._tokenizer.write(folder := self._build.store.scratch())
        return {split: pieces_of(self._build, self._language, split, folder) for split in SPLITS}

    def delete(self) -> None:
        for pieces in vars(self).get("pieces", {}).values():
            if pieces:
                shutil.rmtree(pieces[0].path.parent)

    def ensure_blocks(self, name: str, seq_len: int, seed: int) -> Manifest:
        manifest = self._build.ensure(name, partial(self._write_blocks, name, seq_len, seed))
        warn_without_validation(self._build, manifest, seq_len)
        return manifest

    def write_ids(self) -> Draft:
        recipe, folder = self._build.recipe, self._build.store.scratch()
        assert self._language and recipe.perturbations and recipe.perturbations.write_ids
        parts: tuple[Part, Part] = recipe.perturbations.write_ids, "dev"
        for split, part in zip(SPLITS, parts, strict=True):
            path = id_file(folder / "ids", self._language, part, recipe.name)
            path.parent.mkdir(parents=True)
            with path.open("wb") as file:
                for piece in self.pieces[split]:
                    write_ids(file, piece.open())
        return seal(folder, {})

    @cached_property
    def _facts(self) -> dict[str, Any]:
        every = [piece for split in SPLITS for piece in self.pieces[split]]
        digests = self._build.workers.map(_digest, every)
        made_from = family_artifacts(self._build, self._language) if self._language else ()
        counts = Counter(add_up(map(self._build.require, made_from)))
        return {"sentences_digest": xxhash.xxh3_64_hexdigest("".join(digests).encode())} | {
            name: count for name, count in sorted(counts.items()) if name != "kept"
        }

    def _write_blocks(self, name: str, seq_len: int, seed: int) -> Draft:
        build, encoder = self._build, encoder_for(self._tokenizer)
        scratch = build.store.scratch()
        tasks = [(self.pieces[split], scratch / split) for split in SPLITS]
        lengths = build.workers.map(partial(_pack, seed, encoder.end_id), tasks)
        streams = {
            split: TokenStream((scratch / split,), (length,), encoder.dtype)
            for split, length in zip(SPLITS, lengths, strict=True)
        }
        end = self._tokenizer.end_token
        described = {
            "vocab_size": encoder.vocab_size,
            "shuffle_seed": seed,
            "layout": f"sentences shuffled, {end} after each sentence, cut into seq_len blocks",
            "perturbation": self._language,
        }
        counts = {
            s: {"sentences": sum(piece.sentences for piece in self.pieces[s])} for s in SPLITS
        }
        draft = write_block_folder(
            build,
            name,
            seq_len,
            streams,
            self._tokenizer,
            seed=None,
            counts=counts,
            described=described,
        )
        shutil.rmtree(scratch)
        log.info(f"{name}: {draft.facts['train_blocks']:,} train blocks")
        draft.facts.update(self._facts)
        return draft


def _pack(seed: int, end_id: int, task: tuple[list[Piece], Path]) -> int:
    return pack(*task, seed=seed, end_id=end_id)


def _digest(piece: Piece) -> str:
    """Of each sentence's length and the sum of its ids: what no perturbation of it changes."""
    sentences = piece.open()
    sums = np.append(0, np.cumsum(sentences.ids, dtype=np.int64))[sentences.ends]
    return xxhash.xxh3_64_hexdigest(sentences.lengths.tobytes() + sums.tobytes())
