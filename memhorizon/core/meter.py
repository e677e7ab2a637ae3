"""What a system used, as the harness counted it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

from memhorizon.core.budget import Budget


@dataclass
class Meter:
    """Totals and peaks over one job."""

    stream_tokens: int = 0
    questions: int = 0
    keys_attended: int = 0
    device_bytes: int | None = None
    external_bytes: int = 0
    peak_memory_bytes: int | None = None
    fixed_tokens: int = 0  # the longest fixed prompt

    reads: int | None = None  # of stores
    reads_with_notes: int = 0
    reads_cut: int = 0
    note_tokens: int = 0
    most_note_tokens: int | None = None  # for one question
    embedded_tokens: int = 0
    write_model_tokens: int = 0
    write_rate: float = 0.0  # model tokens per stream token, in the costliest history
    read_model_tokens: int = 0  # in the costliest read
    all_read_model_tokens: int | None = None

    # An endpoint's requests, with the tokens that it reported. None for a local model.
    requests: int | None = None
    retries: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_input_tokens: int | None = None  # the part of `input_tokens` that came from the server's cache
    aside_input_tokens: int | None = None
    aside_cached_input_tokens: int | None = None
    aside_output_tokens: int | None = None
    unanswered: int = 0  # requests that failed or were never sent
    # The same for a memory model that is another endpoint.
    memory_input_tokens: int | None = None
    memory_cached_input_tokens: int | None = None
    memory_output_tokens: int | None = None

    # What the stores counted, and what went wrong in them.
    tallies: dict[str, int] = field(default_factory=dict)
    faults: dict[str, int] = field(default_factory=dict)

    # A network that was trained from scratch, and each point of its training's curves.
    parameters: int | None = None
    training_tokens: int | None = None
    curve_names: list[str] = field(default_factory=list)
    curve_x: list[float] = field(default_factory=list)
    curve_y: list[float] = field(default_factory=list)

    write_seconds: float | None = None
    # A histogram of each write's seconds, to two digits, since there is a write for every event.
    write_times: list[float] = field(default_factory=list)
    write_counts: list[int] = field(default_factory=list)
    read_seconds: list[float] = field(default_factory=list)
    timed_at: int | None = None  # the longest history on which the two below were taken
    token_seconds: list[float] = field(default_factory=list)
    query_seconds: list[float] = field(default_factory=list)
    # The latency of each reply of an endpoint, and the run's requests in flight there when it was sent.
    request_seconds: list[float] = field(default_factory=list)
    request_loads: list[int] = field(default_factory=list)

    def add_memory_model(self, other: "Meter") -> None:
        """Takes over what the meter of a memory model's endpoint has counted."""
        self.memory_input_tokens, self.memory_output_tokens = other.input_tokens, other.output_tokens
        self.memory_cached_input_tokens = other.cached_input_tokens
        self.request_seconds += other.request_seconds
        self.request_loads += other.request_loads
        for counts, fault in ((other.tallies, False), (other.faults, True)):
            for name, amount in counts.items():
                self.tally(name, amount, fault=fault)

    def add_write_seconds(self, seconds: float) -> None:
        self.write_seconds = (self.write_seconds or 0) + seconds

    def count_writes(self, seconds: Iterable[float]) -> None:
        counts = Counter(dict(zip(self.write_times, self.write_counts, strict=True)))
        counts.update(float(f"{each:.1e}") for each in seconds)
        self.write_times, self.write_counts = list(counts), list(counts.values())

    def without_timings(self) -> Self:
        """Returns a copy without what depends on the hardware: times, and peak memory."""
        blank = Meter()
        names = ["write_seconds", "write_times", "write_counts", "read_seconds", "timed_at"]
        names += ["token_seconds", "query_seconds", "request_seconds", "request_loads", "peak_memory_bytes"]
        return replace(self, **{name: getattr(blank, name) for name in names})

    def tally(self, name: str, amount: int, *, fault: bool) -> None:
        counts = self.faults if fault else self.tallies
        counts[name] = counts.get(name, 0) + amount

    def breaches(self, budget: Budget) -> list[str]:
        """Returns the limits that were exceeded. `read_tokens` cannot be, since a longer read is cut."""
        used_and_allowed = {
            "window": (self.keys_attended, budget.window),
            "external_bytes": (self.external_bytes, budget.external_bytes),
            "write_tokens": (self.write_rate, budget.write_tokens),
            "read_model_tokens": (self.read_model_tokens, budget.read_model_tokens),
            "state_bytes": (self.device_bytes or 0, budget.state_bytes),
        }
        return [
            f"{name}: used {round(used, 4):,}, allowed {allowed:,}"
            for name, (used, allowed) in used_and_allowed.items()
            if allowed is not None and used > allowed
        ]


class Unmetered:
    """A base class for what the harness owns, such as the model. No system is charged for its bytes."""

    def __deepcopy__(self, _: object) -> Self:
        return self
