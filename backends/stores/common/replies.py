"""Reads the replies of a memory model."""

from memhorizon.core.reader import Completion


def whole_lines(reply: Completion) -> list[str]:
    """Leaves out code fences, and a last line that was cut off, whose value may be wrong."""
    text = reply.text.rpartition("\n")[0] if reply.cut else reply.text
    lines = (line.strip() for line in text.splitlines())
    return [line.strip("`") for line in lines if line.strip("`") and not line.startswith("```")]
