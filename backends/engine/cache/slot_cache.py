"""A KV cache that saves some tokens in a fixed number of slots when they leave the window.

The slots follow the sinks, and attention treats them as sinks. Whenever the window is full, its oldest block
competes with the slots' tokens. The winners keep their order, and their keys are rotated to the slots'
positions.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol, Self

import torch
from torch import Tensor

from memhorizon.backends.engine.cache.block_cache import BlockCache
from memhorizon.backends.engine.cache.kv_cache import select_kv
from memhorizon.backends.engine.model.rope import Rope
from memhorizon.core.context import SlotContents
from memhorizon.core.engine import Tokens
from memhorizon.core.errors import require
from memhorizon.core.meter import Unmetered


@dataclass(frozen=True)
class Block:
    """The tokens that are about to leave the window, followed by those that stay in it."""

    start: int  # the first one's position in the history
    tokens: list[int]
    keys: list[Tensor]  # for each layer, [kv heads, tokens, dim], after RoPE
    values: list[Tensor]
    losses: Tensor | None  # [tokens], if the policy needs them


class SlotPolicy(Protocol):
    """The part of `Eviction` that the cache calls."""

    @property
    def needs_losses(self) -> bool: ...

    def score(self, block: Block) -> Tensor: ...

    def fade(self, scores: Tensor, ages: Tensor) -> Tensor: ...


class SlotLog(list[tuple[int, SlotContents]], Unmetered):
    """The cache's length and its slots after each refill. The log is no part of the metered size."""


@dataclass(kw_only=True)
class SlotCache(BlockCache):
    """A KV cache whose slots hold the same tokens in every layer and head."""

    policy: SlotPolicy
    ropes: dict[int, Rope]  # by layer
    log: SlotLog = field(default_factory=SlotLog)
    # These three have an entry for each key after the true sinks.
    origins: tuple[int, ...] = ()  # positions in the history
    tokens: tuple[int, ...] = ()
    losses: tuple[float, ...] = ()
    slot_scores: Tensor | None = None
    last_hidden: Tensor | None = None  # [1, hidden], from which the next token's loss is read

    def fork(self) -> Self:
        fork = super().fork()
        fork.log = SlotLog(self.log)
        return fork

    def after_pass(self, tokens: Tokens, hidden: Tensor, logits: Callable[[Tensor], Tensor]) -> None:
        start = self.length - len(tokens)
        new_sinks = max(0, self.first_slot - start)
        self.origins += tuple(range(start + new_sinks, self.length))
        self.tokens += tuple(tokens[new_sinks:])
        if self.policy.needs_losses:
            self.losses += tuple(self._token_losses(tokens, hidden, logits)[new_sinks:])
        if self.is_full:
            self._refill_slots()

    def _token_losses(
        self, tokens: Tokens, hidden: Tensor, logits: Callable[[Tensor], Tensor]
    ) -> list[float]:
        before = hidden[:-1] if self.last_hidden is None else torch.cat([self.last_hidden, hidden[:-1]])
        self.last_hidden, unscored = hidden[-1:].clone(), len(tokens) - len(before)
        targets = torch.tensor(tokens[unscored:], dtype=torch.long, device=hidden.device)
        losses = torch.nn.functional.cross_entropy(logits(before), targets, reduction="none")
        return [*[0.0] * unscored, *losses.tolist()]

    def _refill_slots(self) -> None:
        """Drops the `block` lowest-ranked tokens among the slots and the window's oldest block."""
        candidates, first_slot = self.slots + self.block, self.first_slot
        scores = self._score_candidates(first_slot)
        priorities = self.policy.fade(scores, self.length - torch.tensor(self.origins[:candidates]))
        require(
            priorities.shape == (candidates,) and not priorities.isnan().any(),
            "an eviction policy must give one number for each token, and no NaN",
        )
        winners = priorities.argsort(stable=True)[self.block :].sort().values  # a tie goes to the newer
        keep = [*winners.tolist(), *range(candidates, len(self.tokens))]
        index = torch.cat([torch.arange(first_slot), first_slot + torch.tensor(keep)])
        self.positions = self.positions[index]
        slots, slot_positions = slice(first_slot, self.sinks), torch.arange(first_slot, self.sinks)
        offsets = slot_positions - self.positions[slots]
        self.positions[slots] = slot_positions
        for layer, (key, value) in self.layers.items():
            key, value = self.layers[layer] = select_kv(key, value, index.to(key.device))
            moved = key[:, :, slots].float()
            key[:, :, slots] = self.ropes[layer].rotation(offsets, like=moved)(moved).to(key)
        self.slot_scores = scores[winners]
        self.origins, self.tokens = (tuple(row[i] for i in keep) for row in (self.origins, self.tokens))
        self.losses = tuple(self.losses[i] for i in keep if self.losses)
        recent = self.length - self.origins[self.slots]
        contents = SlotContents(self.origins[: self.slots], self.tokens[: self.slots], recent)
        self.log.append((self.length, contents))

    def _score_candidates(self, first_slot: int) -> Tensor:
        """Returns the scores of the slots and the oldest block. The policy scores each token only once."""
        scored = 0 if self.slot_scores is None else self.slots
        keys = [key[0, :, first_slot + scored :] for key, _ in self.layers.values()]
        values = [value[0, :, first_slot + scored :] for _, value in self.layers.values()]
        losses = torch.tensor(self.losses[scored:]) if self.losses else None
        block = Block(self.origins[scored], list(self.tokens[scored:]), keys, values, losses)
        scores = torch.as_tensor(self.policy.score(block)).float().cpu()
        require(
            scores.shape[:1] == (len(block.tokens),), "an eviction policy must score each token of the block"
        )
        scores = scores[: self.slots + self.block - scored]
        return scores if self.slot_scores is None else torch.cat([self.slot_scores, scores])
