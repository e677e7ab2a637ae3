"""The memory model's prompt for each phase, and the regular expression that its reply must match."""

from collections.abc import Collection, Sequence

from memhorizon.backends.stores.common.replies import chat_turns, format_sections
from memhorizon.core.reader import Messages

NOTHING, SILENT = "none", "silent"

_TEXT = r"[^\n]+"
ADVICE = rf"remind: {_TEXT}"

_EDIT_RULE = f"""You keep an agent's memory bank. Reply {NOTHING}, or give one edit on each line:
status: <your private note of progress>
knowledge: <a rule or fact that a later step may need>
procedure: <what was tried and what happened>
delete: <the number of an entry that no longer holds>"""
_REMIND_RULE = """You watch an agent. Give no general advice, and never reveal the status. {when}, reply
remind <the entry's number>: <one short reminder>{otherwise}"""
_ADVICE_RULE = f"""You watch an agent. Give no general advice. If its next step could go wrong, reply
remind: <one short reminder>
Otherwise reply {SILENT}."""
# Without examples, a small model fills in all four edits like a form, and echoes the next step as a reminder.
_EXAMPLE_FACTS = ("Room 12 is booked under the name Ilka.", "Pay only with the blue card.")
_EXAMPLE_BANK = f"Bank:\n1. knowledge: {_EXAMPLE_FACTS[0]}\n2. knowledge: {_EXAMPLE_FACTS[1]}"
_NOON, _COLD, _WIND = _EXAMPLE_CHATTER = ("It is noon.", "It is 9 degrees.", "The wind is light.")
_RAIN = f"user: Is it raining?\nassistant: weather()\ntool: {_COLD} {_WIND}"
_EDIT_EXAMPLES = (
    "Bank:\n(empty)\n\nNew steps:\nuser: Book room 12.\nassistant: book(room=12)\n"
    f"tool: {_EXAMPLE_FACTS[0]}\nuser: {_EXAMPLE_FACTS[1]} Is it late?\n"
    f"assistant: clock()\ntool: {_NOON}",
    "\n".join(f"knowledge: {fact}" for fact in _EXAMPLE_FACTS),
    f"{_EXAMPLE_BANK}\n\nNew steps:\n{_RAIN}",
    NOTHING,
)
_REMIND_EXAMPLES = (
    f"{_EXAMPLE_BANK}\n\nNext step:\nuser: Cancel room 12.",
    f"remind 1: {_EXAMPLE_FACTS[0]}",
    f"{_EXAMPLE_BANK}\n\nNext step:\nuser: Is it raining?",
    SILENT,
)


def for_edits(bank: str, earlier: Sequence[str], new: Sequence[str]) -> Messages:
    return _messages(_EDIT_RULE, {"Bank": [bank], "Earlier steps": earlier, "New steps": new}, _EDIT_EXAMPLES)


def edits_pattern(deletable: Collection[int]) -> str:
    edit = rf"(status|knowledge|procedure): {_TEXT}" + (f"|delete: {_any_of(deletable)}" if deletable else "")
    return rf"{NOTHING}|({edit})(\n({edit}))*"


def for_reminder(bank: str, steps: Sequence[str], next_step: str, *, always: bool) -> Messages:
    rule = _REMIND_RULE.format(
        when="For the entry that best fits its next step" if always else "If its next step needs an entry",
        otherwise="" if always else f"\nOtherwise reply {SILENT}.",
    )
    examples = _REMIND_EXAMPLES[:2] if always else _REMIND_EXAMPLES
    return _messages(rule, {"Steps": steps, "Bank": [bank], "Next step": [next_step]}, examples)


def reminder_pattern(entries: Collection[int]) -> str:
    return f"remind {_any_of(entries)}: {_TEXT}"


def for_advice(steps: Sequence[str], next_step: str) -> Messages:
    return _messages(_ADVICE_RULE, {"Steps": steps, "Next step": [next_step]})


def asks_for_edits(messages: Messages) -> bool:
    return messages[0]["content"] == _EDIT_RULE


def without_examples(messages: Messages) -> Messages:
    """Returns the prompt that an adapter is trained on."""
    return [messages[0], messages[-1]]


def copies_example(text: str, messages: Messages) -> bool:
    steps = messages[-1]["content"]
    return any(each in text and each not in steps for each in _EXAMPLE_FACTS + _EXAMPLE_CHATTER)


def _any_of(numbers: Collection[int]) -> str:
    return f"({'|'.join(map(str, numbers))})"


def _messages(rule: str, sections: dict[str, Sequence[str]], examples: Sequence[str] = ()) -> Messages:
    return chat_turns(rule, *examples, format_sections(sections))
