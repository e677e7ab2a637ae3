"""Asks the model that plays a benchmark's user. It has a spend cap of its own, and no system is charged."""

import json

from memhorizon.backends.models.endpoint.gateway.batch import Send
from memhorizon.backends.models.endpoint.gateway.metered import MeteredEndpoint
from memhorizon.backends.models.endpoint.request import Request
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Answer, AskUser
from memhorizon.core.meter import Meter
from memhorizon.core.process.turns import Turn
from memhorizon.core.suite.endpoint import Endpoint

USER = "user"  # its role, which names its spend cap
READ, WRITTEN = "tokens that the simulated user read", "tokens that the simulated user wrote"
CUT = "replies of the simulated user that reached its max_tokens, and were used as they stood"
MISSING = "conversations that ended because the simulated user's reply was {}"


class SimulatedUser:
    def __init__(self, spec: Endpoint, send: Send, job_key: str, tokenizer: Tokenizer) -> None:
        self._endpoint = MeteredEndpoint(spec, Meter(), send, job_key, role=USER)
        self._tokenizer = tokenizer

    def ask(self, history: int, turn: Turn, step: AskUser) -> Answer:
        """Other histories compute until it is answered."""
        text = "".join(message["content"] for message in step.messages)
        tokens = len(self._tokenizer.encode(text + (json.dumps(step.tools) if step.tools else "")))
        with turn.paused(len(text)):
            (reply,) = self._endpoint.send([Request(step.messages, tokens, step.tools)], history, turn)
        if reply.cut and not reply.calls:
            self._endpoint.tally(CUT, fault=True)
        elif reply.status:
            self._endpoint.tally(MISSING.format(reply.status), fault=True)
            return Answer(None, status=reply.status, detail=reply.detail)
        calls = reply.calls if step.tools else ()
        return Answer(reply.text, call=calls[0] if calls else None, other_calls=calls[1:])

    def report(self, meter: Meter) -> None:
        """Adds its usage to a job's counters, which are no part of the system's cost."""
        own = self._endpoint.meter
        meter.unanswered += own.unanswered  # so that the job runs again when the run is resumed
        meter.tally(READ, (own.input_tokens or 0) + (own.aside_input_tokens or 0), fault=False)
        meter.tally(WRITTEN, (own.output_tokens or 0) + (own.aside_output_tokens or 0), fault=False)
        for name, amount in own.faults.items():
            meter.tally(name if "simulated user" in name else f"simulated user: {name}", amount, fault=True)
