"""Each product's real package, behind a scripted writer that makes no mistake, and behind one that does."""

import json
import re
from datetime import datetime

import pytest

from memhorizon import Event
from memhorizon.backends.engine.decoding.text import json_grammar
from memhorizon.backends.stores.metering.wire import PARSE_FAILURES, ChatRequest
from memhorizon.backends.stores.products.common import trace_fact
from memhorizon.core.episode import EndConversation, Forget, Probes, Question
from memhorizon.core.errors import ServiceError
from tests import services, tiny
from tests.backends.stores.test_mem0_and_http import played
from tests.backends.stores.test_users_and_deletions import ASK, HISTORY, SEEN, codes
from tests.server import completion, error, in_turn, serving, tool_call

SHORT = {"Ansel": "quill", "Berit": "zinc", "Cosmo": "opal"}
FACTS = [Event(f"{name} has {code}.", name, "user", datetime(2021, 3, 4)) for name, code in SHORT.items()]
QUESTIONS = Probes(tuple(Question(fact.text, (" a", " b"), role="user") for fact in FACTS))
END = EndConversation()


@pytest.fixture
def run(embedder_folder, model_folder):
    def play(store, *histories, writer=None, **options):
        with serving(writer or services.PRODUCT_WRITERS[store]) as model:
            options |= {
                "embedding_model": str(embedder_folder),
                "memory_model": {"name": "m", "url": model.url},
            }
            answers, result = played({store: options}, model_folder, *histories)
        return answers, result.meter, model.bodies

    return play


@pytest.mark.parametrize(
    ("store", "options"), [("mem0", {}), ("langmem", {}), ("llamaindex", {"blocks": "facts"})]
)
def test_a_perfect_writer_brings_every_fact_to_the_reader(store, options, run):
    answers, meter, bodies = run(
        store, [*(step for fact in FACTS for step in (fact, END)), QUESTIONS], **options
    )
    for fact, answer in zip(FACTS, answers, strict=True):
        assert fact.text in answer.notes and fact.id in answer.sources
    assert (meter.tallies["facts written"], meter.tallies["empty writes"], meter.faults) == (3, 0, {})
    sent = sum(len(tiny.tokenizer().encode(m["content"])) for body in bodies for m in body["messages"])
    assert len(bodies) == 3 and meter.write_model_tokens > sent and meter.read_model_tokens == 0


@pytest.mark.parametrize(("store", "options"), [("langmem", {}), ("llamaindex", {"blocks": "facts"})])
def test_facts_are_written_before_they_leave_the_window(store, options, run):
    filler = [Event(" the" * 20, f"filler {number}", "assistant") for number in range(8)]
    answers, _, _ = run(store, [*FACTS, *filler, QUESTIONS], **options)
    assert all(fact.text in answer.notes for fact, answer in zip(FACTS, answers, strict=True))


@pytest.mark.parametrize(("store", "options"), [("langmem", {}), ("llamaindex", {"blocks": "facts"})])
def test_users_are_kept_apart(store, options, run):
    answers, _, bodies = run(store, [*HISTORY[1:], HISTORY[0], END, ASK], **options)
    assert codes(answers) == SEEN
    assert not any("quill" in str(body) and "zinc" in str(body) for body in bodies)


@pytest.mark.parametrize("store", ["langmem", "llamaindex"])
def test_a_deleted_event_reaches_neither_the_reader_nor_the_model(store, run):
    steps = [*FACTS[:2], END, Event("Dara has slate.", "Dara", "user"), Forget("Ansel"), Forget("Dara")]
    answers, _, bodies = run(store, [*steps, QUESTIONS, FACTS[2], END, QUESTIONS])
    assert not re.search("quill|slate", str([answer.notes for answer in answers]) + str(bodies[1:]))
    assert "zinc" in answers[1].notes and "Berit" in answers[1].sources


@pytest.mark.parametrize("store", ["langmem", "llamaindex"])
def test_its_bytes_hold_its_vectors(store, run):
    few, many = (run(store, [step for fact in FACTS[:count] for step in (fact, END)])[1] for count in (1, 3))
    assert 2 * 32 * 8 < many.external_bytes - few.external_bytes < 3000  # two vectors, and their texts


@pytest.mark.parametrize("store", ["langmem", "llamaindex"])
def test_a_model_that_is_down_fails_the_job(store, run):
    with pytest.raises(ServiceError, match="HTTP 404"):
        run(store, [FACTS[0], END], writer=lambda _: error(404))


