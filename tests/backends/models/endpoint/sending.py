"""Requests, and ways to send them to a mock."""

from contextlib import contextmanager
from dataclasses import replace

from memhorizon.backends.models.endpoint.gateway.gateway import Gateway
from memhorizon.backends.models.endpoint.gateway.metered import MeteredEndpoint
from memhorizon.backends.models.endpoint.request import Request
from memhorizon.core.meter import Meter
from memhorizon.core.suite.endpoint import Endpoint
from tests.server import in_turn, serving

KEY = "sk-test-0123456789"
ASK = Request([{"role": "user", "content": "Hello"}], 5)
RULED = Request([{"role": "system", "content": "Be brief."}, *ASK.messages], 8)
SCHEMA = {"type": "object", "properties": {"pin": {"type": "string"}, "floor": {"type": "integer"}}}
ACT = Request(
    RULED.messages, 50, [{"type": "function", "function": {"name": "unlock", "parameters": SCHEMA}}]
)


@contextmanager
def connected(spec, journal=None, **options):
    with Gateway([spec], journal, **options) as gateway:
        yield MeteredEndpoint(spec, Meter(), gateway.send), gateway


def send(server, requests=(ASK,), spend_limit=None, **options):
    """Equal requests are each sent, as they would be to a model that samples."""
    with connected(Endpoint("m", server.url, max_cost=spend_limit, **options)) as (endpoint, gateway):
        replies = endpoint.send([replace(request, draw=str(n)) for n, request in enumerate(requests)])
        return replies, endpoint.meter, gateway.spent


def reply_to(response, request=ASK, **options):
    with serving(in_turn(response)) as server:
        return send(server, [request], **options)[0][0]


def with_usage(response, **usage):
    return 200, response[1] | {"usage": usage}
