"""The findings as Markdown."""

from dataclasses import replace

from markdown_it import MarkdownIt

from topk_assets.report.findings import Drop, Hidden
from topk_assets.report.page import as_markdown

MARKUP = "`a` | <img src=x> [b](c) **d**\n\n# e ``"


def test_users_text_stays_text(findings):
    source = replace(findings.sources[0], label=MARKUP, drops=[Drop(MARKUP, 1, MARKUP)])
    text = as_markdown(replace(findings, sources=[source], hidden=Hidden([(MARKUP, 1)], 1)))
    pieces = [piece for block in MarkdownIt().parse(text) for piece in block.children or ()]
    assert {piece.type for piece in pieces} == {"text", "code_inline"}
    assert [piece.content for piece in pieces].count(MARKUP.replace("\n", " ")) == 4
