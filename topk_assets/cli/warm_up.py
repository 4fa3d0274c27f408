"""What two workers load while Dagster starts. The command's own process imports none of it here."""

from topk_assets.recipe import Cleaning, VocabularySpec


def load_kernels(spec: VocabularySpec | None) -> None:
    import topk_assets.steps  # noqa: F401
    from topk_assets.text.clean import normalize
    from topk_assets.text.columns import as_texts
    from topk_assets.text.split import in_validation
    from topk_assets.vocabulary.lexicon import Lexicon
    from topk_assets.vocabulary.rewriter import Rewriter
    from topk_assets.vocabulary.substitutes.table import NO_TABLES

    texts = normalize(as_texts(["A story."]), Cleaning(markup=spec is not None))
    in_validation(texts, 0)
    if spec:
        nothing = Lexicon(name="", lemmas=(), forms=frozenset(), names=frozenset())
        Rewriter(nothing, spec, NO_TABLES).rewrite(texts)
