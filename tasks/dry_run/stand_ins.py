"""What takes the place of models and of unknown stores while a sample is played. No score comes of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from memhorizon.backends.models.endpoint.gateway.batch import Batch, BatchResult, Receipt
from memhorizon.backends.models.endpoint.reader import EndpointReader
from memhorizon.backends.models.endpoint.reply import Reply
from memhorizon.backends.models.endpoint.request import Request
from memhorizon.backends.models.endpoint.session import EndpointSession
from memhorizon.backends.models.endpoint.usage import Bill
from memhorizon.core.context import Context
from memhorizon.core.episode import Event, Note
from memhorizon.core.store import Query, Store
from memhorizon.tasks.planning.estimate import SECONDS_PER_REQUEST
from memhorizon.tasks.scoring.grading import Case, Grade
from memhorizon.tasks.scoring.judge.llm import JUDGE

ANSWER_TOKENS = 24  # a store's reply is taken to use half of its limit
_SHORT_TOKENS = 4  # of a choice or a verdict
_CHARS_PER_TOKEN = 4
OPEN_HISTORIES = 64
ASSUMED = "assumed"  # the detail of a reply that no model gave


def assumed_replies(batch: Batch) -> BatchResult:
    return BatchResult([assumed_reply(request, batch) for request in batch.requests], OPEN_HISTORIES)


def assumed_reply(request: Request, batch: Batch) -> Receipt:
    """Answers with the end of the prompt, at the assumed length."""
    is_short = request.options or batch.role == JUDGE
    tokens = request.max_tokens // 2 if request.max_tokens else _SHORT_TOKENS if is_short else ANSWER_TOKENS
    text = " ".join(request.messages[-1]["content"][-_CHARS_PER_TOKEN * max(1, tokens) :].split()) or "."
    bill = Bill()
    bill.counts.update(requests=1, input_tokens=request.tokens, output_tokens=tokens)
    return Receipt(Reply(text, detail=ASSUMED, seconds=SECONDS_PER_REQUEST, tokens=tokens), bill)


class UnloadedModel(EndpointReader):
    """In place of a local model, which a dry run does not load."""

    def open(self, context: Context, window: int, system_prompt: str = "") -> EndpointSession:
        return _UnloadedSession(
            self.tokenizer, self.send, self.endpoint.tally, context, window, system_prompt
        )


class _UnloadedSession(EndpointSession):
    def losses(self, events: Sequence[Event]) -> list[float | None]:
        before = self.length
        for event in events:
            self.observe(event)
        return [1.0] * (self.length - before)


@dataclass
class FullNotes(Store):
    """In place of a store that may reach a service of its own. Its notes take all the room that they have."""

    def write(self, event: Event) -> None:
        pass

    def read(self, query: Query, max_tokens: int) -> list[Note]:
        return [Note(" the" * (max_tokens * 7 // 8))]


class NoScorer:
    """In place of the offline scorer beside a judge, since its models are large."""

    name = "none"
    spent = None

    def grade(self, cases: Sequence[Case]) -> list[Grade]:
        return [Grade(None, "unscored")] * len(cases)
