"""Seeing, correcting and deleting what the proxy holds."""

import json
import re
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from types import SimpleNamespace

import openai
import pytest

from tests.flows.commands import eventually
from tests.proxy.talk import ADMIN, FILLER, assert_paired, assistant, call, calling, result, user
from tests.server import completion, error, in_turn

TOLD = user("I like rowing. My address is 12 Quillwort Lane. I have two cats.")
ASKED = user("What is my address?")
STORES = [
    "retrieval",
    "{retrieval: {record: turn, search: fused}}",
    "{retention: {policy: recency}}",
    "compaction",
    "files",
    "tests.plugins:Everything",
]


def model(body):
    """As the reader and as a memory model, it repeats any address that it sees."""
    seen = re.findall(r"\d+ \w+ Lane", json.dumps(body["messages"]))
    return completion(f"The address is {seen[-1]}. Nice weather." if seen else "Nice weather.")


@pytest.fixture
def told(start, upstream, tmp_path):
    """Returns a proxy to which Ann has told her address, and that has since repeated it."""
    upstream.reply = model

    def started(system="retrieval", **changes):
        proxy = start(system=system, memory=str(tmp_path / "memory"), **changes)
        history = []
        for message in (TOLD, user(FILLER), ASKED, user(FILLER * 2)):
            reply = proxy.ask(*history, message, user="ann").choices[0].message.content
            history += [message, assistant(reply)]
        proxy.history = history
        return proxy

    return started


def files_with(folder, word):
    return [p for p in folder.rglob("*") if p.is_file() and word.lower().encode() in p.read_bytes().lower()]


def texts_of(proxy, name="ann"):
    return [each["text"] for each in proxy.admin("GET", "messages", user=name).json()["messages"]]


def note_with(proxy, word):
    notes = proxy.admin("GET", "notes", user="ann").json()["notes"]
    return next(note for note in notes if word in note["text"])


@pytest.mark.parametrize("system", STORES)
def test_what_is_deleted_is_in_no_file_and_no_later_prompt(told, upstream, tmp_path, system):
    proxy = told(system)
    assert files_with(tmp_path, "Quillwort")
    assert proxy.admin("DELETE", "messages/0", user="ann").json()["changed"][:2] == [0, 1]
    assert not files_with(tmp_path, "Quillwort")
    del upstream.bodies[:]
    proxy.ask(ASKED, user="ann")
    assert "Quillwort" not in json.dumps(upstream.bodies) and not files_with(tmp_path, "Quillwort")


def test_deleting_a_note_keeps_the_rest_and_a_resent_history_does_not_restore_it(told, upstream, tmp_path):
    proxy = told()
    note = note_with(proxy, "Quillwort")
    assert (note["cited"], [each["text"] for each in note["sources"]]) == (True, [TOLD["content"]])
    proxy.admin("DELETE", f"notes/{note['id']}", user="ann")
    proxy.ask(*proxy.history, user("Is it gone?"), user="ann")
    assert "Quillwort" not in json.dumps(upstream.bodies[-1])
    texts = texts_of(proxy)
    assert texts[:2] == ["I like rowing. I have two cats.", "Nice weather."]
    assert len(texts) == 10 and not files_with(tmp_path, "Quillwort")


def test_a_correction_takes_the_place_of_the_old_words(told, upstream, tmp_path):
    proxy = told()
    route = f"notes/{note_with(proxy, 'Quillwort')['id']}"
    proxy.admin("PUT", route, {"text": "My address is 9 Zinnober Lane."}, user="ann")
    assert "9 Zinnober Lane" in proxy.ask(ASKED, user="ann").choices[0].message.content
    (source,) = note_with(proxy, "Zinnober")["sources"]
    assert source["text"] == "I like rowing. My address is 9 Zinnober Lane. I have two cats."
    assert not files_with(tmp_path, "Quillwort")
    assert proxy.admin("GET", route, user="ann").status_code == 404


