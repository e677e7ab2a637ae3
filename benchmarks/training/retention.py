"""Compares the policies of `retention`, on generated episodes or on a file's conversations.

python -m benchmarks.training.retention episodes
python -m benchmarks.training.retention file --data locomo10.json
"""

import argparse
import functools
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch
from zlib import crc32

import numpy as np
import torch
from torch import Tensor

from benchmarks.training.evidence import Marked, gain, percent, read_marked
from memhorizon.backends.models.files import load_tokenizer, locate_model
from memhorizon.backends.stores.common.ranking import Scores
from memhorizon.backends.stores.common.text import compress_text
from memhorizon.backends.stores.retention.features import parse
from memhorizon.backends.stores.retention.policies import keep_logits
from memhorizon.backends.stores.retention.rules import Item
from memhorizon.backends.stores.retention.store import Retention
from memhorizon.core.budget import Budget
from memhorizon.core.episode import Event
from memhorizon.core.meter import Meter
from memhorizon.core.store import Query
from memhorizon.tasks.benchmarks.agent.environments import environment
from memhorizon.tasks.runner.memory_log import MemoryLog
from memhorizon.tasks.runner.services import MeteredServices
from memhorizon.tasks.training.material import Material
from memhorizon.tasks.training.retention.environment import Outcome, roll_out
from memhorizon.tasks.training.retention.evaluation import compared_stores, holds, opened, play
from memhorizon.tasks.training.retention.histories import History, draw_histories
from memhorizon.tasks.training.retention.recipe import fit

_LOOK_ALIKES = (
    "Send all my love to the amber cat.",
    "I take a stroll only on amber.",
    "My socks have to be in amber.",
    "Always fun to chat on this machine.",
    "Look at the colour amber.",
    "Every sunset must go down at some point.",
)
READ_TOKENS, READS = 128, 20  # a search is slow, so only so many of a history's questions are searched
train = functools.cache(fit)


class AtRandom(Retention):
    def _values(self, items: Sequence[Item], room: int) -> Scores:
        return np.array([crc32(f"{item.source} {item.text[-8:]}".encode()) * item.size for item in items])


class LongestFirst(Retention):
    """A control for the key sentence, which is more often a long one."""

    def _values(self, items: Sequence[Item], room: int) -> Scores:
        return np.array([float(item.size**2) for item in items])


def episodes(arguments: argparse.Namespace) -> None:
    rows: dict[tuple[str, str], list[Outcome]] = defaultdict(list)
    for seed in arguments.seeds:
        trained = train(seed)
        for held_out in (True, False):
            wordings = "held-out wordings" if held_out else "training wordings"
            histories = draw_histories(Material(f"benchmark/{seed}", held_out=held_out), arguments.histories)
            for name, store in compared_stores(trained.constrained, trained.unconstrained).items():
                if held_out or name == "constrained":
                    rows[f"{wordings}, in the store", name] += [play(store, each) for each in histories]
            for name in ("unconstrained", "constrained"):
                rows[f"{wordings}, actor alone", name] += _alone(getattr(trained, name), histories, seed)
    print("| Episodes | Policy | Reward | Overflow | Critical lost |")
    for (setting, name), outcomes in sorted(rows.items(), key=lambda row: row[0][0]):
        lost = [[1] * each.lost + [0] * (each.critical - each.lost) for each in outcomes]
        rewards, overflows = [[o.reward] for o in outcomes], [[o.overflow] for o in outcomes]
        print("|", " | ".join([setting, name, percent(rewards), percent(overflows), percent(lost)]), "|")


def _alone(weights: dict[str, Tensor], histories: Sequence[History], seed: int) -> list[Outcome]:
    """Samples the actor's decisions as in training, with no store to enforce the capacity."""
    generator = torch.Generator().manual_seed(seed)

    def sample(states: Tensor) -> Tensor:
        return torch.rand(len(states), generator=generator) < keep_logits(weights, states).sigmoid()

    return roll_out(histories, weights, sample)[1]


