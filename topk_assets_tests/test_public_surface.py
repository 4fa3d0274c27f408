"""What released programs may rely on. A line of public_surface.txt may be added, never changed.

After adding to the surface: python -m topk_assets_tests.test_public_surface
"""

import dataclasses
import inspect
import re
from pathlib import Path
from typing import Literal, get_args, get_origin

import pydantic
import pytest
import typer

import topk_assets
from topk_assets import cli, loader, models
from topk_assets.assets.project import definitions_for
from topk_assets.assets.session import BuildResource
from topk_assets.recipe import Recipe
from topk_assets.recipe.adapters import ADAPTERS

PINNED = Path(__file__).with_name("public_surface.txt")
ROOT = Path(__file__).parents[1]
EVERY_ASSET = [
    {
        "name": "one",
        "source": "a",
        "vocabulary": {},
        "exports": ["nanogpt", "llmc", "megatron", "datatrove"],
        "perturbations": {"languages": "hop_control"},
    },
    {"name": "arms", "source": "a", "study": {"k": 300, "control": True}},
    {"name": "mix", "source": ["a", "b"], "vocabulary": {}},
]


def signature_lines(path, function):
    """Its first signature is one line. Each optional argument added since has a line of its own."""
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    lines = [f"python {path}{inspect.Signature(bare[:n])}" for n in range(len(bare) + 1)]
    pinned = PINNED.read_text().splitlines()
    first = next((n for n, line in enumerate(lines) if line in pinned), len(bare))
    assert all(p.default is not p.empty for p in bare[first:])
    return [
        lines[first],
        *(f"python {path} {p.name} (default {p.default!r})" for p in bare[first:]),
    ]


def members(kind):
    """Those that this package defines, and not pydantic or tuple."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("topk_assets")]
    names = {
        name for base in ours for name in (*vars(base), *vars(base).get("__annotations__", ()))
    }
    return sorted(name for name in names if not name.startswith(("_", "model_config")))


def python_names():
    attributes = vars(topk_assets.Tokenizer("bytes"))
    yield from (f"python topk_assets.Tokenizer.{name}" for name in attributes if name[0] != "_")
    for module in (topk_assets, loader):
        for name in module.__all__:
            found, path = getattr(module, name), f"{module.__name__}.{name}"
            is_record = inspect.isclass(found) and (
                dataclasses.is_dataclass(found)
                or issubclass(found, tuple | Exception | pydantic.BaseModel)
            )
            yield from [f"python {path}"] if is_record else signature_lines(path, found)
            for member in members(found) if inspect.isclass(found) else ():
                method = getattr(found, member, None)
                if inspect.isroutine(method):
                    yield from signature_lines(f"{path}.{member}", method)
                else:
                    yield f"python {path}.{member}"


def model_names():
    """Without torch they cannot be imported, so only a run that has it checks them."""
    path = "topk_assets.models.VocabularyProcessor"
    if models.has_extra():
        return signature_lines(path, models.VocabularyProcessor)
    return [line for line in PINNED.read_text().splitlines() if path in line]


def kinds_in(annotation):
    yield annotation
    for inner in get_args(annotation):
        yield from kinds_in(inner)


def recipe_keys(model=Recipe, prefix=""):
    for name, field in model.model_fields.items():
        is_plain = isinstance(field.default, int | float | str)
        yield f"recipe {prefix}{name}" + f" (default {field.default})" * is_plain
        for kind in kinds_in(field.annotation):
            if get_origin(kind) is Literal:
                yield from (f"choice {prefix}{name}: {choice}" for choice in get_args(kind))
            elif inspect.isclass(kind) and issubclass(kind, pydantic.BaseModel):
                yield from recipe_keys(kind, f"{prefix}{name}.")


def flags():
    for name, command in typer.main.get_command(cli.app).commands.items():
        yield f"command topk {name}"
        yield from (
            f"command topk {name} {flag}"
            for each in command.params
            for flag in (*each.opts, *each.secondary_opts)
            if flag[0] == "-"
        )


def dagster_names():
    recipes = [Recipe.from_settings(settings, origin="test") for settings in EVERY_ASSET]
    definitions = definitions_for(lambda: recipes)
    yield from (f"asset {key.to_user_string()}" for key in definitions.resolve_all_asset_keys())
    yield from (f"job {each.name}" for each in (*definitions.jobs, *definitions.schedules))
    yield from (f"launchpad {name}" for name in BuildResource.model_fields)


def surface():
    adapters = (f"choice source.adapter: {name}" for name in ADAPTERS)
    python = *python_names(), *model_names()
    return sorted({*python, *recipe_keys(), *adapters, *flags(), *dagster_names()})


def test_the_surface_is_as_pinned():
    assert surface() == PINNED.read_text().splitlines()


def test_the_models_surface_is_as_pinned():
    pytest.importorskip("torch", reason="needs the models extra: run `make readers`")
    assert {*model_names()} <= {*PINNED.read_text().splitlines()}


def test_the_docs_name_all_of_it():
    """`test_manual.py` checks the commands."""
    words = set(
        re.findall(r"\w+", " ".join(path.read_text() for path in ROOT.glob("docs/**/*.md")))
    )
    lines = (line for line in surface() if not line.startswith(("asset", "job", "command")))
    names = {re.split(r"[ .]", re.sub(r" ?\(.*", "", line))[-1] for line in lines}
    assert names - words == set()


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in surface()))
