"""The limits under which systems are compared."""

from dataclasses import dataclass

from memhorizon.core.errors import require

_UNITS = (("GB", 10**9), ("MB", 10**6), ("KB", 10**3))


@dataclass(frozen=True)
class Budget:
    """A window of tokens, and limits on a system's memory. A limit of None is metered but not capped."""

    window: int
    read_tokens: int | None = None
    external_bytes: int | None = None
    write_tokens: float | None = None
    read_model_tokens: int | None = None
    state_bytes: int | None = None
    fit_window: bool = False  # a KV cache takes the longest window, up to `window`, that fits `state_bytes`

    def __post_init__(self) -> None:
        require(self.window >= 2, f"window is {self.window}; it must be at least 2 tokens")
        for name, limit in vars(self).items():
            require(limit is None or limit >= 0, f"{name} is {limit}; it must be 0 or more")
        require(
            (self.read_tokens or 0) < self.window,
            f"read_tokens ({self.read_tokens}) must be less than window ({self.window}), since notes "
            "take their place inside the window; lower read_tokens or raise window",
        )
        require(
            self.state_bytes is not None or not self.fit_window, "fit_window needs state_bytes; set it too"
        )

    @property
    def label(self) -> str:
        """A text that gives every limit exactly, so that only equal budgets share one."""
        limits = {
            "W": self.window,
            "read": self.read_tokens,
            "external": _exact_size(self.external_bytes),
            "write": None if self.write_tokens is None else repr(self.write_tokens).removesuffix(".0"),
            "read_model": self.read_model_tokens,
            "state": _exact_size(self.state_bytes),
        }
        label = " ".join(f"{name}={limit}" for name, limit in limits.items() if limit is not None)
        return f"{label} fit_window" if self.fit_window else label


def _exact_size(size: int | None) -> str | None:
    if size is None:
        return None
    return next((f"{size // n}{unit}" for unit, n in _UNITS if size and size % n == 0), f"{size}B")


# "large" pays for an extraction prompt of 8,000 tokens on every turn of 64 tokens or more.
TIERS = {
    "tiny": Budget(128, 48, 4 * 10**6, 0, 0),
    "small": Budget(256, 64, 16 * 10**6, 0, 0),
    "medium": Budget(2048, 512, 256 * 10**6, 4, 1024),
    "large": Budget(8192, 2048, 4 * 10**9, 128, 16384),
}
