"""`report`: exact counts from the manifests, and the rest from samples of a bounded size."""

import operator
from functools import partial, reduce
from pathlib import Path

import yaml

from topk_assets.recipe import VocabularySpec
from topk_assets.report.findings import Coverage, Findings, SourceFindings
from topk_assets.report.reasons import explain_drops
from topk_assets.sources import Source
from topk_assets.stages.build import Build
from topk_assets.stages.code_version import code_version
from topk_assets.stages.lexicon import count_sample
from topk_assets.stages.previews import lexicon_of
from topk_assets.stages.report.kept_sample import choose_examples, sample_kept, tokenizer_fit
from topk_assets.stages.report.source_sample import Sample, sample_source
from topk_assets.stages.summary import dropped_by_reason
from topk_assets.store import Draft, Manifest, seal
from topk_assets.vocabulary.census import Census
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.rewriter import RULE_SETS

PAGE, PLOT, NOTEBOOK = "report.html", "report/overview.png", "report/page.ipynb"

_KS = (30, 100, 200, 300, 500, 1000, 2000, 5000)


def build_report(build: Build) -> Manifest:
    return build.ensure("report", partial(_compute, build))


def _compute(build: Build) -> Draft:
    from topk_assets.report.page import as_notebook, render_page  # matplotlib is slow to import
    from topk_assets.report.plots import overview_png

    findings, folder = gather(build), build.store.scratch()
    page = render_page(findings)
    (folder / PLOT).parent.mkdir()
    (folder / PAGE).write_bytes(page.encode())
    (folder / NOTEBOOK).write_bytes(as_notebook(page).encode())
    (folder / PLOT).write_bytes(overview_png(findings))
    sampled = sum(source.sampled for source in findings.sources)
    return seal(folder, {"read": findings.read, "kept": findings.kept, "sampled": sampled})


def gather(build: Build) -> Findings:
    recipe, spec, sources = build.recipe, build.recipe.vocabulary, build.plan.inputs.sources
    samples, kept = [sample_source(build, source) for source in sources], sample_kept(build)
    return Findings(
        name=recipe.name,
        sources=[*map(partial(_describe, build), sources, samples)],
        is_mix=recipe.is_mix,
        kept_train=build.require("stories").facts["kept_train"],
        deduplicated=recipe.clean.deduplicate,
        coverage=_coverage(build, spec, samples) if spec else None,
        hidden=kept.hidden if spec else None,
        examples=choose_examples(kept.stories, lexicon_of(build), spec) if spec else [],
        tokenizer=tokenizer_fit(build, kept.stories),
        recipe=yaml.safe_dump(build.plan.settings, sort_keys=False, allow_unicode=True),
        versions=_versions(build),
    )


def _describe(build: Build, source: Source, sample: Sample) -> SourceFindings:
    spec, totals = source.spec, build.require("stories").facts
    if build.recipe.is_mix:
        facts = totals["sources"][spec.label]
    else:
        facts = totals | {"revision": build.plan.revision, "dropped": dropped_by_reason(totals)}
    return SourceFindings(
        label=spec.label,
        path=spec.shared_path,
        revision=facts["revision"],
        license=source.license,
        read=facts["read"],
        kept=facts["kept"],
        drops=explain_drops(build.recipe, spec, facts["dropped"]),
        share_of_mix=facts.get("share_of_mix"),
        sampled=sample.rows,
        skew=sample.skew,
    )


def _coverage(build: Build, spec: VocabularySpec, samples: list[Sample]) -> Coverage:
    lexicon = lexicon_of(build)
    if spec.has_lexicon_file:  # what it says of its coverage is about another corpus
        census = reduce(operator.add, (sample.words for sample in samples))
        covered = _share_covered(census, lexicon, spec)
    else:
        census, covered = count_sample(build), lexicon.stats["token_coverage"]
    census, curve = census.without_rare_words(max(*_KS, spec.k)), {}
    for k in sorted(k for k in {*_KS, len(lexicon.lemmas)} if k >= max(len(spec.include), 1)):
        top = RULE_SETS[spec.rules].choose_lexicon(census, spec.model_copy(update={"k": k}), "")
        curve[len(top.lemmas)] = top.stats["token_coverage"]
        if len(top.lemmas) < k:
            break
    return Coverage(curve, len(lexicon.lemmas), covered, bool(spec.lexicon), census.texts)


def _share_covered(census: Census, lexicon: Lexicon, spec: VocabularySpec) -> float:
    find_strays = RULE_SETS[spec.rules](lexicon, spec).find_strays
    uses = {token: sum(counts) for token, counts in census.rows() if token[0].isalpha()}
    inside = sum(count for token, count in uses.items() if not find_strays(token))
    return inside / max(sum(uses.values()), 1)


def _versions(build: Build) -> dict[str, str]:
    """Digests of content. A fingerprint would also depend on where the source lies."""
    tokenizer = build.require("tokenizer")
    versions = {
        f"{Path(name).name}, SHA-256": record.sha256[:32]
        for name, record in tokenizer.files.items()
        if Path(name).stem in ("lexicon", "tokenizer")
    }
    if commit := tokenizer.facts.get("revision"):
        versions["tokenizer's commit"] = commit
    stages = [*["lexicon"] * bool(build.recipe.vocabulary), "stories", "tokenizer"]
    return versions | {f"{stage} code": code_version(stage) for stage in stages}
