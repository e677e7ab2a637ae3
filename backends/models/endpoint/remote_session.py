"""What every session on an endpoint has in common."""

from memhorizon.core.reader import Prompt


class RemoteSession:
    """Its timings are those of its requests, and its KV cache is the server's, which cannot be measured."""

    def __init__(self) -> None:
        self._seconds: dict[Prompt, float | None] = {}

    def time_answer(self, prompt: Prompt) -> float | None:
        """Returns the time that it took before, since asking again would cost money."""
        return self._seconds.get(prompt)

    def time_tokens(self, count: int) -> list[float]:
        return []

    def device_bytes(self) -> None:
        return None

    def external_bytes(self) -> int:
        return 0