def test_a_deletion_takes_its_repeats_and_only_names_what_is_merely_like_it(start, upstream, tmp_path):
    proxy = start(system="retrieval", memory=str(tmp_path / "memory"), budget="{window: 4096}")
    unrelated = "Your refund arrives within 12 days. Our shop is on Baker Street."
    history = [
        user("My address is 12 Elm Street."),
        calling(call("a", to="12 Elm Street", urgent=True)),
        result("a", '{"to": "12 ELM STREET", "refund": 80}'),
        assistant(f"Sent to Elm Street. {unrelated}"),
        user("Thanks."),
    ]
    proxy.ask(*history, user="ann")
    assert proxy.admin("DELETE", "messages/0", user="ann").json() == {"changed": [0, 1, 2, 3], "similar": [3]}
    made, found, reply, *_ = (
        each["text"] for each in proxy.admin("GET", "messages", user="ann").json()["messages"]
    )
    assert (reply, json.loads(found)["refund"], json.loads(made)["arguments"]["urgent"]) == (
        unrelated,
        80,
        True,
    )
    proxy.ask(*history, assistant("ok"), user("And?"), user="ann")
    assert_paired(upstream.bodies[-1]["messages"])
    assert "elm" not in json.dumps(upstream.bodies[-1]).lower() and not files_with(tmp_path, " Elm ")


def test_a_fact_that_the_user_said_twice_is_gone_once_both_are_deleted(told, tmp_path):
    proxy = told()
    proxy.ask(user("Please forget 12 Quillwort Lane."), user="ann")
    assert 8 in proxy.admin("DELETE", "messages/0", user="ann").json()["similar"]
    assert proxy.admin("DELETE", "messages/8", user="ann").json()["similar"] == []
    assert not files_with(tmp_path, "Quillwort")


def test_a_summarys_sentence_is_traced_by_its_words_and_deleted_at_its_root(told, tmp_path):
    proxy = told("compaction")
    notes = proxy.admin("GET", "notes", user="ann").json()["notes"]
    note = next(note for note in notes if not note["cited"])
    assert (note["text"], note["sources"][0]["text"]) == (
        "The address is 12 Quillwort Lane.",
        TOLD["content"],
    )
    proxy.admin("DELETE", f"notes/{note['id']}", user="ann")
    assert not files_with(tmp_path, "Quillwort")


def test_erasing_leaves_nothing_even_of_a_reply_that_was_on_its_way(told, upstream, tmp_path):
    proxy, go = told("files"), threading.Event()
    proxy.ask(user("I am staying."), user="bob")
    upstream.reply = lambda body: ("user" not in body or go.wait(20)) and model(body)
    with ThreadPoolExecutor() as pool:
        late = pool.submit(proxy.ask, ASKED, user="ann")
        eventually(lambda: upstream.open == 1 and "user" in upstream.bodies[-1], 20)
        assert proxy.admin("DELETE", "users", user="ann").json() == {"erased": True}
        go.set()
        assert "Quillwort" in late.result().choices[0].message.content
    assert not files_with(tmp_path, "Quillwort") and not files_with(tmp_path, "rowing")
    assert [each["user"] for each in proxy.admin("GET", "users").json()["users"]] == ["bob"]


@pytest.mark.parametrize("is_retry", [False, True])
@pytest.mark.parametrize(
    ("deleted", "kept"), [(0, "Nice weather."), (2, "The address is 12 Quillwort Lane. Nice weather.")]
)
def test_a_reply_that_was_on_its_way_loses_only_what_is_deleted(
    told, upstream, tmp_path, deleted, kept, is_retry
):
    proxy, go = told(), threading.Event()
    if is_retry:
        upstream.reply = lambda body: completion()
        proxy.ask(ASKED, user="ann")
    upstream.reply = lambda body: go.wait(20) and model(body)
    with ThreadPoolExecutor() as pool:
        late = pool.submit(proxy.ask, ASKED, user="ann")
        eventually(lambda: upstream.open == 1, 20)
        proxy.admin("DELETE", f"messages/{deleted}", user="ann")
        go.set()
        reply = late.result().choices[0].message.content
    upstream.reply = lambda body: completion()
    proxy.ask(ASKED, assistant(reply), user("Thanks."), user="ann")
    texts = texts_of(proxy)
    assert texts[-4:] == [ASKED["content"], kept, "Thanks.", "ok"]
    assert "Quillwort" in reply and bool(files_with(tmp_path, "Quillwort")) == ("Quillwort" in kept)


