"""A run launcher that, like those for Docker and Kubernetes, knows only the runs it launched."""

from dagster import DefaultRunLauncher
from dagster._core.launcher import CheckRunHealthResult, WorkerStatus


class StrictLauncher(DefaultRunLauncher):
    supports_check_run_worker_health = True

    @classmethod
    def from_config_value(cls, inst_data, config_value):
        return cls(inst_data=inst_data)

    def check_run_worker_health(self, run):
        self._instance.add_run_tags(run.run_id, {"polls": str(int(run.tags.get("polls", 0)) + 1)})
        is_ours = run.remote_job_origin is not None
        return CheckRunHealthResult(WorkerStatus.RUNNING if is_ours else WorkerStatus.NOT_FOUND)
