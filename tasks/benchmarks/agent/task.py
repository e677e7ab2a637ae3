"""An agent's task: the user's requests, and the right call for each."""

from dataclasses import dataclass

from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Clue, Event, Question
from memhorizon.core.reader import chat_format_of
from memhorizon.core.text.transcript import Transcript
from memhorizon.core.tools import Tool
from memhorizon.tasks.benchmarks.agent.actions import Action
from memhorizon.tasks.benchmarks.agent.environments import Name, Pattern, environment
from memhorizon.tasks.benchmarks.chat.timeline import call_tokens, question_tokens

CLUE_STEP = 1  # after one routine step, so that the fact is never among a context's sinks
_CALL_TOKENS, _SPARE_TOKENS = 32, 8


@dataclass(frozen=True)
class Request:
    text: str
    action: Action
    result: str  # what the tool says to that action, the first time
    candidates: tuple[Action, ...]


@dataclass(frozen=True)
class Task:
    """The last request leaves out one argument, `hidden`, whose value the request at `CLUE_STEP` gave."""

    cluster: str
    twin: int
    environment: Name
    pattern: Pattern
    requests: tuple[Request, ...]
    hidden: str
    value: str  # as the fact words it
    other: str  # the twin's
    free: bool  # whether the actor writes its own calls

    @property
    def decisive(self) -> Request:
        return self.requests[-1]

    @property
    def tools(self) -> tuple[Tool, ...]:
        env = environment(self.environment)
        used = {env.banned, *(request.action.tool for request in self.requests)}
        return tuple(command.tool for name, command in sorted(env.tools.items()) if name in used)

    def events(self, text: str, action: Action | None, reply: str, result: str | None) -> list[Event]:
        """Returns one step's events. The actor's `reply` is used only if it made no call."""
        request = Event(text, role="user")
        if action is None or result is None:
            return [request, Event(reply.strip(), role="assistant")]
        # A real call is worded as the proxy words it for the stores.
        call_event = Event(
            action.call.text if self.free else action.format(quoted=False),
            role="assistant",
            calls=(action.call,),
        )
        return [request, call_event, Event(result, role="tool", tool=action.tool)]

    def ideal_events(self, request: Request) -> list[Event]:
        return self.events(request.text, request.action, "", request.result)

    def question(
        self,
        request: Request,
        text: str,
        tokenizer: Tokenizer,
        evidence: tuple[Event, ...] = (),
        *,
        unaided: bool = False,
    ) -> Question:
        return Question(
            text,
            self.options(request),
            max(_CALL_TOKENS, self._call_tokens(request, tokenizer)),
            role="user",
            instructions=environment(self.environment).policy,
            tools=self.tools if self.free else (),
            evidence=evidence,
            clues=tuple(Clue(event, self.value) for event in evidence[-1:]),
            unaided=unaided,
        )

    def options(self, request: Request) -> tuple[str, ...]:
        return () if self.free else tuple(f" {action.format()}" for action in request.candidates)

    def request_tokens(self, request: Request, tokenizer: Tokenizer) -> int:
        return question_tokens(self.question(request, request.text, tokenizer), tokenizer)

    def _call_tokens(self, request: Request, tokenizer: Tokenizer) -> int:
        """Returns room for any candidate in the reader's own format, which may be a long one."""
        if not (self.free and chat_format_of(tokenizer)):
            return 0
        return _SPARE_TOKENS + max(call_tokens(action.call, tokenizer) for action in request.candidates)


def event_tokens(events: list[Event], tokenizer: Tokenizer) -> int:
    return sum(len(entry.tokens(tokenizer)) for entry in map(Transcript().entry, events))
