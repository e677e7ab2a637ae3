"""Adds up what endpoints are sent."""

from dataclasses import dataclass

from memhorizon.tasks.dry_run.sample import SampledRequest


@dataclass
class Usage:
    """What endpoints are sent. A request that several systems make counts for the first."""

    requests: float = 0.0
    read: float = 0.0
    written: float = 0.0
    cost: float = 0.0
    unpriced: bool = False

    def add(self, request: SampledRequest, times: float) -> None:
        counts, endpoint = request.receipt.bill.counts, request.endpoint
        read, written, cached = (
            counts[f"{kind}_tokens"] + counts[f"aside_{kind}_tokens"]
            for kind in ("input", "output", "cached_input")
        )
        self.requests += times
        self.read += times * read
        self.written += times * written
        self.cost += times * endpoint.cost(read, written, cached)
        self.unpriced |= endpoint.input_price is None
