import re

import pytest
import yaml

from memhorizon.core.errors import InputError
from memhorizon.tasks.benchmarks.threeh.templates import built_in_templates
from tests.scripted import ScriptedReader, episodes_of, play, shards

ACCESS = {"name": "desk", "fact": "{key} sits by the {value}.", "question": "{key} sits by the"}
UTILITY = {
    "name": "gear",
    "fact": "{key} took up {value}.",
    "question": "{key} needs a",
    "implies": "gear",
    "kind": "hobby",
}
GEAR = {"river": "boat", "garden": "hammer", "winter": "jacket", "forest": "ladder"}


def own(tmp_path, document, **options):
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(document))
    return shards(templates=str(tmp_path / "mine.yaml"), **{"tracks": ("access",), "samples": 8} | options)


def test_a_users_own_templates_replace_the_built_in_ones(tmp_path):
    def solve(history, prompt):
        (value,) = re.findall(
            rf"^{prompt.text.split()[0]} (?:sits by the|took up) (\w+)", "".join(history), re.M
        )
        return f" {GEAR[value] if 'needs' in prompt.text else value}"

    values = ["apple", "lemon", "mirror", "bridge", "castle"]
    document = {"access": [ACCESS | {"values": values}], "utility": [UTILITY], "implications": {"gear": GEAR}}
    found = own(tmp_path, document, tracks=("access", "utility"))
    samples, _ = play(episodes_of(found), reader=ScriptedReader(solve))
    assert {(s.template, s.kind, len(s.options), s.correct) for s in samples} == {
        ("desk", None, 4, True),
        ("gear", "hobby", 3, True),
    }
    assert {option for sample in samples if sample.track == "access" for option in sample.options} <= set(
        values
    )


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"access": [ACCESS | {"fact": "{key} sits."}]}, r"access\[0\]: fact: it lacks {value}"),
        (
            {"access": [ACCESS | {"question": "{key} sits by the {value}"}]},
            "question: it may hold only {key}",
        ),
        ({"access": [ACCESS | {"values": ["a", "b"]}]}, "values: give 4 or more"),
        ({"access": [ACCESS | {"kind": "seat"}]}, "kind: only a utility or aggregate template takes it"),
        ({"overwritten": [ACCESS]}, "earlier: it is missing"),
        ({"utility": [UTILITY]}, 'no table in implications named "gear"'),
        ({"utility": [UTILITY], "implications": {"gear": GEAR}}, "has none for access"),
        ({"acess": []}, "acess: there is no such field"),
    ],
)
def test_a_mistake_in_them_is_named(tmp_path, document, message):
    with pytest.raises(InputError, match=rf"templates: .*mine\.yaml.*{message}"):
        own(tmp_path, document)


@pytest.mark.parametrize(("wordings", "count"), [("development", 9), ("held_out", 15)])
def test_no_keyword_of_a_built_in_question_picks_out_the_newer_statement(wordings, count):
    def words(text):
        return set(re.findall(r"\w+", text.lower())) - ({"is"} if wordings == "development" else set())

    updates = [each for group in built_in_templates(wordings).values() for each in group if each.earlier]
    assert len(updates) == count
    assert [
        each.name for each in updates if words(each.question) & words(each.fact) - words(each.earlier)
    ] == []
