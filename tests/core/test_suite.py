import pytest

from memhorizon.core.budget import Budget
from memhorizon.core.errors import InputError
from memhorizon.core.suite.schema import load_suite
from memhorizon.core.suite.yaml_file import built_in_suites

TEXT = """\
model: some/model
budget: {window: 256, read_tokens: 64, external_bytes: 16MB}
systems: [window, sinks, {retrieval: {k: [1, 4]}}]
benchmarks:
  - threeh: {distances: [1, 2], samples: 96}
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "suite.yaml").write_text(TEXT)
    return tmp_path / "suite.yaml"


def labels(suite):
    return [system.label for system in suite.systems]


def test_a_list_is_a_sweep_and_labels_name_what_differs_from_the_defaults(path):
    suite = load_suite(path, ["budget.window=[256, 512]", "seed=[1, 2]", "sinks.count=[4, 8]"])
    assert labels(suite) == ["window", "sinks", "sinks(count=8)", "retrieval(k=1)", "retrieval"]
    assert suite.budgets == [Budget(256, 64, 16_000_000), Budget(512, 64, 16_000_000)]
    assert suite.distance_unit == 256
    assert [variant.label for variant in suite.variants] == ["seed=1", "seed=2"]
    assert suite.variants[0].benchmark.options["distances"] == (1, 2)


def test_users_compose_their_own_systems(path):
    mine = "{mine: {context: window, stores: [retrieval, 'tests.plugins:Everything']}}"
    suite = load_suite(path, [f"systems=[{mine}, {{retrieval: {{context: recompute}}}}]"])
    assert labels(suite) == ["mine", "retrieval(context=recompute)"]
    assert [part.name for part in suite.systems[0].parts] == [
        "window",
        "retrieval",
        "tests.plugins:Everything",
    ]


@pytest.mark.parametrize(
    "key", ["threeh.samples", "benchmarks.threeh.samples", "benchmarks[0].threeh.samples"]
)
def test_set_reaches_an_option_by_name_or_by_index(path, key):
    assert load_suite(path, [f"{key}=8"]).variants[0].benchmark.options["samples"] == 8


@pytest.mark.parametrize("size", ["2KB", "2000", "2.0e+3", "[2KB]"])
def test_a_size_becomes_a_plain_number_of_bytes(path, size):
    (budget,) = load_suite(path, [f"budget.state_bytes={size}"]).budgets
    assert (type(budget.state_bytes), budget.state_bytes) == (int, 2000)


def test_a_tier_can_be_adjusted(path):
    assert load_suite(path, ["budget=small", "budget.window=512"]).budgets == [
        Budget(512, 64, 16 * 10**6, 0, 0)
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_suite_saved_on_windows_loads(path, encoding):
    expected = load_suite(path).document
    path.write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    assert load_suite(path).document == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("retrieval", "retreival", 'systems[2]: no system "retreival"; did you mean "retrieval"?'),
        ("budget:", "budgit:", 'no key "budgit"; did you mean "budget"?'),
        ("samples", "sample", 'benchmarks[0]: threeh: no option "sample"; did you mean "samples"?'),
        ("read_tokens: 64", "read_tokens: 256", "budget: read_tokens (256) must be less than window (256)"),
        ("16MB", "lots", 'budget: external_bytes: "lots" is not a size'),
        ("[1, 4]", "0", "systems[2]: retrieval: k"),
        ("[1, 4]", "yes", "systems[2]: retrieval: k: true is not allowed"),
        ("[1, 4]", "1.5", "systems[2]: retrieval: k: 1.5 is not allowed"),
        ("[1, 2]", "[1, .inf]", "benchmarks[0]: threeh: distances: inf is not allowed"),
        ("sinks", "window", "systems[1]: window is given twice"),
        ("sinks", "'absent:Store'", "systems[1]: cannot import absent:Store"),
        ("samples: 96", "tracks: [acess]", 'benchmarks[0]: threeh: tracks: no choice "acess"; did you mean'),
        ("model: some/model", "", "model is missing"),
        ("model: some/model", "model: a\nmodel: b", 'line 2: "model" is given twice'),
        ("16MB}", "16MB", "line 3: not valid YAML"),
        (TEXT, "", "a suite is a mapping"),
    ],
)
def test_a_mistake_names_its_place_and_the_fix(path, old, new, message):
    path.write_text(TEXT.replace(old, new))
    with pytest.raises(InputError) as error:
        load_suite(path)
    assert str(error.value).startswith(f"{path}: {message}")


def test_the_built_in_suites_keep_their_protocols():
    paired = ["agent", "agent-full", "architectures", "architectures-full"]
    assert built_in_suites() == [*paired, "cpu", "kv", "paper", "quick", "smoke", "systems"]
    for name, window, samples, tokens in [
        ("quick", 128, 24, 1024),
        ("cpu", 256, 64, 16384),
        ("paper", 2048, 500, 131072),
    ]:
        suite = load_suite(name)
        options = suite.variants[0].benchmark.options
        assert (suite.distance_unit, options["samples"], options["length"] * window) == (
            window,
            samples,
            tokens,
        )
        assert {"window", "sinks", "recompute", "retrieval", "dense"} <= set(labels(suite))