@pytest.mark.parametrize(
    ("first", "late", "kept"),
    [
        ("Saved 12 Quillwort Lane. Quillwort is pretty.", "It is 12 Quillwort Lane. Bye.", "Bye."),
        ("Saved.", "You live on Quillwort, number 12. Bye.", "Bye."),
        ("It goes to 12 Quillwort Lane by express courier.", "Use express courier.", "Use express courier."),
    ],
)
def test_such_a_reply_is_judged_by_the_deleted_words_alone(start, upstream, tmp_path, first, late, kept):
    proxy, go = start(system="retrieval", memory=str(tmp_path / "memory")), threading.Event()
    upstream.reply = lambda body: completion(first)
    proxy.ask(user("My address is 12 Quillwort Lane."), user="ann")
    upstream.reply = lambda body: go.wait(20) and completion(late)
    with ThreadPoolExecutor() as pool:
        pool.submit(proxy.ask, user("Where?"), user="ann")
        eventually(lambda: upstream.open == 1, 20)
        proxy.admin("DELETE", "messages/0", user="ann")
        go.set()
    assert texts_of(proxy)[-2:] == ["Where?", kept]


def test_such_a_reply_does_not_join_a_user_who_was_erased_and_has_come_back(start, upstream, tmp_path):
    proxy, go = start(system="retrieval", memory=str(tmp_path / "memory")), threading.Event()
    upstream.reply = lambda body: (
        go.wait(20) and completion("late") if len(upstream.bodies) == 1 else completion()
    )
    with ThreadPoolExecutor() as pool:
        pool.submit(proxy.ask, ASKED, user="ann")
        eventually(lambda: upstream.open == 1, 20)
        proxy.admin("DELETE", "users", user="ann")
        proxy.ask(ASKED, user="ann")
        go.set()
    assert texts_of(proxy) == [ASKED["content"], "ok"]


@pytest.mark.parametrize(
    ("is_answered", "resent"),
    [
        (False, []),
        (False, [assistant("Saved 12 Quillwort La")]),
        (True, [assistant("12 Quillwort Lane [1]")]),
    ],
)
def test_a_deleted_first_message_stays_deleted_when_its_chat_goes_on(
    start, upstream, tmp_path, is_answered, resent
):
    proxy = start(system="retrieval", memory=str(tmp_path / "memory"))
    upstream.reply = model if is_answered else lambda body: error(500)
    with suppress(openai.InternalServerError):
        proxy.ask(TOLD, user="ann")
    proxy.http.post("conversations/end", json={"user": "ann"}, headers={"Authorization": "Bearer sk-client"})
    proxy.admin("DELETE", "messages/0", user="ann")
    upstream.reply = model
    proxy.ask(TOLD, *resent, user("Are you there?"), user="ann")
    assert "Quillwort" not in json.dumps(upstream.bodies[-1]) and not files_with(tmp_path, "Quillwort")


ADDRESS, HELLO, WHERE = (
    user("My address is 12 Quillwort Lane."),
    user("Hello, I need help."),
    user("Where to?"),
)
SHIPS, NOTED = assistant("I will ship to 12 Quillwort Lane, and"), assistant("Noted, thank you very much.")
SAVING = calling(call("a", to="12 Quillwort Lane"))
# Each request that came before the deletion, with its reply or None for a failure; then the one after it.
RETURNS = {
    "regenerated": (
        [([HELLO, NOTED, ADDRESS], NOTED), ([HELLO, NOTED, ADDRESS, NOTED, WHERE], NOTED)],
        [HELLO, NOTED, ADDRESS],
    ),
    "regenerated last": ([([HELLO, NOTED, ADDRESS], NOTED)], [HELLO, NOTED, ADDRESS]),
    "another choice": ([([ADDRESS], NOTED)], [ADDRESS, SHIPS, WHERE]),
    "broken stream": ([([ADDRESS], NOTED), ([HELLO], None)], [HELLO, SHIPS, WHERE]),
    "result": ([([ADDRESS], SAVING)], [ADDRESS, SAVING, result("a", "Saved 12 Quillwort Lane")]),
    "continued": ([([ADDRESS], NOTED), ([HELLO], SHIPS)], [HELLO, SHIPS]),
    "continued at once": ([([ADDRESS], NOTED)], [ADDRESS, NOTED]),
    "continued after a break": ([([ADDRESS], NOTED), ([HELLO], None)], [HELLO, SHIPS]),
    "without context": ([([user(f"Context: FAQ. {ADDRESS['content']}")], NOTED)], [ADDRESS, NOTED, WHERE]),
}


