"""Memory that outlasts a conversation and a restart: `proxy --memory`."""

import json
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar
from unittest import mock

import openai
import pytest

from memhorizon import Note, Store
from memhorizon.backends.journal.folder import MARKER, serving_folder
from memhorizon.backends.journal.journal import Journal
from memhorizon.backends.models.embedder import Embedder
from memhorizon.core.errors import InputError
from memhorizon.tasks.planning.check import check_file
from tests.flows.commands import eventually
from tests.proxy.talk import FILLER, SPIES, assert_paired, assistant, call, calling, notes_in, result, user
from tests.server import chunk, completion, error, event, in_turn, stream, streamed

FACT, QUESTION = user("The locker code is quillwort."), user("What is the locker code?")
SMALL = "{window: 128, read_tokens: 64}"


@pytest.fixture
def lasting(start, tmp_path):
    return lambda **changes: start(**{"system": "retrieval", "memory": str(tmp_path / "memory")} | changes)


def held(proxy, name="ann"):
    return [each["text"] for each in proxy.admin("GET", "messages", user=name).json()["messages"]]


def end(proxy, name="ann"):
    headers = {"Authorization": "Bearer sk-client"}
    return proxy.http.post("conversations/end", json={"user": name}, headers=headers).json()["ended"]


def test_a_fact_reaches_only_its_own_user_and_key_in_a_later_conversation(lasting, upstream):
    proxy = lasting(budget=SMALL)
    proxy.ask(FACT, assistant("ok"), user(FILLER * 3), user="ann")
    proxy.stop()
    proxy = lasting(budget=SMALL)
    for same in ({"user": "ann"}, {"safety_identifier": "ann"}):
        reply = proxy.client.chat.completions.with_raw_response.create(model="m", messages=[QUESTION], **same)
        assert notes_in(upstream.bodies[-1])[-1].endswith(f"user: {FACT['content']}")
    named = proxy.admin("GET", f"notes/{reply.headers['x-memhorizon-notes'].split(', ')[-1]}", user="ann")
    assert [each["text"] for each in named.json()["sources"]] == [FACT["content"]]
    for other in ({"user": "Ann"}, {"user": "ann", "key": "sk-other"}, {"user": " "}, {}):
        proxy.ask(QUESTION, **other)
        assert "quillwort" not in json.dumps(upstream.bodies[-1])
    assert len(proxy.admin("GET", "users").json()["users"]) == 3  # and none for the two without a name


def test_the_window_spans_conversations_and_keeps_calls_with_their_results(lasting, upstream):
    proxy, tools = lasting(), [{"type": "function", "function": {"name": "lookup"}}]
    first = [FACT, calling(call("a", n=1)), result("a", "found"), assistant("done"), user("and now?")]
    upstream.reply = lambda body: completion(None, "tool_calls", tool_calls=[call("b")])
    proxy.ask(*first, user="ann", tools=tools)
    reply = proxy.client.chat.completions.with_raw_response.create(
        model="m", messages=[user("Hello again.")], user="ann", tools=tools
    )
    today, *sent = upstream.bodies[-1]["messages"]
    assert today["content"].startswith("Today is ")
    assert [each["role"] for each in sent] == ["user", "assistant", "tool", *["assistant", "user"] * 2]
    assert_paired(sent)  # the call that never got a result is text
    assert reply.headers["x-memhorizon-earlier-messages"] == "0-5"


