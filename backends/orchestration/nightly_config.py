"""The settings that every night of one schedule shares."""

import json
import os
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from memhorizon.backends.cluster.placement import Placement
from memhorizon.core.run.home import Home
from memhorizon.core.run.versions import digest

FLOW = "memhorizon-nightly"
PATIENCE_SECONDS = 1800  # for a service that is away; nobody is waiting for a night
_VARIABLE = "MEMHORIZON_NIGHTLY_CONFIG"


@dataclass(frozen=True)
class NightlyConfig:
    """A schedule's settings, which reach each night through the environment.

    As the flow's parameters, anyone who can reach Prefect could change the suite, and so run any code.
    """

    name: str
    suite: str
    overrides: list[str]
    home_path: str
    placement: Placement
    cron: str
    timezone: str
    min_effect: float
    blocks: list[str]  # Prefect's notification blocks, as TYPE/NAME
    reserve: bool = True
    pages: dict[str, str] = field(default_factory=dict)  # the addresses of the dashboard, MLflow and Prefect

    @property
    def home(self) -> Home:
        return Home(Path(self.home_path))

    @property
    def deployment(self) -> str:
        """The deployment's name, without the punctuation that Prefect refuses."""
        plain = re.sub(r"[^\w.-]+", "-", self.name)[:80]
        return plain if plain == self.name else f"{plain}-{digest(self.name)[:6]}"

    def lock(self, purpose: str) -> Path:
        return self.home.leases / f"{purpose}-{digest(self.name)}"

    def environment(self) -> dict[str, str]:
        return {_VARIABLE: json.dumps(asdict(self))}

    @classmethod
    def from_environment(cls) -> Self:
        given = json.loads(os.environ[_VARIABLE])
        return cls(**given | {"placement": Placement(**given["placement"])})
