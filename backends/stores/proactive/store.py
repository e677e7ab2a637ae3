"""The agent's two phases: edit the memory bank, and then remind the actor or stay silent."""

import re
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from memhorizon.backends.stores.common.batching import check_may_write
from memhorizon.backends.stores.common.options import Count, ReplyTokens
from memhorizon.backends.stores.common.text import truncate_to_tokens
from memhorizon.backends.stores.proactive import prompts
from memhorizon.backends.stores.proactive.bank import Bank, InvalidReply
from memhorizon.backends.stores.proactive.steps import StepWindow
from memhorizon.core.budget import Budget
from memhorizon.core.episode import Event
from memhorizon.core.errors import require
from memhorizon.core.reader import Completion, Messages
from memhorizon.core.store import Note, Query, Services, Store
from memhorizon.core.suite.options import check_unused
from memhorizon.core.suite.registry import store
from memhorizon.core.text.notes import quote_event
from memhorizon.core.text.sentences import drop_unfinished
from memhorizon.core.text.words import mentions
from memhorizon.core.training.weights import Trainable

REMINDER_PREFIX = "Reminder: "
_FAILURES = ("error", "failed", "denied", "refused", "exception", "traceback", "not found")
_WRITES = (
    *("add", "apply", "assign", "book", "buy", "cancel", "change", "close", "commit", "compile", "copy"),
    *("create", "delete", "deploy", "disable", "edit", "exchange", "fetch", "fix", "install", "migrate"),
    *("modify", "move", "notify", "pay", "print", "push", "refund", "release", "remove", "rename", "renew"),
    *("replace", "reserve", "restart", "return", "route", "save", "send", "ship", "switch", "update"),
    *("upload", "write"),
)
_REMINDER = re.compile(r"remind\w*\s*(?:entry\s*)?#?(\w*)\s*:(.*)", re.I)
_CUT = "it was cut off at reply_tokens"
_MAX_TOKEN_CHARS = 16  # at most, so that a huge message is cut before it is counted


@dataclass
class _UserState:
    """What the agent keeps for one user, or for the events of no user."""

    bank: Bank
    steps: StepWindow
    due: bool = False  # whether the next read runs phase 2
    read_failure: str = ""  # seen in a query, so its write triggers nothing


