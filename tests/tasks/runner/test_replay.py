"""A probe must leave no trace in a store that cannot be copied, and undoing it must cost nothing."""

import gc
import json
import sqlite3
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import pytest

from memhorizon import EndConversation, Event, Forget, Note, Probes, Question, Search, Store, Turn
from memhorizon.core.errors import InputError
from memhorizon.tasks.runner import replay
from memhorizon.tasks.runner.services import PAID_AGAIN
from tests.backends.stores.test_mem0_and_http import played
from tests.scripted import ScriptedReader, play, script
from tests.server import serving
from tests.tasks.test_conformance import outcomes

OUTSIDE, PAYMENTS = {}, []


@dataclass
class InMemory(Store):
    """Says how often it was read, and what its model made of each event. The others keep that elsewhere."""

    pays: int = 0
    _rows: list = field(default_factory=list, init=False)

    def load(self):
        return self._rows

    def save(self, rows):
        self._rows = rows

    def write(self, event):
        PAYMENTS.append(self.pays)
        self.services.charge(self.pays)
        self.services.tally("writes")
        self.services.log("add", event.text)
        prompt = [{"role": "user", "content": event.text}]
        self.save([*self.load(), [event.id, self.services.chat(prompt, 4)]])

    def forget(self, event_id):
        self.save([row for row in self.load() if row[0] != event_id])

    def read(self, query, max_tokens):
        self.services.complete("rewrite the question", 2)
        self.save([*self.load(), ["", "read"]])
        return [Note(" ".join(text for _, text in self.load()))]

    def rank(self, query, count):
        self.save([*self.load(), ["", "ranked"]])

    def contents(self):
        return [Note(text, (source,)) for source, text in self.load()]


@dataclass
class OnSqlite(InMemory):
    place: str = "memory"

    def open(self, services):
        super().open(services)
        path = {"memory": ":memory:", "folder": services.folder / "db"}.get(self.place, self.place)
        self.db = sqlite3.connect(path, isolation_level=None)
        self.db.execute("CREATE TABLE IF NOT EXISTS versions (rows)")

    def load(self):
        return json.loads(["[]", *(rows for (rows,) in self.db.execute("SELECT * FROM versions"))][-1])

    def save(self, rows):
        self.db.execute("INSERT INTO versions VALUES (?)", [json.dumps(rows)])

    def close(self):
        self.db.close()


@dataclass
class LeftOpen(OnSqlite):
    """It never commits or closes, so an earlier instance rolls back whenever it is collected."""

    place: str = "folder"

    def open(self, services):
        super().open(services)
        self.db.execute("BEGIN")

    def read(self, query, max_tokens):
        gc.collect()
        self.db.commit()
        self.db.execute("BEGIN")
        return super().read(query, max_tokens)

    def close(self):
        pass


@dataclass
class InAFile(InMemory):
    """It can be copied, but the copy names the same file."""

    within: str | None = None

    def open(self, services):
        super().open(services)
        self.helper = SimpleNamespace(folder=tempfile.mkdtemp(dir=self.within))
        self.save([])

    def load(self):
        return json.loads(Path(self.helper.folder, "rows").read_text())

    def save(self, rows):
        Path(self.helper.folder, "rows").write_text(json.dumps(rows))

    def close(self):
        Path(self.helper.folder, "rows").unlink()
        Path(self.helper.folder).rmdir()


@dataclass
class OnAServer(InMemory):
    def open(self, services):
        super().open(services)
        self.name = uuid4().hex
        self.save([])

    def load(self):
        return OUTSIDE[self.name]

    def save(self, rows):
        OUTSIDE[self.name] = rows

    def size(self):
        return 1000


ASK = Question("?", role="user")
STEPS = [
    *(Event("a", "a", "user"), Event("b", "b", "user"), Probes((ASK, ASK)), EndConversation(), Forget("a")),
    *(Search("?", 1), Probes((ASK,)), Turn(ASK, joins=False), Event("c", "c", "user"), Probes((ASK, ASK))),
]