@pytest.mark.parametrize("way", RETURNS)
@pytest.mark.parametrize("has_ended", [False, True])
@pytest.mark.parametrize("restarts", [False, True])
def test_what_the_client_kept_from_before_a_deletion_does_not_return(
    start, upstream, tmp_path, way, has_ended, restarts
):
    proxy, (before, after) = start(system="retrieval", memory=str(tmp_path / "memory")), RETURNS[way]
    for messages, reply in before:
        more = {"tool_calls": reply["tool_calls"]} if reply and "tool_calls" in reply else {}
        upstream.reply = in_turn(completion(reply["content"], **more) if reply else error(500))
        with suppress(openai.InternalServerError):
            proxy.ask(*messages, user="ann")
    if has_ended:
        proxy.http.post(
            "conversations/end", json={"user": "ann"}, headers={"Authorization": "Bearer sk-client"}
        )
    number = next(n for n, text in enumerate(texts_of(proxy)) if "Quillwort" in text)
    proxy.admin("DELETE", f"messages/{number}", user="ann")
    if restarts:
        proxy.stop()
        proxy = start(system="retrieval", memory=str(tmp_path / "memory"))
    upstream.reply = model
    proxy.ask(*after, user="ann")
    assert_paired(upstream.bodies[-1]["messages"])
    assert "Quillwort" not in json.dumps(upstream.bodies[-1]) and not files_with(tmp_path, "Quillwort")


THOUGHT = "They live at 12 Quillwort Lane."
REASONING = {
    "DeepSeek": {"reasoning_content": THOUGHT},
    "OpenRouter": {"reasoning": THOUGHT, "reasoning_details": [{"type": "reasoning.text", "text": THOUGHT}]},
    "LiteLLM": {
        "thinking_blocks": [{"type": "thinking", "thinking": THOUGHT, "signature": "c2ln"}],
        "provider_specific_fields": {"reasoning_content": THOUGHT},
    },
    "tags": {"content": f"<think>{THOUGHT}</think>{NOTED['content']}"},
    "parts": {
        "content": [{"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": NOTED["content"]}]
    },
}


@pytest.mark.parametrize("shape", REASONING)
@pytest.mark.parametrize("chat", ["the same", "another", "a window", "continued", "broken off"])
def test_reasoning_from_before_a_deletion_does_not_reach_the_model(start, upstream, tmp_path, shape, chat):
    proxy, reply = start(system="retrieval", memory=str(tmp_path / "memory")), NOTED | REASONING[shape]
    upstream.reply = lambda body: completion(NOTED["content"])
    proxy.ask(ADDRESS, user="ann")
    if chat == "broken off":
        upstream.reply = in_turn(error(500), completion())
    with suppress(openai.InternalServerError):
        proxy.ask(HELLO, user="ann")
    proxy.admin("DELETE", "messages/0", user="ann")
    resent = {"the same": [ADDRESS, reply, WHERE], "a window": [reply, WHERE], "continued": [HELLO, reply]}
    proxy.ask(*resent.get(chat, [HELLO, reply, WHERE]), user="ann")
    sent = json.dumps(upstream.bodies[-1])
    assert "Quillwort" not in sent and sent.count(NOTED["content"]) == 2


def test_an_old_reply_that_is_reworded_later_loses_its_reasoning_too(start, upstream, tmp_path):
    proxy = start(system="retrieval", memory=str(tmp_path / "memory"))
    upstream.reply = in_turn(completion(NOTED["content"]), completion("How can I help you?"))
    proxy.ask(ADDRESS, user="ann")
    proxy.admin("DELETE", "messages/0", user="ann")
    proxy.ask(ADDRESS, NOTED, HELLO, user="ann")
    reworded = assistant("Noted.") | REASONING["DeepSeek"]
    proxy.ask(reworded, HELLO, assistant("How can I help you?"), WHERE, user="ann")
    assert "Quillwort" not in json.dumps(upstream.bodies[-1])


