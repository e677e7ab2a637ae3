"""Requests, and ways to send them to a mock."""

from memhorizon.backends.models.endpoint.client import Client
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


def send(server, requests=(ASK,), spend_limit=None, **options):
    meter = Meter()
    with Client(Endpoint("m", server.url, **options), meter, spend_limit) as client:
        return client.send(requests), meter, client.spend_cap.spent


def reply_to(response, request=ASK, **options):
    with serving(in_turn(response)) as server:
        return send(server, [request], **options)[0][0]


def with_usage(response, **usage):
    return 200, response[1] | {"usage": usage}
