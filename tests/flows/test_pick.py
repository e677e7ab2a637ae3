"""`pick` from end to end, on a scripted reader and stores whose recall is known."""

import json
import shlex
import threading

import pytest

import memhorizon
from memhorizon.backends import warehouse
from memhorizon.core.run.home import Home
from memhorizon.proxy.options import ProxyOptions
from tests.flows.commands import HOME, ROOT, command, started
from tests.own_logs import choose_what_is_shown, conversations, write_csv
from tests.server import completion, serving

pytestmark = pytest.mark.slow
STORE = "tests.plugins:Recalling"


@pytest.fixture
def server():
    with serving(choose_what_is_shown) as running:
        yield running


@pytest.fixture
def suite(server, model_folder, tmp_path, shared_prefect, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ROOT)
    data = write_csv(tmp_path / "chats.csv", conversations(8, turns=40, reply_words=12))
    model = {"name": "m", "url": server.url, "tokenizer": str(model_folder), "concurrency": 8}
    return {
        "model": model | {"input_price": 1, "output_price": 1},
        "budget": {"window": 400, "read_tokens": 200, "external_bytes": "1MB"},
        "distance_unit": 250,
        "systems": ["recompute", {STORE: {"share": [0.4, 0.999]}}],
        "benchmarks": [{"logs": {"data": data, "conditions": ["plain"], "distances": [2]}}],
    }


def by_system(decision):
    return {
        each.system.removeprefix(STORE).replace("context=recompute", "").strip("(, )"): each
        for each in decision.candidates
    }


def test_the_terminal_the_views_and_python_agree_on_the_cheapest_of_the_best(suite, server, tmp_path):
    suite["systems"] += [{STORE: {"share": 0.999, "padding": [10**5, 10**7]}}, "tests.plugins:Broken"]
    (tmp_path / "suite.yaml").write_text(json.dumps(suite))
    with started(tmp_path, "pick", "suite.yaml", "--json") as process:
        output, errors = process.communicate(timeout=400)
    printed, home = json.loads(output), Home(tmp_path / HOME)
    decision = memhorizon.open_run(home=home.path).pick
    assert process.returncode == 1, errors  # for the store that raises
    assert decision.as_dict() == printed and decision.outcome == "rival_failed"
    assert {name: each.status for name, each in by_system(decision).items()} == {
        "share=0.999": "picked",
        "share=0.999, padding=100000": "same",
        "share=0.999, padding=10000000": "over_limit",
        "share=0.4": "behind",
        "recompute": "behind",
        "tests.plugins:Broken": "failed",
    }
    (verdict,) = warehouse.query(home, "FROM verdicts").to_pylist()
    assert (verdict["system"], verdict["headline"]) == (printed["pick"], printed["headline"])
    assert f"{verdict['headline']} {printed['reason']}" in command(tmp_path, "report")[1]

    # The confirmation's questions are new, and a candidate that was dropped is asked no more.
    asked = warehouse.query(
        home, "SELECT system, round, sample_id FROM samples JOIN (SELECT job, round FROM jobs) USING (job)"
    )
    own = [row for row in asked.to_pylist() if row["system"] == decision.pick]
    assert len({row["sample_id"] for row in own}) == len(own)
    last = by_system(decision)["share=0.999"].last_round
    assert decision.confirmed.questions == sum(row["round"] == last + 1 for row in own) > 0
    assert decision.confirmed.value > 0.95 and by_system(decision)["recompute"].questions == 48
    assert len({json.dumps(body) for body in server.bodies}) == len(server.bodies)
    assert decision.lead.low < 0.6 < decision.lead.high and "share=0.4" in decision.runner_up

    words = shlex.split(decision.command)
    flags = {flag[2:]: value for flag, value in zip(words[2::2], words[3::2], strict=True)}
    rest = {"host": "127.0.0.1", "port": 0, "key_env": None, "upstream_key_env": None, "max_body": "1MB"}
    (served,) = ProxyOptions(**flags, **rest, max_conversations=1, timeout=1).plan().jobs
    assert (served.system.label, served.budget.label) == (decision.pick, verdict["budget"])


def test_a_pick_that_reaches_its_spend_cap_goes_on_without_paying_again(suite, server, tmp_path):
    suite["systems"] = [{STORE: {"share": [0.9, 0.999]}}]
    options = {"suite": suite, "home": tmp_path / HOME, "overrides": ["model.max_tokens=16"]}
    capped = memhorizon.pick(max_cost=0.015, **options)
    assert (capped.outcome, capped.stopped_by) == ("too_few_samples", "spend")
    assert capped.pick and capped.questions_to_settle and "--max-cost" in " ".join(capped.details)
    assert len(server.bodies) * 110 / 10**6 <= 0.015
    whole = memhorizon.pick(max_cost=10, **options)
    assert (whole.run, whole.outcome, "share=0.999" in whole.pick) == (capped.run, "settled", True)
    assert len({json.dumps(body) for body in server.bodies}) == len(server.bodies)
    assert memhorizon.open_run(home=tmp_path / HOME).unfinished.is_empty()


def test_a_killed_pick_has_no_verdict_and_is_resumed(suite, server, tmp_path):
    stuck, release = threading.Event(), threading.Event()

    def hangs_in_round_two(body):
        if len(server.bodies) > 130 and not release.is_set():
            stuck.set()
            release.wait(300)
        return choose_what_is_shown(body)

    suite["systems"] = [{STORE: {"share": 0.999, "padding": [0, 1000]}}]
    (tmp_path / "suite.yaml").write_text(json.dumps(suite))
    server.reply = hangs_in_round_two
    try:
        with started(tmp_path, "pick", "suite.yaml"):
            assert stuck.wait(300)
    finally:
        release.set()
    assert "No pick: the run was interrupted." in command(tmp_path, "report")[1]
    killed = memhorizon.open_run(home=tmp_path / HOME).run
    decision = memhorizon.pick(suite=tmp_path / "suite.yaml", home=tmp_path / HOME)
    assert (decision.run, decision.outcome, "padding" in decision.pick) == (killed, "settled", False)
    assert len(server.bodies) - len({json.dumps(body) for body in server.bodies}) <= 8  # those in flight


def test_the_time_limit_ends_a_round_that_hangs_and_a_weak_reader_gets_no_pick(suite, server, tmp_path):
    release = threading.Event()
    server.reply = lambda _: release.wait(300) and completion("No idea.")
    try:
        cut = memhorizon.pick(suite=suite, home=tmp_path / HOME, minutes=0.3)
    finally:
        release.set()
    assert (cut.pick, cut.outcome, cut.stopped_by) == (None, "too_few_samples", "time")
    weak = memhorizon.pick(suite=suite, home=tmp_path / HOME)
    assert (weak.run, weak.pick, weak.outcome, weak.ceiling.value) == (cut.run, None, "weak_reader", 0)
    assert {each.last_round for each in weak.candidates} == {1}
