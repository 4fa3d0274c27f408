"""The report as one HTML page, with its plots inside it and no script.

Where the page cannot be opened, its main findings are given as numbers and as Markdown.
"""

import base64
import html
import json
import re
from collections.abc import Iterator
from functools import partial
from importlib import resources
from urllib.parse import quote

import jinja2

from topk_assets.engine.markdown import code_span
from topk_assets.publish.cards import Credit
from topk_assets.report import plots
from topk_assets.report import scores as tables
from topk_assets.report.findings import PAGE, Findings, SourceFindings
from topk_assets.report.plots import percent
from topk_assets.report.scores import Scores
from topk_assets.report.study import Study, cells

_LEMMAS_SHOWN = 10


def render_page(findings: Findings, scores: Scores | None = None) -> str:
    drawn = scores and plots.score_svgs(scores)
    return _render("page.jinja", report=findings, scores=scores, drawn=drawn)


def render_study(name: str, source: Credit, study: Study, scores: Scores | None) -> tuple[str, str]:
    """The page, and the same without links to the arms' pages, for a viewer that has no files.

    An arm goes by its dataset's name, as it does in the scores and on its own page.
    """
    folders = {f"{name}-{arm['name']}": arm["name"] for arm in study["arms"]}
    arms = [arm | {"name": named} for named, arm in zip(folders, study["arms"], strict=True)]
    study = {**study, "arms": arms}
    render = partial(
        _render,
        "study.jinja",
        name=name,
        source=source,
        study=study,
        control=next((arm["name"] for arm in arms if arm["k"] is None), None),
        cells=cells(study),
        scores=scores,
        drawn=scores and plots.score_svgs(scores),
    )
    links = {named: f"{quote(folder)}/{PAGE}" for named, folder in folders.items()}
    return render(links=links), render(links={})


def _render(name: str, /, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"n": "{:,}".format, "percent": percent, "uri": data_uri}
    environment.filters["figure_and_spread"] = _figure_and_spread
    css = resources.files(__package__).joinpath("page.css").read_text("utf-8")
    return environment.get_template(name).render(**values, css=css, plots=plots, tables=tables)


def _figure_and_spread(cell: str) -> tuple[str, str]:
    """The spread goes on a line of its own, which halves a table's width.

    >>> _figure_and_spread("2.5 (2.4 to 2.6)"), _figure_and_spread("1,000")
    (('2.5', '(2.4 to 2.6)'), ('1,000', ''))
    """
    figure, *spread = re.split(r" (?=[(\[])", cell, maxsplit=1)
    return figure, "".join(spread)


def as_notebook(page: str) -> str:
    """The page in a notebook, the one kind of local file that Dagster's UI can show.

    In a frame, the page is out of reach of the viewer's styles and of its MathJax.
    """
    style = "position:fixed;inset:0;width:100%;height:100%;border:0;background:white"
    frame = f'<iframe sandbox style="{style}" srcdoc="{html.escape(page)}"></iframe>'
    cell: dict[str, object] = {
        "cell_type": "code",
        "execution_count": None,
        "metadata": {},
        "source": "",
        "outputs": [{"output_type": "display_data", "metadata": {}, "data": {"text/html": frame}}],
    }
    return json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [cell]})


def data_uri(image: bytes, kind: str = "svg+xml") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


def main_numbers(findings: Findings) -> dict[str, float]:
    numbers: dict[str, float] = {
        "read": findings.read,
        "kept": findings.kept,
        "kept_share": round(findings.kept / findings.read, 6),
        "sampled": sum(source.sampled for source in findings.sources),
        "sources_read_in_part": sum(bool(source.bounds) for source in findings.sources),
        "tokens_per_word": findings.tokenizer.facts["tokens_per_word"],
    }
    if findings.is_mix:
        shortfalls = (source.shortfall for source in findings.sources)
        numbers["short_by_tokens"] = sum(each.tokens_lacking for each in shortfalls if each)
    if findings.coverage:
        numbers["coverage"] = round(findings.coverage.covered, 6)
    if findings.words:
        numbers |= {f"words_{name}": count for name, count in findings.words._asdict().items()}
    return numbers


def as_markdown(findings: Findings) -> str:
    """Users' text is only ever in a code span, and never in a table, where a | would end it."""
    paragraphs = [each for source in findings.sources for each in _of_source(source)]
    if findings.passages:
        paragraphs.append(findings.passages.sentence)
    return "\n\n".join([*paragraphs, *_of_words(findings)]) + "\n"


def _of_source(source: SourceFindings) -> Iterator[str]:
    kept = f"{source.kept:,} of the {source.read:,} stories read"
    yield f"### {code_span(source.label)}: kept {kept}"
    if source.bounds:
        yield f"**These figures are for part of the source.** {' '.join(source.bounds)}"
    if source.shortfall:
        yield f"**It ran short of its quota.** {source.shortfall.sentence}"
    drops = [drop for drop in source.drops if drop.stories]
    if drops:
        yield "\n".join(
            f"- {drop.stories:,} ({percent(drop.stories / source.read)}) dropped as "
            f"{code_span(drop.reason)}: {code_span(drop.meaning)}"
            for drop in drops
        )
    bands = source.skew.bands
    if len(bands) > 1:
        yield (
            f"Among {source.sampled:,} of the rows read, the build keeps {percent(bands[0].rate)} "
            f"of the stories of up to {bands[0].longest:,} words, and {percent(bands[-1].rate)} "
            f"of those of {bands[-1].shortest:,} or more."
        )


def _of_words(findings: Findings) -> Iterator[str]:
    coverage, words, hidden = findings.coverage, findings.words, findings.hidden
    if not (coverage and words and hidden):
        return
    yield "### Words"
    yield (
        f"The lexicon's {coverage.lemmas:,} lemmas cover {percent(coverage.covered)} of the words "
        f"in {coverage.counted:,} stories. A lemma is a word with all its forms: run, runs, ran."
    )
    yield (
        f"Of the kept stories' {words.kept:,} words, {words.hidden:,} "
        f"({percent(words.hidden / words.kept)}) were hidden behind a placeholder, such as "
        f"`<UNK_1>` for an unknown word, and {words.deleted:,} "
        f"({percent(words.deleted / words.kept)}) were deleted."
    ) + (f" {words.substituted:,} got a substitute." if words.substituted else "")
    if hidden.lemmas:
        top = hidden.lemmas[:_LEMMAS_SHOWN]
        listed = ", ".join(f"{code_span(lemma)} ({stories:,})" for lemma, stories in top)
        among = f"{hidden.counted:,} kept training stories"
        yield f"Most often hidden, with how many of {among} hid each: {listed}."
    if edited := findings.edited:
        for title, counts in ("deleted", edited.deletions), ("replaced", edited.substitutions):
            listed = ", ".join(f"{code_span(each)} ({n:,})" for each, n in counts[:_LEMMAS_SHOWN])
            if listed:
                yield f"Most often {title}, in {edited.counted:,} of those stories: {listed}."
