import pytest

from memhorizon.core.errors import InputError
from memhorizon.core.suite.limits import check_document
from memhorizon.core.suite.schema import load_suite
from memhorizon.core.suite.yaml_file import parse_yaml

SUITE = {"model": "some/model", "budget": "small", "systems": ["retrieval"], "benchmarks": ["threeh"]}


def numbers(count, start=1):
    return list(range(start, start + count))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["threeh.samples=1000000000"], "samples: 1,000,000,000 is over the limit of 100,000"),
        (["benchmarks=[{toolargs: {samples: 1000000000}}]"], "samples: .* over the limit"),
        (["threeh.samples=100000", f"threeh.distances={numbers(20)}"], "limit of 1,000,000 questions"),
        (["threeh.distances=[1, 10000000]"], "distances: .* over the limit of 100,000,000 tokens"),
        (["threeh.timings=1000000"], "timings.*(over the limit|less than or equal)"),
        (["budget.window=100000000000"], "over the limit"),
        ([f"seed={numbers(5000)}"], "5,000 values, and the limit is 1,000"),
        (
            [f"retrieval.k={numbers(100)}", f"retrieval.context={[{'sinks': {'count': numbers(100)}}]}"],
            "100 × 100 values, and the limit is 1,000",
        ),
        (
            [f"budget={ {key: numbers(100, 1000) for key in ('window', 'external_bytes', 'write_tokens')} }"],
            "100 × 100 × 100 values",
        ),
        (
            [f"seed={numbers(100)}", f"retrieval.k={numbers(100)}", f"budget.window={numbers(100, 1000)}"],
            "1,000,000 jobs or more, and the limit is 200,000",
        ),
    ],
)
def test_a_suite_past_a_limit_is_refused_before_it_is_planned(overrides, message):
    with pytest.raises(InputError, match=message):
        load_suite(SUITE, overrides)


def test_a_large_study_is_within_the_limits():
    large = ["threeh.samples=10000", "threeh.distances=[1, 10, 100]", "budget.window=[100000, 131072]"]
    suite = load_suite(SUITE, [*large, f"seed={numbers(10)}", f"retrieval.k={numbers(50)}"])
    assert (len(suite.variants), len(suite.systems)) == (10, 50)


def test_aliases_that_multiply_or_loop_are_refused_but_a_long_document_is_not():
    levels = (f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 10))
    with pytest.raises(InputError, match="more than 100,000 values"):
        parse_yaml("\n".join(["a0: &a0 [1]", *levels]))
    with pytest.raises(InputError, match="nested more than 64 levels"):
        parse_yaml("a: &a [*a]")
    check_document([0] * 100_001, source_length=300_000)


def test_a_huge_file_is_not_parsed_as_a_suite(tmp_path):
    (path := tmp_path / "suite.yaml").write_text("# " + "x" * 2_000_000)
    with pytest.raises(InputError, match="2,000,002 bytes, and a suite may have 1,000,000"):
        load_suite(path)
