import math
from dataclasses import replace

import pytest

from memhorizon.backends.models.endpoint.choices import choose, option_probabilities
from tests.backends.models.endpoint.sending import ASK, RULED, send
from tests.server import completion, error, serving

OPTIONS = (" New York", " New Delhi", " Thebes", " Paris")
CHOICE = replace(ASK, options=OPTIONS)


def with_logprobs(*steps, text=None):
    """Each step maps tokens to probabilities, and its first token is the one that was written."""
    listed = [[{"token": token, "logprob": math.log(p)} for token, p in step.items()] for step in steps]
    status, body = completion(text or "".join(next(iter(step)) for step in steps))
    body["choices"][0]["logprobs"] = {"content": [top[0] | {"top_logprobs": top} for top in listed]}
    return status, body


@pytest.mark.parametrize(
    ("steps", "text", "expected"),
    [
        ([{"Par": 0.5, "The": 0.2, " paris": 0.1}, {"is": 1, "t": 1e-9}], "Paris", (0, 0, 0.2, 0.6)),
        ([{"New": 0.5, "Paris": 0.4}, {" York": 0.6, " Del": 0.4}], "New York", (0.3, 0.2, 0, 0.4)),
        (
            [{'"': 0.5, "Paris": 0.1}, {"Theb": 0.8, "P": 0.2}, {'es"': 1, "a": 1e-9}],
            '"Thebes"',
            (0, 0, 0.4, 0.2),
        ),
        ([{"The": 0.55, "Paris": 0.4}, {" text": 0.6, "bes": 0.4}], "The text", (0, 0, 0.22, 0.4)),
        (
            [{"<think>": 1, "a": 1e-9}, {"Thebes?</think>": 1, "a": 1e-9}, {"ĠParis": 0.7, "ĠTheb": 0.3}],
            "Paris",
            (0, 0, 0.3, 0.7),
        ),
        ([{"Sorry": 0.9, "Paris": 0.05}], "Sorry", ()),
        ([{"Paris": 0.9}], "Paris", ()),
    ],
)
def test_an_option_gets_the_probability_of_the_starts_that_lead_to_it_alone(steps, text, expected):
    assert option_probabilities(OPTIONS, with_logprobs(*steps)[1], text) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "chosen", "by_logprobs"),
    [
        ("New York", " Paris", True),
        ("I cannot tell.", " Paris", True),
        ("She moved twice. Answer: Thebes", " Thebes", False),
        ("New York was first.\nAnswer: Thebes", " Thebes", False),
    ],
)
def test_the_likeliest_option_is_chosen_unless_the_reply_argues_for_one(text, chosen, by_logprobs):
    answer, found = choose(OPTIONS, text, (0.3, 0.2, 0, 0.4))
    assert (answer.text, found, answer.scores) == (chosen, by_logprobs, ())  # an unlisted option is not zero


def test_the_scores_are_kept_where_every_option_has_one():
    assert choose(OPTIONS, "Paris", (0.1, 0.2, 0.3, 0.4))[0].scores == (*map(math.log, (0.1, 0.2, 0.3, 0.4)),)


@pytest.mark.parametrize(
    ("refusal", "most", "asked"),
    [
        (error(400, "top_logprobs must be less than or equal to 5"), 5, [20, 5, 5]),
        (error(403, "You are not allowed to request logprobs from this model"), 0, [20, None, None]),
        (error(400, "`logprobs` is not supported with this model"), 0, [20, None, None]),
        (error(422, "Extra inputs are not permitted"), 0, [20, None, None]),
    ],
)
def test_a_server_that_refuses_log_probabilities_is_asked_for_fewer_or_none(refusal, most, asked):
    with serving(
        lambda body: refusal if body.get("top_logprobs", 0) > most else completion("Paris")
    ) as server:
        found, _, _ = send(server, [CHOICE] * 2, concurrency=1)
    assert [reply.text for reply in found] == ["Paris"] * 2
    assert [body.get("top_logprobs") for body in server.bodies] == asked


def test_they_are_asked_for_only_in_a_choice_and_can_be_turned_off():
    with serving(lambda _: with_logprobs({"Paris": 0.6, "Theb": 0.3})) as server:
        found, _, _ = send(server, [CHOICE, ASK], concurrency=1)
        send(server, [CHOICE], logprobs=False)
    assert [body.get("logprobs") for body in server.bodies] == [True, None, None]
    assert [reply.probabilities for reply in found] == [pytest.approx((0, 0, 0.3, 0.6)), ()]


def test_they_are_still_asked_for_after_a_refusal_that_was_of_the_system_message():
    with serving(
        lambda body: (500, "") if body["messages"][0]["role"] == "system" else completion()
    ) as server:
        send(server, [replace(RULED, options=OPTIONS)] * 2, concurrency=1, retries=0)
    assert server.bodies[-1]["logprobs"]
