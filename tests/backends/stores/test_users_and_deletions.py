"""No store gives one user's facts to another, or returns what was deleted."""

import json
import re

import pytest
import torch

from memhorizon import EndConversation, Event, Forget, Probes, Question, Search
from memhorizon.backends.models.embedder import Embedder, Encoded
from memhorizon.core.budget import Budget
from memhorizon.tasks.runner.metered_stores import NO_USER
from tests.backends.stores.test_mem0_and_http import played
from tests.scripted import ScriptedReader, play, script
from tests.server import completion, serving
from tests.services import example_service, extracts_for_mem0

CODES = ("quill", "zinc", "opal")
HISTORY = [
    Event("The office code is opal.", "shared", "system"),
    Event("My locker code is quill.", "ada", "user", user="ada"),
    Event("Your locker code is quill.", "echo", "assistant"),
    Event("My locker code is zinc.", "bo", "user", user="bo"),
    Event("Okay.", "okay", "assistant"),
    EndConversation(),
]
ASK = Probes(
    tuple(Question("Which code is it?", (" a", " b"), user=user) for user in ("ada", "bo", "cy", None))
)
SEEN = [{"quill", "opal"}, {"zinc", "opal"}, {"opal"}, {"opal"}]
STORES = [
    "retrieval",
    {"retrieval": {"record": "conversation"}},
    {"retention": {"conflicts": "ignore"}},
    {"compaction": {"every": 2}},
    {"files": {"dreaming": True}},
    {"graph": {"search": "bm25"}},
    {"memgpt": {"search": "bm25"}},
    {"proactive": {"interval": 1, "ablation": "whole_bank"}},
]


def copies_codes(messages):
    """A model that writes down every code in its prompt, in the form that the store asks for."""
    kind = "knowledge: " if "memory bank" in messages[0]["content"] else ""
    facts = dict.fromkeys(re.findall(r"\w+ code is \w+\.", messages[-1]["content"]))
    if "conversation_search" in messages[0]["content"]:
        return 'conversation_search("code")'
    if "subject | relation" in messages[0]["content"]:
        return "\n".join(fact.replace(" is ", " | is | ") for fact in facts) or "none"
    return "\n".join(f"{kind}the {fact}" for fact in facts) or "none"


def codes(answers):
    return [{code for code in CODES if code in answer.notes} for answer in answers]


def asked(store, *steps, write=copies_codes):
    replies, reader = [], ScriptedReader(write=write)
    _, meter = play([script(*steps, replies=replies)], store, reader, Budget(512, 200))
    return replies[-1], meter, reader


@pytest.mark.parametrize("store", STORES, ids=json.dumps)
def test_a_user_gets_their_own_facts_and_the_shared_ones(store):
    shared_step = [HISTORY[0], Event("Fine.", "fine", "assistant")]
    answers, meter, reader = asked(store, *shared_step, *HISTORY[1:], ASK)
    assert codes(answers) == SEEN and meter.faults.get(NO_USER) == 1
    assert not any("quill" in str(prompt) and "zinc" in str(prompt) for prompt in reader.prompts)


@pytest.mark.parametrize("store", STORES, ids=json.dumps)
def test_a_question_without_a_user_is_the_only_users(store):
    answers, _, _ = asked(store, *HISTORY[1:3], EndConversation(), Probes(ASK.questions[-1:]))
    assert codes(answers) == [{"quill"}]


@pytest.mark.parametrize("store", STORES[:3], ids=json.dumps)
def test_a_ranking_holds_no_event_of_another_user(store):
    assert set(asked(store, *HISTORY, Search("locker", 9, user="bo"))[0]) == {"shared", "bo", "okay"}


def test_the_example_service_keeps_users_apart(model_folder):
    with example_service() as url:
        answers, _ = played({"http": {"url": url}}, model_folder, [*HISTORY, ASK])
    assert codes(answers) == [{"quill"}, {"zinc"}, {"opal"}, {"opal"}]


@pytest.fixture
def through_mem0(embedder_folder, model_folder, monkeypatch):
    """Every memory matches every question, so only its user can keep it out."""
    monkeypatch.setattr(Embedder, "embed", lambda _, name, texts, side: Encoded(torch.ones(len(texts), 1), 1))

    def run(model, *steps):
        with serving(model) as seen:
            options = {
                "embedding_model": str(embedder_folder),
                "memory_model": {"name": "m", "url": seen.url},
            }
            answers, _ = played({"mem0": options}, model_folder, steps)
        return answers, [body["messages"][-1]["content"] for body in seen.bodies]

    return run


def test_mem0_keeps_users_apart(through_mem0):
    answers, prompts = through_mem0(extracts_for_mem0, *HISTORY[1:], HISTORY[0], EndConversation(), ASK)
    assert codes(answers) == SEEN
    assert [sum(code in prompt for code in CODES) for prompt in prompts] == [1, 1, 1]


FACTS = [
    *(Event("The safe code is quill.", "safe", "user"), EndConversation()),
    *(Event("The gate code is zinc.", "gate", "user"), EndConversation()),
]
LATER = [Event("The shed code is opal.", "shed", "user"), EndConversation(), Probes(ASK.questions[-1:])]


@pytest.mark.parametrize("store", STORES[:-1], ids=json.dumps)
def test_a_deletion_removes_the_fact_and_no_other(store):
    assert codes(asked(store, *FACTS, Forget("safe"), *LATER)[0]) == [{"zinc", "opal"}]


@pytest.mark.parametrize("store", STORES[3:5], ids=json.dumps)
def test_a_deletion_removes_what_the_model_put_in_its_own_words(store):
    steps = [*FACTS[:2], Forget("safe"), LATER[-1]]
    assert codes(asked(store, *steps, write=lambda _: "Tresor öffnet mit quill.")[0]) == [set()]


def test_mem0_deletes_a_memory_that_was_written_from_a_deleted_one(through_mem0):
    def merges_with_its_memories(body):
        prompt = body["messages"][-1]["content"]
        if "attic" in prompt:
            facts = [f"The safe with code {code} is in the attic" for code in CODES if code in prompt]
        else:
            facts = re.findall(r"^user: (The \w+ code is \w+)", prompt, re.M)
        return completion(json.dumps({"memory": [{"text": fact} for fact in facts]}))

    # Mem0 shows its model the last ten messages, so only the memory still holds the code.
    fillers = [Event("Nice weather.", f"filler {number}", "user") for number in range(12)]
    steps = [*FACTS[:2], *fillers, Event("The safe is in the attic.", "moved", "user"), EndConversation()]
    kept, _ = through_mem0(merges_with_its_memories, *steps, LATER[-1])
    assert "quill is in the attic" in kept[0].remembered
    deleted, _ = through_mem0(merges_with_its_memories, *steps, Forget("safe"), LATER[-1])
    assert "quill" not in deleted[0].remembered


def test_mem0_cannot_extract_a_deleted_message_again(through_mem0):
    def rewords_all_it_sees(body):
        prompt = body["messages"][-1]["content"]
        facts = re.findall(r"^user: (The \w+ code is \w+)", prompt, re.M)
        return completion(json.dumps({"memory": [{"text": f"{fact} {len(facts)}"} for fact in facts]}))

    answers, prompts = through_mem0(rewords_all_it_sees, *FACTS, Forget("safe"), *LATER)
    assert "quill" in prompts[1] and "quill" not in prompts[2] and "zinc" in prompts[2]
    assert "quill" not in answers[0].remembered and "zinc" in answers[0].remembered
