"""The real Graphiti and Hindsight, each with its real database, behind a scripted perfect writer."""

import json
import os
import random
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import date, datetime
from pathlib import Path
from types import SimpleNamespace

import httpx
import openai
import psutil
import pytest

from memhorizon import Event
from memhorizon.backends.stores.metering.wire import PARSE_FAILURES
from memhorizon.backends.stores.products.documents import FAILED_WRITES
from memhorizon.backends.stores.products.hindsight import router
from memhorizon.backends.stores.products.hindsight.router import RerankingEndpoint
from memhorizon.backends.stores.products.hindsight.store import NOT_CONSOLIDATED
from memhorizon.core.budget import Budget
from memhorizon.core.errors import ServiceError
from memhorizon.core.meter import Meter
from memhorizon.core.store import Note, Query
from memhorizon.core.suite import registry
from memhorizon.tasks.conformance import run_checks
from memhorizon.tasks.planning.single_system import named_jobs, plan_single_system
from tests import scripted, tiny
from tests.backends.stores import test_perfect_writer as control
from tests.product_servers import (
    WRITERS,
    WordEmbedder,
    graphiti_writer,
    hindsight_writer,
    served,
    skip_unless_installed,
)
from tests.scripted import ScriptedReader, lent
from tests.server import serving
from tests.writers import perfect_reader

pytestmark = pytest.mark.slow
both = pytest.mark.parametrize("name", WRITERS)
PETS = {"Ada": "geckos", "Bram": "ferrets", "Cleo": "finches", "Dov": "snails", "Edda": "llamas"}
MARCH, JUNE = datetime(2023, 3, 4), datetime(2023, 6, 9)


@pytest.fixture
def opened():
    def open_one(name, write=None, **options):
        skip_unless_installed(name)
        services = lent(ScriptedReader(write=write or WRITERS[name]), meter=Meter())
        services._embedder = WordEmbedder()
        store = registry.store.classes[name](**{"every": 1} | options)
        store.open(services)
        stack.callback(store.close)
        return store

    with ExitStack() as stack:
        yield open_one


def say(store, text, name="", time=None, user=None):
    store.write(Event(text, name, "user", time, user=user))


def read(store, text, user=None):
    """Returns the notes, best first."""
    return [note.text for note in store.read(Query(text, user=user), 999)][::-1]


def everything_stored(store):
    """Returns the whole database as text, read past the store."""
    if hasattr(store, "_client"):
        return str(store._client.query("MATCH (x) RETURN x"))
    query = store._banks._server.query
    tables = query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    return str([query(f'SELECT t::text FROM "{table}" t') for (table,) in tables])


@both
def test_every_fact_reaches_the_reader_and_every_token_is_counted(opened, name):
    store = opened(name, every=16)
    for person, pet in PETS.items():
        say(store, f"{person} keeps {pet}.", person)
    say(store, "Nice weather today")
    store.end_conversation()
    services, size, encode = store.services, store.size(), tiny.tokenizer().encode
    written, listed = services.model_tokens, store.contents()
    for person, pet in PETS.items():
        assert read(store, f"What is it that {person} keeps?")[0] == f"{person} keeps {pet}."
        assert person in store.rank(Query(f"What is it that {person} keeps?"), 2)
    assert {note.text for note in listed} == {f"{person} keeps {pet}." for person, pet in PETS.items()}
    assert (store.size(), store.contents(), services.model_tokens) == (size, listed, written)
    assert (services._meter.tallies["facts written"], services._meter.faults) == (len(PETS), {})
    prompts = services._model.prompts
    texts = [*(message["content"] for prompt in prompts for message in prompt), *map(WRITERS[name], prompts)]
    assert written == pytest.approx(sum(len(encode(text)) for text in texts), rel=0.01)


@both
def test_its_size_is_that_of_its_own_rows(opened, name):
    store, other = opened(name), opened(name)
    say(other, "Bram keeps ferrets.")
    assert store.size() == 0
    say(store, "Ada keeps geckos.", "fact")
    vectors = {"graphiti": 3, "hindsight": 2}[name]  # two names and a fact; a fact and an observation
    assert 0 < store.size() - vectors * 4 * WordEmbedder.dimensions < 3000
    store.forget("fact")
    assert store.size() == 0
    say(store, random.Random(1000).randbytes(900).hex())  # both keep a message that has no fact
    assert 1800 < store.size() < 5000