def test_a_call_keeps_the_reasoning_field_that_its_api_needs_and_later_reasoning_is_left_alone(
    start, upstream, tmp_path
):
    proxy, saved = start(system="retrieval", memory=str(tmp_path / "memory")), result("a", "ok")
    upstream.reply = in_turn(completion(None, tool_calls=SAVING["tool_calls"]), *[completion("Done.")] * 2)
    proxy.ask(ADDRESS, user="ann")
    proxy.admin("DELETE", "messages/0", user="ann")
    history = [ADDRESS, SAVING | REASONING["DeepSeek"], saved]
    proxy.ask(*history, user="ann")
    later = assistant("Done.") | {
        "reasoning_content": "It worked.",
        "thinking_blocks": [{"signature": "c2ln"}],
    }
    proxy.ask(*history, later, HELLO, user="ann")
    _, made, _, reply, _ = upstream.bodies[-1]["messages"][-5:]
    assert (made["reasoning_content"], reply) == ("[deleted]", later)


def test_encrypted_reasoning_stays_only_while_its_tool_loop_is_open(start, upstream, tmp_path):
    proxy, sealed = (
        start(system="retrieval", memory=str(tmp_path / "memory")),
        {"type": "reasoning.encrypted", "data": "c2ln"},
    )
    made = SAVING | {"reasoning_details": [{"type": "reasoning.text", "text": THOUGHT}, sealed]}
    signed = [SAVING["tool_calls"][0] | {"extra_content": {"google": {"thought_signature": "c2ln"}}}]
    loop = [ADDRESS, made | {"reasoning_opaque": "c2ln", "tool_calls": signed}, result("a", "ok")]
    upstream.reply = in_turn(completion(None, tool_calls=SAVING["tool_calls"]), completion("Done."))
    proxy.ask(ADDRESS, user="ann")
    proxy.admin("DELETE", "messages/0", user="ann")
    proxy.ask(*loop, user="ann")
    sent = upstream.bodies[-1]["messages"][-2]
    assert (sent["reasoning_details"], sent["reasoning_opaque"]) == ([sealed], "c2ln")
    assert sent["tool_calls"][0]["extra_content"] == signed[0]["extra_content"]
    proxy.ask(*loop, assistant("Done."), HELLO, user="ann")
    assert "c2ln" not in json.dumps(upstream.bodies[-1])


@pytest.mark.parametrize("as_object", [False, True])
def test_resent_calls_lose_the_deleted_words_and_their_copies_and_nothing_else(
    start, upstream, tmp_path, as_object
):
    proxy, given = (
        start(system="retrieval", memory=str(tmp_path / "memory")),
        {"n": 12, "on": "Quillwort Lane"},
    )
    save, track = call("a", **given), call("b", order="A-77123")
    save["function"] |= {"parsed_arguments": given} | ({"arguments": given} if as_object else {})
    history = [ADDRESS, calling(save, track) | {"content": "On it."}, result("a", "ok"), result("b", "late")]
    proxy.ask(*history, user="ann")
    proxy.admin("DELETE", "messages/0", user="ann")
    proxy.ask(*history, assistant("ok"), HELLO, user="ann")
    left = {"n": "[deleted]", "on": "[deleted] [deleted]"}
    saved = call("a") | {"function": {"name": "lookup", "arguments": left if as_object else json.dumps(left)}}
    assert upstream.bodies[-1]["messages"][-5] == calling(saved, track) | {"content": "On it."}


@pytest.mark.parametrize(
    ("found", "kept"),
    [
        ('{"eta": "2024-12-03", "items": 12, "order": "A-77123", "note": "may be late"}', None),
        ('{"area": "Quillwort"}', '{"area": "[deleted]"}'),
    ],
)
def test_a_late_result_keeps_its_dates_and_what_the_user_also_said_elsewhere(
    start, upstream, tmp_path, found, kept
):
    proxy, made = start(system="retrieval", memory=str(tmp_path / "memory")), calling(call("a"))
    history = [user("Order A-77123 goes to 12 Quillwort Lane from May 2024."), NOTED, user("Track A-77123.")]
    upstream.reply = in_turn(completion(None, tool_calls=made["tool_calls"]), completion())
    proxy.ask(*history, user="ann")
    proxy.admin("DELETE", "messages/0", user="ann")
    proxy.ask(*history, made, result("a", found), user="ann")
    assert texts_of(proxy)[-2] == (kept or found)


