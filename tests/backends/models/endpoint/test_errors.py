"""Errors as different servers word them, and the requests that follow."""

from dataclasses import replace

import pytest

from memhorizon.backends.models.endpoint.errors import find_error
from memhorizon.backends.models.endpoint.request import Request
from tests.backends.models.endpoint.sending import ACT, ASK, KEY, RULED, reply_to, send
from tests.server import completion, error, in_turn, serving


def coded(status, code, message="no", **more):
    return status, {"error": {"code": code, "message": message} | more}


@pytest.mark.parametrize(
    ("response", "detail", "attempts"),
    [
        (coded(200, 429, "slow down"), "HTTP 429: slow down", 2),
        (coded(200, "503", "no GPU"), "HTTP 503: no GPU", 2),
        (coded(200, "model_not_found", "no such model"), "HTTP 404: no such model (model_not_found)", 1),
        ((200, {"error": "Unexpected endpoint"}), "the server reported: Unexpected endpoint", 2),
        ((200, [{"error": {"code": 400, "message": "bad seed"}}]), "HTTP 400: bad seed", 1),
        ((200, {"object": "error", "message": "bad seed", "code": 400}), "HTTP 400: bad seed", 1),
        ((200, {"error": {"type": "rate_limit_error", "message": "wait"}}), "HTTP 429: wait", 2),
        (
            (200, {"choices": [{"message": {"content": "Par"}, "error": {"code": 502, "message": "cut"}}]}),
            "HTTP 502: cut",
            2,
        ),
        (
            coded(502, 502, "Provider returned error", metadata={"raw": '{"error": {"message": "no GPU"}}'}),
            "HTTP 502: Provider returned error: no GPU",
            2,
        ),
        (
            (422, {"detail": [{"loc": ["seed"], "msg": "odd", "input": "moderation"}]}),
            "HTTP 422: ['seed'] odd",
            1,
        ),
        ((502, "Bad\nGateway"), "HTTP 502: Bad Gateway", 2),
        (error(429, "Too many tokens, please wait"), "HTTP 429: Too many tokens, please wait", 2),
        (error(500, "Context size has been exceeded."), "HTTP 500: Context size has been exceeded.", 2),
    ],
)
def test_an_error_is_quoted_and_retried_by_its_code(response, detail, attempts):
    with serving(in_turn(response)) as server:
        (found,), _, _ = send(server, retries=1)
    assert (found.status, found.text, found.detail, len(server.bodies)) == ("failed", "", detail, attempts)


@pytest.mark.parametrize(
    ("response", "status"),
    [
        (coded(400, "invalid_prompt", "Invalid prompt: we've limited access"), "refused"),
        (coded(403, 403, "This model requires moderation. Your input was flagged"), "refused"),
        (coded(400, "content_filter", "The response was filtered"), "refused"),
        (coded(200, 403, "Blocked by a guardrail"), "refused"),
        (error(400, "Content Exists Risk"), "refused"),
        (coded(403, 403, "Provider returned error", metadata={"flagged_input": "Hello"}), "refused"),
        (coded(403, 403, "Provider returned error", metadata={"error_type": "refusal"}), "refused"),
        (
            error(400, "The input token count (90) exceeds the maximum number of tokens allowed (8)"),
            "unsupported",
        ),
        (error(400, "This model's maximum prompt length is 8"), "unsupported"),
        ((422, {"error": "Input validation error: `inputs` must have less than 8 tokens"}), "unsupported"),
        (coded(200, "context_length_exceeded"), "unsupported"),
        (coded(413, "rate_limit_exceeded", "Request too large on tokens per minute"), "unsupported"),
        ((413, "<html>"), "unsupported"),
        (error(500, "error parsing tool call: raw='{'"), "unclear"),
    ],
)
def test_a_fault_of_one_prompt_is_final_and_spares_the_next(response, status):
    with serving(in_turn(response, completion())) as server:
        found, meter, _ = send(server, [ASK] * 2, concurrency=1)
    assert ([reply.status for reply in found], meter.unanswered, meter.requests) == ([status, None], 0, 2)


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        (coded(429, "insufficient_quota", "Check your plan"), "Check your plan"),
        (error(402, "Add more credits"), "Add more credits"),
        (error(400, "Your credit balance is too low"), "credit balance"),
        (
            coded(429, 429, "Quota", details=[{"quotaId": "RequestsPerDayPerModel"}, {"retryDelay": "9s"}]),
            "Quota",
        ),
        (error(429, "Please try again in 3h2m"), "3h2m"),
        (error(403, "Country not supported"), "Country not supported"),
        (error(400, "API key not valid"), "OPENAI_API_KEY was refused"),
        (coded(400, "unsupported_value", "'temperature' does not support 0"), "set temperature: null"),
    ],
)
def test_what_no_retry_cures_stops_the_job_at_once(response, reason):
    with serving(in_turn(response)) as server:
        found, _, _ = send(server, [ASK] * 5, concurrency=1)
    assert len(server.bodies) == 1
    assert all(reply.status == "failed" and reason in reply.detail for reply in found)