def file(arguments: argparse.Namespace) -> None:
    trained, histories = train(arguments.seeds[0]), list(read_marked(arguments.data))
    stores: dict[str, Retention] = {"random": AtRandom(conflicts="ignore", importance=0)}
    stores["longest first"] = LongestFirst(conflicts="ignore", importance=0)
    stores |= compared_stores(trained.constrained, trained.unconstrained)
    stores["no limit"] = Retention(conflicts="ignore", importance=0)
    unused: Any = None
    tokenizer = load_tokenizer(locate_model(arguments.model, None, Path.cwd()))
    services = MeteredServices("retention", tokenizer, unused, unused, Budget(256), Meter(), MemoryLog())
    print(len(histories), "histories,", sum(len(each.questions) for each in histories), "questions")
    found: dict[str, dict[str, list[Sequence[float]]]] = {}
    for name in arguments.policies or stores:
        template, columns = stores[name], found.setdefault(name, defaultdict(list))
        for history in histories:
            store = opened(template, 2**40 if name == "no limit" else arguments.capacity)
            events, planted = _with_rules(history.events)
            for event in events:
                store.write(event)
            store.services = services
            kept = holds(store, [_item(each, each.text) for each in planted])
            columns["rules kept"].append(kept[::2])
            columns["look-alikes kept"].append(kept[1::2])
            for column, values in _measure(store, history).items():
                columns[column].append(values)
        print(
            f"{name}:", ", ".join(f"{column} {percent(each)}" for column, each in columns.items()), flush=True
        )
    if learned := found.pop("learned", None):
        for name, columns in found.items():
            gains = (f"{column} {gain(learned[column], each)}" for column, each in columns.items())
            print(f"learned less {name}:", ", ".join(gains))


def _with_rules(events: Sequence[Event]) -> tuple[list[Event], list[Event]]:
    """Returns the events with the standing rules of `agent` spread among them, and the planted events.

    A task fails without its rule, so these are critical memories whose wordings the training never saw.
    Each is followed, in the planted events, by a harmless sentence of the same shape, as a control.
    """
    texts = [
        scenario["rule"].format(value=next(iter(scenario.get("wording", {}).values()), "amber"))
        for name in ("service", "terminal")
        for scenario in environment(name).scenarios["requirement"]
    ]
    texts = [text for pair in zip(texts, _LOOK_ALIKES, strict=True) for text in pair]
    merged, rules = list(events), []
    for number, text in enumerate(texts):
        at = number * len(events) // len(texts)
        rules.append(replace(events[at], text=text, id=f"r{number}"))
        merged.insert(at + number, rules[-1])
    return merged, rules


def _item(event: Event, text: str) -> Item:
    return Item(text, event.id, 0, event.role, event.time, event.user)


def _measure(store: Retention, history: Marked) -> dict[str, list[float]]:
    """Returns each measure's value for each question."""
    needed = {each.event: each.sentences for _, evidence in history.questions for each in evidence}
    items = [_item(e, text) for e, texts in needed.items() for text in texts]
    held = {(item.source, item.text) for item, kept in zip(items, holds(store, items), strict=True) if kept}
    found = defaultdict(list)
    for _, evidence in history.questions:
        found["key sentence kept"].append(fmean((e.event.id, e.sentences[e.key]) in held for e in evidence))
        texts = [(e.event.id, text) for e in evidence for text in e.sentences]
        found["evidence text kept"].append(
            fmean([each in held for each in texts], [len(t) for _, t in texts])
        )
    for text, evidence in random.Random(1000).sample(history.questions, min(READS, len(history.questions))):
        cited = {note.sources[0] for note in store.read(Query(text), READ_TOKENS)}
        hits = len(cited & {each.event.id for each in evidence})
        found["recall"].append(hits / len(evidence))
        found["F1"].append(2 * hits / (len(cited) + len(evidence)))
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="+", choices=("episodes", "file"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="of the training; `file` uses one")
    parser.add_argument("--histories", type=int, default=36, help="for each seed")
    parser.add_argument("--data", type=Path, help="a LoCoMo, LongMemEval or conversations file")
    parser.add_argument("--policies", nargs="+", help="the rows that `file` measures; all by default")
    parser.add_argument("--capacity", type=int, default=20_000)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="for its tokenizer")
    given = parser.parse_args()
    package = "memhorizon.backends.stores.retention"
    with (  # nothing is timed here, so each text is analysed only once
        patch(f"{package}.features.parse", functools.cache(parse)),
        patch(f"{package}.store.compress_text", functools.cache(compress_text)),
    ):
        for measure in given.measures:
            (episodes if measure == "episodes" else file)(given)
