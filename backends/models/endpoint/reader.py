"""The reader for an OpenAI-compatible server."""

import copy
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Self

from memhorizon.backends.models.endpoint.gateway.metered import MeteredEndpoint
from memhorizon.backends.models.endpoint.reply import Reply
from memhorizon.backends.models.endpoint.request import Request
from memhorizon.backends.models.endpoint.session import EndpointSession, tool_json
from memhorizon.core.context import Context
from memhorizon.core.engine import Tokenizer
from memhorizon.core.errors import ServiceError
from memhorizon.core.process.turns import Turn
from memhorizon.core.reader import Completion, Messages, Reader
from memhorizon.core.reply_format import ReplyFormat
from memhorizon.core.sample import RETRYABLE

_MAX_LOST = 0.1
LOST_REPLIES = "requests of a store that its model refused, or met with reasoning alone"


class EndpointReader(Reader):
    device = "cpu"  # where its stores' embedders run

    def __init__(self, endpoint: MeteredEndpoint, tokenizer: Tokenizer) -> None:
        self.endpoint, self.tokenizer = endpoint, tokenizer
        self._history = 0
        self._turn: Turn | None = None
        self._store_requests: Counter[str] = Counter()  # completed and lost, over all histories

    def for_history(self, index: int, turn: Turn) -> Self:
        own = copy.copy(self)
        own._history, own._turn = index, turn
        return own

    def open(self, context: Context, window: int, system_prompt: str = "") -> EndpointSession:
        return EndpointSession(self.tokenizer, self.send, self.endpoint.tally, context, window, system_prompt)

    def complete(self, prompt: str | Messages, max_tokens: int, *, as_json: bool = False) -> Completion:
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else [*map(dict, prompt)]
        return self._ask(Request(messages, self._count(messages), max_tokens=max_tokens, as_json=as_json))

    def respond(self, messages: Messages, max_tokens: int, form: ReplyFormat) -> Completion:
        # Some servers leave a schema out of the prompt, and a count above theirs would look like a cut.
        request = Request([*map(dict, messages)], self._count(messages), max_tokens=max_tokens)
        if form.schema:
            return self._ask(replace(request, as_json=True, schema=form.schema, strict=form.strict))
        tools = [tool_json(tool.name, tool) for tool in form.tools]
        tokens = request.tokens + len(self.tokenizer.encode(json.dumps(tools)))
        choice = "required" if form.must_call else "auto"
        return self._ask(replace(request, tokens=tokens, tools=tools, tool_choice=choice))

    def _count(self, messages: Messages) -> int:
        return sum(len(self.tokenizer.encode(message["content"])) for message in messages)

    def _ask(self, request: Request) -> Completion:
        """Sends a store's request."""
        (reply,) = self.send([request])
        lost = reply.status is not None and not (reply.text or reply.calls)
        if lost and (reply.status != "unclear" or reply.reasoned):  # an empty reply is still one
            self._count_lost_reply(reply)
        else:
            self._store_requests["completed"] += 1
        cut = reply.status == "truncated"
        return Completion(reply.text, reply.tokens, cut=cut, seconds=reply.seconds or 0, calls=reply.calls)

    def _count_lost_reply(self, reply: Reply) -> None:
        """Counts a store's failed request, and fails the job, where the store would pass for a weak one.

        A rare refusal or endless thought is only counted: it would stop every attempt at the job.
        """
        self._store_requests["lost"] += 1
        completed, lost = self._store_requests["completed"], self._store_requests["lost"]
        by_model = reply.status == "refused" or reply.at_limit or reply.reasoned
        by_model &= reply.status not in RETRYABLE
        if not (by_model and completed and lost <= 1 + completed * _MAX_LOST):
            raise ServiceError(f"a store's request was {reply.status}: {reply.detail}")
        self.endpoint.tally(LOST_REPLIES, fault=True)

    def send(self, requests: Sequence[Request]) -> list[Reply]:
        """Sends the requests. Other histories compute until they are answered."""
        chars = sum(len(message["content"] or "") for request in requests for message in request.messages)
        with self._turn.paused(chars) if self._turn and requests else nullcontext():
            return self.endpoint.send(requests, self._history, self._turn)
