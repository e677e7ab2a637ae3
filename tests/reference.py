"""Slow answers for the engine's tests, which share no code with it."""

import collections
import copy
import re

import torch
from transformers import AttentionInterface


def _attend(module, query, key, value, _mask, *, scaling, loop, sliding_window=None, **_):
    """One query against a list of unrotated keys, all rotated afresh at their places in the list."""
    keys, values = loop["cache"].setdefault(module.layer_idx, ([], []))
    keys.append(key)
    values.append(value)
    if len(keys) > loop["window"]:
        del keys[loop["sinks"]], values[loop["sinks"]]
    places = loop.get("places") or {index: index for index in range(len(keys))}
    key, value = (torch.cat([kept[index] for index in places], dim=2) for kept in (keys, values))
    cos, sin = (part[0] for part in loop["rotary"](key, torch.tensor([[*places.values()]])))

    def rotate(x, cos, sin):
        half = cos.shape[-1] // 2
        a, b, rest = x[..., :half], x[..., half : 2 * half], x[..., 2 * half :]
        cos, sin = cos[:, :half], sin[:, :half]
        return torch.cat([a * cos - b * sin, b * cos + a * sin, rest], dim=-1)

    query, key = rotate(query, cos[-1:], sin[-1:]), rotate(key, cos, sin)
    first = sum(place <= max(places.values()) - (sliding_window or 10**9) for place in places.values())
    groups = query.shape[1] // key.shape[1]
    key, value = (x[:, :, first:].repeat_interleave(groups, dim=1) for x in (key, value))
    return ((query @ key.transpose(2, 3) * scaling).softmax(-1) @ value).transpose(1, 2), None


AttentionInterface.register("test_loop", _attend)


class _NoRotation(torch.nn.Module):
    def __init__(self, rotary):
        super().__init__()
        self.rotary = rotary

    def forward(self, x, position_ids):
        cos, sin = self.rotary(x, position_ids)
        return torch.ones_like(cos), torch.zeros_like(sin)


def loop_losses(model, ids, window, sinks):
    return torch.nn.functional.cross_entropy(
        loop_logits(model, ids[:-1], window, sinks), torch.tensor(ids)[1:], reduction="none"
    )


@torch.no_grad()
def loop_logits(model, ids, window, sinks, free=(), places=None):
    """StreamingLLM as published: one token a step, evicting the oldest key that is not a sink.

    The window grows by one at each of the `free` places. Or `places` says, for each step, which tokens are
    in view and at which positions.
    """
    model = copy.deepcopy(model)
    model.config._attn_implementation = "test_loop"
    loop = {"cache": {}, "window": window, "sinks": sinks, "rotary": model.base_model.rotary_emb}
    model.base_model.rotary_emb = _NoRotation(loop["rotary"])
    logits = []
    for place, token in enumerate(ids):
        loop["window"] += place in free
        loop["places"] = places and places[place]
        logits.append(model(torch.tensor([[token]]), use_cache=False, loop=loop).logits[0, 0])
    return torch.stack(logits)


@torch.no_grad()
def stock_losses(model, ids):
    logits = model(torch.tensor([ids])).logits[0, :-1]
    return torch.nn.functional.cross_entropy(logits, torch.tensor(ids)[1:], reduction="none")


def recomputed_losses(model, ids, window):
    return torch.stack(
        [stock_losses(model, ids[max(0, end - window) : end + 1])[-1] for end in range(1, len(ids))]
    )


_RECURRENT = re.compile(r"Mixer|MambaLayer|DeltaNet|DeltaAttention|ShortConv")


@torch.no_grad()
def replayed_logits(model, ids, window, sinks, free=(), positions=None):
    """The same for any family, with the model's own RoPE, masks and eager attention.

    Each step is a stock pass over the tokens in view, at the positions 0, 1 and so on. Each attention layer
    is given the inputs that it had when those tokens were new, and each recurrent layer all that it has had.
    Once tokens have been evicted, those in view may be given other `positions`.
    """
    model, view, inputs = copy.deepcopy(model), [], collections.defaultdict(list)
    model.set_attn_implementation("eager")

    def replay(module, args, kwargs):
        seen = inputs[module]
        seen.append((args[0] if args else kwargs["hidden_states"])[:, -1])
        rows = seen if _RECURRENT.search(type(module).__name__) else [seen[place] for place in view]
        rows = torch.stack(rows, dim=1)
        return ((rows, *args[1:]), kwargs) if args else (args, kwargs | {"hidden_states": rows})

    def cut(_module, _args, output):
        return output[:, -len(view) :]

    for module in model.modules():
        if _RECURRENT.search(name := type(module).__name__):
            module.register_forward_hook(cut)
        if _RECURRENT.search(name) or name.endswith(("Attention", "MLA")):
            module.register_forward_pre_hook(replay, with_kwargs=True)
    logits = []
    for place in range(len(ids)):
        window += place in free
        view.append(place)
        tokens_were_evicted = len(view) > window
        if tokens_were_evicted:
            del view[sinks]
        tokens = torch.tensor([[ids[each] for each in view]])
        # Without a mask, transformers would take a gap in the positions for the start of another sequence.
        options = {"attention_mask": torch.ones_like(tokens)}
        if positions and tokens_were_evicted:
            options["position_ids"] = torch.tensor([positions])
        logits.append(model(tokens, use_cache=False, **options).logits[0, -1])
    return torch.stack(logits)


def replayed_losses(model, ids, window, sinks, positions=None):
    logits = replayed_logits(model, ids[:-1], window, sinks, positions=positions)
    return torch.nn.functional.cross_entropy(logits, torch.tensor(ids)[1:], reduction="none")
