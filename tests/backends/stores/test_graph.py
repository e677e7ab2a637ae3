"""The knowledge graph, with a writer that copies triples from the messages."""

import re
from datetime import datetime

import pytest

from memhorizon import EndConversation, Event, Forget, Probes, Question
from memhorizon.backends.stores.common.origins import trace_record
from memhorizon.backends.stores.graph import prompts
from memhorizon.backends.stores.graph.store import PARSE_FAILURES
from memhorizon.core.budget import Budget
from memhorizon.core.reader import Completion
from tests.scripted import ScriptedReader, play, script

MARCH, JUNE, LATER = datetime(2023, 3, 4), datetime(2023, 6, 9), datetime(2024, 1, 1)


def writer(messages):
    """A message is its own triple. A person lives in one place, and no other facts conflict."""
    text = messages[-1]["content"]
    if not text.startswith("Old: "):
        return "\n".join(re.findall(r"^user: (.*\|.*)", text, re.M)) or "none"
    return "Yes." if text.count(" lives in ") == 2 else "no"


def said(text, time=None, name=""):
    return [Event(text, name, "user", time), EndConversation()]


def read(question, *history, time=None, write=writer, **options):
    """Returns the notes without their stamps, best first, and the meter."""
    replies, steps = [], [step for each in history for step in each]
    ask = Probes((Question(question, (" a", " b"), time=time, role="user"),))
    system = {"graph": {"search": "bm25"} | options}
    _, meter = play(
        [script(*steps, ask, replies=replies)], system, ScriptedReader(write=write), Budget(999, 600)
    )
    return [re.sub(r"^\[.*?\] ", "", line) for line in replies[0][0].notes.splitlines()][::-1], meter


MOVED = said("Ada | lives in | Ghent", MARCH, "first"), said("Ada | lives in | Lyon", JUNE, "second")
OLD, NEW = "Ada lives in Ghent (until 9 June 2023).", "Ada lives in Lyon."


def test_an_update_ends_the_old_edge_and_keeps_it():
    assert read("Where is Ada?", *MOVED, time=LATER)[0] == [NEW, OLD]


@pytest.mark.parametrize(
    ("question", "best"),
    [
        ("Where was Ada in April 2023?", OLD),
        ("Where was Ada in July?", NEW),
        ("And Ada before June 2023?", OLD),
    ],
)
def test_a_question_about_a_period_gets_what_held_then(question, best):
    assert read(question, *MOVED, time=LATER, k=1)[0] == [best]


def test_a_fact_about_the_past_does_not_end_the_present_one():
    history = said("Ada | lives in | Lyon", MARCH), said("Ada | lives in | Ghent | since 2015-01-02", JUNE)
    notes, _ = read("Where is Ada?", *history, time=LATER)
    assert notes == [NEW, "Ada lives in Ghent (since 2 January 2015, until 4 March 2023)."]


def test_a_planned_move_ends_nothing_before_its_day():
    history = MOVED[0], said("Ada | lives in | Lyon | since 2023-09-01", JUNE)
    assert read("Where is Ada?", *history, time=JUNE, k=1)[0] == [
        "Ada lives in Ghent (until 1 September 2023)."
    ]
    assert read("Where is Ada?", *history, time=LATER, k=1)[0] == [
        "Ada lives in Lyon (since 1 September 2023)."
    ]


def test_without_times_the_later_edge_holds():
    notes, _ = read("Where is Ada?", said("Ada | lives in | Ghent"), said("Ada | lives in | Lyon"))
    assert notes == [NEW, "Ada lives in Ghent (no longer)."]


def test_facts_that_agree_all_hold_and_a_repeat_is_merged():
    history = [said(f"Ada | likes | {each}") for each in ("jazz", "tea", "the Jazz")]
    assert sorted(read("What about Ada?", *history)[0]) == ["Ada likes jazz.", "Ada likes tea."]


def test_deleting_an_update_leaves_no_trace_of_it():
    assert read("Where is Ada?", *MOVED, [Forget("second")], time=LATER)[0] == ["Ada lives in Ghent."]
    third = said("Ada | lives in | Oslo", LATER)
    notes, _ = read("Where is Ada?", *MOVED, third, [Forget("second")], time=LATER)
    assert notes == ["Ada lives in Oslo.", "Ada lives in Ghent (until 1 January 2024)."]


