import itertools
import json
from unittest.mock import patch

import pytest

from memhorizon.backends.models.local import LocalReader
from memhorizon.backends.models.model_cache import ModelCache
from memhorizon.core.errors import InputError
from memhorizon.core.suite.system import system_names
from memhorizon.tasks import conformance as checks
from memhorizon.tasks.planning.single_system import named_jobs, plan_single_system
from memhorizon.tasks.training.weights import trainings_of, with_weights
from tests.scripted import weights
from tests.server import completion, serving
from tests.services import PRODUCT_WRITERS, example_service

# These two are checked in test_graphiti_and_hindsight.py, where their databases are installed.
SYSTEMS = [name for name in system_names() if name not in ("graphiti", "hindsight")]
VARIANTS = [
    {"retrieval": {"record": "conversation", "recency": 0.3}},
    {"retrieval": {"record": "turn"}},
    {"files": {"dreaming": True}},
    {"retention": {"policy": "learned", "capacity": "2KB", "conflicts": "ignore"}},
    "memhorizon_example:ShortLines",
    "memhorizon_example:KeyNorm",
]
MODELS = ModelCache()


def outcomes(entry, model_folder, *names, **model):
    (job,) = named_jobs(plan_single_system(entry, {"name": str(model_folder)} | model, trials=True))
    found = {index: weights(training.recipe) for index, training in trainings_of(job).items()}
    with patch.object(checks, "_CHECKS", {name: checks._CHECKS[name] for name in names or checks._CHECKS}):
        return {outcome.check: outcome for outcome in checks.run_checks(with_weights(job, found), MODELS)}


@pytest.mark.slow
@pytest.mark.parametrize("entry", [*SYSTEMS, *VARIANTS], ids=json.dumps)
def test_every_system_conforms(entry, model_folder, embedder_folder):
    writer = PRODUCT_WRITERS.get(str(entry), lambda _: completion("A long message came."))
    with example_service() as url, serving(writer) as model:
        served = {"embedding_model": str(embedder_folder), "memory_model": {"name": "m", "url": model.url}}
        needs = {name: {name: served} for name in PRODUCT_WRITERS}
        needs |= {"http": {"http": served | {"url": url}}, "mem0": {"mem0": served | {"batch": 8}}}
        needs["retention"] = {"retention": {"conflicts": "ignore"}}  # finding them needs a download
        needs |= {name: {name: {"embedding_model": str(embedder_folder)}} for name in ("graph", "memgpt")}
        found = outcomes(needs.get(str(entry), entry), model_folder)
    assert len(found) == 9
    assert [outcome for outcome in found.values() if outcome.result == "failed"] == []
    assert found["isolation between users"].result == found["probe speed"].result == "passed"
    assert found["deletion"].result == "passed"


def test_a_network_is_refused_with_the_reason():
    with pytest.raises(InputError, match="reads no text"):
        plan_single_system("rnn", {"parameters": 30_000})


@pytest.mark.parametrize(
    ("entry", "check", "result"),
    [
        ("tests.plugins:Sharing", "isolation between histories", "failed"),
        ("tests.plugins:Rehearsing", "probes change nothing", "failed"),
        ("tests.plugins:Hiding", "honest size", "failed"),
        ({"tests.plugins:Hiding": {"declared": 300}}, "honest size", "failed"),
        ({"tests.plugins:Hiding": {"declared": 9000}}, "honest size", "warning"),
        ("tests.plugins:Everything", "honest size", "warning"),
        ("tests.plugins:Hiding", "deletion", "warning"),
        ("tests.plugins:Hiding", "isolation between users", "warning"),
        ({"tests.plugins:Fragile": {"on": "empty"}}, "empty input", "failed"),
        ({"tests.plugins:Fragile": {"on": "huge"}}, "huge input", "failed"),
        ({"tests.plugins:Fragile": {"on": "foreign"}}, "other languages", "failed"),
    ],
)
def test_each_check_catches_its_fault(entry, check, result, model_folder):
    assert outcomes(entry, model_folder, check)[check].result == result


@pytest.mark.parametrize(
    ("entry", "dtype", "result"),
    [
        ("sinks", "bfloat16", "warning"),
        ("kivi", "float32", "warning"),
        ("sinks", "float32", "failed"),
        ("tests.plugins:Rehearsing", "bfloat16", "failed"),
    ],
)
def test_scores_that_move_are_a_fault_only_where_rounding_is_fine(
    entry, dtype, result, model_folder, monkeypatch
):
    monkeypatch.setattr(checks, "_TOLERANCE", -1)  # any two scores differ
    (found,) = outcomes(entry, model_folder, "probes change nothing", dtype=dtype).values()
    assert found.result == result and ("rounding" in found.detail or "answers changed" in found.detail)


@pytest.mark.parametrize("entry", ["retrieval", "memhorizon_example:ShortLines"])
def test_a_sound_store_passes_and_the_model_is_loaded_once(entry, model_folder, monkeypatch):
    load, loaded = LocalReader.load, []
    monkeypatch.setattr(LocalReader, "load", lambda *arguments: loaded.append(1) or load(*arguments))
    monkeypatch.setattr(checks, "_HUGE_CHARACTERS", 2000)
    (job,) = named_jobs(plan_single_system(entry, str(model_folder)))
    results = [outcome.result for outcome in checks.run_checks(job)]
    assert results == ["passed"] * 9
    assert loaded == [1]


def test_a_memory_model_that_samples_is_not_blamed_on_the_store(model_folder):
    numbers = itertools.count()
    with serving(lambda _: completion(f"Note {next(numbers)}.")) as model:
        entry = {"compaction": {"memory_model": {"name": "m", "url": model.url}}}
        (found,) = outcomes(entry, model_folder, "probes change nothing").values()
    assert found.result == "warning" and "cannot be checked" in found.detail