def test_an_image_stays_with_a_corrected_message_and_goes_with_a_deleted_one(start, upstream, tmp_path):
    proxy = start(system="retrieval", memory=str(tmp_path / "memory"))
    shown = user(
        [{"type": "text", "text": "The damge."}, {"type": "image_url", "image_url": {"url": "a.png"}}]
    )
    proxy.ask(shown, user="ann")
    for method, body in (("PUT", {"text": "The damage."}), ("DELETE", None)):
        proxy.admin(method, "messages/0", body, user="ann")
        proxy.ask(shown, assistant("ok"), HELLO, user="ann")
        sent = json.dumps(upstream.bodies[-1])
        assert "damge" not in sent and ("a.png" in sent) == ("damage" in sent) == (method == "PUT")


@pytest.mark.parametrize("opening", [[], [assistant("Hi! How can I help?")], [HELLO, NOTED]])
def test_a_question_that_was_regenerated_is_deleted_on_each_branch(start, upstream, tmp_path, opening):
    proxy = start(system="retrieval", memory=str(tmp_path / "memory"))
    for _ in range(2):
        upstream.reply = in_turn(completion(None, tool_calls=SAVING["tool_calls"]), completion())
        proxy.ask(*opening, ADDRESS, user="ann")
        proxy.ask(*opening, ADDRESS, SAVING, result("a", "ok"), user="ann")
    assert texts_of(proxy).count(ADDRESS["content"]) == 2
    assert proxy.admin("DELETE", f"messages/{len(opening)}", user="ann").json()["similar"] == []
    assert not files_with(tmp_path, "Quillwort")


def test_a_yes_without_a_history_is_no_copy_of_another(start, tmp_path):
    proxy = start(system="retrieval", memory=str(tmp_path / "memory"))
    for text in ("yes", "no", "yes"):
        proxy.ask(user(text), user="ann")
    assert proxy.admin("DELETE", "messages/0", user="ann").json() == {"changed": [0], "similar": [4]}


def test_the_same_first_message_in_another_conversation_is_no_copy(start, tmp_path):
    proxy = start(system="retrieval", memory=str(tmp_path / "memory"))
    for _ in range(2):
        proxy.admin(
            "POST", "messages", {"messages": [ADDRESS]}, user="ann", headers={"X-Client-Key": "sk-client"}
        )
    assert proxy.admin("DELETE", "messages/0", user="ann").json() == {"changed": [0], "similar": [1]}


def test_an_edited_prefill_is_still_marked_as_one(start, upstream, tmp_path):
    proxy = start(system="retrieval", memory=str(tmp_path / "memory"))
    upstream.reply = lambda body: completion("Saved 12 Quillwort Lane. Next, we")
    proxy.ask(ADDRESS, user="ann")
    proxy.admin("DELETE", "messages/0", user="ann")
    proxy.ask(ADDRESS, assistant("Saved 12 Quillwort Lane. Next, we") | {"prefix": True}, user="ann")
    assert upstream.bodies[-1]["messages"][-1] == assistant("Next, we") | {"prefix": True}


@pytest.mark.parametrize("restarts", [False, True])
def test_a_deletion_in_a_tool_loop_spares_other_calls_and_results(start, upstream, tmp_path, restarts):
    proxy, done = start(system="retrieval", memory=str(tmp_path / "memory")), result("a", '{"success": true}')
    ours = call("a") | {"function": {"name": "lookup", "arguments": '{"city":"Zürich"}'}}
    upstream.reply = in_turn(
        completion(None, tool_calls=SAVING["tool_calls"]), completion(None, tool_calls=[ours]), completion()
    )
    proxy.ask(ADDRESS, user="ann")
    proxy.ask(HELLO, user="ann")
    proxy.admin("DELETE", "messages/0", user="ann")
    if restarts:
        proxy.stop()
        proxy = start(system="retrieval", memory=str(tmp_path / "memory"))
    proxy.ask(ADDRESS, SAVING, done, user="ann")
    assert ("success" in upstream.bodies[-1]["messages"][-1]["content"]) != restarts
    proxy.ask(HELLO, resent := calling(call("a", city="Zürich")), done, user="ann")
    made, found = upstream.bodies[-1]["messages"][-2:]
    assert made["tool_calls"] == resent["tool_calls"] and done["content"] in found["content"]


