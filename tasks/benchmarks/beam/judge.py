"""BEAM's judging: a mark for each item of a rubric, or Kendall's tau for the order of events."""

import ast
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple, Self

from memhorizon.tasks.benchmarks.official.checkout import Checkout, Script, as_template, entry, fields
from memhorizon.tasks.datasets.beam import ABILITIES, EVENT_ORDERING
from memhorizon.tasks.scoring.official.scoring import AskJudge, Chat, NoVerdict

_PROMPT = "unified_llm_judge_base_prompt"
_ITEM, _REPLY, _QUESTION = "<rubric_item>", "<llm_response>", "<question>"
_VALUE = r"""\s*:\s*["']?(\d+(?:\.\d+)?)"""
_QUOTED_MARK, _MARK = re.compile(rf'(?<!\\)"score"{_VALUE}'), re.compile(rf"\bscore'?{_VALUE}")


class Score(NamedTuple):
    value: float
    judge_reply: str


@dataclass(frozen=True)
class RubricRule:
    """How the checkout marks one ability's rubrics. Versions of it differ in both."""

    slots: tuple[str, ...]  # those of the prompt that are filled, in this order
    whole_marks: bool  # whether a mark of 0.5 counts as 0

    @classmethod
    def read(cls, script: Script, ability: str) -> Self:
        function, slots = f"evaluate_{ability}", list[str]()
        node = next(iter(script.values(function, "prompt")), None)
        while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.args:
            slots.insert(0, as_template(node.args[0]))
            node = node.func.value
        if {*slots} - {_QUESTION} != {_ITEM, _REPLY} or not node or ast.unparse(node) != _PROMPT:
            raise script.lacks(function, f"a prompt that is {_PROMPT} with {_ITEM} and {_REPLY} filled")
        casts = {ast.unparse(n.func) for n in script.values(function, "score") if isinstance(n, ast.Call)}
        if casts not in ({"int"}, {"float"}):
            raise script.lacks(function, "a score that adds up each mark as an int or a float")
        return cls(tuple(slots), casts == {"int"})


@dataclass(frozen=True)
class BeamJudge:
    prompt: str
    rules: tuple[tuple[str, RubricRule], ...]  # by ability
    same_event_system: str
    same_event: str  # takes a rubric's event and a line of the reply

    @classmethod
    def read(cls, checkout: Checkout) -> Self:
        script = checkout.script("src/evaluation/compute_metrics.py")
        system, user = (
            as_template(entry(next(iter(script.values("llm_equivalence", name)), None), "content"))
            for name in ("system_msg", "user_msg")
        )
        if fields(system) != [] or fields(user) != ["", ""]:
            raise script.lacks("llm_equivalence", "a system_msg, and a user_msg with 2 slots")
        rules = tuple((name, RubricRule.read(script, name)) for name in ABILITIES if name != EVENT_ORDERING)
        return cls(checkout.script("src/prompts.py").literal(_PROMPT), rules, system, user)

    def rubric_chats(self, ability: str, question: str, rubric: Sequence[str], reply: str) -> list[Chat]:
        chats = []
        for item in rubric:
            prompt, values = self.prompt, {_ITEM: item, _REPLY: reply, _QUESTION: question}
            for slot in dict(self.rules)[ability].slots:
                prompt = prompt.replace(slot, values[slot])
            chats.append([{"role": "user", "content": prompt}])
        return chats

    def rubric_score(self, ability: str, verdicts: Sequence[str | NoVerdict]) -> Score | NoVerdict:
        """Returns the mean of the marks in the judge's replies to `rubric_chats`."""
        marks = []
        for verdict in verdicts:
            if isinstance(verdict, NoVerdict):
                return verdict
            if (mark := _read_mark(verdict)) is None or mark > 1:
                return NoVerdict("unscored", f"the judge gave no score from 0 to 1: {verdict[:200]}")
            marks.append(math.floor(mark) if dict(self.rules)[ability].whole_marks else mark)
        return Score(fmean(marks), "\n".join(map(str, verdicts)))

    def order_score(self, events: Sequence[str], reply: str, ask: AskJudge) -> Score | NoVerdict:
        """Matches each line of the reply to the first free event that the judge calls the same."""
        free, listed = list(events), []
        for line in reply.split("\n"):
            for event in free:
                system, user = self.same_event_system, self.same_event.format(event, line)
                chat = [{"role": "system", "content": system}, {"role": "user", "content": user}]
                (verdict,) = ask([chat], None)
                if isinstance(verdict, NoVerdict):
                    return verdict
                if "yes" in verdict.lower():
                    free.remove(event)
                    listed.append(event)
                    break
            else:
                listed.append(line)
        if math.isnan(tau := kendall_tau(events, listed)):
            return NoVerdict("unscored", "one event alone has no order")
        return Score((tau + 1) / 2, json.dumps(listed, ensure_ascii=False))


def _read_mark(verdict: str) -> float | None:
    """Reads the field `score`. The judge's reason may speak of a score too, so a JSON key comes first."""
    found = _QUOTED_MARK.search(verdict) or _MARK.search(verdict)
    return float(found[1]) if found else None


def kendall_tau(first: Sequence[str], second: Sequence[str]) -> float:
    """Returns tau-b over the items of both lists. Those that a list lacks tie for its last place."""
    from scipy.stats import kendalltau  # slow to import

    items = list(dict.fromkeys([*first, *second]))
    if len(items) < 2:
        return math.nan
    places = ({item: place for place, item in enumerate(each)} for each in (first, second))
    ours, theirs = ([own.get(item, len(items)) for item in items] for own in places)
    return float(kendalltau(ours, theirs).statistic)
