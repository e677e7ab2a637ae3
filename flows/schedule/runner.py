"""The process that serves the deployment. Prefect starts each night as a child of it."""

from typing import Any

import httpx
from prefect.client.orchestration import PrefectClient
from prefect.logging import get_logger
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from memhorizon.backends.orchestration.nightly_config import NightlyConfig
from memhorizon.core.errors import first_line
from memhorizon.flows.nightly import night

_poll = PrefectClient.get_scheduled_flow_runs_for_deployments


async def poll_ignoring_outages(*arguments: Any, **options: Any) -> Any:
    """Takes a failed poll for an empty one. After three, Prefect's runner would quit and end its night."""
    try:
        return await _poll(*arguments, **options)
    except httpx.HTTPError as error:
        get_logger("runner").warning("Prefect could not be polled: %s", first_line(error))
        return []


if __name__ == "__main__":
    config = NightlyConfig.from_environment()
    PrefectClient.get_scheduled_flow_runs_for_deployments = poll_ignoring_outages  # type: ignore[method-assign]
    # A file lock keeps nights apart. Prefect's concurrency limit would cancel one when its server restarts.
    night.serve(
        config.deployment,
        schedule=Cron(config.cron, timezone=config.timezone),
        limit=2,  # with one slot, a night that falls due would wait here and not be skipped
        entrypoint_type=EntrypointType.MODULE_PATH,
        print_starting_message=False,
    )
