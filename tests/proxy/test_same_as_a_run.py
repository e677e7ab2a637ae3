"""A benchmark's histories, replayed through the proxy, send the upstream what the run sent it."""

import json
from importlib.util import find_spec
from unittest import mock

import pytest

from memhorizon.core.episode import EndConversation, Event, Probes, Script, Turn
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.job import run_job
from memhorizon.tasks.planning.plan import make_plan
from memhorizon.tasks.runner.runner import Runner
from tests.server import completion, tool_call

pytestmark = pytest.mark.slow
BUDGET = {"window": 400, "read_tokens": 100}
BENCHMARKS = {
    "longmemeval": {"samples": 2, "distances": [0.5, 2], "abilities": ["update"], "answers": "free"},
    "agent": {"samples": 2, "distances": [2], "form": "free", "counterfactual": False, "attempts": 1},
}
STORES = [
    "retrieval",
    {"retrieval": {"record": "turn", "search": "fused"}},
    {"retention": {"policy": "mixed", "capacity": 3000}},
    "compaction",
    {"files": {"dreaming": True}},
    "graph",
    "memgpt",
    "proactive",
]
PRODUCTS = {"langmem": "langmem", "llamaindex": "llama_index", "mem0": "mem0"}


def model(body):
    """Calls a tool as the reader. For a store it repeats a piece of the prompt, in the form asked for."""
    rule, text = body["messages"][0]["content"], body["messages"][-1]["content"]
    words = [word for word in text.split() if word.isalpha()][-6:] or ["nothing"]
    if is_question(body):
        return (
            tool_call(body["tools"][0]["function"]["name"], "{}") if "tools" in body else completion("Yes.")
        )
    if "subject | relation" in rule:
        return completion(f"{words[0]} | said | {words[-1]}")
    if "archival_memory_insert" in rule:
        return completion(f'archival_memory_insert("{" ".join(words)}")')
    if "New steps:" in text:
        return completion(f"knowledge: {' '.join(words)}")
    if "Next step:" in text:
        return completion(f"remind 1: {' '.join(words)}")
    if "response_format" in body:
        return completion(json.dumps({"memory": [{"id": "0", "text": " ".join(words)}]}))
    return completion(f"{' '.join(words)}.")


def is_question(body):
    return body["messages"][0]["content"].startswith("You are the helpdesk.")


def steps_of_run(job):
    """Runs the job, and returns the steps of each of its histories."""
    histories, play = [], Runner.play

    def noting(episode, steps):
        reply = None
        while True:
            try:
                step = episode.send(reply)
            except StopIteration as end:
                return end.value
            steps += step.steps if isinstance(step, Script) else [step]
            reply = yield step

    def play_noting(runner, episode):
        histories.append(steps := [])
        return play(runner, noting(episode, steps))

    with mock.patch.object(Runner, "play", play_noting):
        run_job(job)
    return histories


def as_client_sends(events):
    """Written apart from the product's conversion, so the calls have other ids."""
    messages = []
    for event in events:
        message = {
            "role": event.role,
            "content": event.text,
            "timestamp": event.time and event.time.isoformat(),
        }
        if event.calls:
            (call,) = event.calls
            function = {"name": call.name, "arguments": call.arguments}
            message |= {
                "content": None,
                "tool_calls": [{"id": "c", "type": "function", "function": function}],
            }
        messages.append(message | ({"tool_call_id": "c"} if event.role == "tool" else {}))
    return messages


def comparable(body):
    messages = json.loads(json.dumps(body["messages"]))
    for message in messages:
        message.pop("tool_call_id", None)
        for call in message.get("tool_calls", ()):
            del call["id"]
    return json.dumps(
        {name: value for name, value in body.items() if name != "user"} | {"messages": messages},
        sort_keys=True,
    )


def replay(proxy, name, steps, like):
    """An agent's turns are one user's. A probe leaves no trace, so each gets a new user with the history."""
    conversations = [[]]
    for number, step in enumerate(steps):
        if isinstance(step, Event):
            conversations[-1].append(step)
        elif isinstance(step, EndConversation):
            conversations.append([])
        elif isinstance(step, Turn):
            ask(proxy, name, conversations[-1], step.question, like)
        for place, question in enumerate(step.questions if isinstance(step, Probes) else ()):
            user = f"{name}/{number}/{place}"
            for events in filter(None, conversations):
                body = {"messages": as_client_sends(events), "end": events is not conversations[-1]}
                added = proxy.admin(
                    "POST", "messages", body, headers={"X-Client-Key": "sk-client"}, user=user
                )
                assert added.json() == {"added": len(events)}
            ask(proxy, user, [], question, like)


def ask(proxy, user, events, question, like):
    """The client brings the application's own part: its system prompt, tools and sampling."""
    names = [tool.name for tool in question.tools]
    body = next(
        body
        for body in like
        if [tool["function"]["name"] for tool in body.get("tools", ())] == names
        and question.instructions in body["messages"][0]["content"]
    )
    asked = Event(question.text, role=question.role, time=question.time)
    system = {"role": "system", "content": body["messages"][0]["content"].partition("\n\nToday is ")[0]}
    proxy.ask(**body | {"messages": [system, *as_client_sends([*events, asked])], "user": user})


@pytest.mark.parametrize(
    ("store", "benchmark"),
    [
        *((store, name) for store in STORES for name in BENCHMARKS),
        *((store, "longmemeval") for store in PRODUCTS),
    ],
    ids=str,
)
def test_the_upstream_gets_the_same_requests(start, upstream, model_folder, tmp_path, store, benchmark):
    if str(store) in PRODUCTS and not find_spec(PRODUCTS[store]):
        pytest.skip(f"{store} is not installed")
    upstream.reply = model
    suite = {
        "model": {"name": "m", "url": upstream.url, "tokenizer": str(model_folder)},
        "budget": BUDGET,
        "system_prompt": "You are the helpdesk.",
        "systems": [store],
        "benchmarks": [{benchmark: BENCHMARKS[benchmark]}],
    }
    job = next(job for job in make_plan(load_suite(suite)).jobs if job.system.stores)
    histories = steps_of_run(job)
    in_run = upstream.bodies[:]
    del upstream.bodies[:]

    proxy = start(system=json.dumps(store), budget=json.dumps(BUDGET), memory=str(tmp_path / "memory"))
    questions = [body for body in in_run if is_question(body)]
    for number, steps in enumerate(histories):
        replay(proxy, f"history {number}", steps, questions)

    # A run sends equal requests only once, so these are sets.
    assert set(map(comparable, filter(is_question, upstream.bodies))) == set(map(comparable, questions))
    # A run writes no probe, nor an agent's last question, to the stores. The proxy does.
    for_stores = [
        {comparable(b) for b in bodies if not is_question(b)} for bodies in (in_run, upstream.bodies)
    ]
    assert for_stores[0] <= for_stores[1]
    probes = sum(len(step.questions) for steps in histories for step in steps if isinstance(step, Probes))
    assert len(for_stores[1] - for_stores[0]) <= (probes or len(histories))
    assert len(questions) >= 4 and any(len(body["messages"]) > 3 for body in questions)
    assert for_stores[0] or any("[Memory]" in json.dumps(body) for body in questions)
