"""The README.md of a build or a repo: written, read back, and kept beside its owner's notes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from topk_assets.engine.errors import explain_unreadable
from topk_assets.engine.manifest import fingerprint
from topk_assets.engine.markdown import code_block, code_cell, code_span, table
from topk_assets.engine.story_files import SPLITS
from topk_assets.recipe import Recipe, VocabularySpec
from topk_assets.recipe.made_from import MadeFrom, refusal
from topk_assets.recipe.parsing import load_yaml
from topk_assets.recipe.sections import OUR_TABLES
from topk_assets.tokens.blocks import PADDED_FORMAT

Facts = Mapping[str, Any]

SIGNATURE = "Built by topk_assets from"
BEGIN, END = "<!-- topk_assets -->", "<!-- /topk_assets -->"
_HEADER = re.compile(r"\s*---\n(.*?)^---(?:\n|\Z)", re.DOTALL | re.MULTILINE)
_OUR_PART = re.compile(rf"<!-- topk_assets((?: \w+=\w+)*)[^>\n]*-->(.*){END}", re.DOTALL)

_SENTENCES_NOTE = (
    " A config that is named for a language and a seed, or is made from files of ids, holds "
    "shuffled sentences instead, each followed by the end token."
)
_LABELS_EXAMPLE = """def add_labels(block):  # the loss skips -100
    ids, length = block["input_ids"], block["length"]
    return {"labels": ids[:length] + [-100] * (len(ids) - length)}


blocks = blocks.map(add_labels, remove_columns="length")"""

# The Hub answers HTTP 400 to a card with any other licence.
_LICENSE_IDS = """
    afl-3.0 agpl-3.0 apache-2.0 apple-amlr apple-ascl artistic-2.0 bigcode-openrail-m
    bigscience-bloom-rail-1.0 bigscience-openrail-m bsd bsd-2-clause bsd-3-clause bsd-3-clause-clear
    bsl-1.0 c-uda cc cc-by-2.0 cc-by-2.5 cc-by-3.0 cc-by-4.0 cc-by-nc-2.0 cc-by-nc-3.0 cc-by-nc-4.0
    cc-by-nc-nd-3.0 cc-by-nc-nd-4.0 cc-by-nc-sa-2.0 cc-by-nc-sa-3.0 cc-by-nc-sa-4.0 cc-by-nd-4.0
    cc-by-sa-3.0 cc-by-sa-4.0 cc0-1.0 cdla-permissive-1.0 cdla-permissive-2.0 cdla-sharing-1.0
    creativeml-openrail-m deepfloyd-if-license ecl-2.0 epl-1.0 epl-2.0 etalab-2.0 eupl-1.1 eupl-1.2
    fair-noncommercial-research-license gemma gfdl gpl gpl-2.0 gpl-3.0 grok2-community h-research
    intel-research isc lgpl lgpl-2.1 lgpl-3.0 lgpl-lr llama2 llama3 llama3.1 llama3.2 llama3.3
    llama4 lppl-1.3c mit mpl-2.0 ms-pl ncsa odbl odc-by ofl-1.1 openmdw-1.0 openmdw-1.1 openrail
    openrail++ osl-3.0 other pddl postgresql unknown unlicense wtfpl zlib
