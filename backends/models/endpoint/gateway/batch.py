"""What a job sends to the gateway, and what it gets back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from memhorizon.backends.models.endpoint.reply import Reply
from memhorizon.backends.models.endpoint.request import Request
from memhorizon.backends.models.endpoint.usage import Bill
from memhorizon.core.suite.endpoint import Endpoint


@dataclass(frozen=True)
class Batch:
    """The requests that one history has ready at once."""

    endpoint: Endpoint
    requests: Sequence[Request]
    job: str
    cap: str  # the name of the spend cap that they count against
    max_cost: float | None
    role: str = ""  # such as "judge"


@dataclass(frozen=True)
class Receipt:
    reply: Reply
    bill: Bill
    from_other_run: bool = False  # so that its latency says nothing of this one


@dataclass(frozen=True)
class BatchResult:
    receipts: list[Receipt]
    histories: int = 1  # how many should be open now to keep the server busy


Send: TypeAlias = Callable[[Batch], BatchResult]


def cap_name(endpoint: Endpoint, role: str = "") -> str:
    """Returns the name of an endpoint's spend cap. With a role, such as "judge", it is a separate one."""
    return f"{role} {endpoint.name} at {endpoint.url}".lstrip()
