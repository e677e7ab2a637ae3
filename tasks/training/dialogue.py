"""Generates chats and prose whose sentences are marked by whether a later question needs them."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any, Literal

import yaml

from memhorizon.tasks.training.material import Material, load_pools, load_prose

Style = Literal["friends", "texting", "assistant", "notes", "prose"]

_SLOT = re.compile(r"\{(\w+)\}")
_FACT_ASKED = 0.7
# How often a speaker says each kind of sentence. Each history varies these.
_PERSON = {"news": 3, "traits": 2, "plans": 1, "details": 2, "fact": 0.5, "critical": 0.5}
_PERSON |= {"feelings": 6, "reactions": 8, "greetings": 2, "questions": 4}
_USER = {"requests": 6, "remark": 2, "asides": 2, "news": 0.5, "traits": 0.5, "fact": 1, "critical": 1}
_MIXES: dict[Style, tuple[dict[str, float], dict[str, float] | None]] = {  # a person's, and the assistant's
    "friends": (_PERSON, None),
    "texting": (_PERSON, None),
    "assistant": (_USER, {"advice": 8, "prose": 1, "remark": 1, "reactions": 0.5}),
    "notes": ({"remark": 7, "fact": 2.5, "critical": 0.5}, {"remark": 7, "prose": 3}),
    "prose": ({"prose": 7.5, "fact": 2.2, "critical": 0.3}, None),
}
_MAX_SENTENCES: dict[Style, int] = {"friends": 4, "texting": 2, "assistant": 3, "notes": 1, "prose": 1}


@dataclass(frozen=True)
class Sentence:
    text: str
    asked: float = 0  # the probability that a question needs it
    critical: bool = False


@dataclass(frozen=True)
class Turn:
    role: str | None
    sentences: tuple[Sentence, ...]


@functools.cache
def load_dialogue() -> dict[str, Any]:
    return dict(yaml.safe_load((files(__package__) / "dialogue.yaml").read_bytes()))


def turns(material: Material, style: Style) -> Iterator[Turn]:
    """Yields one history's turns, without end."""
    rng, prose = material.rng, material.prose(load_prose())
    person, assistant = (
        mix and {kind: share * rng.uniform(0.5, 1.5) for kind, share in mix.items()} for mix in _MIXES[style]
    )
    names = rng.sample(material.split(load_pools()["keys"].split()), rng.randint(2, 4))

    def turn(role: str | None, mix: dict[str, float], most: int) -> Turn:
        listener = rng.choice([name for name in names if name != role])
        kinds = rng.choices(list(mix), list(mix.values()), k=rng.randint(1, most))
        said = [_sentence(material, kind, listener, prose) for kind in kinds]
        if style in ("friends", "texting") and len(said) > 1 and rng.random() < 0.3:
            said[:2] = [_run_on(*said[:2], rng.choice([", ", " - ", ", and ", " but "]))]
        if style == "texting" and rng.random() < 0.7:
            text = said[-1].text.rstrip(".!")
            said[-1] = replace(said[-1], text=text.lower() if rng.random() < 0.4 else text)
        return Turn(role, tuple(said))

    assert person
    while True:
        role = None if style == "prose" else "user" if assistant else rng.choice(names)
        yield turn(role, person, _MAX_SENTENCES[style])
        if assistant:
            yield turn("assistant", assistant, 6 if style == "assistant" else 1)


def _run_on(first: Sentence, second: Sentence, joint: str) -> Sentence:
    rest = second.text if re.match(r"I\b", second.text) else second.text[0].lower() + second.text[1:]
    asked = 1 - (1 - first.asked) * (1 - second.asked)
    return Sentence(first.text.rstrip(".!?") + joint + rest, asked, first.critical or second.critical)


def _sentence(material: Material, kind: str, listener: str, prose: Iterator[str]) -> Sentence:
    if kind == "fact":
        return Sentence(material.fact().text, _FACT_ASKED)
    if kind in ("prose", "remark"):
        return Sentence(next(prose)[:240] if kind == "prose" else material.remark())
    rng, slots, pool = material.rng, load_dialogue()["slots"], load_dialogue()["kinds"][kind]

    def fill(slot: re.Match[str]) -> str:
        if slot[1] in slots:
            return str(rng.choice(material.split(slots[slot[1]])))
        if slot[1] == "number":
            return str(rng.randrange(2, 100))
        return listener if slot[1] == "name" else str(material.draw(f"{slot[1]}s"))

    return Sentence(
        _SLOT.sub(fill, rng.choice(material.split(pool["texts"]))), pool["asked"], kind == "critical"
    )