"""
HUB_LICENSES: frozenset[str] = frozenset(_LICENSE_IDS.split())


@dataclass(frozen=True)
class Credit:
    """One source, as its makers would have it named."""

    path: str
    revision: str
    license: str | None
    makers: str | None
    citation: str | None


@dataclass(frozen=True)
class Provenance:
    """What all three cards say of where the build comes from."""

    sources: Sequence[Credit]
    settings: Facts  # a recipe that builds the same data


def stories_card(
    recipe: Recipe,
    provenance: Provenance,
    stats: Facts,
    repo: str,
    only: Mapping[str, list[str]] | None = None,
) -> str:
    """`only` names the files of a split that also has empty ones, on which `datasets` 4 fails."""
    # `datasets` refuses a split without rows, so an empty one is not declared.
    configs = [_config("default", "data", [split for split in SPLITS if stats[split]["kept"]])]
    for files in configs[0]["data_files"]:
        files["path"] = (only or {}).get(files["split"], files["path"])
    return _card(
        recipe.name,
        {"configs": configs},
        provenance,
        f"Stories rewritten into the {stats['lexicon']['lemmas']:,} lemmas of `lexicon.json`. "
        "Other words get a substitute if the recipe asks for that, are deleted, or become "
        "`<UNK_n>`. Other names become `<NAME_n>`, or one of the lexicon's."
        if stats["lexicon"]
        else "Documents with every word kept.",
        table(
            ["Split", "Source stories", "Kept"],
            [[split, stats[split]["source_stories"], stats[split]["kept"]] for split in SPLITS],
        ),
        *_passages_note(stats),
        *_retellings_note(stats),
        *([mix_table(stats["sources"])] if "sources" in stats else []),
        table(["Dropped as", "Stories"], [[why, n] for why, n in stats["dropped"].items()]),
        code_block(
            f'from datasets import load_dataset\n\nstories = load_dataset("{repo}", split="train")',
            "python",
        ),
    )


def study_card(recipe: Recipe, provenance: Provenance) -> str:
    arms = ", ".join(code_span(f"{arm}/") for arm in recipe.arms)
    return _card(
        recipe.name,
        {"tags": ["topk_assets"]},
        provenance,
        f"A study with the arms {arms}. Each is a dataset with a card of its own, and "
        "`study.json` compares them. If models were trained, `models.json` lists their folders, "
        "and `scores.json` has their scores.",
    )


def _passages_note(stats: Facts) -> list[str]:
    if "passages" not in stats["train"]:
        return []
    train, validation = (stats[split]["passages"] for split in SPLITS)
    return [
        f"Each row is a passage of a kept story: {train:,} in train and {validation:,} in "
        "validation. It has its story's `id`, and `part` numbers it. It is a whole story only if "
        "`starts_story` and `ends_story` are both true."
    ]


def _retellings_note(stats: Facts) -> list[str]:
    if "retellings" not in stats:
        return []
    facts = stats["retellings"]
    return [
        f"The language model {code_span(facts['model'])} wrote {facts['stories']:,} of these "
        f"stories, and {facts['share_of_words']:.1%} of the words, by retelling the source's. They "
        f"have `retold` set. It was sent {facts['sent']:,} stories in {facts['requests']:,} "
        "requests. To build the same data without a server, put `retellings/replies.jsonl` in the "
        "recipe's output folder first, under that path, and give `retellings/prompt.jinja` as "
        "`retell.prompt`."
    ]


def mix_table(sources: Mapping[str, Facts]) -> str:
    rows = [
        [
            *map(code_cell, (name, facts["revision"], facts["license"] or "none stated")),
            facts["wanted_tokens"] or "all",
            facts["tokens"],
            f"{facts['wanted_share']:.2%}" if facts["wanted_share"] else "",
            f"{facts['share_of_mix']:.2%}",
        ]
        for name, facts in sources.items()
    ]
    head = ["Source", "Revision", "Licence", "Wanted tokens", "Tokens", "Wanted share", "Share"]
    return table(head, rows)


def tokenizer_card(
    recipe: Recipe, provenance: Provenance, stats: Facts, repo: str, *, has_json: bool = True
) -> str:
    """Only a repo with a tokenizer.json loads with `AutoTokenizer`."""
    rows = [[k, v] for k, v in stats.items() if k not in ("eos_token", "placeholders")]
    rows += [[f"`<{kind}_n>` tokens", n] for kind, n in stats.get("placeholders", {}).items() if n]
    usage = (
        "from transformers import AutoTokenizer\n\n"
        f'tokenizer = AutoTokenizer.from_pretrained("{repo}")'
        if has_json
        else f'from topk_assets import Tokenizer\n\ntokenizer = Tokenizer("{repo}")'
    )
    return _card(
        f"{recipe.name}-tokenizer",
        {"library_name": "transformers" if has_json else "topk_assets"},
        provenance,
        f"The tokenizer of the {recipe.name} stories.",
        table(["Measure", "Value"], rows),
        code_block(usage, "python"),
    )


def blocks_card(
    recipe: Recipe, provenance: Provenance, metas: Mapping[str, Facts], repo: str
) -> str:
    """`metas` has the meta.json of every config in the repo; the first is the default."""
    configs = [
        _config(name, name, [split for split in SPLITS if meta["splits"][split]["blocks"]])
        for name, meta in metas.items()
    ]
    configs[0]["default"] = True
    rows = [
        [name, *(int(meta["splits"][split][n]) for split in SPLITS for n in ("tokens", "blocks"))]
        for name, meta in metas.items()
    ]
    pins = "\n".join(
        f"{name}: stories {meta['dataset']}@{meta['dataset_revision']}, "
        f"tokenizer {meta['tokenizer']}@{meta['tokenizer_revision']}"
        for name, meta in metas.items()
    )
    return _card(
        f"{recipe.name}-tokenized",
        {"configs": configs},
        provenance,
        "Training blocks in the column `input_ids`, one config for each length. Each story is "
        "followed by the end token, and the train blocks are shuffled once. "
        + (
            "Blocks with a `length` end in padding; see below."
            if any(meta.get("format") == PADDED_FORMAT for meta in metas.values())
            else "A block can start and end in mid-story."
        )
        + (_SENTENCES_NOTE if recipe.perturbations or recipe.reads_ids else ""),
        table(["Config", "Train tokens", "Blocks", "Validation tokens", "Blocks"], rows),
        "Each config has its own copy of the tokenizer, and its `meta.json` pins what made it. "
        "One that the recipe below does not list comes from an earlier build.",
        code_block(pins),
        code_block(
            "from datasets import load_dataset\n\n"
            f'blocks = load_dataset("{repo}", "{next(iter(metas))}", split="train")',
            "python",
        ),
        *_padding_note(metas),
    )


def _padding_note(metas: Mapping[str, Facts]) -> list[str]:
    padded = [name for name, meta in metas.items() if meta.get("format") == PADDED_FORMAT]
    if not padded:
        return []
    return [
        f"In {', '.join(map(code_span, padded))}, a block holds whole stories, and only a story "
        "longer than a block is split. Its first `length` ids are text, and the rest are padding, "
        "which must not be trained on. `topk_assets.loader` sees to that. With `datasets`, add:",
        code_block(_LABELS_EXAMPLE, "python"),
    ]


def _config(name: str, folder: str, splits: list[str]) -> dict[str, Any]:
    files = [{"split": split, "path": f"{folder}/{split}-*.parquet"} for split in splits]
    return {"config_name": name, "data_files": files}


def _card(title: str, header: dict[str, Any], provenance: Provenance, *body: str) -> str:
    header = _license_header([source.license for source in provenance.sources]) | header
    parts = [f"# {title}", *body, "## Source and recipe"]
    for source in provenance.sources:
        licence = source.license and f"Its licence is {code_span(source.license)}."
        parts.append(
            f"{SIGNATURE} {code_span(source.path)} at revision {code_span(source.revision)}. "
            + (licence or "It states no licence.")
            + (f" Credit: {code_span(source.makers)}." if source.makers else "")
        )
        if source.citation:
            parts += ["Please cite it:", code_block(source.citation, "bibtex")]
    if "retell" in provenance.settings:
        model = code_span(provenance.settings["retell"]["model"])
        parts.append(f"The language model {model} retold stories; see the card of the stories.")
    has_models = provenance.settings.keys() & {"model", "scores"}
    parts += [
        "`topk build` on this recipe makes the same data. "
        + ("`topk train` on it trains and scores the models. " if has_models else "")
        + "A path that starts with `./` is a local file or folder, which must be in the folder "
        "that the command runs in.",
        code_block(yaml.safe_dump(dict(provenance.settings), sort_keys=False), "yaml"),
    ]
    return f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n\n" + "\n\n".join(parts) + "\n"


def _license_header(stated: Sequence[str | None]) -> dict[str, Any]:
    """The Hub takes only its own ids. Anything else is `other`, with a name.

    >>> _license_header(["CC BY-SA 3.0, gfdl"]), _license_header(["My Terms!"])
    ({'license': ['cc-by-sa-3.0', 'gfdl']}, {'license': 'other', 'license_name': 'my-terms'})
    """
    if not any(stated):
        return {}
    names = (name for each in stated for name in (each or "unknown").lower().split(","))
    ids = list(dict.fromkeys("-".join(name.split()) for name in names))
    if HUB_LICENSES.issuperset(ids):
        return {"license": ids if len(ids) > 1 else ids[0]}
    name = "-".join(re.findall(r"[a-z0-9]+(?:\.[a-z0-9]+)*", "-".join(ids)))
    return {"license": "other", "license_name": name[:60] or "see-the-card"}


def recipe_in(card: str) -> Any:
    """The settings that a card of ours shows, in this release or the first. None if it has none."""
    found = re.search(rf"^{SIGNATURE}.*?^(`{{3,}})yaml\n(.*?)^\1$", card, re.DOTALL | re.MULTILINE)
    try:
        return found and dict(load_yaml(found[2]))
    except yaml.YAMLError:
        raise ValueError("its recipe is not valid YAML") from None


def made_from_in(card: str, place: object, key: str) -> MadeFrom:
    """For what releases 1 and 2 published at `place`, which the recipe's `key` chooses."""
    try:
        return MadeFrom.shown_in(recipe_in(card.replace("\r\n", "\n")))
    except (ValueError, TypeError):
        problem = (
            f"{place} may hold another dataset: its card no longer says what it is built from."
        )
        raise refusal(problem, key) from None