def test_a_clients_summary_and_a_first_message_said_again_are_left_alone(start, upstream, tmp_path):
    proxy, greeting = (
        start(system="retrieval", memory=str(tmp_path / "memory")),
        assistant("Hi! How can I help?"),
    )
    upstream.reply = lambda body: completion(NOTED["content"])
    proxy.ask(greeting, ADDRESS, user="ann")
    proxy.admin("DELETE", "messages/1", user="ann")
    proxy.ask(user("So far: a refund was agreed."), NOTED, WHERE, user="ann")
    assert "a refund was agreed" in json.dumps(upstream.bodies[-1])
    proxy.ask(greeting, ADDRESS, user="ann")
    assert texts_of(proxy)[-2] == ADDRESS["content"]


def test_a_reply_on_its_way_is_checked_though_its_user_was_closed_meanwhile(start, upstream, tmp_path):
    proxy = start(system="retrieval", memory=str(tmp_path / "memory"), max_conversations=1)
    proxy.ask(ADDRESS, user="ann")

    def reply(body):
        if body["user"] == "ann":
            proxy.admin("DELETE", "messages/0", user="ann")
            proxy.ask(HELLO, user="bob")
        return completion("It is 12 Quillwort Lane. Bye.")

    upstream.reply = reply
    proxy.ask(WHERE, user="ann")
    assert texts_of(proxy) == ["ok", WHERE["content"], "Bye."]


def test_a_name_is_found_behind_the_escapes_of_json(start, tmp_path):
    proxy, found = (
        start(system="retrieval", memory=str(tmp_path / "memory")),
        {"to": "Ms\nZoë Müller", "in": 'a\\n"'},
    )
    proxy.ask(
        user("Zoë Müller"), calling(call("a", who="Zoë Müller")), result("a", json.dumps(found)), user="ann"
    )
    proxy.admin("DELETE", "messages/0", user="ann")
    assert json.loads(texts_of(proxy)[1]) == {"to": "Ms [deleted] [deleted]", "in": 'a\\n"'}
    assert not files_with(tmp_path, "ller")


def test_an_echo_of_one_word_and_the_same_message_again_are_named_as_similar(start, tmp_path):
    proxy, secret = (
        start(system="retrieval", memory=str(tmp_path / "memory")),
        user("my password is swordfish"),
    )
    proxy.ask(secret, assistant("Got it: swordfish."), HELLO, user="ann")
    proxy.ask(secret, NOTED, secret, user="bob")
    found = [proxy.admin("DELETE", "messages/0", user=name).json()["similar"] for name in ("ann", "bob")]
    assert found == [[1], [2]]


def test_a_refused_message_is_in_no_file_and_a_mistyped_key_makes_no_user(start, upstream, tmp_path):
    proxy = start(system="retrieval", memory=str(tmp_path / "memory"))
    proxy.ask(HELLO, user="ann")
    upstream.reply = lambda body: error(401)
    for key in ("sk-client", "sk-typo"):
        with pytest.raises(openai.AuthenticationError):
            proxy.ask(ADDRESS, user="ann", key=key)
    assert not files_with(tmp_path, "Quillwort") and texts_of(proxy) == [HELLO["content"], "ok"]


def test_equal_messages_of_two_users_have_different_hashes(start, tmp_path):
    proxy, hashes = start(system="retrieval", memory=str(tmp_path / "memory")), []
    for name in ("ann", "bob"):
        proxy.ask(ADDRESS, user=name)
    for path in tmp_path.rglob("*.sqlite"):
        with closing(sqlite3.connect(path)) as db:
            hashes += db.execute("SELECT digest, request FROM messages").fetchone()
    assert len(set(hashes)) == 4


