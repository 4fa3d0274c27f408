"""Finding runs that were killed, which Dagster would show as started for ever.

A run is tagged with a claim on its folder for as long as it holds the folder's lock.
"""

import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import dagster as dg

from topk_assets.assets.session import session_of
from topk_assets.recipe import Recipe
from topk_assets.store import Store, fingerprint

HOLDS_TAG = "topk/holds_folder"
_NO_CLAIM = {HOLDS_TAG: "no longer"}


def claim_on(recipe: Recipe) -> dict[str, str]:
    return {HOLDS_TAG: fingerprint(socket.gethostname(), str(recipe.folder))[:16]}


def claim_folder(context: dg.AssetExecutionContext, recipe: Recipe) -> None:
    """For a run that has just taken the folder's lock. Any run that still claims it was killed."""
    instance, run_id = context.instance, context.run.run_id
    _fail(instance, _runs_claiming(instance, recipe).values())
    instance.add_run_tags(run_id, claim_on(recipe))
    session_of(context).stack.callback(instance.add_run_tags, run_id, _NO_CLAIM)


@contextmanager
def without_claim(context: dg.AssetExecutionContext, recipe: Recipe) -> Iterator[None]:
    """For as long as the run lets go of the lock, so that nobody takes it for killed."""
    context.instance.add_run_tags(context.run.run_id, _NO_CLAIM)
    yield
    context.instance.add_run_tags(context.run.run_id, claim_on(recipe))


def end_killed_runs(instance: dg.DagsterInstance, recipe: Recipe) -> None:
    """A run that claims a folder whose lock is free was killed. Only its own host can tell."""
    claiming = _runs_claiming(instance, recipe)
    if claiming and Store(recipe.folder).is_locked() is False:
        # Asked again, since a run lets go of its claim just before the lock.
        still = _runs_claiming(instance, recipe)
        _fail(instance, (still[run_id] for run_id in still.keys() & claiming.keys()))


def _runs_claiming(instance: dg.DagsterInstance, recipe: Recipe) -> dict[str, dg.DagsterRun]:
    status = dg.DagsterRunStatus
    unfinished = [status.MANAGED, status.STARTED, status.CANCELING]
    runs = instance.get_runs(dg.RunsFilter(statuses=unfinished, tags=claim_on(recipe)))
    return {run.run_id: run for run in runs}


def _fail(instance: dg.DagsterInstance, runs: Iterable[dg.DagsterRun]) -> None:
    for run in runs:
        instance.report_run_failed(run, "Its process ended without a word, most likely killed.")