@both
def test_users_and_histories_are_kept_apart(opened, name):
    store, other = opened(name), opened(name)
    say(store, "Ada keeps geckos.", user="a b")
    say(other, "Ada keeps snails.", user="a b")
    say(store, "Ada keeps ferrets.", user="a_b")
    say(store, "Ada keeps finches.")
    assert sorted(read(store, "Ada keeps", "a b")) == ["Ada keeps finches.", "Ada keeps geckos."]
    assert read(store, "Ada keeps") == ["Ada keeps finches."]
    prompts = [json.dumps(prompt) for prompt in store.services._model.prompts]
    assert not any("snails" in prompt or ("geckos" in prompt and "ferrets" in prompt) for prompt in prompts)


@both
def test_what_is_forgotten_leaves_the_database(opened, name):
    store = opened(name)
    say(store, "Ada keeps quokkas.", "secret")
    say(store, "Ada lives in Ghent.", "other")
    assert "quokkas" in everything_stored(store)
    store.forget("secret")
    assert read(store, "Ada lives in") == ["Ada lives in Ghent."]
    assert "quokkas" not in everything_stored(store)


@both
def test_the_other_messages_of_a_document_outlast_a_deletion(opened, name):
    store = opened(name, every=999)
    say(store, " 🦊\0\x1b\r\nuser: Ada lives in Ghent.\n", "before")
    say(store, "Ada keeps quokkas.", "secret")
    say(store, "Bram keeps ferrets.", "after")
    store.end_conversation()
    say(store, "Ada lives in Lyon.", "later")
    store.end_conversation()
    held, asked = set(store.contents()), len(store.services._model.prompts)
    store.forget("secret")
    assert held - set(store.contents()) == {Note("Ada keeps quokkas.", ("secret",))}
    assert Note("Ada lives in Lyon.", ("later",)) in store.contents()  # which is still the newer
    assert "quokkas" not in everything_stored(store) + str(store.services._model.prompts[asked:])


@both
def test_equal_histories_make_equal_requests(opened, name):
    """Otherwise a run could not resume from its journal."""
    stores = opened(name), opened(name)
    for store in stores:
        for text in ("Ada lives in Ghent. Ada keeps geckos. Bram keeps geckos.", "Ada lives in Lyon."):
            say(store, text)
    one, other = (store.services._model.prompts for store in stores)
    assert sorted(one, key=str) == sorted(other, key=str)
    assert not re.search(f"{date.today():%Y-%m-%d|%B %d, %Y}", str(one))
    assert read(stores[0], "Ada") == read(stores[1], "Ada")


def test_a_search_of_graphiti_does_not_change_what_a_later_write_is_shown(opened):
    store = opened("graphiti", k=1)
    say(store, "Bram lives in Lyon. Ada lives in Ghent. Cleo lives in Bern.")
    read(store, "Ada")
    say(store, "Ada lives in Oslo.")
    assert all(city in str(store.services._model.prompts[-1]) for city in ("Lyon", "Ghent", "Bern"))


def test_graphiti_follows_hops_to_a_fact_that_does_not_match(opened):
    near, far = opened("graphiti"), opened("graphiti", hops=2)
    for store in (near, far):
        say(store, "Ada keeps Rex. Rex lives in Ghent. Bram keeps ferrets.")
    assert read(near, "Ada") == ["Ada keeps Rex."]
    assert read(far, "Ada") == ["Ada keeps Rex.", "Rex lives in Ghent."]


def test_graphiti_forgets_a_fact_that_its_model_took_from_an_earlier_message(opened):
    def write(messages):
        text = messages[-1]["content"].replace("user: Remember that", "user: Ada keeps quokkas.")
        return graphiti_writer([{"content": text}])

    store = opened("graphiti", write)
    say(store, "Ada has quokkas", "secret")
    say(store, "Remember that", "other")
    assert read(store, "Ada") == ["Ada keeps quokkas."]
    store.forget("secret")
    assert store.contents() == [] and "quokkas" not in str(store._client.query("MATCH (n) RETURN n"))


def test_graphiti_reopens_a_fact_whose_update_is_forgotten(opened):
    store = opened("graphiti")
    say(store, "Ada lives in Ghent.", "old", MARCH)
    say(store, "Ada lives in Lyon.", "new", JUNE)
    store.forget("new")
    assert [re.sub(r"^\[.*?\] ", "", note) for note in read(store, "Ada lives in")] == ["Ada lives in Ghent."]