@pytest.mark.parametrize("stream", [False, True])
def test_a_turn_is_on_disk_before_its_reply_and_a_retry_replaces_it(lasting, upstream, tmp_path, stream):
    replies = [completion("First.", tool_calls=[call("a", n=1)]), completion("Second.")]
    upstream.reply = in_turn(error(500), *map(streamed, replies) if stream else replies)
    proxy = lasting()

    def on_disk_after_asking():
        if stream:
            chunks = proxy.ask(FACT, user="ann", stream=True)
            next(each for each in chunks if each.choices[0].finish_reason)
        else:
            proxy.ask(FACT, user="ann")
        (path,) = tmp_path.rglob("*.sqlite")
        with closing(sqlite3.connect(path)) as db:
            return [text for (text,) in db.execute("SELECT text FROM messages")]

    with pytest.raises(openai.InternalServerError):
        proxy.ask(FACT, user="ann")
    assert on_disk_after_asking() == [FACT["content"], 'First.\n{"name": "lookup", "arguments": {"n": 1}}']
    assert on_disk_after_asking() == [FACT["content"], "Second."]


def test_a_reply_that_cannot_be_written_is_not_sent(lasting, upstream):
    proxy, commit = lasting(), Journal.commit

    def fail_for_replies(journal):
        if journal.messages[-1].generated:
            raise sqlite3.OperationalError("database or disk is full")
        commit(journal)

    with mock.patch.object(Journal, "commit", fail_for_replies):
        with pytest.raises(openai.InternalServerError, match="disk is full"):
            proxy.ask(FACT, user="ann")
        upstream.reply = lambda body: streamed(completion())
        with pytest.raises(openai.APIError, match="disk is full"):
            list(proxy.ask(FACT, user="ann", stream=True))
    assert held(proxy) == [FACT["content"]]


CLIENTS = {
    "whole": lambda sent: sent,
    "window": lambda sent: sent[-3:],
    "window from a reply": lambda sent: sent[-2:],
    "summary": lambda sent: [user(f"Summary {len(sent)}"), *sent[-2:]] if len(sent) > 3 else sent,
    "spaced replies": lambda sent: [
        m | {"content": m["content"] + "\n" * (m["role"] != "user")} for m in sent
    ],
    "a handful": lambda sent: sent[:1] + sent[1:][-2:],
    "new system prompt": lambda sent: [{"role": "system", "content": f"Turn {len(sent)}"}, *sent],
}


@pytest.mark.parametrize("client", CLIENTS)
def test_however_a_client_resends_its_history_each_message_is_written_once(lasting, upstream, client):
    proxy, history = lasting(), []
    for number, text in enumerate(["hi", "no", "no", "why?", "no"]):
        upstream.reply = lambda body, number=number: completion(f"This is reply number {number}.")
        history.append(user(text))
        for _ in range(2):
            proxy.ask(*CLIENTS[client](history), user="ann")
        history.append(assistant(f"This is reply number {number}."))
    assert held(proxy) == [each["content"] for each in history]


def test_a_client_that_changes_what_it_resends_has_nothing_written_twice(lasting, upstream):
    """It adds context to its last message only, and keeps only the end of a tool loop."""
    proxy, history = lasting(), []
    for number in range(3):
        asked, answer = user(f"Context. Question {number}."), f"Here is the answer to number {number}."
        upstream.reply = in_turn(
            error(500), completion(None, tool_calls=[call("a", n=number)]), completion(answer)
        )
        with pytest.raises(openai.InternalServerError):
            proxy.ask(*history, asked, user="ann")
        proxy.ask(*history, asked, user="ann")
        for _ in range(2):
            proxy.ask(
                *history, asked, calling(call("a", n=number)), result("a", f"found {number}"), user="ann"
            )
        history += [user(f"Question {number}."), assistant(answer)]
    assert len(set(held(proxy))) == len(held(proxy)) == 12
    assert [each["role"] for each in upstream.bodies[-1]["messages"]].count("user") == 3