@store("proactive")
@dataclass
class Proactive(Store, Trainable):
    """A memory agent: a second model keeps a bank of what the actor has met, and reminds it when needed."""

    recipe: ClassVar[str] = "proactive"
    cites: ClassVar[bool] = False
    write_cost: ClassVar[float] = 12

    interval: Count = 4  # steps
    observed: Count = 4
    triggers: tuple[Literal["failure", "write"], ...] = ("failure", "write")
    ablation: Literal["none", "whole_bank", "always_remind", "no_bank"] = "none"
    entries: Count = 32
    message_tokens: ReplyTokens = 256
    reply_tokens: ReplyTokens = 48
    failure_words: tuple[str, ...] = _FAILURES
    write_words: tuple[str, ...] = _WRITES
    training: Literal["none", "sft", "grpo"] = "none"
    weights: str | None = None

    def __post_init__(self) -> None:
        require(
            self.observed >= self.interval,
            f"observed ({self.observed}) is less than interval ({self.interval}), so some steps would never "
            "be seen; raise observed",
        )
        require(all(map(str.strip, self.failure_words + self.write_words)), "a trigger's word is empty")
        if self.training == "none":
            check_unused(self, ["weights"], "holds adapters; set training to sft or grpo")
        if self.ablation == "no_bank":
            check_unused(self, ["entries"], "sizes the bank, and no_bank has none; remove it")
        shared = _UserState(Bank(self.entries), StepWindow(self.observed))
        self._states: dict[str | None, _UserState] = {None: shared}

    @property
    def needs_weights(self) -> bool:
        return self.training != "none"

    def check(self, budget: Budget) -> None:
        if self.ablation != "no_bank":
            check_may_write(budget)
        require(
            budget.read_model_tokens != 0 or (self.ablation == "whole_bank" and not self.triggers),
            "it asks a model before it speaks, and read_model_tokens is 0; raise read_model_tokens",
        )

    def open(self, services: Services) -> None:
        super().open(services)
        if self.needs_weights:
            prefix, tensors = f"{self.training}/", self.learned.tensors.items()
            services.adapt({name.removeprefix(prefix): t for name, t in tensors if name.startswith(prefix)})

    def write(self, event: Event) -> None:
        state = self._state(event.user)
        state.steps.add(event, self._format(event))
        failed = self._fires("failure", "tool" if event.tool else event.role, event.text)
        if (failed and event.text not in state.read_failure) or state.steps.unseen >= self.interval:
            self._edit_bank(state)

    def forget(self, event_id: str) -> None:
        """Also drops every entry that was written with the event in the prompt."""
        for state in self._states.values():
            state.bank.forget(event_id)
            state.steps.forget(event_id)
            state.read_failure = ""

    def read(self, query: Query, max_tokens: int) -> list[Note]:
        state = self._state(query.user)
        state.read_failure = query.text if self._fires("failure", query.role, query.text) else ""
        if state.read_failure:
            self._edit_bank(state, self._format(Event(query.text, role=query.role)))
        elif self._fires("write", query.role, query.text):
            self._edit_bank(state)
        due, state.due = state.due, False
        if self.ablation == "whole_bank":
            return state.bank.notes()
        return self._remind(state, query) if due else []

    def contents(self) -> list[Note]:
        states = self._states.values()
        lines = [line for state in states for lines in state.steps.lines() for line in lines]
        return [*map(Note, lines), *(Note(e.text) for state in states for e in state.bank.own.values())]

    def _state(self, user: str | None) -> _UserState:
        if user not in self._states:
            shared = self._states[None]
            bank = Bank(self.entries, shared.bank)
            self._states[user] = _UserState(bank, StepWindow(self.observed), shared.due)
        return self._states[user]

    def _fires(self, trigger: str, role: str | None, text: str) -> bool:
        """Looks for the failure words in a tool's message, and for the write words in any other."""
        words = self.failure_words if trigger == "failure" else self.write_words
        applies = trigger in self.triggers and (role == "tool") == (trigger == "failure")
        return applies and any(mentions(text, word) for word in words)

    def _format(self, event: Event) -> str:
        start = event.text[: self.message_tokens * _MAX_TOKEN_CHARS]
        fits = self.services.count(start) <= self.message_tokens
        text = start if fits else truncate_to_tokens(start, self.message_tokens, self.services)
        line = " ".join(quote_event(event, text).split())
        return line if text == event.text else f"{line} …"

    def _edit_bank(self, state: _UserState, *pending: str) -> None:
        """Phase 1: has the model edit the bank."""
        earlier, new = state.steps.lines()
        new += pending
        state.steps.unseen = 0
        for each in self._states.values():
            each.due |= state is each or state.bank is each.bank.shared
        if self.ablation == "no_bank" or not new:
            return
        messages = prompts.for_edits(state.bank.render(), earlier, new)
        reply = self._ask(messages, prompts.edits_pattern(state.bank.own))
        lines = [line.strip() for line in reply.text.splitlines() if line.strip().strip("`")]
        # A line that was cut off may hold a wrong value.
        cut = lines.pop() if lines and reply.cut and not reply.text.endswith("\n") else None
        self.services.tally("looks at the bank")
        for line in lines:
            if _bare_word(line) != prompts.NOTHING:
                try:
                    self._log(*state.bank.apply(line, state.steps.ids()))
                except InvalidReply as reason:
                    self._reject("operations", line, str(reason))
        if cut:
            self._reject("operations", cut, _CUT)

    def _remind(self, state: _UserState, query: Query) -> list[Note]:
        """Phase 2: has the model write a reminder, or stay silent."""
        steps = [line for lines in state.steps.lines() for line in lines]
        next_step, always = self._format(Event(query.text, role=query.role)), self.ablation == "always_remind"
        if self.ablation == "no_bank":
            messages, pattern = prompts.for_advice(steps, next_step), prompts.ADVICE
        elif state.bank.entries:
            messages = prompts.for_reminder(state.bank.render(), steps, next_step, always=always)
            pattern = prompts.reminder_pattern(state.bank.entries)
        else:
            self.services.log(prompts.SILENT, "", "the bank is empty")
            return []
        pattern = pattern if always else f"{prompts.SILENT}|{pattern}"
        reply = self._ask(messages, pattern)
        try:
            text = self.parse_reminder(reply, query.user)
        except InvalidReply as reason:
            self._reject("reminders", reply.text.strip(), str(reason))
            return []
        self._log("remind" if text else prompts.SILENT, text)
        return [Note(REMINDER_PREFIX + text)] if text else []

    def _ask(self, messages: Messages, pattern: str) -> Completion:
        """Asks the memory model, and drops any line that it copied from the prompt's examples."""
        shown = prompts.without_examples(messages) if self.needs_weights else messages
        reply = self.services.fill(shown, self.reply_tokens, pattern)
        lines = reply.text.split("\n")
        return replace(reply, text="\n".join("" if prompts.copies_example(s, messages) else s for s in lines))

    def parse_reminder(self, reply: Completion, user: str | None = None) -> str:
        """Returns the reminder's text, or an empty one for silence. Raises if the reply is invalid."""
        line, ended, _ = reply.text.strip().strip("`").strip().partition("\n")
        if _bare_word(line) == prompts.SILENT and self.ablation != "always_remind":
            return ""
        if not (found := _REMINDER.fullmatch(line)) or not (text := " ".join(found[2].split())):
            raise InvalidReply("it is not a reminder")
        if reply.cut and not ended:
            text = drop_unfinished(text)
            if not text:
                raise InvalidReply(_CUT)
        if self.ablation != "no_bank":
            bank = self._state(user).bank
            cited, status = bank.entry(found[1]).text.lower(), bank.status
            private = status.text.lower().rstrip(".") if status else ""
            if private not in cited and mentions(text, private):
                raise InvalidReply("it repeats the status")
        return text

    def _log(self, action: str, text: str) -> None:
        self.services.log(action, text)
        self.services.tally(action)

    def _reject(self, what: str, text: str, reason: str) -> None:
        self.services.log("rejected", text, reason)
        self.services.tally(f"invalid {what}, which were rejected", fault=True)


def _bare_word(line: str) -> str:
    return line.strip(" .\"'*").lower()