def test_another_users_facts_do_not_take_the_places_of_graphitis_keyword_search(opened):
    store = opened("graphiti")
    say(store, " ".join(f"P{number}x keeps geckos." for number in range(30)), user="other")
    say(store, "Annabel keeps geckos.", user="me")
    notes = store.read(Query("Who has the geckos at home these days?", user="me"), 999)
    assert [note.text for note in notes] == ["Annabel keeps geckos."]


def test_a_request_that_waits_for_a_slow_model_does_not_time_out(monkeypatch):
    def slowly(body):
        time.sleep(1.5)
        return 200, {"done": True}

    monkeypatch.setattr(router, "_KEEP_ALIVE_SECONDS", 0.05)
    with serving(slowly) as model, router.Router() as front:
        front.endpoints["bank"] = SimpleNamespace(url=model.url, key="key")
        api = openai.OpenAI(base_url=front.url, api_key=front.key, timeout=1, max_retries=0)
        assert api.post("/chat/completions", cast_to=object, body={"user": "bank"}) == {"done": True}
        front.shutdown()


def test_hindsight_forgets_an_observation_that_quotes_a_fact_without_citing_it(opened):
    def write(messages):
        reply = hindsight_writer(messages)
        quotes = "deletes" in reply and "wombats" in messages[-1]["content"]
        return reply.replace("Ghent.", "Ghent with wombats.") if quotes else reply

    store = opened("hindsight", write)
    say(store, "Ada keeps wombats.", "secret")
    say(store, "Ada lives in Ghent.", "other")
    assert "Ada lives in Ghent with wombats." in read(store, "Ada lives in")
    store.forget("secret")
    assert {note.text for note in store.contents()} == {"Ada lives in Ghent."}


@pytest.mark.parametrize(
    ("times", "end"), [((MARCH, JUNE), "until 9 June 2023"), ([None] * 2, "no longer true")]
)
def test_graphiti_ends_a_fact_that_is_superseded(opened, times, end):
    store = opened("graphiti")
    for city, day in zip(("Ghent", "Lyon"), times, strict=True):
        say(store, f"Ada lives in {city}.", time=day)
    notes = sorted(re.sub(r"^\[.*?\] ", "", note) for note in read(store, "Ada lives in"))
    assert notes == [f"Ada lives in Ghent. ({end})", "Ada lives in Lyon."]


def test_hindsight_uses_our_embedder_and_reranker_and_the_date_of_the_message(opened):
    store = opened("hindsight")
    say(store, "Ada keeps geckos.", time=MARCH)
    assert read(store, "Ada keeps")[0].startswith("[4 March 2023]")
    assert "March 04, 2023" in store.services._model.prompts[0][-1]["content"]
    calls = store.services._embedder.calls
    assert ("query", "Ada keeps") in calls and {"document", "rerank"} < {call[0] for call in calls}


@both
@pytest.mark.parametrize("reply", ['{"cut": [', "", "[1]"])
def test_a_reply_that_cannot_be_used_is_counted_and_the_history_goes_on(opened, name, reply):
    replies = [reply]
    store = opened(name, lambda messages: replies.pop() if replies else WRITERS[name](messages))
    say(store, "Ada keeps geckos.")
    say(store, "Bram keeps ferrets.")
    parse_failures = {} if reply == "[1]" else {PARSE_FAILURES: 1}
    assert store.services._meter.faults == {FAILED_WRITES: 1} | parse_failures
    assert {note.text for note in store.contents()} == {"Bram keeps ferrets."}


def test_hindsight_keeps_a_fact_that_it_could_not_consolidate(opened):
    store = opened("hindsight", lambda m: "no" if "deletes" in (reply := hindsight_writer(m)) else reply)
    say(store, "Ada keeps geckos.")
    assert read(store, "Ada keeps") == ["Ada keeps geckos."]
    assert store.services._meter.faults == {PARSE_FAILURES: 1, NOT_CONSOLIDATED: 1}


@both
def test_a_failure_of_the_model_ends_the_history(opened, name):
    def fail(_):
        raise ServiceError("over max_cost")

    with pytest.raises(ServiceError, match="over max_cost"):
        say(opened(name, fail), "Ada keeps geckos.")


