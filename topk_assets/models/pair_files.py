"""Files of minimal pairs: BLiMP's JSON, and text with a sentence a line, such as Zorro's."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from topk_assets.engine.errors import TopkError
from topk_assets.engine.paths import local_path
from topk_assets.models.pairs import WORD, Pair
from topk_assets.recipe.sections import ScoresSpec
from topk_assets.vocabulary.word_list import read_text

_JSON, _TABLES = (".json", ".jsonl"), (".csv", ".tsv")
_NOT_PAIRS = re.compile(r"readme|licen[cs]e", re.IGNORECASE)
_FORMATS = (
    "A .txt file has a pair's two sentences on two lines. "
    "A .jsonl or .json file has sentence_good and sentence_bad on each line, as BLiMP's do."
)
# Only these text files are known to have the bad sentence first.
_ZORRO = re.compile(
    r"agreement_determiner_noun-(across_1_adjective|between_neighbors)"
    r"|agreement_subject_verb-across_(prepositional_phrase|relative_clause)"
    r"|agreement_subject_verb-in_(question_with_aux|simple_question)"
    r"|anaphor_agreement-pronoun_gender"
    r"|argument_structure-(dropped_argument|swapped_arguments|transitive)"
    r"|binding-principle_a|case-subjective_pronoun|ellipsis-n_bar"
    r"|filler-gap-wh_question_(object|subject)|irregular-verb"
    r"|island-effects-(adjunct_island|coordinate_structure_constraint)"
    r"|local_attractor-in_question_with_aux|npi_licensing-(matrix_question|only_npi_licensor)"
    r"|quantifiers-(existential_there|superlative)",
    re.IGNORECASE,
)

Lines = list[tuple[int, str]]  # with their numbers


def read_all(spec: ScoresSpec) -> list[Pair]:
    files = find_files(spec.pairs)
    texts = [file for file in files if file.suffix.lower() not in _JSON]
    if spec.pair_order == "good-first" and texts and all(_ZORRO.fullmatch(f.stem) for f in texts):
        raise TopkError(
            f"{texts[0]} is named as one of Zorro's files, which have the bad sentence first.\n"
            "Leave out scores.pair_order (--pair-order), or rename files that you have reordered."
        )
    return [pair for file in files for pair in read_pairs(file, spec.pair_order)]


def find_files(paths: Iterable[str]) -> list[Path]:
    """Each path is a file, or a folder to search."""
    found = []
    for path in map(local_path, paths):
        is_clone = (path / "sentences").is_dir()  # of Zorro, which also has word lists
        root = path / "sentences" if is_clone else path
        inside = sorted(each for each in root.rglob("*") if _may_hold_pairs(each.relative_to(root)))
        if not (inside or path.is_file()):
            problem = "has no .txt, .jsonl or .json file" if path.exists() else "does not exist"
            raise TopkError(f"{path}, given for minimal pairs, {problem}.\n{_FORMATS}")
        found += inside or [path]
    return list(dict.fromkeys(found))


def _may_hold_pairs(file: Path) -> bool:
    """A hidden folder may have copies, as Jupyter's does, which would count as more paradigms."""
    is_hidden = any(part.startswith(".") for part in file.parts)
    has_suffix = file.suffix.lower() in (".txt", *_JSON, *_TABLES)
    return has_suffix and not (is_hidden or _NOT_PAIRS.match(file.name))


def read_pairs(file: Path, order: str | None = None) -> list[Pair]:
    """The file's name is the paradigm."""
    if file.suffix.lower() in _TABLES:
        raise _mistake(file, "line 1", "a table cannot be read as pairs")
    text = read_text(str(file), "minimal pairs").replace("\r\n", "\n").replace("\r", "\n")
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        raise _mistake(file, "line 1", "it is empty")
    if "\0" in text:
        raise _mistake(file, "line 1", "it is not UTF-8 text, so save it as that")
    if file.suffix.lower() in _JSON or text.lstrip()[0] in "{[":
        return [_labelled(file, place, row) for place, row in _objects(file, text, lines)]
    pairs = list(_two_lines(file, lines))
    if _ZORRO.fullmatch(file.stem) or order == "bad-first":
        return [Pair(file.stem, good, bad) for bad, good in pairs]
    if not order:
        raise TopkError(
            f"{file} does not say which sentence of a pair is the good one. "
            f"Its first is {pairs[0][0]!r}.\n"
            "Set scores.pair_order (--pair-order) to good-first or bad-first."
        )
    return [Pair(file.stem, good, bad) for good, bad in pairs]


def _objects(file: Path, text: str, lines: Lines) -> Iterator[tuple[str, object]]:
    """Those of one array, or one on each line."""
    is_array = text.lstrip().startswith("[")
    for number, part in [(1, text)] if is_array else lines:
        try:
            found = json.loads(part)
        except (ValueError, RecursionError) as error:
            place = f"line {number + getattr(error, 'lineno', 1) - 1:,}"
            raise _mistake(file, place, "it is not a whole JSON object") from None
        if not is_array:
            yield f"line {number:,}", found
        elif not found:
            raise _mistake(file, "line 1", "it is empty")
        else:
            yield from ((f"item {n:,}", row) for n, row in enumerate(found, 1))


def _labelled(file: Path, place: str, row: object) -> Pair:
    cells = {key.lower(): cell for key, cell in row.items()} if isinstance(row, dict) else {}
    for key in ("sentence_good", "sentence_bad"):
        text = cells.get(key)
        if not (isinstance(text, str) and text.strip()):
            raise _mistake(file, place, f"it has no {key}")
        if re.search(r"[\ud800-\udfff]", text):
            raise _mistake(file, place, f"its {key} has half of a surrogate pair")
    return Pair(file.stem, cells["sentence_good"], cells["sentence_bad"])


def _two_lines(file: Path, lines: Lines) -> Iterator[tuple[str, str]]:
    """One line too many would swap every pair after it, so each pair must share a word."""
    for (number, first), (_, second) in zip(lines[::2], lines[1::2], strict=False):
        place = f"line {number:,}"
        if "\t" in first.strip():
            raise _mistake(file, place, "it has several columns")
        if set(WORD.findall(first.lower())).isdisjoint(WORD.findall(second.lower())):
            raise _mistake(file, place, "it has no word in common with the line after it")
        yield first, second
    if len(lines) % 2:
        problem = "it has no partner, so a line is missing or too many"
        raise _mistake(file, f"line {lines[-1][0]:,}", problem)


def _mistake(file: Path, place: str, problem: str) -> TopkError:
    return TopkError(f"{file}, {place}: {problem}.\n{_FORMATS}")
