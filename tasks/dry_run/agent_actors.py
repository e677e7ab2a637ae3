"""Makes the actor of a sampled `agent` task err as often as it did in earlier runs.

Each mistake adds a step, and a replayed reply would nearly always be one.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import duckdb

from memhorizon.backends import warehouse
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Answer, Episode
from memhorizon.core.errors import InputError
from memhorizon.core.run.home import Home
from memhorizon.core.run.job import Job
from memhorizon.core.run.versions import digest
from memhorizon.tasks.benchmarks.agent.actions import parse_action
from memhorizon.tasks.benchmarks.agent.rollout import RETRY, AgentShard, Rollout
from memhorizon.tasks.benchmarks.agent.task import Request, Task

Outcome = Literal["right", "wrong call", "no call"]
ASSUMED_ACCURACY = 0.8
_ASSUMED: dict[Outcome, float] = {"right": ASSUMED_ACCURACY, "wrong call": 1 - ASSUMED_ACCURACY}
_GOLDEN_RATIO = 0.6180339887  # its multiples fill [0, 1) more evenly than random numbers do
_TASKS = """
    SELECT model, system, options IS NULL, trajectory
    FROM (SELECT s.*, r.started FROM stored.job_samples s JOIN runs r USING (run)
          WHERE trajectory IS NOT NULL AND steps > 0)
    QUALIFY row_number() OVER (
        PARTITION BY model, system, options IS NULL ORDER BY started DESC, hash(sample_id)) <= 200
"""


class Situation(NamedTuple):
    is_retry: bool
    is_decisive: bool


Outcomes = dict[Situation, Counter[Outcome]]


class EarlierTask(NamedTuple):
    model: str
    system: str
    is_free: bool  # the actor wrote its own calls
    trajectory: str


class EarlierActors:
    """The outcomes of a reader's steps: with the same system if it has run, or else with any."""

    def __init__(self, tasks: Iterable[EarlierTask] = ()) -> None:
        self._outcomes: dict[tuple[str, bool, str | None], Outcomes] = {}
        for task in tasks:
            steps = json.loads(task.trajectory)
            for system in (task.system, None):
                found = self._outcomes.setdefault((task.model, task.is_free, system), defaultdict(Counter))
                for step in steps:
                    situation = Situation(step["request"].startswith(RETRY), step["mark"] == "decisive")
                    missed: Outcome = "no call" if step["result"] is None else "wrong call"
                    found[situation]["right" if step["right"] else missed] += 1

    def must_assume(self, job: Job) -> bool:
        return isinstance(job.shard, AgentShard) and not self._of(job, job.shard)

    def episodes(self, job: Job, tokenizer: Tokenizer) -> Iterator[Episode]:
        """Returns the job's episodes. Those of `agent` get a simulated actor."""
        if not isinstance(shard := job.shard.loaded(), AgentShard):
            return shard.episodes(tokenizer)
        outcomes = self._of(job, shard)
        return (Rollout(each, tokenizer, _Actor(each.task, outcomes).act).run() for each in shard.plays)

    def _of(self, job: Job, shard: AgentShard) -> Outcomes:
        reader = job.info.model, shard.plays[0].task.free
        return self._outcomes.get((*reader, job.info.system)) or self._outcomes.get((*reader, None), {})


def earlier_tasks(home: Home) -> list[EarlierTask]:
    """Returns the newest tasks of each reader and system, or none if the home has no readable results."""
    try:
        with warehouse.reading(home) as db:
            return [EarlierTask(*row) for row in db.sql(_TASKS).fetchall()]
    except (InputError, duckdb.CatalogException, duckdb.BinderException):  # as after an upgrade
        return []


@dataclass
class _Actor:
    task: Task
    outcomes: Outcomes
    steps: int = 0

    def act(self, replayed: Answer, request: Request, is_retry: bool) -> Answer:
        outcome = self._draw(Situation(is_retry, request is self.task.decisive))
        wrong = [action for action in request.candidates if not action.matches(request.action)]
        if outcome == "no call" or (outcome == "wrong call" and not wrong):
            text = "" if parse_action(replayed) else replayed.text
            return replace(replayed, text=text, call=None, other_calls=())
        action = request.action if outcome == "right" else wrong[self.steps % len(wrong)]
        return replace(replayed, text=action.format(), call=action.call, other_calls=())

    def _draw(self, situation: Situation) -> Outcome:
        """Twins get the same draws, since they share their first requests."""
        self.steps += 1
        counts = self.outcomes.get(situation) or self.outcomes.get(Situation(False, False)) or _ASSUMED
        start = int(digest(self.task.cluster), 16) % 1000 / 1000
        point = (start + self.steps * _GOLDEN_RATIO) % 1 * sum(counts.values())
        for outcome, count in sorted(counts.items()):
            if (point := point - count) < 0:
                return outcome
        return "right"
