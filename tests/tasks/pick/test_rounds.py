import json

import numpy as np
import pytest

from memhorizon.analysis.statistics.paired import HEADLINE_ALPHA, sign_flip
from memhorizon.core.errors import InputError
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.pick.options import PickOptions
from memhorizon.tasks.pick.rounds import Rounds
from memhorizon.tasks.planning.plan import make_plan
from memhorizon.tasks.planning.power import NOISE, power_of
from tests.own_logs import conversations, write_csv


def rounds_of(**options):
    return Rounds.of(PickOptions(**options), lambda: False)


@pytest.fixture
def chats(suite):
    return suite | {
        "budget": {"window": 256, "read_tokens": 64},
        "systems": ["recompute", "retrieval", "dense"],
    }


def test_the_default_candidates_follow_the_limits():
    def names(**limits):
        return {system.name for system in PickOptions(model="m", **limits).load().systems}

    assert names() == {"recompute", "retrieval"}
    assert names(bytes="2KB", write_tokens=8) - names() == {"retention", "compaction", "files", "graph"}
    for distance in (1024, "1,024", "4w", "4 W", None):
        (variant,) = PickOptions(model="m", window=256, distance=distance).load().variants
        assert variant.benchmark.options["distances"] == (4,)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": None}, "name the model"),
        ({"margin": 5}, "give a share"),
        ({"distance": "far"}, "is no distance"),
        ({"bytes": "much"}, "^--bytes: .* is not a size"),
        ({"overrides": ["budget.window=[4096, 8192]"]}, "one budget"),
    ],
)
def test_mistakes_are_refused_before_any_model_is_read(options, message):
    with pytest.raises(InputError, match=message):
        PickOptions(**{"model": "m"} | options).load()


def test_flags_keep_a_suites_spend_cap_and_privacy(tmp_path):
    model = {"name": "a", "url": "http://127.0.0.1:1/v1", "input_price": 1, "output_price": 1, "max_cost": 5}
    logs = {"data": "old.csv", "store_text": False, "distances": [2]}
    suite = {"model": model, "budget": "small", "systems": ["recompute"], "benchmarks": [{"logs": logs}]}
    loaded = PickOptions(suite=suite, model="b", logs=tmp_path / "new.csv").load()
    options = loaded.models[0].options | loaded.variants[0].benchmark.options
    assert [options[key] for key in ("name", "max_cost", "store_text", "distances")] == ["b", 5, False, (2,)]
    assert options["data"].endswith("new.csv")


def test_each_round_has_new_questions_and_only_candidates_and_the_oracle(chats):
    rounds = rounds_of(suite=chats | {"benchmarks": [{"threeh": {"distances": [1], "length": 2}}]})
    plans = [rounds.plan(number) for number in (1, 2, 6)]
    assert {(job.info.system, job.info.track) for job in plans[1].jobs} == {
        (system, track) for system in ("recompute", "retrieval", "oracle") for track in ("access", "utility")
    }
    data = [{job.info.data for job in plan.jobs} for plan in plans]
    assert len(set().union(*data)) == sum(map(len, data))
    assert (
        rounds.setting.commands.keys() == set()
        and "needs no proxy" in rounds.setting.without_command["recompute"]
    )


def test_a_files_questions_are_each_asked_once_until_none_is_left(chats, tmp_path):
    records = [
        {
            "id": str(n),
            "conversations": [{"messages": [{"role": "user", "content": f"My code is {n}."}]}],
            "questions": [{"id": f"q{n}", "question": "Which code?", "answer": str(n)}],
        }
        for n in range(100)
    ]
    (tmp_path / "own.json").write_text(json.dumps(records))
    rounds = rounds_of(suite=chats | {"benchmarks": [{"longmemeval": {"data": str(tmp_path / "own.json")}}]})
    jobs = [job for number in (1, 2, 3) for job in rounds.plan(number).jobs if job.info.system == "oracle"]
    asked = [name for job in jobs for extract in job.shard.extracts for name in extract.questions]
    assert len(asked) == len(set(asked)) == 100 and rounds.plan(4) is None


def test_short_logs_get_a_shorter_distance_unless_one_was_asked_for(chats, tmp_path):
    logs = write_csv(tmp_path / "short.csv", conversations(6, turns=16, reply_words=10))
    rounds = rounds_of(suite=chats, logs=logs)
    assert rounds.notes and rounds.first.jobs[0].info.benchmark == "logs"
    with pytest.raises(InputError, match="no history has"):
        rounds_of(suite=chats, logs=logs, distance="4W")


def test_detect_sizes_a_suite_for_the_power_that_it_claims(chats):
    chats |= {"systems": ["recompute"], "benchmarks": [{"longmemeval": {"samples": 8, "distances": [1]}}]}
    small, sized = (make_plan(load_suite(chats | more)) for more in ({}, {"detect": 0.2}))
    assert [(facts, fall) for _, facts, fall in power_of(small.suite, small.jobs)] == [(4, None)]
    ((_, facts, fall),) = power_of(sized.suite, sized.jobs)
    assert 0.19 < fall <= 0.2 == sized.suite.gate.tolerance
    assert sum(job.shard.work.questions for job in sized.jobs if job.info.system == "oracle") >= 2 * facts
    chances = [0.2 + NOISE / 2, 0.8 - NOISE, NOISE / 2]
    nights = np.random.default_rng(1000).choice([-1, 0, 1], (300, facts), p=chances)
    assert 0.72 <= np.mean([sign_flip(night)[0] <= HEADLINE_ALPHA / 2 for night in nights]) <= 0.9
