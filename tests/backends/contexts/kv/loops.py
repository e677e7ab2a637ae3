"""The KV-cache methods, one token and one head at a time. They share no code with the engine.

A loop is one layer's attention. It holds unrotated keys, and rotates them afresh for every query.
"""

import copy
from collections import defaultdict
from types import SimpleNamespace

import torch
from transformers import AttentionInterface

from tests.reference import _NoRotation

W, SINKS, SLOTS, BLOCK = 24, 2, 9, 3
RECENT = W - SINKS - SLOTS  # with the current token


def _attend(module, query, key, value, _mask, *, scaling, loops, asking, sliding_window=None, **_):
    loop = loops[module.layer_idx]
    loop.scale, loop.sliding_window = scaling, sliding_window or 10**9
    return loop.step(query[0, :, 0], key[0, :, 0], value[0, :, 0], asking)[None, None], None


AttentionInterface.register("test_kv_loop", _attend)


@torch.no_grad()
def log_probs(model, ids, make_loop, asked_at=10**9):
    """Returns [tokens, vocabulary]. From `asked_at` on, nothing is compressed and the window only slides."""
    model = copy.deepcopy(model)
    model.config._attn_implementation = "test_kv_loop"
    frequencies = model.base_model.rotary_emb.inv_freq
    model.base_model.rotary_emb = _NoRotation(model.base_model.rotary_emb)
    loops = defaultdict(lambda: make_loop(frequencies))
    rows = [
        model(torch.tensor([[token]]), use_cache=False, loops=loops, asking=step - asked_at).logits[0, 0]
        for step, token in enumerate(ids)
    ]
    return torch.stack(rows).log_softmax(-1)


class Loop:
    def __init__(self, frequencies):
        self.frequencies = frequencies
        self.queries, self.keys, self.values = [], [], []  # by step, each [heads, dim]

    def step(self, query, key, value, asking):
        if asking <= 0 and self.keys:
            self.compress()
        self.queries.append(query)
        self.keys.append(key)
        self.values.append(value)
        self.now, self.asking = len(self.keys) - 1, asking >= 0
        self.here = min(self.now, W - 1)  # the query's place in the cache
        self.kv_heads, self.group = len(key), len(query) // len(key)
        self.admit()
        return torch.stack([self.attend(head) for head in range(len(query))])

    def rotate(self, x, places):
        angles = torch.tensor(places)[..., None] * self.frequencies
        half = len(self.frequencies)
        turned = torch.complex(x[..., :half], x[..., half : 2 * half]) * torch.polar(torch.ones(()), angles)
        return torch.cat([turned.real, turned.imag, x[..., 2 * half :]], dim=-1)

    def rows(self, by_step, steps, head):
        return torch.stack([by_step[step][head] for step in steps])

    def weights(self, query, here, keys, places):
        scores = self.rotate(keys, places) @ self.rotate(query, here) * self.scale
        hidden = [not 0 <= here - place < self.sliding_window for place in places]
        return scores.masked_fill(torch.tensor(hidden), -torch.inf).softmax(0)

    def in_window(self, recent, size):
        """The recent steps that the query sees, and their places."""
        steps = recent[-size:]
        return steps, [self.here - (self.now - step) for step in steps]


class Evicting(Loop):
    """Each head has a list of the steps that it holds. `score(loop, head)` ranks them."""

    def __init__(self, frequencies, score):
        super().__init__(frequencies)
        self.score, self.held, self.received = score, defaultdict(list), defaultdict(float)

    def admit(self):
        for head in range(self.kv_heads):
            self.held[head].append(self.now)

    def compress(self):
        if len(self.held[0]) == W - 1:
            scores = [self.score(self, self.head(head)) for head in range(self.kv_heads)]
            for head, own in enumerate(scores):
                losers = sorted(range(SINKS, SINKS + SLOTS + BLOCK), key=lambda at: float(own[at]))[:BLOCK]
                self.held[head] = [step for at, step in enumerate(self.held[head]) if at not in losers]

    def head(self, head):
        steps = self.held[head]
        return SimpleNamespace(
            index=head,
            steps=steps,
            keys=self.rows(self.keys, steps, head),
            values=self.rows(self.values, steps, head),
            readers=range(head * self.group, (head + 1) * self.group),
        )

    def attend(self, reader):
        head = reader // self.group
        fixed = self.held[head][: SINKS + SLOTS]
        recent, places = self.in_window(self.held[head][SINKS + SLOTS :], RECENT)
        steps, places = fixed + recent, [*range(len(fixed)), *places]
        weights = self.weights(self.queries[-1][reader], self.here, self.rows(self.keys, steps, head), places)
        for step, weight in zip(steps, weights, strict=True):
            self.received[head, step] += weight
        return weights @ self.rows(self.values, steps, head)


PLACES = list(range(W - 1))


def h2o(loop, head):
    return [loop.received[head.index, step] for step in head.steps]


