"""The stages' log, as plain lines on standard error."""

import logging
from typing import Any


def show_progress() -> None:
    log = logging.getLogger("topk_assets")
    log.setLevel(logging.INFO)
    log.addHandler(_Progress())


class _Progress(logging.StreamHandler[Any]):
    def format(self, record: logging.LogRecord) -> str:
        return ("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()