def test_canned_words_and_a_client_without_history_lose_nothing(lasting, upstream):
    proxy, opening = lasting(), [assistant("Hi, how can I help?"), user("Track my order")]
    upstream.reply = lambda body: completion(f"r{len(upstream.bodies)}")
    for _ in range(2):
        proxy.ask(*opening, user="ann")
        end(proxy)
    assert [text[:2] for text in held(proxy)] == ["Hi", "Tr", "r1", "Hi", "Tr", "r2"]
    for text in ("cancel", "yes", "refund", "yes"):
        proxy.ask(user(text), user="bob")
    assert held(proxy, "bob") == ["cancel", "r3", "yes", "r4", "refund", "r5", "yes", "r6"]
    proxy.ask(user("My pin is 4471."), assistant("r6"), user("thanks"), user="bob")
    assert "My pin is 4471." in held(proxy, "bob")


def test_a_short_answer_said_twice_is_two_turns_unless_the_headers_say_otherwise(lasting, upstream):
    proxy = lasting()
    upstream.reply = lambda body: completion(f"r{len(upstream.bodies)}")

    def say(name, *texts, **headers):
        for text in texts:
            proxy.ask(user(text), user=name, extra_headers=headers)
        return held(proxy, name)

    assert say("ann", "Book it", "yes", "yes") == ["Book it", "r1", "yes", "r2", "yes", "r3"]
    assert [each["content"] for each in upstream.bodies[-1]["messages"][-3:-1]] == ["yes", "r2"]
    assert say("ann", "yes", **{"x-stainless-retry-count": "1"})[2:] == ["yes", "r2", "yes", "r4"]
    assert say("bob", "Hi", "Hi", FACT["content"], FACT["content"]) == ["Hi", "r6", FACT["content"], "r8"]

    say("cat", FACT["content"], **{"Idempotency-Key": "1"})
    say("cat", FACT["content"], **{"Idempotency-Key": "2"})
    end(proxy, "cat")
    assert say("cat", FACT["content"], **{"Idempotency-Key": "1"})[1::2] == ["r11", "r10"]

    proxy.stop()
    proxy = lasting()
    unmarked = {"x-stainless-retry-count": openai.Omit()}
    assert say("ann", "yes", "yes", **unmarked)[4:] == ["yes", "r12", "yes", "r13"]
    proxy.stop()
    proxy = lasting()
    assert say("ann", "yes")[6:] == ["yes", "r13", "yes", "r14"]


def test_a_window_that_looks_the_same_after_our_reply_has_moved_on(lasting, upstream):
    proxy, again = lasting(), "Added. Another?"
    upstream.reply = lambda body: completion(again)
    proxy.ask(user("Add a ticket"), user="ann")
    for _ in range(3):
        proxy.ask(assistant(again), user("yes"), user="ann")
    assert held(proxy) == ["Add a ticket", *[again, "yes"] * 3, again]


def test_a_retry_is_known_after_another_request_of_its_user(lasting, upstream):
    proxy = lasting()
    upstream.reply = in_turn(error(500), completion("A title"), completion("Saved."))
    with pytest.raises(openai.InternalServerError):
        proxy.ask(FACT, user="ann")
    proxy.ask(user("Write a title."), user="ann")
    proxy.ask(FACT, user="ann")
    assert held(proxy) == [FACT["content"], "Write a title.", "A title", "Saved."]


def test_a_chat_that_goes_on_after_its_end_is_known_despite_a_reworded_reply(lasting):
    proxy = lasting()
    proxy.ask(FACT, user="ann")
    end(proxy)
    proxy.ask(FACT, assistant("ok [1]"), user("Next"), user="ann")
    assert held(proxy) == [FACT["content"], "ok", "Next", "ok"]


def test_later_system_messages_go_upstream_and_are_neither_kept_nor_the_query(lasting, upstream):
    proxy, reminder = lasting(system="{retrieval: {k: 1}}"), {"role": "system", "content": "Be brief."}
    proxy.ask(FACT, reminder, user="ann")
    proxy.ask(FACT, reminder, assistant("ok"), QUESTION, reminder, user="ann")
    assert held(proxy) == [FACT["content"], "ok", QUESTION["content"], "ok"]
    *_, asked, last = upstream.bodies[-1]["messages"]
    assert "quillwort" in notes_in({"messages": [asked]})[0] and last == reminder
    assert json.dumps(upstream.bodies[-1]).count("Be brief.") == 2


