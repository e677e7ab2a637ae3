"""Builds the chats of a memory model, and reads its replies."""

from collections.abc import Mapping, Sequence

from memhorizon.core.reader import Completion, Messages


def whole_lines(reply: Completion) -> list[str]:
    """Leaves out code fences, and a last line that was cut off, whose value may be wrong."""
    text = reply.text.rpartition("\n")[0] if reply.cut else reply.text
    lines = (line.strip() for line in text.splitlines())
    return [line.strip("`") for line in lines if line.strip("`") and not line.startswith("```")]


def chat_turns(rule: str, *turns: str) -> Messages:
    """Returns a system message, and then these as the user's and the assistant's in turn."""
    roles = ("user", "assistant")
    return [
        {"role": "system", "content": rule},
        *({"role": roles[index % 2], "content": text} for index, text in enumerate(turns)),
    ]


def format_sections(sections: Mapping[str, Sequence[str]]) -> str:
    """Puts each section's lines under its title, and leaves out the empty sections."""
    return "\n\n".join("\n".join([f"{title}:", *lines]) for title, lines in sections.items() if lines)