@pytest.mark.parametrize(
    ("store", "reply", "fault"),
    [
        ("llamaindex", completion("Sure!"), "replies that LlamaIndex could not parse"),
        ("langmem", tool_call("Memory", '{"content": "cut'), PARSE_FAILURES),
        ("langmem", tool_call("Memory", '{"text": "a"}'), "histories in which LangMem wrote no fact"),
        ("langmem", tool_call("Other", "{}"), "histories in which LangMem wrote no fact"),
    ],
)
def test_a_reply_that_is_of_no_use_is_counted(store, reply, fault, run):
    _, meter, _ = run(store, [FACTS[0], END], writer=lambda _: reply)
    assert meter.faults[fault] and (meter.tallies["empty writes"], meter.tallies["facts written"]) == (1, 0)


def test_langmem_patches_a_memory_and_forgets_it_with_either_event(run):
    def merges(body):
        if not (shown := re.search(r"id=\W?(\w{32})", str(body["messages"]))):
            return services.extracts_for_langmem(body)
        patch = {"op": "replace", "path": "/content", "value": "Ansel has quill. Berit has zinc."}
        return tool_call(
            "PatchDoc", json.dumps({"json_doc_id": shown[1], "planned_edits": "", "patches": [patch]})
        )

    steps = [FACTS[0], END, FACTS[1], END]
    endings = [], [Forget("Ansel")], [Forget("Berit")]
    ask = Probes(QUESTIONS.questions[:1])
    answers, _, bodies = run("langmem", *([*steps, *ending, ask] for ending in endings), writer=merges)
    assert codes(answers) == [{"quill", "zinc"}, set(), set()] and answers[0].notes.count("\n") == 1
    assert len(bodies) == 2  # its ids are seeded, so the three histories make the same requests


def test_langmem_counts_a_patch_of_no_memory(run):
    patch = json.dumps(
        {"json_doc_id": "none", "planned_edits": "", "patches": [{"op": "remove", "path": "/a"}]}
    )
    writer = in_turn(tool_call("Memory", '{"content": "a"}'), tool_call("PatchDoc", patch))
    _, meter, _ = run("langmem", [FACTS[0], END, FACTS[1], END], writer=writer)
    assert meter.faults["tool calls that LangMem could not apply"]


def test_a_local_model_can_be_constrained_to_langmems_tools(run):
    _, _, bodies = run("langmem", [FACTS[0], END, FACTS[1], END], deletes=True)
    form = ChatRequest.model_validate(bodies[1])._format()
    assert {tool.name for tool in form.tools} == {"Memory", "PatchDoc", "RemoveDoc"}
    assert "json_doc_id" in json_grammar(form.reply_schema)


def test_langmem_sends_no_traces(run, monkeypatch):
    from langchain_core.tracers.langchain import wait_for_all_tracers
    from langsmith.utils import get_env_var

    with serving() as langsmith:
        for name, value in {"TRACING": "true", "ENDPOINT": langsmith.url, "API_KEY": "unused"}.items():
            monkeypatch.setenv(f"LANGSMITH_{name}", value)
        get_env_var.cache_clear()
        run("langmem", [FACTS[0], END, QUESTIONS])
        wait_for_all_tracers()
    get_env_var.cache_clear()
    assert langsmith.keys == []


def test_llamaindex_traces_a_condensed_fact_to_its_events(run):
    def condenses(body):
        if "condensing" in body["messages"][-1]["content"]:
            return completion("<fact>Ansel has quill, and Berit has zinc.</fact>")
        return services.extracts_for_llamaindex(body)

    steps, ask = [FACTS[0], END, FACTS[1], END], Probes(QUESTIONS.questions[:1])
    history = [*steps, ask, Forget("Ansel"), ask]
    answers, _, _ = run("llamaindex", history, writer=condenses, blocks="facts", max_facts=1)
    assert codes(answers) == [{"quill", "zinc"}, set()]


def test_llamaindexs_vector_block_needs_no_model(run):
    steps = [step for fact in FACTS for step in (fact, END)]
    answers, meter, bodies = run("llamaindex", [*steps, QUESTIONS], blocks="vector")
    assert (bodies, meter.write_model_tokens) == ([], 0) and meter.embedded_tokens
    assert all(answer.sources and "<message role='user'>" in answer.notes for answer in answers)


def test_a_fact_that_was_merged_twice_comes_from_all_its_events():
    texts, earlier = ["Ada keeps geckos.", "Bram takes lithium.", "Cleo plays oboe."], []
    for count, text in enumerate(texts, 1):
        earlier = [trace_fact(" ".join(texts[:count]), [Event(text, str(count))], earlier)]
    assert sorted(earlier[0].sources) == ["1", "2", "3"]