def test_without_lasting_memory_the_stores_get_no_system_message_either(lasting, upstream):
    proxy = lasting(system="tests.proxy.talk:Spy", memory=None)
    proxy.ask(user("a"), {"role": "system", "content": "Staff only."}, assistant("b"), user("c"))
    assert notes_in(upstream.bodies[-1]) == ["told: a b"]


def test_the_same_words_with_another_image_or_other_instructions_are_no_retry(lasting, upstream):
    proxy, text = lasting(), "What is the total on this receipt?"
    upstream.reply = lambda body: completion(f"r{len(upstream.bodies)}")
    for image in "aab":
        proxy.ask(
            user([{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": image}}]),
            user="ann",
        )
    for instructions in ("Help.", "Help.", "Write a title."):
        proxy.ask({"role": "system", "content": instructions}, user(text), user="bob")
    assert [held(proxy), held(proxy, "bob")] == [[text, "r2", text, "r3"], [text, "r5", text, "r6"]]


@pytest.mark.parametrize(
    ("prefill", "headers"), [([assistant("Well,")], {}), ([], {"X-Stainless-Retry-Count": "1"})]
)
def test_a_question_that_first_came_with_a_prefill_or_as_a_retry_is_regenerated_in_place(
    lasting, upstream, prefill, headers
):
    proxy, upstream.reply = lasting(), in_turn(completion("first"), completion("second"))
    proxy.ask(FACT, *prefill, user="ann", extra_headers=headers)
    proxy.ask(FACT, user="ann")
    assert held(proxy) == [FACT["content"], "second"]


@pytest.mark.parametrize("results", [["found"], ["found", "seen"]])
@pytest.mark.parametrize("has_ended", [False, True])
def test_a_regenerated_tool_loop_is_a_branch_though_it_gets_the_same_results(
    lasting, upstream, results, has_ended
):
    proxy, made = lasting(), calling(*(call(text, n=text) for text in results))
    loop = [QUESTION, made, *(result(text, text) for text in results)]
    for answer in ("First.", "Second."):
        upstream.reply = in_turn(completion(None, tool_calls=made["tool_calls"]), completion(answer))
        proxy.ask(QUESTION, user="ann")
        for _ in range(2):  # and the new branch's own retry is still one
            proxy.ask(*loop, user="ann")
        if has_ended:
            end(proxy)
    proxy.ask(*loop, assistant("Second."), user("Thanks."), user="ann")
    turn = [QUESTION["content"], mock.ANY, *results]
    assert held(proxy) == [*turn, "First.", *turn, "Second.", "Thanks.", "Second."]


def test_regenerating_a_first_turn_spares_another_chat_that_opened_alike(lasting, upstream):
    proxy, made = lasting(), calling(call("a"))
    answers = map(completion, ("First.", "Other chat.", "Regenerated."))
    upstream.reply = in_turn(completion(None, tool_calls=made["tool_calls"]), *answers)
    for messages in ([QUESTION], [QUESTION, made, result("a", "found")], [QUESTION], [QUESTION]):
        proxy.ask(*messages, user="ann")
    proxy.ask(QUESTION, user="ann", extra_headers={"X-Stainless-Retry-Count": "1"})
    assert held(proxy)[3:] == [
        "First.",
        QUESTION["content"],
        "Other chat.",
        QUESTION["content"],
        "Regenerated.",
    ]


@pytest.mark.parametrize("question", [QUESTION, user("Find it.")])
@pytest.mark.parametrize("in_tool_loop", [False, True])
def test_a_first_turn_that_was_stopped_is_neither_doubled_nor_shown(
    lasting, upstream, in_tool_loop, question
):
    proxy, made = lasting(), calling(call("a"))
    upstream.reply = in_turn(completion(None, tool_calls=made["tool_calls"]), completion())
    proxy.ask(question, user="ann")
    if in_tool_loop:
        proxy.ask(question, made, result("a", "found"), user="ann")
    proxy.ask(question, user("The red one."), user="ann")
    assert held(proxy).count(question["content"]) == 1
    _, sent = upstream.bodies[-1]["messages"]
    assert sent["content"].startswith(question["content"]) and sent["content"].endswith("The red one.")


def test_a_second_chat_that_opens_alike_does_not_replace_the_firsts_answer(lasting, upstream):
    proxy, upstream.reply = lasting(), in_turn(*map(completion, ("Hi.", "One.", "Hi.", "Two.")))
    for _ in range(2):
        proxy.ask(FACT, user="ann")
        proxy.ask(FACT, assistant("Hi."), QUESTION, user="ann")
    assert held(proxy)[3::4] == ["One.", "Two."]


def test_a_retry_is_known_when_its_reply_was_the_same_call_again(lasting, upstream):
    proxy, made = lasting(), calling(call("a", job=1))
    upstream.reply = lambda body: completion(None, tool_calls=made["tool_calls"])
    for messages in ([QUESTION], *[[QUESTION, made, result("a", "pending")]] * 2):
        proxy.ask(*messages, user="ann")
    assert len(held(proxy)) == 4


def test_an_earlier_result_without_a_reply_is_not_followed_by_a_user(lasting, upstream):
    proxy, upstream.reply = lasting(), in_turn(error(503), completion())
    with pytest.raises(openai.InternalServerError):
        proxy.ask(FACT, calling(call("a")), result("a", "saved"), user="ann")
    proxy.ask(QUESTION, user="ann", tools=[{"type": "function", "function": {"name": "lookup"}}])
    roles = [each["role"] for each in upstream.bodies[-1]["messages"]]
    assert roles[-5:] == ["user", "assistant", "tool", "assistant", "user"]


def test_a_stream_of_content_parts_is_written_without_its_thinking(lasting, upstream):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    pieces = [chunk(content=[thinking, {"type": "text", "text": "It is"}]), chunk("stop", content=" here.")]
    proxy, upstream.reply = lasting(), lambda body: stream([*pieces, event("[DONE]")])
    list(proxy.ask(QUESTION, user="ann", stream=True))
    assert held(proxy) == [QUESTION["content"], "It is here."]


def test_a_clock_in_the_system_prompt_doubles_no_turn(lasting, upstream):
    proxy = lasting()
    upstream.reply = in_turn(error(500), *map(completion, ("a", "b", "c", "d", "e")))

    def ask(*messages, **headers):
        clock = {"role": "system", "content": f"It is 12:0{len(upstream.bodies)}."}
        with suppress(openai.InternalServerError):
            proxy.ask(clock, *messages, user="ann", extra_headers=headers)

    for messages in ([FACT], [FACT], [FACT, assistant("a")], *[[FACT, assistant("ab"), QUESTION]] * 2):
        ask(*messages)
    for _ in range(2):
        ask(user("Bye."), **{"Idempotency-Key": "1"})
    assert held(proxy) == [FACT["content"], "ab", QUESTION["content"], "d", "Bye.", "e"]


def test_a_refusal_takes_back_no_imported_message(lasting, upstream):
    proxy, upstream.reply = lasting(), lambda body: error(400)
    messages = [QUESTION, assistant("It is 7.")]
    proxy.admin("POST", "messages", {"messages": messages}, user="ann", headers={"X-Client-Key": "sk-client"})
    with pytest.raises(openai.BadRequestError):
        proxy.ask(*messages, assistant("Also,"), user="ann")
    assert held(proxy) == [QUESTION["content"], "It is 7."]


@pytest.mark.parametrize("continuation", [" post it.", "Print it, and post it."])
def test_a_continued_reply_is_kept_whole(lasting, upstream, continuation):
    proxy = lasting()
    upstream.reply = in_turn(completion("Print it, and", "length"), completion(continuation))
    proxy.ask(QUESTION, user="ann")
    proxy.ask(QUESTION, assistant("Print it, and"), user="ann")
    assert held(proxy) == [QUESTION["content"], "Print it, and post it."]


def test_a_reply_that_only_instructions_follow_is_kept_once_even_if_that_is_refused(lasting, upstream):
    proxy, more = (
        lasting(),
        [QUESTION, assistant("It is 7."), {"role": "system", "content": "Offer a survey."}],
    )
    upstream.reply = in_turn(
        completion("It is 7."), error(400), completion("Survey?"), completion("A survey?")
    )
    proxy.ask(QUESTION, user="ann")
    for _ in range(3):
        with suppress(openai.BadRequestError):
            proxy.ask(*more, user="ann")
    assert held(proxy) == [QUESTION["content"], "It is 7.", "A survey?"]


def test_times_stay_in_the_users_first_zone_across_requests_and_restarts(lasting):
    tokyo, new_york = (
        FACT | {"timestamp": "2027-01-02T20:00+09:00"},
        QUESTION | {"timestamp": "2027-01-02T08:00-05:00"},
    )
    proxy = lasting()
    proxy.ask(tokyo, user="ann")
    proxy.stop()
    proxy = lasting()
    proxy.ask(new_york, user="ann")
    times = [each["time"] for each in proxy.admin("GET", "messages", user="ann").json()["messages"]]
    assert times[::2] == ["2027-01-02T20:00:00", "2027-01-02T22:00:00"]


def test_a_refused_message_leaves_the_window_though_another_came_meanwhile(lasting, upstream):
    proxy, go = lasting(), threading.Event()
    upstream.reply = lambda body: go.wait(20) and error(400) if len(upstream.bodies) == 1 else completion()
    with ThreadPoolExecutor() as pool:
        refused = pool.submit(proxy.ask, user("rude"), user="ann")
        eventually(lambda: upstream.open == 1, 20)
        proxy.ask(user("a"), user="ann")
        go.set()
        assert isinstance(refused.exception(), openai.BadRequestError)
    proxy.ask(user("b"), user="ann")
    assert held(proxy) == ["a", "ok", "b", "ok"] and "rude" not in json.dumps(upstream.bodies[-1])
    proxy.ask(user("rude"), user="ann")
    assert held(proxy)[4:] == ["rude", "ok"]


def test_what_the_upstream_refuses_or_a_store_cannot_take_locks_nobody_out(lasting, upstream):
    upstream.reply = lambda body: error(400) if "rude" in json.dumps(body) else completion("break")
    proxy = lasting(system="tests.proxy.talk:Spy")
    proxy.ask(user("a"), user="ann")
    with pytest.raises(openai.BadRequestError):
        proxy.ask(user("rude"), assistant("no"), user("still rude"), user="ann")
    proxy.ask(user("b"), user="ann")
    assert held(proxy) == ["a", "break", "b", "break"]
    assert proxy.costs.metrics()["steps_skipped"] > 0


def test_repeated_words_an_edit_and_a_reworded_reply_are_told_from_a_retry(lasting, upstream):
    proxy = lasting()
    for length in (1, 3, 5):
        proxy.ask(
            *[user("no"), assistant("ok"), user("no"), assistant("ok"), user("no")][:length], user="ann"
        )
    assert held(proxy) == ["no", "ok"] * 3
    proxy.ask(user("a"), user="bob")
    proxy.ask(user("a"), assistant("OK!"), user("typo"), user="bob")
    proxy.ask(user("a"), assistant("OK!"), user("type"), user="bob")
    assert held(proxy, "bob") == ["a", "OK!", "typo", "ok", "type", "ok"]
    assert "typo" not in json.dumps(upstream.bodies[-1]["messages"][:-1])
    assert [end(proxy, "cat"), bool(proxy.ask(user("a"), user="cat")), end(proxy, "cat")] == [
        False,
        True,
        True,
    ]
    proxy.ask(user("a"), user="cat")
    assert held(proxy, "cat") == ["a", "ok"] * 2


@pytest.mark.parametrize("store", ["compaction", "files", "proactive", "tests.proxy.talk:Asking"])
def test_a_restart_asks_the_memory_model_nothing_and_gives_the_same_prompt(lasting, upstream, store):
    upstream.reply = lambda body: completion(f"Ann said {len(json.dumps(body['messages']))} things.")

    def talk(proxy, name, turns):
        history = [each for n in range(turns) for each in (user(f"Fact {n}. {FILLER}"), assistant("Noted."))]
        for length in range(1, len(history), 2):
            proxy.ask(*(each | {"timestamp": None} for each in history[:length]), user=name)

    def ask(proxy, name):
        before = len(upstream.bodies)
        proxy.ask(QUESTION | {"timestamp": None}, user=name)
        return [body["messages"] for body in upstream.bodies[before:]]

    proxy = lasting(system=store)
    talk(proxy, "ann", 5)
    talk(proxy, "bob", 5)
    assert len(upstream.bodies) > 10
    without_restart = ask(proxy, "ann")
    proxy.stop()
    assert ask(lasting(system=store), "bob") == without_restart


def test_a_restart_embeds_only_the_new_question(lasting):
    system = "{retrieval: {search: embedding}}"
    proxy = lasting(system=system)
    proxy.ask(FACT, assistant("Good."), user("Thanks."), user="ann")
    proxy.ask(user("Bye."), user="ann")
    proxy.stop()
    proxy = lasting(system=system)
    with mock.patch.object(Embedder, "embed", autospec=True, side_effect=Embedder.embed) as embed:
        proxy.ask(QUESTION, user="ann")
    assert [[*each.args[2]] for each in embed.call_args_list] == [["user: Bye."], [QUESTION["content"]]]


def test_another_system_is_built_from_the_same_messages(lasting, upstream):
    proxy = lasting(system="compaction")
    proxy.ask(FACT, assistant("ok"), user(FILLER * 9), user="ann")
    proxy.stop()
    lasting().ask(QUESTION, user="ann")
    assert "quillwort" in notes_in(upstream.bodies[-1])[-1]


@pytest.mark.parametrize("is_lasting", [True, False])
@pytest.mark.parametrize("way", ["request", "idle"])
def test_the_stores_are_told_when_a_conversation_ends(lasting, upstream, way, is_lasting):
    changes = {"idle": 0.2} if way == "idle" else {}
    changes |= {} if is_lasting else {"memory": None}
    proxy = lasting(system="{retrieval: {record: conversation}}", **changes)
    proxy.ask(FACT, user="ann")
    time.sleep(0.3) if way == "idle" else end(proxy)
    proxy.ask(FACT, assistant("ok"), QUESTION, user="ann")
    assert "quillwort" in notes_in(upstream.bodies[-1])[0]


def test_an_idle_users_stores_do_their_work_and_close_without_a_request(lasting, upstream, tmp_path):
    lasting(system="files", idle=0.2).ask(FACT, user="ann")
    eventually(lambda: len(upstream.bodies) == 2 and not list(tmp_path.rglob("*-wal")), 20)
    assert "Copy the facts" in upstream.bodies[1]["messages"][0]["content"]
    assert upstream.keys == ["Bearer sk-client"] * 2
    assert not any(b"sk-client" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_message_that_breaks_a_store_is_not_kept(lasting, upstream):
    proxy = lasting(system="tests.proxy.talk:Spy")
    proxy.ask(user("a"), user="ann")
    with pytest.raises(openai.InternalServerError, match="the index is corrupt"):
        proxy.ask(user("a"), assistant("ok"), user("break"), user="ann")
    proxy.ask(user("a"), assistant("ok"), user("c"), user="ann")
    assert notes_in(upstream.bodies[-1]) == ["told: a ok"]
    assert all(spy.closed for spy in SPIES)  # it holds a connection, so it may not stay open


@dataclass
class AtOnePlace(Store):
    """All its instances use one list, as they would one file or one server."""

    place: ClassVar[list] = []

    def open(self, services):
        self.place.clear()

    def write(self, event):
        self.place.append(event.text)

    def read(self, query, max_tokens):
        return [Note(text) for text in self.place]

    def size(self):
        return len(self.place)


@pytest.mark.parametrize("system", ["retrieval", "tests.proxy.test_lasting:AtOnePlace"])
def test_more_users_at_once_than_stay_open_never_get_each_others_notes(lasting, upstream, system):
    proxy = lasting(system=system, max_conversations=3)

    def talk(name):
        for turn in range(3):
            proxy.ask(user(f"Secret {turn} of name{name}."), user=f"name{name}")
            proxy.ask(user("Secret of nameless."))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(talk, "abcdef"))
    named = [body for body in upstream.bodies if "user" in body]
    assert sum(bool(notes_in(body)) for body in named) == 12
    for body in upstream.bodies:
        text = json.dumps(body["messages"])
        assert text.count(" name") == text.count(f" {body.get('user', 'nameless')}")


def test_logs_reads_the_folder_while_the_proxy_runs(lasting, tmp_path):
    proxy = lasting()
    proxy.ask(FACT, calling(call("a", n=1)), result("a", "found"), user="ann")
    end(proxy)
    proxy.ask(QUESTION, user="ann")
    proxy.ask(user("Hello."), user="bob")
    (tmp_path / "export.jsonl").write_text(proxy.admin("GET", "export").text)
    kept, exported = (check_file(str(tmp_path / name)) for name in ("memory", "export.jsonl"))
    assert (kept.format, kept.turns, kept.histories, kept.conversations, kept.repairs) == (
        "proxy",
        8,
        2,
        3,
        {},
    )
    assert (exported.turns, exported.histories, exported.conversations) == (8, 2, 3)


@pytest.mark.parametrize("has_more_columns", [False, True])
def test_a_folder_of_format_1_opens_whole(lasting, upstream, tmp_path, has_more_columns):
    folder, fixture = tmp_path / "memory", Path(__file__).parents[1] / "fixtures" / "proxy-memory-1.sql"
    folder.mkdir()
    (folder / MARKER).write_text(json.dumps({"format": 1, "salt": "00" * 16}))
    script = fixture.read_text()
    (path := folder / script.splitlines()[0].removeprefix("-- ")).parent.mkdir(parents=True)
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)
        for table in ("user", "messages", "steps", "replies", "tensors") * has_more_columns:
            db.execute(f"ALTER TABLE {table} ADD COLUMN later")
    proxy = lasting()
    assert held(proxy)[:2] == [FACT["content"], '{"name": "lookup", "arguments": {"n": 1}}']
    proxy.ask(FACT, calling(call("a", n=1)), result("a", "found"), assistant("ok"), QUESTION, user="ann")
    assert held(proxy)[2:] == ["found", "ok", QUESTION["content"], "ok"]
    assert "quillwort" in notes_in(upstream.bodies[-1])[-1]


def test_a_folder_that_is_not_ours_is_in_use_or_is_newer_is_refused(tmp_path):
    with serving_folder(tmp_path / "used"):
        (tmp_path / "newer").mkdir()
        (tmp_path / "newer" / MARKER).write_text(json.dumps({"format": 2, "salt": "00"}))
        for name, words in (("", "other files"), ("used", "another proxy"), ("newer", "newer memhorizon")):
            with pytest.raises(InputError, match=words), serving_folder(tmp_path / name):
                pass
    assert (tmp_path / "used").stat().st_mode & 0o077 == 0
