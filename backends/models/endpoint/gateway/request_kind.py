"""Says what sort of request a reply was for, so that a dry run can reuse it for similar requests."""

import functools
from dataclasses import asdict
from typing import NamedTuple

from memhorizon.backends.models.endpoint.gateway.batch import Batch
from memhorizon.backends.models.endpoint.request import Request
from memhorizon.core.run.versions import digest
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.options import Component

_INSTRUCTION_CHARS = 32
_MAX_MESSAGES = 4  # past it, a store's conversations with its model count as alike


class RequestKind(NamedTuple):
    """From the widest description to the narrowest. None holds text of a prompt."""

    model: str
    purpose: str
    instruction: str = ""  # a hash of the start of a store's prompt


@functools.cache
def model_identity(spec: Endpoint) -> str:
    """Returns a hash of the endpoint's options that can change a reply."""
    return digest(Component(spec.name, Endpoint, asdict(spec)).key_options)


def kind_of(batch: Batch, request: Request) -> RequestKind:
    model, messages = model_identity(batch.endpoint), request.messages
    if not request.max_tokens:
        question = "choice" if request.options else "call" if request.tools else "answer"
        return RequestKind(model, batch.role or question)
    purpose = "JSON for a store" if request.as_json else "text for a store"
    start = messages[0]["content"][:_INSTRUCTION_CHARS] if messages else ""
    return RequestKind(model, purpose, digest(start, min(len(messages), _MAX_MESSAGES)))
