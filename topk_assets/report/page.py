"""The report as one HTML page, with its plots inside it and no script."""

import base64
import html
import json
from importlib import resources

import jinja2

from topk_assets.report import plots
from topk_assets.report.findings import Findings


def render_page(findings: Findings) -> str:
    return render("page.jinja", report=findings)


def render(name: str, /, **values: object) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"n": "{:,}".format, "percent": plots.percent, "uri": data_uri}
    template, css = (
        resources.files(__package__).joinpath(each).read_text("utf-8")
        for each in (name, "page.css")
    )
    return environment.from_string(template).render(**values, css=css, plots=plots)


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