def test_a_read_follows_three_hops_past_facts_that_match_as_well():
    chain = ["Mara | married | Omar", "Omar | has the coach | Ivo", "Ivo | has the alias | apple"]
    others = [
        f"P{n} | has the {relation} | V{relation}{n}" for n in range(9) for relation in ("coach", "alias")
    ]
    history, question = [*map(said, chain + others)], "The alias of the coach of Mara's spouse is"
    wanted = {line.replace(" |", "") + "." for line in chain}
    assert set(read(question, *history, k=4)[0]) >= wanted
    assert set(read(question, *history, k=4, hops=0)[0]) & wanted == {"Mara married Omar."}


def test_an_ended_fact_is_found_among_many_that_hold():
    history = [*MOVED, *(said(f"Ada | owns | thing {number}") for number in range(20))]
    assert OLD in read("When did Ada leave Ghent?", *history, time=LATER)[0]


def test_the_first_person_is_the_speaker():
    notes, _ = read("What should I cook?", said("user | is allergic to | nuts"), said("Bo | owns | a boat"))
    assert notes == ["user is allergic to nuts."]


def test_a_cut_line_a_malformed_one_and_the_prompts_example_are_not_stored():
    reply = Completion(
        "\n".join([*prompts.EXAMPLE_LINES, "Ada | has | 3 cats", "Sure!", "Ada | has | 1"]), cut=True
    )
    notes, meter = read("Edgar and Ada", said("Ada has 3 cats, and 12 hens."), write=lambda _: reply)
    assert notes == ["Ada has 3 cats."] and meter.faults == {PARSE_FAILURES: 1}


def test_a_date_is_ignored_where_the_text_has_none():
    notes, _ = read("Ada", said("Ada likes tea."), write=lambda _: "Ada | likes | tea | until 2019-06-01")
    assert notes == ["Ada likes tea."]


def test_the_examples_are_in_the_form_that_a_reply_must_have():
    assert re.fullmatch(prompts.TRIPLES, "\n".join(prompts.EXAMPLE_LINES))


def test_a_fact_that_joins_two_messages_cites_both():
    texts = "I got back from Oslo in my new Prius.", "Wow, Oslo!", "My old car broke down, so I sold it."
    events = [Event(text, str(number), "Evan") for number, text in enumerate(texts)]
    assert set(trace_record(f"{texts[0]} {texts[2]}", events).sources) == {"0", "2"}
    assert trace_record("Evan has a new Prius.", events).sources == ("0",)


def test_a_return_within_one_batch_holds_again():
    back = said("Ada | lives in | Lyon", JUNE)[:1] + said("Ada | lives in | Ghent", JUNE)
    assert read("Where is Ada?", MOVED[0], back, time=LATER, k=1)[0] == ["Ada lives in Ghent."]


@pytest.mark.parametrize(
    "pair",
    [("is married to | Bo", "was married to | Bo"), ("has | 50", "has | -50"), ("uses | C++", "uses | C#")],
)
def test_facts_that_differ_in_a_tense_or_a_symbol_are_both_kept(pair):
    assert len(read("Ada", *(said(f"Ada | {each}") for each in pair))[0]) == 2


def test_a_repeat_keeps_its_day():
    notes, _ = read("Ada", *(said("Ada | visited | Oslo", day) for day in (MARCH, JUNE)), time=LATER)
    assert notes == ["Ada visited Oslo (said again on 9 June 2023)."]


def test_deleting_the_message_with_a_date_removes_the_date():
    history = said("Ada is in remission.", JUNE)[:1] + said("That began in February 2021.", JUNE, "date")
    reply = "Ada | is in | remission | since 2021-02-01"
    assert "2021" in read("Ada", history, write=lambda _: reply)[0][0]
    assert read("Ada", history, [Forget("date")], write=lambda _: reply)[0] == []


def test_a_time_stamp_does_not_support_a_date_of_another_year():
    notes, _ = read(
        "Ada", said("Ada likes tea.", JUNE), write=lambda _: "Ada | likes | tea | until 2019-06-01"
    )
    assert notes == ["Ada likes tea."]


def test_an_edge_with_a_future_end_supersedes_and_is_superseded():
    def lease(day):
        return said("Ada | lives in | Lyon | until 2030-01-01", day)

    assert OLD in read("Ada", MOVED[0], lease(JUNE), time=LATER)[0]
    notes, _ = read("Ada", lease(MARCH), said("Ada | lives in | Ghent", JUNE), time=LATER)
    assert notes == ["Ada lives in Ghent.", "Ada lives in Lyon (until 9 June 2023)."]
