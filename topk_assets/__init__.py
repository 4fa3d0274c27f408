"""Training data in a tiny, controlled vocabulary, as Dagster assets."""


def __getattr__(name: str) -> object:
    # Lazy, so that `dagster -m topk_assets` works and other imports do not pay for Dagster.
    if name == "defs":
        from topk_assets.definitions import defs

        return defs
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), "defs"]
