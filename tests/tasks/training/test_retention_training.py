import pytest
import torch

from memhorizon import Event
from memhorizon.backends.stores.retention.features import FEATURES, parse
from memhorizon.backends.stores.retention.rules import Item
from memhorizon.backends.stores.retention.store import Retention
from memhorizon.tasks.training.material import Material
from memhorizon.tasks.training.retention import ppo
from memhorizon.tasks.training.retention.environment import mean_outcome, roll_out
from memhorizon.tasks.training.retention.evaluation import opened, play
from memhorizon.tasks.training.retention.histories import EVENTS, History, Memory, draw_histories
from memhorizon.tasks.training.retention.recipe import LIMITS
from tests.scripted import trained, weights

UNTRAINED = ppo.init_mlp(len(FEATURES), 2, (), torch.Generator().manual_seed(1000))


def uniform_history(rooms):
    """Each event is one memory of 100 bytes. The 5th and 75th are needed, and the 6th and 80th critical."""
    items = [Item("x" * 90, f"{number:02}", number) for number in range(1, EVENTS + 1)]
    memories = [Memory(i, parse(i.text, None), n in (5, 75), n in (6, 80)) for n, i in enumerate(items, 1)]
    return History([Event(item.text, item.source) for item in items], memories, rooms)


def newest_twenty(states):
    return torch.arange(len(states)) >= len(states) - 20


def test_the_reward_and_costs_of_an_episode_equal_those_worked_out_by_hand():
    rollout, _ = roll_out([uniform_history({0: 2000, 60: 1600})], UNTRAINED, newest_twenty)
    # Of 8 checkpoints, 2 hold the only needed memory and the last one of two. At 2 it is a quarter over.
    assert rollout.outcome == pytest.approx((2.5 / 8, 2 * 0.25 / 8, 0.5))
    steps = [4]  # the 5th event's
    while rollout.following[steps[-1]] >= 0:
        steps.append(int(rollout.following[steps[-1]]))
    assert steps == [4, 14, 34] and rollout.actions[steps].tolist() == [1, 1, 0]
    assert (rollout.signals[steps, 0] > 0).tolist() == [True, True, False]
    assert rollout.signals[:, 2].nonzero().flatten().tolist() == [35]
    assert int((rollout.signals[:, 1] > 0).sum()) == 2 * 20


def test_the_store_is_scored_as_the_environment_is():
    outcome = play(Retention("recency", conflicts="ignore"), uniform_history({0: 3050, 20: 2050}))
    assert mean_outcome([outcome]) == pytest.approx((2.5 / 8, 0, 0.5))


def test_the_actor_cannot_see_the_labels():
    history = uniform_history({0: 2000})
    unlabelled = [Memory(each.item, each.parsed, False, False) for each in history.memories]
    first, second = (
        roll_out([each], UNTRAINED, newest_twenty)[0].states
        for each in (history, History(history.events, unlabelled, history.rooms))
    )
    assert torch.equal(first, second)


def test_a_history_has_the_sentences_that_the_store_makes_of_it():
    for history in draw_histories(Material("1000", held_out=False), 6):
        store = opened(Retention(conflicts="ignore"), 10**6)
        for event in history.events:
            store.write(event)
        assert store.contents() == [memory.item.record.note() for memory in history.memories]


def test_the_learned_policy_beats_the_heuristics_on_held_out_histories():
    metrics = trained("retention").metrics
    margin = 3 * metrics["reward_learned_standard_error"]
    assert metrics["reward_learned"] > max(metrics["reward_recency"], metrics["reward_mixed"]) + margin
    assert metrics["free_gap_mean"] < 0.1 and metrics["constrained_gap_worst"] < 1


def test_the_constraints_hold_by_the_end_of_training_and_save_critical_memories():
    output = trained("retention")
    for name, limit in LIMITS.items():
        costs = [*output.curves[f"ppo_{name}"].values()]
        assert sum(costs[:10]) / 10 > 1.5 * limit.cost and sum(costs[-30:]) / 30 < limit.cost
    assert output.metrics["critical_lost_constrained"] < output.metrics["critical_lost_unconstrained"] / 2
    assert output.metrics["reward_constrained"] > output.metrics["reward_mixed"]


@pytest.mark.parametrize("policy", ["learned", "constrained"])
def test_it_keeps_what_a_speaker_tells_of_their_life_over_chatter_full_of_names(policy):
    store = Retention(policy, conflicts="ignore")
    store.learned = weights("retention")
    store = opened(store, 500)
    store.write(Event("Hiya Wen! Last winter I rented a barge in Leiden with my stepson.", "0", "Olu"))
    for number in range(1, 30):
        store.write(Event("Cheers Olu! Gosh, Olu, you are a star. Where to, Olu?", str(number), "Wen"))
    assert any("barge in Leiden" in note.text for note in store.contents())
