"""Retention as a constrained Markov decision process.

At each checkpoint the policy keeps or drops every memory, and nothing else enforces the capacity. The reward
is the share of the needed memories so far that are held. The costs are the bytes over capacity, as a share of
it, and the share of critical memories that are lost. Each memory is a trajectory of its own, credited with
the difference that it makes to all three, since one return for hundreds of actions is mostly noise.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from memhorizon.backends.stores.retention import policies
from memhorizon.backends.stores.retention.features import features
from memhorizon.tasks.training.retention.histories import CHECKPOINTS, INTERVAL, History
from memhorizon.tasks.training.retention.ppo import Rollout

_SCALE = 20  # about the memories in a store, so that one memory's return is near 1


@dataclass
class Outcome:
    """What a policy achieved on one history. The reward and the overflow are means over its checkpoints."""

    reward: float = 0
    overflow: float = 0
    lost: int = 0  # of the critical memories
    critical: int = 0


def mean_outcome(outcomes: Sequence[Outcome]) -> tuple[float, float, float]:
    """Returns the reward, the overflow, and the share of all critical memories that were lost."""
    reward, overflow = np.mean([(each.reward, each.overflow) for each in outcomes], axis=0).tolist()
    return reward, overflow, sum(each.lost for each in outcomes) / max(1, sum(o.critical for o in outcomes))


def roll_out(
    histories: Sequence[History], supervised: Mapping[str, Tensor], act: Callable[[Tensor], Tensor]
) -> tuple[Rollout, list[Outcome]]:
    """Plays the histories. `act` maps states to whether each memory is kept."""
    states, actions, signals, outcomes = [], [], [], []
    following: list[int] = []
    for history in histories:
        memories = history.memories
        born, sizes, needed, critical = np.array(
            [(each.item.event_number, each.item.size, each.needed, each.critical) for each in memories]
        ).T
        outcome = Outcome(critical=int(critical.sum()))
        last_steps: dict[int, int] = {}  # of the memories that are held
        for events in CHECKPOINTS:
            held = [*last_steps, *np.flatnonzero((events - INTERVAL < born) & (born <= events)).tolist()]
            rows = features([memories[i].item for i in held], events, "", [memories[i].parsed for i in held])
            room = history.room(events)
            state = policies.observe(rows, policies.predict(rows, supervised), sizes[held], room)
            kept = act(state).numpy()
            shares = kept * sizes[held] / room
            overflow = max(0.0, int(sizes[held][kept].sum()) / room - 1)
            rewards = kept * needed[held] / max(1, needed[born <= events].sum())
            losses = ~kept * critical[held]
            per_checkpoint = np.column_stack([rewards, np.minimum(shares, overflow)]) / len(CHECKPOINTS)
            signals.append(np.column_stack([_SCALE * per_checkpoint, losses]))
            states.append(state)
            actions.append(kept)
            for step, last in enumerate(last_steps.values(), len(following)):
                following[last] = step
            last_steps = {i: len(following) + place for place, i in enumerate(held) if kept[place]}
            following += [-1] * len(held)
            outcome.reward += float(rewards.sum()) / len(CHECKPOINTS)
            outcome.overflow += overflow / len(CHECKPOINTS)
            outcome.lost += int(losses.sum())
        outcomes.append(outcome)
    taken, received = (torch.from_numpy(np.concatenate(each)).float() for each in (actions, signals))
    return Rollout(
        torch.cat(states), taken, received, torch.tensor(following), mean_outcome(outcomes)
    ), outcomes