@pytest.mark.parametrize(
    ("message", "headers", "seconds"),
    [
        ("Please retry in 38.5s.", {}, 38.5),
        ("Please try again in 1m2.5s. Need more?", {}, 62.5),
        ("Please try again in 250ms.", {}, 0.25),
        ("Please retry after 20 seconds.", {}, 20),
        ("Please try again in 9s", {"retry-after-ms": "1500"}, 1.5),
        ("Please try again later", {"retry-after": "soon"}, None),
    ],
)
def test_a_delay_is_read(message, headers, seconds):
    assert find_error(429, {"error": {"message": message}}, headers=headers).delay == seconds


@pytest.mark.parametrize("status", [200, 401, 403, 500])
def test_no_secret_in_an_error_is_kept(status):
    quoted = f"{KEY[:12]}, ****{KEY[-4:]}, https://me:hunter22@gpu/v1?key=abcdef123 or Bearer far.far.away"
    found = reply_to(error(status, f"It expired: {quoted}"), retries=0)
    assert "It expired" in found.detail
    assert not [part for part in (KEY[:8], KEY[-4:], "hunter22", "abcdef", "far.far") if part in found.detail]


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "System role not supported"),
        error(400, "Unsupported value: 'messages[0].role' does not support 'system' with this model."),
        (400, [{"error": {"message": "Developer instruction is not enabled for this model"}}]),
        (422, {"error": "Template error: syntax error"}),
        error(500, "Jinja Exception: Conversation roles must alternate user/assistant"),
        coded(200, 400, "This model doesn't accept system messages"),
        (500, "Internal Server Error"),
    ],
)
def test_a_refused_system_message_opens_the_users(refusal):
    with serving(lambda body: refusal if len(body["messages"]) > 1 else completion()) as server:
        found, _, _ = send(server, [RULED] * 3, concurrency=1, retries=0)
    assert [reply.text for reply in found] == ["ok"] * 3
    folded = [{"role": "user", "content": "Be brief.\n\nHello"}]
    assert [body["messages"] for body in server.bodies[1:]] == [folded] * 3


@pytest.mark.parametrize("fault", [error(500, "The system is overloaded"), (500, "Internal Server Error")])
def test_a_passing_fault_does_not_change_the_prompt(fault):
    with serving(in_turn(fault, completion(), fault, fault, completion())) as server:
        send(server, [RULED] * 3, concurrency=1, retries=1)
    assert [body["messages"] for body in server.bodies] == [RULED.messages] * 5


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("max_tokens", "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."),
        ("max_tokens", "Unsupported parameter: max_tokens"),
        ("response_format", "'response_format.type' must be 'json_schema' or 'text'"),
    ],
)
def test_a_refused_field_is_sent_once(field, message):
    with serving(lambda body: error(400, message) if field in body else completion()) as server:
        found, _, _ = send(server, [replace(ASK, as_json=True)] * 2, concurrency=1)
    assert ([reply.text for reply in found], len(server.bodies)) == (["ok", "ok"], 3)
    assert server.bodies[-1]["max_completion_tokens" if field == "max_tokens" else "max_tokens"] == 1024


@pytest.mark.parametrize(
    "message", ['"auto" tool choice requires --enable-auto-tool-choice', "gemma2:9b does not support tools"]
)
def test_a_server_that_takes_no_tools_gets_them_in_the_prompt(message):
    def reply(body):
        if "tools" in body:
            return error(400, message)
        assert '"floor"' in body["messages"][0]["content"]
        return completion('{"name": "unlock", "arguments": {"floor": 3}}')

    with serving(reply) as server:
        (found,), meter, _ = send(server, [ACT])
    assert (found.calls[0].arguments, list(meter.faults.values())) == ('{"floor": 3}', [1])


@pytest.mark.parametrize(
    "wording",
    [
        "This model's maximum context length is 4096 tokens. However, you requested {total} tokens "
        "({prompt} in the messages, {limit} in the completion).",
        "`inputs` tokens + `max_new_tokens` must be <= 4096. Given: {prompt} `inputs` tokens and {limit}",
    ],
)
@pytest.mark.parametrize(("prompt", "status", "attempts"), [(3700, None, 3), (9000, "unsupported", 1)])
def test_a_prompt_that_fits_is_answered_though_the_longest_reply_would_not(wording, prompt, status, attempts):
    def reply(body):
        total = prompt + (limit := body["max_tokens"])
        refusal = error(400, wording.format(total=total, prompt=prompt, limit=limit))
        return refusal if total > 4096 else completion(usage=(prompt, 2))

    with serving(reply) as server:
        (found,), _, _ = send(server, [Request(ASK.messages, prompt)])
    assert (found.status, len(server.bodies)) == (status, attempts)
