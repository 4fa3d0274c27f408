"""Help in which a switch is not shown as taking a `<bool>`."""

from typing import Any

from typer.core import TyperCommand, TyperGroup


class _BareSwitches:
    def get_params(self, ctx: Any) -> Any:
        params = super().get_params(ctx)  # type: ignore[misc]
        for param in params:
            if getattr(param, "is_flag", False):
                param.metavar = ""
        return params


class Command(_BareSwitches, TyperCommand):
    pass


class Group(_BareSwitches, TyperGroup):
    pass
