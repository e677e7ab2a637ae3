from dataclasses import replace

import pytest
import torch

from memhorizon import Event, InputError
from memhorizon.backends.contexts.attention_sinks import Sinks
from memhorizon.backends.contexts.kv.infllm import InfLLM
from memhorizon.backends.contexts.kv.kivi import KIVI
from memhorizon.backends.engine.factory import build_engine
from memhorizon.backends.footprint import payload_bytes
from memhorizon.core.budget import Budget
from memhorizon.core.episode import Clue, Probes, Question
from memhorizon.core.suite.schema import load_suite
from memhorizon.core.suite.system import expand_systems
from memhorizon.tasks.job import run_job
from memhorizon.tasks.planning.plan import make_plan
from memhorizon.tasks.planning.window_fit import cache_shape
from tests import tiny
from tests.scripted import play, script

SMALL_KIVI = {"kivi": {"bits": 4, "group": 8, "residual": 8}}
EVICTING = ["h2o", "tova", "snapkv", "knorm", "keydiff", "expected_attention"]
SYSTEMS = [*EVICTING, SMALL_KIVI, "infllm", "sinks", "surprising_slots"]


def built(entry):
    return expand_systems(entry)[0].context.build()


def peak_bytes(context, model, window, length):
    view, sizes = context.open(build_engine(model), window), []
    view.append(tiny.ids(length))
    for token in tiny.ids(34):
        view.losses([token])
        sizes.append(payload_bytes(view))
    return max(sizes)


@pytest.fixture
def fitted(suite):
    threeh = {"tracks": ["access"], "distances": [2], "samples": 2, "timings": 2}
    budget = {"window": 1024, "read_tokens": 16, "state_bytes": "48KB", "fit_window": True}
    return suite | {"budget": budget, "distance_unit": 192, "benchmarks": [{"threeh": threeh}]}


def jobs(suite, *overrides):
    return {job.info.system: job for job in make_plan(load_suite(suite, overrides)).jobs}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("entry", SYSTEMS, ids=str)
def test_the_planned_size_is_just_above_the_measured_peak(entry, dtype):
    model, context = tiny.model(head_dim=32).to(dtype), built(entry)
    planned = context.state_bytes(cache_shape(model.config, str(dtype).removeprefix("torch.")), 100, 0)
    assert 0.93 * planned < peak_bytes(context, model, 100, 200) <= planned


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_a_quantised_number_takes_its_bits_and_one_more_for_scales(bits):
    model = tiny.model(head_dim=64).to(torch.bfloat16)

    def growth(context):
        return peak_bytes(context, model, 420, 500) - peak_bytes(context, model, 100, 500) - 320 * 8

    assert growth(KIVI(bits)) / growth(Sinks()) == (bits + 1) / 16


@pytest.mark.slow
def test_every_system_fills_the_budget_without_passing_it(fitted):
    planned = jobs(fitted | {"systems": [*SYSTEMS, "retrieval", {"retrieval": {"context": "h2o"}}]})
    del planned["oracle"]
    assert len({job.info.budget for job in planned.values()}) == 1
    for name, job in planned.items():
        meter = run_job(job).meter
        assert 36_000 < meter.device_bytes <= 48_000, name
        assert job.budget.window * 0.85 < meter.keys_attended <= job.budget.window, name
    # A token takes 2 layers x 2 heads x 8 numbers x 4 bytes, for its key and its value, and its position.
    assert planned["sinks"].budget.window == planned["retrieval"].budget.window == 47_680 // (256 + 8)


def test_without_the_option_a_window_stays_and_may_be_over_budget(fitted):
    job = jobs(fitted, "budget.fit_window=false")["sinks"]
    assert job.budget.window == 1024
    assert run_job(job).meter.breaches(job.budget)[0].startswith("state_bytes")


def test_the_budgets_window_stays_the_limit(fitted):
    assert jobs(fitted, "budget.window=100")["sinks"].budget.window == 100


def test_recompute_gets_the_window_of_sinks(fitted):
    planned = jobs(fitted | {"systems": ["sinks", "recompute"]})
    assert planned["recompute"].budget.window == planned["sinks"].budget.window < 1024


def test_another_fitted_window_is_another_job(fitted):
    def stability(tracks):
        changes = {"systems": [SMALL_KIVI], "benchmarks": [{"threeh": {"tracks": tracks, "length": 2}}]}
        return make_plan(load_suite(fitted | changes)).jobs[0]

    alone, with_questions = stability(["stability"]), stability(["stability", "access"])
    assert alone.info.data == with_questions.info.data and alone.budget.window > with_questions.budget.window
    assert alone.info.job_key != with_questions.info.job_key


def test_a_quantised_cache_leaves_room_for_the_notes_exact_keys(fitted):
    alone, with_notes = (
        next(iter(jobs(fitted | {"systems": [entry]}).values())).budget.window
        for entry in (SMALL_KIVI, {"retrieval": {"context": SMALL_KIVI}})
    )
    assert alone - with_notes == pytest.approx(16 * 264 / 72, abs=8)  # bytes for an exact and a 4-bit token


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("budget.state_bytes=null", "fit_window needs state_bytes"),
        ("budget.state_bytes=100", "sinks: it needs at least 848 bytes"),
        ("budget.state_bytes=1500", r"state_bytes \(1,500\) leaves it a window of 4: 4 sinks fill"),
        ("budget.state_bytes=5KB", r"window \(17\) cannot hold .* raise state_bytes"),
    ],
)
def test_a_budget_that_cannot_hold_a_question_is_refused_by_the_plan(fitted, override, message):
    with pytest.raises(InputError, match=message):
        jobs(fitted, override)


def test_offloaded_blocks_are_external_bytes_on_top_of_a_stores():
    def meter(system, words):
        steps = Event(" of" * words), Probes((Question("Then", (" a", " b")),))
        return play([script(*steps)], system, tiny.reader(), Budget(64, 8))[1]

    short, long = meter("infllm", 200), meter("infllm", 400)
    assert long.external_bytes - short.external_bytes == 200 * 256 + 50 * 128  # blocks of 4, and their index
    assert long.device_bytes == short.device_bytes
    both = meter({"retrieval": {"context": "infllm"}}, 400)
    assert both.external_bytes == long.external_bytes + meter("retrieval", 400).external_bytes
    assert long.breaches(replace(Budget(64), external_bytes=short.external_bytes))


@pytest.mark.parametrize(
    ("system", "stage", "recall"),
    [
        ("h2o", "unknown", None),
        ("infllm", "unknown", None),
        (SMALL_KIVI, "not_stored", 0),
        ({"retrieval": {"context": "h2o"}}, "shown", None),
    ],
    ids=str,
)
def test_evidence_that_some_heads_may_hold_is_not_called_lost(system, stage, recall):
    old, new, replies = Event("The key is apple\n", "old"), Event("A door was river\n", "new"), []
    questions = tuple(
        Question("The key is", (" a", " b"), evidence=(event,), clues=(Clue(event, value),))
        for event, value in ((old, "apple"), (new, "river"))
    )
    steps = old, *[Event(" of" * 20 + "\n")] * 8, new, Probes(questions)
    play([script(*steps, replies=replies)], system, tiny.reader(), Budget(96, 12))
    far, near = (answer.trace for answer in replies[0])
    assert (far.stage, far.recall, near.stage) == (stage, recall, "shown")


def test_slots_too_few_for_a_block_are_refused():
    with pytest.raises(InputError, match="3 slots cannot hold a block of 4"):
        InfLLM(slots=3).check(64)