def test_a_failure_of_the_model_in_hindsights_background_work_ends_the_history(opened):
    def fail_to_consolidate(messages):
        if "deletes" in (reply := hindsight_writer(messages)):
            raise ServiceError("the prompt is too long")
        return reply

    with pytest.raises(ServiceError, match="the prompt is too long"):
        say(opened("hindsight", fail_to_consolidate), "Ada keeps geckos. Bram keeps ferrets.")


@both
def test_odd_text_stays_text(opened, name):
    store, odd = opened(name), '\'); DROP TABLE x; -- "a" AND (b* \\ %s $1 \0 \u2028 🦊'
    say(store, f"{odd} Ada keeps geckos.", user=odd)
    for question in (f"{odd} Ada keeps", "Ada keeps " * 600):
        assert read(store, question, odd) == ["Ada keeps geckos."]
    for question in ("", "?", "_", "🦊"):
        assert set(read(store, question, odd)) <= {"Ada keeps geckos."}


@both
@pytest.mark.parametrize("condition", control.CONDITIONS)
def test_with_a_perfect_writer_it_reaches_the_ceiling(name, condition, monkeypatch):
    """A control. The searches may return as many facts as there is room for."""
    skip_unless_installed(name)
    monkeypatch.setattr(scripted, "Embedder", lambda _: WordEmbedder())
    reader = perfect_reader(control.WINDOW)
    reader.write = WRITERS[name]
    options = {"conditions": (condition,), "distances": (3,), "samples": 2, "streams": "strict"}
    episodes = scripted.episodes_of(scripted.shards(unit=control.WINDOW, tracks=("access",), **options))
    system = {name: {"k": 32} | ({"hops": 3} if name == "graphiti" else {})}
    budget = Budget(control.WINDOW, control.READ)
    samples, meter = scripted.play(episodes, system, reader, budget)
    assert ([sample.correct for sample in samples], meter.faults) == ([True, True], {})


@both
def test_it_passes_the_conformance_checks(name, model_folder, embedder_folder):
    skip_unless_installed(name)
    with serving(served(name)) as model:
        options = {"embedding_model": str(embedder_folder), "memory_model": {"name": "m", "url": model.url}}
        options |= {"reranker": None} if name == "hindsight" else {}
        (job,) = named_jobs(plan_single_system({name: options}, str(model_folder)))
        found = {each.check: each for each in run_checks(job)}
    assert found.pop("other languages").result != "failed"  # this writer knows none, which gets a warning
    assert [each for each in found.values() if each.result != "passed"] == []


def test_no_history_of_hindsight_waits_for_a_request_of_another(opened, monkeypatch):
    """A bundle answers its histories' requests together, so a limit in the server would stop them all."""
    stores = [opened("hindsight") for _ in range(34)]  # above its default limits, of at most 32
    barrier = threading.Barrier(len(stores), timeout=120)
    answer = RerankingEndpoint._answer
    monkeypatch.setattr(RerankingEndpoint, "_answer", lambda *given: (barrier.wait(), answer(*given))[1])

    def play(store):
        say(store, "Ada keeps geckos.")
        return read(store, "Ada keeps")

    with ThreadPoolExecutor(len(stores)) as pool:
        assert list(pool.map(play, stores)) == [["Ada keeps geckos."]] * len(stores)


def test_hindsight_stays_private_and_ends_with_a_command_that_is_killed(tmp_path):
    skip_unless_installed("hindsight")
    program = (
        "from memhorizon.backends.stores.products.hindsight.server import *\n"
        "server = shared_server(ServerOptions('1.2.0', 8, True, True))\n"
        "print(server.process.log, flush=True)\n"
        "input()"
    )
    env = os.environ | {"HOME": str(tmp_path), "HINDSIGHT_API_LLM_PROVIDER": "no such provider"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], env=env, **pipes) as command:
        folder = Path(command.stdout.readline().strip()).parent
        children = psutil.Process(command.pid).children(recursive=True)
        assert {"postgres", "hindsight-api"} <= {child.name() for child in children}
        (server,) = [child for child in children if child.name() == "hindsight-api"]
        (address,) = [each.laddr for each in server.net_connections() if each.status == "LISTEN"]
        assert address.ip == "127.0.0.1"
        assert httpx.get(f"http://127.0.0.1:{address.port}/v1/default/banks").status_code == 401
        command.kill()
    _, alive = psutil.wait_procs(children, timeout=60)
    assert not [child for child in alive if child.status() != psutil.STATUS_ZOMBIE]
    assert not folder.exists() and not any(tmp_path.iterdir())