def run(name, **options):
    """The model never gives a reply twice, as one that samples."""
    replies = []
    reader = ScriptedReader(write=lambda prompt: "q" if isinstance(prompt, str) else f"w{next(numbers)}")
    numbers = iter(range(99))
    _, meter = play([script(*STEPS, replies=replies)], {f"{__name__}:{name}": options}, reader)
    answers = [answer for reply in replies for answer in (reply if isinstance(reply, list) else [reply])]
    return [answer.notes.strip() for answer in answers], meter, reader


@pytest.mark.parametrize(
    ("name", "options", "reason"),
    [
        ("OnSqlite", {}, replay.REPLAYS_UNCOPIED),
        ("OnSqlite", {"place": "folder"}, replay.REPLAYS_UNCOPIED),
        ("LeftOpen", {}, replay.REPLAYS_UNCOPIED),
        ("InAFile", {}, replay.REPLAYS_FILES),
        ("OnAServer", {}, replay.REPLAYS_SHARED),
    ],
)
def test_a_probe_is_undone_at_no_cost_and_a_turn_is_not(name, options, reason):
    notes, meter, reader = run(name, **options)
    assert notes == [*["w0 w1 read"] * 2, *["w1 read"] * 2, *["w1 read w2 read"] * 2]
    _, copied, copied_reader = run("InMemory")
    assert reader.prompts == copied_reader.prompts and len(reader.prompts) == 3 + 6
    for cost in ("write_model_tokens", "all_read_model_tokens", "read_model_tokens", "write_rate"):
        assert getattr(meter, cost) == getattr(copied, cost) > 0
    assert sum(meter.write_counts) == 3 and len(meter.read_seconds) == 6
    assert (meter.tallies, meter.faults) == ({"writes": 3, reason: 5}, {})
    assert copied.tallies == {"writes": 3}


def test_a_folder_of_the_stores_own_is_watched_wherever_it_is(tmp_path, monkeypatch):
    for name in ("temporary", "project"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    assert run("InAFile", within=str(tmp_path / "project"))[0] == run("InMemory")[0]


def test_a_store_with_a_model_of_its_own_is_replayed_too_and_the_second_payment_is_kept_apart():
    notes, meter, _ = run("OnSqlite", pays=5)
    copied_notes, copied, _ = run("InMemory", pays=5)
    assert notes == copied_notes and meter.write_model_tokens == copied.write_model_tokens
    # Four replays repeat two writes, and the last repeats three.
    assert (meter.faults, copied.faults) == ({PAID_AGAIN: 5 * (4 * 2 + 3)}, {})


def test_a_job_stops_before_its_replays_pay_more_than_the_limit():
    PAYMENTS.clear()
    with pytest.raises(InputError, match=r"OnSqlite is replayed .* over 100,000 tokens .* define fork"):
        run("OnSqlite", pays=20_000)
    assert PAYMENTS == [20_000] * 6  # two writes, and two replays of them


def test_a_replay_into_a_database_that_was_not_emptied_is_reported(tmp_path):
    assert replay.REPLAY_DIFFERS in run("OnSqlite", place=str(tmp_path / "db"))[1].faults


@pytest.mark.parametrize(
    ("replayed", "notes", "writes"), [(False, ["1\n", "2\n"], 1), (True, ["1\n", "1\n"], 2)]
)
def test_a_service_is_replayed_only_on_request(replayed, notes, writes, model_folder):
    reads = []

    def ignores_probe(body):
        reads.extend([body["history"]] * ("probe" in body))
        return 200, {"bytes": 9, "notes": [{"text": str(reads.count(body["history"]))}]}

    with serving(ignores_probe) as seen:
        entry, choice = {"http": {"url": seen.url, "replay": replayed}}, Question("?", (" a", " b"))
        answers, _ = played(entry, model_folder, [STEPS[0], Probes((choice, choice))])
    assert [answer.notes for answer in answers] == notes
    assert sum("event" in body for body in seen.bodies) == writes


@pytest.mark.parametrize(("name", "advice"), [("OnSqlite", "define fork()"), ("InAFile", "in memory")])
def test_the_check_says_what_would_make_it_faster(name, advice, model_folder):
    found = outcomes(f"{__name__}:{name}", model_folder, "probes change nothing", "probe speed")
    assert found["probes change nothing"].result == "passed"
    assert found["probe speed"].result == "warning" and advice in found["probe speed"].detail