def rewriting_of(build: Path) -> dict[str, Any]:
    """The options with which `rewrite` does as the build did, as far as its card tells.

    A card does not say where a table of the user's own is, so only our tables are named.
    """
    card = build / "README.md"
    with explain_unreadable(card, "Undo the edit, or build again."):
        # It may be anyone's README, in any encoding. The recipe in ours is ASCII.
        settings = recipe_in(card.read_text("ascii", "replace")) if card.is_file() else None
        return rewrite_options(dict((settings or {}).get("vocabulary", {})))


def rewrite_options(vocabulary: Facts) -> dict[str, Any]:
    """Those of a recipe's `vocabulary` that decide how a word is rewritten. Raises ValueError."""
    keys = "rules", "delete", "keep_inflection", "symbols", "substitute_names", "substitute"
    options = {key: vocabulary[key] for key in keys if key in vocabulary}
    tables = VocabularySpec.model_validate(options).substitute
    return options | {"substitute": [each for each in tables if each in OUR_TABLES]}


class Edited(ValueError):
    """The card cannot be brought up to date without losing what someone wrote."""


def has_our_part(card: str) -> bool:
    return bool(_OUR_PART.search(card))


def with_our_part(card: str, ours: str) -> str:
    """`card`, which may be empty, with the header's keys and the text of the whole card `ours`.

    Our text lies between two comments. The first holds a digest of that text and of each key that
    we wrote in the header, so an edit shows. Written by hand, with no digest, it frees the text.
    """
    head, fields, body = _split_header(card.replace("\r\n", "\n"))
    _, our_fields, text = _split_header(ours)
    found = _OUR_PART.search(body)
    noted = dict(pair.split("=") for pair in found[1].split()) if found else {}
    if found and noted and noted.get("text") != _digest(found[2].strip()):
        raise Edited("the text that we wrote in it was edited")

    theirs = {key: value for key, value in fields.items() if noted.get(key) != _digest(value)}
    if found and not noted:
        theirs.pop("configs", None)
    if "configs" in our_fields and theirs.get("configs") not in (None, our_fields["configs"]):
        raise Edited("its header has `configs` that we did not write")
    if "license" in theirs:  # its name goes with it
        our_fields.pop("license_name", None)
    merged = our_fields | theirs
    if merged != fields:
        comments = "".join(re.findall(r"^#.*\n", head, re.MULTILINE))
        head = comments + yaml.safe_dump(merged, sort_keys=False, allow_unicode=True)

    written = {"text": text.strip()} | our_fields
    digests = " ".join(f"{key}={_digest(value)}" for key, value in written.items())
    part = f"<!-- topk_assets {digests}: write above or below this part -->\n{text}\n{END}"
    if found:
        return f"---\n{head}---\n{body[: found.start()]}{part}{body[found.end() :]}"
    return f"---\n{head}---\n{body}\n{part}\n"


def _split_header(card: str) -> tuple[str, dict[str, Any], str]:
    """The header as text and as keys, and the rest."""
    header = _HEADER.match(card)
    if not header:
        return "", {}, card
    try:
        return header[1], dict(load_yaml(header[1]) or {}), card[header.end() :]
    except (yaml.YAMLError, TypeError, ValueError):
        raise Edited("its header is not valid YAML") from None


def _digest(value: object) -> str:
    return fingerprint(yaml.safe_dump(value))[:8]
