"""`topk sweep`: what each k and max-unk would keep, without a build or a Dagster run."""

import json
import logging
from typing import Annotated

import typer

from topk_assets.cli import flags
from topk_assets.cli.flags import flag, switch, under
from topk_assets.engine.progress import show_log

log = logging.getLogger(__name__)

_KEYS = under("sweep", "k max_unk substitute keep sample")


def sweep(
    context: typer.Context,
    recipe: flags.RecipeFile = None,
    source: flags.Source = None,
    k: Annotated[list[str] | None, flag("Vocabulary sizes.", "100,200,300,500,1000")] = None,
    max_unk: Annotated[list[str] | None, flag("Caps on a story's <UNK>s.", "0,2,4,8,16")] = None,
    substitute: Annotated[list[str] | None, flag("Any of none, synonyms and broader.")] = None,
    keep: Annotated[list[str] | None, flag("Any of stories, passages and sentences.")] = None,
    substitute_names: flags.SubstituteNames = None,
    function_words: flags.FunctionWords = None,
    min_words: flags.MinWords = None,
    sample: Annotated[int | None, flag("Judge only this many random stories; 0 is all.", 0)] = None,
    as_json: Annotated[bool, switch("--json", "Print a JSON list.")] = False,
    column: flags.Column = None,
    separator: flags.Separator = None,
    encoding: flags.Encoding = None,
    skip_bad_rows: flags.SkipBadRows = False,
    source_option: flags.SourceOption = None,
    deduplicate: flags.Deduplicate = False,
    near_duplicates: flags.NearDuplicates = None,
    decontaminate: flags.Decontaminate = False,
    avoid: flags.Avoid = None,
    repair: flags.Repair = None,
    markup: flags.Markup = None,
    whitespace: flags.Whitespace = None,
    min_chars: flags.MinChars = None,
    max_chars: flags.MaxChars = None,
    language: flags.Language = None,
    rules: flags.Rules = None,
    include: flags.Include = None,
    exclude: flags.Exclude = None,
    symbols: flags.Symbols = None,
    delete: flags.Delete = None,
    keep_inflection: flags.KeepInflection = None,
    n_names: flags.NNames = None,
    lexicon_sample: flags.LexiconSample = None,
    val_frac: flags.ValFrac = None,
    limit: flags.Limit = None,
    workers: flags.Workers = None,
    scheduler: flags.Scheduler = None,
    out: Annotated[str | None, flag("With --scheduler, a folder that its workers share.")] = None,
    shard_size: flags.ShardSize = None,
    batch_size: flags.BatchSize = None,
) -> None:
    """Show what a build would keep for each k and max-unk, reading the source once."""
    from topk_assets.assets.run import sweep_aside
    from topk_assets.assets.sweep import as_lines

    show_log()
    recipe = flags.recipe_to_use(recipe, source)
    settings, given = flags.base_settings(recipe, "sweep"), flags.given_flags(context)
    given |= {name: flags.numbers(name, given[name]) for name in ("k", "max_unk") if name in given}
    for name in given.keys() & {"substitute", "keep"}:
        given[name] = [each.strip() for each in ",".join(given[name]).lower().split(",")]
    settings.setdefault("vocabulary", {})
    if min_words and (cut := [each for each in given.get("keep", ()) if each != "stories"]):
        flags.apply_flags(settings, {"keep": cut[0]}, {"keep": "vocabulary.keep"})
    flags.apply_flags(settings, given, _KEYS)
    chosen = flags.validated(settings, recipe)
    if out and not chosen.scheduler:
        log.warning("--out is for --scheduler. Nothing is written there; redirect --json instead.")
    rows = sweep_aside(chosen)
    print(json.dumps(rows, indent=1) if as_json else "\n".join(as_lines(rows)))