def test_a_corrected_number_goes_only_where_it_stands_beside_its_street(start, upstream, tmp_path):
    proxy = start(system="retrieval", memory=str(tmp_path / "memory"))
    upstream.reply = lambda body: completion("Saved 12 Elm Street. It arrives within 12 days.")
    proxy.ask(user("My address is 12 Elm Street."), user="ann")
    proxy.admin("PUT", "messages/0", {"text": "My address is 14 Elm Street."}, user="ann")
    assert texts_of(proxy) == ["My address is 14 Elm Street.", "It arrives within 12 days."]


def test_an_export_is_taken_back_after_a_call_was_deleted(start, tmp_path):
    proxy = start(system="retrieval", memory=str(tmp_path / "memory"))
    proxy.ask(user("Find it"), calling(call("a", q="x")), result("a", "found"), user="ann")
    proxy.admin("DELETE", "messages/1", user="ann")
    line = proxy.admin("GET", "export", user="ann").json()
    proxy.admin("POST", "messages", line, user="bob", headers={"X-Client-Key": "sk-client"})
    assert texts_of(proxy, "bob") == ["Find it", "found", "ok"]


def test_the_routes_need_their_own_key_and_name_what_is_wrong(told, start, tmp_path, monkeypatch):
    proxy = told()
    proxy.ask(TOLD, user="ann", key="sk-other")

    def code(*request, **more):
        return proxy.admin(*request, **more).json()["error"]["code"]

    mine = {"user": "ann", "headers": {"X-Client-Key": "sk-client"}}
    assert [code("GET", route, key="sk-client") for route in ("users", "export")] == ["invalid_api_key"] * 2
    assert code("DELETE", "users", user="ann") == "ambiguous_user"
    assert code("GET", "notes", user="../bob") == "unknown_user"
    assert code("DELETE", "messages/99", **mine) == "unknown_message"
    assert code("PUT", "messages/0", {"text": " "}, **mine) == code("GET", "notes") == "invalid_request"
    assert code("POST", "messages", {"messages": [TOLD]}, user="new") == "invalid_request"
    assert len(proxy.admin("GET", "messages", **mine).json()["messages"]) == 8
    assert proxy.http.get(proxy.url.replace("/v1", "/health")).json() == {"status": "ok"}
    proxy.stop()
    monkeypatch.delenv("MEMHORIZON_ADMIN_KEY")
    proxy = start(system="retrieval", memory=str(tmp_path / "memory"))
    assert code("GET", "users", key="none") == "no_admin_key"


def test_users_outlast_a_change_of_the_proxys_own_key(start, upstream, tmp_path, monkeypatch):
    upstream.reply = model
    for key, message in (("first-key", TOLD), ("second-key", ASKED)):
        monkeypatch.setenv("CLIENTS", key)
        proxy = start(system="retrieval", memory=str(tmp_path / "memory"), key_env="CLIENTS")
        assert "Quillwort" in proxy.ask(message, user="ann", key=key).choices[0].message.content
        proxy.stop()


def test_the_commands(told, tmp_path, command, monkeypatch):
    proxy = told()

    def users(*words):
        code, out, err = command("users", *words, "--proxy", proxy.url)
        return SimpleNamespace(code=code, out=out, err=err)

    assert re.search(r"ann +\w{16} +8 ", users("list").out)
    wanted = re.search(r"(\S+) .*user: My address", users("show", "ann").out)[1]
    assert users("correct", "ann", wanted, "My address is private.").out.startswith(
        "Changed the messages: 0, 1"
    )
    users("delete", "ann", "2")
    assert [each["id"] for each in json.loads(users("show", "ann", "--messages", "--json").out)][:3] == [
        0,
        1,
        3,
    ]
    users("export", str(tmp_path / "ann.jsonl"), "--user", "ann")
    assert (
        "My address is private." in json.loads((tmp_path / "ann.jsonl").read_text())["messages"][0]["content"]
    )
    users("erase", "ann")
    assert (failed := users("show", "ann")).code == 2 and "nothing is held" in failed.err
    monkeypatch.setenv("MEMHORIZON_ADMIN_KEY", f"not {ADMIN}")
    assert "not the admin key" in users("list").err