def tova(loop, _):
    heads = map(loop.head, range(loop.kv_heads))
    return sum(loop.weights(loop.queries[-1][r], W - 2, h.keys, PLACES) for h in heads for r in h.readers)


def snapkv(loop, head):
    """Four queries, and a kernel of three."""
    pairs = [(back, reader) for back in range(1, 5) for reader in head.readers]
    votes = sum(loop.weights(loop.queries[-back][r], W - 1 - back, head.keys, PLACES) for back, r in pairs)
    return [votes[max(0, at - 1) : at + 2].sum() for at in PLACES]


def knorm(_, head):
    return -head.keys.square().sum(-1).sqrt().half()


def keydiff(loop, head):
    keys = loop.rotate(head.keys, PLACES)
    return [-sum(torch.cosine_similarity(key, other, dim=0) for other in keys) for key in keys]


def expected_attention(loop, head, covariance=True):
    """Over six future positions."""
    keys, total = loop.rotate(head.keys, PLACES)[SINKS:], 0
    for reader in head.readers:
        past = loop.rows(loop.queries, range(SINKS, len(loop.queries)), reader)
        logits = sum(loop.rotate(past, W - 1 + ahead) for ahead in range(6)) / 6 @ keys.T * loop.scale
        total += (logits.mean(0) + covariance * logits.var(0, correction=0) / 2).softmax(0)
    return [0] * SINKS + list(total * head.values[SINKS:].norm(dim=-1))


def rounded(x, bits):
    """Min-max quantisation of one vector, with a float16 scale and zero point."""
    zero, scale = x.min().half().float(), ((x.max() - x.min()) / (2**bits - 1)).half().float()
    levels = zero + scale * torch.arange(2**bits)
    return levels[(x[:, None] - levels).abs().argmin(dim=1)]


class Quantizing(Loop):
    """KIVI with groups of four and a residual of five. Keys are rounded as rotated to their true places."""

    def __init__(self, frequencies, bits):
        super().__init__(frequencies)
        self.bits, self.done = bits, SINKS

    def admit(self):
        pass

    def compress(self):
        if len(self.keys) - self.done == 4 + 5:
            steps = list(range(self.done, self.done + 4))
            keys = torch.stack([self.rotate(self.keys[step], step) for step in steps])
            keys = torch.stack([rounded(channel, self.bits) for channel in keys.flatten(1).T]).T.view_as(keys)
            for step, key in zip(steps, keys, strict=True):
                runs = [rounded(run, self.bits) for run in self.values[step].reshape(-1, 4)]
                self.keys[step], self.values[step] = self.rotate(key, -step), torch.cat(runs).view_as(key)
            self.done += 4

    def attend(self, reader):
        head, sinks = reader // self.group, list(range(min(SINKS, self.now + 1)))
        recent, places = self.in_window(list(range(SINKS, self.now + 1)), W - SINKS)
        keys, values = (self.rows(part, sinks + recent, head) for part in (self.keys, self.values))
        return self.weights(self.queries[-1][reader], self.here, keys, sinks + places) @ values


class Offloading(Loop):
    """InfLLM with two representatives. From step `frozen` on, it keeps the blocks that it has."""

    def __init__(self, frequencies, frozen=10**9):
        super().__init__(frequencies)
        self.frozen, self.blocks, self.local, self.received = frozen, [], [], defaultdict(float)

    def compress(self):
        if len(self.local) == RECENT - 1 + (0 if self.blocks else SLOTS):
            while len(self.local) >= RECENT - 1:
                self.blocks.append(self.local[:BLOCK])
                del self.local[:BLOCK]

    def admit(self):
        if self.now >= SINKS:
            self.local.append(self.now)
        if self.now <= self.frozen:
            best = sorted(self.blocks, key=self.relevance)[-SLOTS // BLOCK :]
            self.fetched = sorted(step for block in best for step in block)

    def relevance(self, block):
        total = 0
        for reader, query in enumerate(self.queries[-1]):
            head = reader // self.group
            best = sorted(block, key=lambda step: -self.received[head, step])[:2]
            total += self.rows(self.keys, best, head).mean(0) @ self.rotate(query, RECENT)
        return float(total)

    def attend(self, reader):
        head, sinks = reader // self.group, list(range(min(SINKS, self.now + 1)))
        slots, local = (self.fetched, self.local) if self.blocks else (self.local[:SLOTS], self.local[SLOTS:])
        slot_places = [SINKS + SLOTS - 1] * SLOTS if self.blocks else slots
        recent, places = self.in_window(local, RECENT)
        steps = sinks + slots + recent
        keys = self.rows(self.keys, steps, head)
        weights = self.weights(self.queries[-1][reader], self.here, keys, sinks + slot_places + places)
        for step, weight in zip(steps, weights, strict=True):
            self.received[head, step] += 0 if step in self.fetched else weight
        return weights @ self.rows(self.values, steps, head)
