"""Checks the user's own Dask cluster, so that a run stops with a reason where it would hang or go wrong."""

import urllib.error
import urllib.request

from distributed import Client

from memhorizon.core.errors import InputError, ServiceError, first_line, require
from memhorizon.tasks.keys import code_version

_PATIENCE_SECONDS = 10


def check_scheduler(address: str) -> None:
    try:
        client = Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {first_line(error)}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
        except TimeoutError:
            raise InputError(
                f"the scheduler at {address} has no workers; start one with `dask worker`"
            ) from None
        for worker, threads in client.nthreads().items():
            # Jobs share the worker's model and its meters, and time themselves.
            require(
                threads == 1, f"the worker {worker} runs {threads} jobs at once; start it with --nthreads 1"
            )
        try:
            versions = client.run(code_version)
        except Exception as error:
            raise InputError(
                f"a worker cannot run memhorizon: {first_line(error)}; install it there"
            ) from error
        for worker, version in versions.items():
            require(
                version == code_version(),
                f"the worker {worker} has other code or libraries; install the same lock there",
            )


def check_workers_reach(address: str, prefect_url: str) -> int:
    """Returns how many workers there are."""
    with Client(address, set_as_default=False) as client:
        problems = client.run(_try, f"{prefect_url}/health")
        for worker, problem in problems.items():
            if problem:
                raise ServiceError(
                    f"the worker {worker} cannot reach Prefect at {prefect_url} ({problem}); "
                    "set PREFECT_API_URL to a server that all workers can reach"
                )
    return len(problems)


def _try(url: str) -> str | None:
    from memhorizon.backends.servers import bypass_proxies

    bypass_proxies()
    try:
        urllib.request.build_opener().open(url, timeout=_PATIENCE_SECONDS).close()
    except urllib.error.HTTPError:
        pass  # it answered, though perhaps to ask for a key
    except OSError as error:
        return first_line(error)
    return None
