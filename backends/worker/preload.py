"""For Dask's `--preload`: starts a worker's job process at once, while the driver is still starting."""

from distributed import Worker

from memhorizon.backends.worker.plugin import job_host


def dask_setup(worker: Worker) -> None:
    job_host(worker).main_process().import_libraries()
