"""A suite's system prompt, from the file to the tokens and requests that a reader gets."""

import json

import pytest
import torch

from memhorizon.backends.contexts.attention_sinks import Sinks, Window
from memhorizon.backends.contexts.dense import Dense
from memhorizon.backends.models.chat.native_tools import tool_schema
from memhorizon.backends.models.history_encoder import HistoryEncoder
from memhorizon.core.episode import Event, Question
from memhorizon.core.errors import InputError
from memhorizon.core.suite.schema import load_suite
from memhorizon.core.text.transcript import build_prompt
from memhorizon.core.tools import Tool
from memhorizon.tasks.job import run_job
from memhorizon.tasks.planning.plan import make_plan
from tests import chat_templates, tiny
from tests.backends.models.chat.test_conversation import ASK, EVENTS, MESSAGES, ids, official
from tests.server import serving

PROMPT = "You work for a shop.\nNever promise {anything}."
CHOICE = build_prompt(Question("Where?", (" in", " of"), role="user", lead="It is"))
TOOL = Tool("go", "Goes.", json.dumps({"type": "object", "properties": {}}))
CHATS = [
    {name: {"samples": 2, "distances": [1]}} for name in ("longmemeval", "toolargs", "forgetting", "agent")
]


def jobs(suite, **keys):
    return make_plan(load_suite(suite | {"systems": ["recompute"], "budget": {"window": 256}} | keys)).jobs


@pytest.mark.parametrize(
    ("name", "tools"),
    [
        *((name, ()) for name in chat_templates.TEMPLATES if name != "thinker"),
        *((name, (TOOL,)) for name in chat_templates.WITH_TOOLS),
    ],
)
def test_the_tokens_are_the_templates_own(name, tools):
    hf, encoder = (
        chat_templates.hf_tokenizer(name),
        HistoryEncoder(chat_templates.tokenizer(name), True, PROMPT),
    )
    tokens = [*encoder.header(tools), *(token for event in EVENTS for token in encoder.event(event))]
    probe, _ = encoder.probe(build_prompt(Question("Where?", role="user", tools=tools)))
    messages = [{"role": "system", "content": PROMPT}, *MESSAGES, ASK]
    if name == "gemma":  # it has no system role
        messages[:2] = [{"role": "user", "content": f"{PROMPT}\n\n{MESSAGES[0]['content'].lstrip()}"}]
    expected = ids(hf, official(hf, messages, [*map(tool_schema, tools)] or None))
    assert [*tokens, *probe.prompt][: len(expected)] == expected


def test_a_base_model_reads_it_before_the_transcript_and_never_before_running_text():
    reader = tiny.reader()
    model, encode = tiny.model("llama", len(tiny.hf_tokenizer())), reader.tokenizer.encode
    for steps, pieces in (
        (
            [Event("Hello.", role="user"), CHOICE],
            [f"system: {PROMPT}\n", "user: Hello.\n", "user: Where?\nassistant: It is"],
        ),
        ([Event("Text.\n"), build_prompt(Question("It is", (" in", " of")))], ["Text.\n", "It is"]),
    ):
        (answer,) = reader.open(Dense(), 64, PROMPT).answer(steps)
        tokens = [*reader.tokenizer.prefix, *(token for piece in pieces for token in encode(piece))]
        logits = model(torch.tensor([tokens])).logits[0, -1]
        assert answer.scores == pytest.approx(logits.log_softmax(-1)[encode(" in of")].tolist(), abs=2e-3)


@pytest.mark.parametrize("context", [Sinks(), Window()], ids=["sinks", "window"])
def test_it_stays_in_view_and_is_not_charged_to_the_window(context):
    reader, scores = chat_templates.reader("chatml"), []
    for prompt in ("Be kind. " * 30, "Be rude. " * 30):
        session = reader.open(context, 32, prompt)
        scores += [answer.scores for answer in session.answer([*EVENTS * 10, CHOICE])]
        assert (session.keys_attended, session.fixed_tokens > 60) == (32, True)
    assert scores[0] != pytest.approx(scores[1], abs=1e-3)


def test_every_request_of_a_chat_benchmark_holds_it_once(suite, model_folder):
    with serving() as server:
        model = {"name": "m", "url": server.url, "tokenizer": str(model_folder)}
        for job in jobs(suite, model=model, system_prompt=PROMPT, benchmarks=CHATS):
            server.bodies.clear()
            run_job(job)
            firsts = [body["messages"][0] for body in server.bodies]
            assert {(m["role"], m["content"].count(PROMPT)) for m in firsts} == {("system", 1)}, job.info.name


def test_its_text_decides_the_keys_of_conversations_alone(suite, tmp_path):
    def keys(**prompt):
        found = jobs(suite, benchmarks=[*suite["benchmarks"], CHATS[0]], **prompt)
        return [
            {j.info.job_key for j in found if j.info.benchmark == name} for name in ("threeh", "longmemeval")
        ]

    (tmp_path / "prompt.txt").write_bytes(PROMPT.replace("\n", "\r\n").encode("utf-8-sig") + b"\r\n")
    without, given, other = keys(), keys(system_prompt=PROMPT), keys(system_prompt="Be brief.")
    assert keys(system_prompt={"file": str(tmp_path / "prompt.txt")}) == given
    assert without[0] == given[0] == other[0]
    assert len(without[1] | given[1] | other[1]) == 3 * len(given[1])


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ("prompt.txt", r"write \{file: prompt.txt\}"),
        ({"file": "gone.txt"}, "there is no file gone.txt"),
        ({"Rule one": "be kind"}, "in quotes if it holds a colon"),
        (" ", "it is empty"),
        (PROMPT, "no benchmark here has a conversation"),
    ],
)
def test_a_prompt_that_would_not_be_read_is_refused(suite, prompt, message):
    with pytest.raises(InputError, match=f"system_prompt: .*{message}"):
        jobs(suite, system_prompt=prompt)
