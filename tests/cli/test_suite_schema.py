"""The JSON Schema agrees with `load_suite`."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from memhorizon_example import ShortLines

from memhorizon.cli.authoring.suite_schema import schema_text, suite_schema
from memhorizon.core.errors import InputError
from memhorizon.core.suite import registry
from memhorizon.core.suite.schema import _KEYS, load_suite
from memhorizon.core.suite.yaml_file import parse_yaml

ROOT = Path(__file__).parents[2]
BASE = {"model": "a/model", "budget": "large", "systems": ["sinks", "retrieval"], "benchmarks": ["threeh"]}
URL = "url: 'http://127.0.0.1:8000/v1'"

ACCEPTED = [
    "model: [a/b, {name: c/d, dtype: [float16, bfloat16]}]",
    f"model: {{name: m, {URL}, version: 2026-03-02, extra_body: {{top_k: 1}}, temperature: null}}",
    f"model: {{name: m, {URL}, version: 3, logprobs: 'no'}}",
    "{model: {parameters: '100_000'}, systems: [lstm, {titans: {width: [16, 32]}}]}",
    "budget: [tiny, {window: [256, 512], external_bytes: [16MB, 1 GiB, 5000, null], write_tokens: 1e2}]",
    "{systems: sinks, benchmarks: threeh}",
    "systems: {retrieval: }",
    "systems: [oracle, placebo, hybrid, {placebo: {of: [graph, {retrieval: {k: 1}}]}}, {hybrid: {k: 2}}]",
    "systems: [{retrieval: {context: [window, {sinks: {count: 2}}], memory_model: [null, a/b]}}]",
    f"systems: [{{graph: {{memory_model: {{name: m, {URL}}}}}}}]",
    "systems: [{mine: {context: window, stores: [retrieval, {graph: {k: [1, 2]}}]}}]",
    "systems: [{hybrid: {stores: files}}]",
    "systems: ['memhorizon_example:ShortLines', {'memhorizon_example:KeyNorm': {slots: 8}}]",
    "systems: [{retention: {capacity: 2KB, critical: {contains: x}, resize: [{after: 3, capacity: 1KB}]}}]",
    "systems: [{kivi: {bits: [2, 4]}}, {files: {dreaming: 1}}]",
    "benchmarks: [{threeh: {tracks: access, distances: [[1], [2, 4]], systems: sinks, timings: 0}}]",
    "benchmarks: [{longmemeval: {distances: null, systems: [sinks]}}, 'memhorizon_taxi:Taxi']",
    "{seed: [0, 1], name: x, distance_unit: [64], job_timeout: 60, job_memory: 16GB, system_prompt: Hi}",
    f"judge: {{name: m, {URL}}}",
    "{judge: null, detect: null, gate: null, system_prompt: null}",
    "{detect: 0.05, gate: {tolerance: 0.2, floors: 0.5, must_pass: [12, text, {question: [a, b]}]}}",
    "gate: {floors: [0.5, {system: [sinks, retrieval], accuracy: 0.7, distance: 2}], must_pass: []}",
]
REFUSED = [
    "sytems: [sinks]",
    "systems: []",
    "model: null",
    "model: {name: m, dtype: float8}",
    "model: {name: m, input_price: 1}",
    f"model: {{name: m, {URL}, api_key: x}}",
    f"model: {{name: m, {URL}, device: cpu}}",
    "budget: huge",
    "budget: {read_tokens: 8}",
    "budget: {window: many}",
    "budget: {window: 256, external_bytes: lots}",
    "systems: [retreival]",
    "systems: [{retreival: {k: 1}}]",
    "systems: [{retrieval: {kk: 1}}]",
    "systems: [{retrieval: {k: true}}]",
    "systems: [{retrieval: {k: []}}]",
    "systems: [{retrieval: {k: [1, 1]}}]",
    "systems: [{retrieval: {search: [bm25, bm26]}}]",
    "systems: [{retrieval: {context: graph}}]",
    "systems: [{retrieval: {memory_model: {parameters: 1000}}}]",
    "systems: [{retrieval: null, k: 1}]",
    "systems: [{sinks: {context: window}}]",
    "systems: [{files: {dreaming: maybe}}]",
    "systems: [{oracle: {k: 1}}]",
    "systems: [http]",
    "systems: [{mine: {stores: [sinks]}}]",
    "systems: [{mine: {stores: [{retrieval: {context: window}}]}}]",
    "systems: [{retention: {critical: [{contain: x}]}}]",
    "benchmarks: [threh]",
    "benchmarks: [logs]",
    "benchmarks: [{threeh: {tracks: [acess]}}]",
    "benchmarks: [{threeh: {samples: 0}}]",
    "benchmarks: [{threeh: {timings: [1, 2]}}]",
    "judge: a/model",
    "system_prompt: {path: x.txt}",
    "detect: 5",
    "detect: [0.1, 0.2]",
    "gate: {floor: 0.5}",
    "gate: {floors: [{system: sinks}]}",
    "gate: {floors: [60]}",
    "gate: {must_pass: [{id: q1}]}",
    "gate: {tolerance: [0.1, 0.2]}",
]


def shipped_suites():
    """Yields every suite of the repository. A page's may show only some keys."""
    for folder in ("memhorizon/suites", "benchmarks", "examples", "infra/suite"):
        for path in sorted((ROOT / folder).rglob("*.yaml")):
            if "benchmarks" in (document := parse_yaml(path.read_bytes())):
                yield pytest.param(document, id=str(path.relative_to(ROOT)))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]:
        for code in re.findall(r"^```yaml\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S):
            if isinstance(document := parse_yaml(code), dict) and document.keys() & {*BASE, "judge", "gate"}:
                yield pytest.param(BASE | document, id=str(page.relative_to(ROOT)))


@pytest.fixture(scope="module")
def validator():
    return Draft7Validator(json.loads(schema_text()))


def test_it_is_a_draft_7_schema_with_every_key(validator):
    Draft7Validator.check_schema(validator.schema)
    assert validator.schema["properties"].keys() == set(_KEYS)
    assert all(key["description"] for key in validator.schema["properties"].values())


def test_options_have_the_codes_descriptions_and_defaults(validator):
    retrieval = validator.schema["definitions"]["system"]["anyOf"][1]["properties"]["retrieval"]
    assert retrieval["description"].startswith("RAG")
    assert retrieval["properties"]["search"]["default"] == "bm25"
    assert "hybrid search" in retrieval["properties"]["search"]["description"]


@pytest.mark.parametrize("document", list(shipped_suites()))
def test_shipped_suites_are_valid(validator, document):
    validator.validate(document)


@pytest.mark.parametrize("text", ACCEPTED)
def test_both_accept(validator, text):
    document = BASE | parse_yaml(text)
    load_suite(document)
    validator.validate(document)


@pytest.mark.parametrize("text", REFUSED)
def test_both_refuse(validator, text):
    document = BASE | parse_yaml(text)
    with pytest.raises(InputError):
        load_suite(document)
    assert not validator.is_valid(document)


def test_a_registered_plug_in_is_known(monkeypatch):
    @dataclass
    class Mine(ShortLines):
        context: int = 1
        rank: Callable[[str], float] = len

    monkeypatch.setitem(registry.store.classes, "mine", Mine)
    validator = Draft7Validator(json.loads(schema_text()))
    assert validator.is_valid(BASE | {"systems": ["mine", {"mine": {"context": 2, "memory_model": "a/b"}}]})
    assert not validator.is_valid(BASE | {"systems": [{"mine": {"context": "window"}}]})


def test_the_command_prints_or_writes_it(command, tmp_path):
    status, printed, _ = command("schema")
    assert (status, json.loads(printed)) == (0, suite_schema())
    assert command("schema", "--out", "new/schema.json")[:2] == (0, "")
    assert (tmp_path / "new/schema.json").read_text() == printed
