"""`topk build`: a recipe, flags on top of it, and a record in Dagster."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from topk_assets.cli import flags
from topk_assets.cli.flags import flag, switch, under
from topk_assets.engine.errors import TopkError
from topk_assets.engine.progress import show_log

if TYPE_CHECKING:
    from topk_assets.assets.run import Run
    from topk_assets.engine.graph import Step
    from topk_assets.recipe import Recipe

# Where the flags that only `build` has go in a recipe.
_KEYS = {
    **under("vocabulary", "k max_unk max_unk_share lexicon substitute keep exact_forms"),
    "tokenizer": "tokenizer.path",
    "vocab_size": "tokenizer.vocab_size",
    **under("blocks", "seq_len num_shards shuffle_seed packing"),
    "arms": "study.k",
    **under("study", "match control"),
    **under("hub", "user public"),
    **{key: key for key in ("total_tokens", "name", "mirror", "replace")},
}
_CAPS = {"max_unk", "max_unk_share"}  # a flag for either replaces the recipe's cap


def build(
    context: typer.Context,
    recipe: flags.RecipeFile = None,
    source: flags.Source = None,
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
    k: Annotated[
        str | None, flag("Lemmas in the vocabulary. Several, as in 200,300, make a study.", 300)
    ] = None,
    match: Annotated[
        str | None, flag("What a study's arms have in common: tokens or stories.", "tokens")
    ] = None,
    control: Annotated[bool | None, flag("Give a study an arm with every word.", "off")] = None,
    max_unk: flags.MaxUnk = None,
    rules: flags.Rules = None,
    max_unk_share: flags.MaxUnkShare = None,
    no_vocabulary: Annotated[bool, switch("--no-vocabulary", "Keep every word.")] = False,
    lexicon: Annotated[
        str | None, flag("A lexicon.json or word list, instead of the top k.")
    ] = None,
    substitute: flags.Substitute = None,
    substitute_names: flags.SubstituteNames = None,
    function_words: flags.FunctionWords = None,
    keep: flags.Keep = None,
    min_words: flags.MinWords = None,
    exact_forms: flags.ExactForms = None,
    include: flags.Include = None,
    exclude: flags.Exclude = None,
    symbols: flags.Symbols = None,
    delete: flags.Delete = None,
    keep_inflection: flags.KeepInflection = None,
    n_names: flags.NNames = None,
    lexicon_sample: flags.LexiconSample = None,
    val_frac: flags.ValFrac = None,
    vocab_size: Annotated[
        int | None, flag("Most tokens in the tokenizer, besides the pad token.", 4096)
    ] = None,
    tokenizer: Annotated[
        str | None, flag("A kind to train, or a given one: a file, a Hub id, tiktoken:NAME.", "bpe")
    ] = None,
    seq_len: Annotated[list[int] | None, flag("Tokens a block. Repeat for several.", 512)] = None,
    num_shards: Annotated[
        int | None, flag("Files of train blocks.", "16, or fewer if small")
    ] = None,
    shuffle_seed: Annotated[int | None, flag("Seed of the block order.", 0)] = None,
    packing: Annotated[str | None, flag("stream, or whole stories and padding.", "stream")] = None,
    total_tokens: Annotated[int | None, flag("Stop at this many training tokens.")] = None,
    name: Annotated[str | None, flag("Name of the build.", "tinystories-top<k>")] = None,
    out: Annotated[str | None, flag("Output folder.", "out/<name>")] = None,
    workers: flags.Workers = None,
    scheduler: flags.Scheduler = None,
    shard_size: flags.ShardSize = None,
    batch_size: flags.BatchSize = None,
    limit: flags.Limit = None,
    report: Annotated[bool, switch("--report", "Also write report.html.")] = False,
    upload: Annotated[bool, switch("--upload", "Publish to the Hub.")] = False,
    user: Annotated[str | None, flag("Upload as this user or organization.", "the token's")] = None,
    public: Annotated[bool, switch("--public", "Upload to public repos.")] = False,
    mirror: Annotated[str | None, flag("Copy the finished build to this URL or folder.")] = None,
    replace: Annotated[
        bool, switch("--replace", "Replace what was built from another source or word list.")
    ] = False,
    no_upload: Annotated[bool, switch("--no-upload", "Skip the Hub and the mirror.")] = False,
) -> None:
    """Build blocks from a source, redoing only what is missing or outdated."""
    show_log()
    recipe = flags.recipe_to_use(recipe, source)
    ks = sorted({*flags.numbers("k", [k])}) if k is not None else []
    top = "-".join(map(str, ks or [300]))
    default_name = "tinystories-all-words" if no_vocabulary else f"tinystories-top{top}"
    settings, given = flags.base_settings(recipe, default_name), flags.given_flags(context)
    if ks and (len(ks) > 1 or "study" in settings or match or control):
        del given["k"]
        given["arms"] = ks
    elif ks:
        given["k"] = ks[0]
    if control is False and not ("arms" in given or "study" in settings):
        del given["control"]  # there is no study to leave it out of
    if max_unk:
        given["max_unk"] = flags.cap_of(max_unk)
    if given.keys() & _CAPS and isinstance(vocabulary := settings.get("vocabulary"), dict):
        settings["vocabulary"] = {key: vocabulary[key] for key in vocabulary.keys() - _CAPS}
    if no_vocabulary:
        settings.pop("vocabulary", None)
    flags.apply_flags(settings, given, _KEYS)
    if no_vocabulary and settings.keys() & {"vocabulary", "study"}:
        raise TopkError("--no-vocabulary keeps every word. Leave out --k, --rules and their like.")
    if no_upload:
        settings.pop("mirror", None)
    chosen = flags.validated(settings, recipe)

    upload = bool(upload or user or public) and not no_upload
    _run(chosen, upload=upload, report=report, spare_others=not (recipe or out))


def _run(recipe: "Recipe", *, upload: bool, report: bool, spare_others: bool) -> None:
    from topk_assets.assets.run import build_recipe

    home = os.environ.get("DAGSTER_HOME")
    if home and not (os.path.isabs(home) and os.path.isdir(home)):
        raise TopkError(f"DAGSTER_HOME is {home}. Set it to an existing, absolute folder.")
    show_log()
    record = _record_in_dagster if home else None
    build_recipe(recipe, upload=upload, report=report, spare_others=spare_others, record=record)


def _record_in_dagster(run: "Run", wanted: list["Step"]) -> None:
    from topk_assets.definitions.project import record_run  # Dagster is slow to import

    record_run(run, wanted)
