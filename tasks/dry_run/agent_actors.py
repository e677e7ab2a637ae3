"""Makes the actor of a sampled `agent` task err as often as it did in earlier runs.

Each mistake adds a step, and a replayed reply would nearly always be one.
"""

import json
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple, get_args

import duckdb

from memhorizon.backends import warehouse
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Answer, Episode
from memhorizon.core.errors import InputError
from memhorizon.core.run.home import Home
from memhorizon.core.run.job import Job
from memhorizon.core.run.versions import digest
from memhorizon.tasks.benchmarks.agent.actions import parse_action
from memhorizon.tasks.benchmarks.agent.rollout import RETRY, TRACK, AgentShard, Rollout
from memhorizon.tasks.benchmarks.agent.task import Request, Task
from memhorizon.tasks.benchmarks.trials import play_trials

Outcome = Literal["right", "wrong call", "no call"]
ASSUMED_PERCENT_RIGHT = 80
_ASSUMED = Counter[Outcome]({"right": ASSUMED_PERCENT_RIGHT, "wrong call": 100 - ASSUMED_PERCENT_RIGHT})
_TASKS = f"""
    SELECT model, system, options IS NULL, trajectory
    FROM (SELECT s.*, r.started FROM stored.job_samples s JOIN runs r USING (run)
          WHERE trajectory IS NOT NULL AND steps > 0 AND track = '{TRACK}')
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

    def episodes(
        self, job: Job, tokenizer: Tokenizer, last_prompt: Callable[[], object]
    ) -> Iterator[Episode]:
        """Returns the job's episodes. Those of `agent` get a simulated actor.

        `last_prompt` gives what the reader was last asked in the history that is being played.
        """
        if not isinstance(shard := job.shard.loaded(), AgentShard):
            return shard.episodes(tokenizer)
        outcomes = self._of(job, shard)
        rollouts = (
            partial(Rollout, each, tokenizer, _Actor(each.task, outcomes, last_prompt).act)
            for each in shard.plays
        )
        return (play_trials(new_rollout, shard.work.trials) for new_rollout in rollouts)

    def _of(self, job: Job, shard: AgentShard) -> Outcomes:
        reader = job.info.model, shard.plays[0].task.free
        return self._outcomes.get((*reader, job.info.system)) or self._outcomes.get((*reader, None), {})


def earlier_tasks(home: Home, jobs: Iterable[Job]) -> list[EarlierTask]:
    """Returns the newest tasks of each reader and system, if these jobs need them and the home has any."""
    if not any(isinstance(job.shard, AgentShard) for job in jobs):
        return []
    try:
        with warehouse.reading(home) as db:
            return [EarlierTask(*row) for row in db.sql(_TASKS).fetchall()]
    except (InputError, duckdb.CatalogException, duckdb.BinderException):  # as after an upgrade
        return []


@dataclass(frozen=True)
class _Actor:
    """Equal prompts get equal answers, as from a model, since a run sends such requests once."""

    task: Task
    outcomes: Outcomes
    last_prompt: Callable[[], object]

    def act(self, replayed: Answer, request: Request, is_retry: bool) -> Answer:
        rng = random.Random(digest(self.last_prompt()))
        nearest = (is_retry, request is self.task.decisive), (is_retry, False), (False, False)
        counts = next(filter(None, (self.outcomes.get(Situation(*each)) for each in nearest)), _ASSUMED)
        (outcome,) = rng.choices(get_args(Outcome), [counts[each] for each in get_args(Outcome)])
        wrong = [action for action in request.candidates if not action.matches(request.action)]
        if outcome == "no call" or (outcome == "wrong call" and not wrong):
            text = "" if parse_action(replayed) else replayed.text
            return replace(replayed, text=text, call=None, other_calls=())
        action = request.action if outcome == "right" else rng.choice(wrong)
        return replace(replayed, text=action.format(), call=action.call, other_calls=())
