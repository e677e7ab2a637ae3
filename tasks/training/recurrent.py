"""Trains the gates of `recurrent` to predict whether a token will be needed again, given its age.

All tokens share one forget gate. A fact's words say little about how long it is needed, so a gate for each
token learns noise: words that it never forgets fill the slots, and recall falls as the stream grows.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import fmean

import torch
from torch import Tensor

from memhorizon.backends.contexts import gates
from memhorizon.backends.engine.probe_tree import common_prefix_length
from memhorizon.backends.models.local import LocalReader
from memhorizon.backends.models.tokenizer import StreamTokenizer
from memhorizon.core.engine import Probe, Tokens
from memhorizon.core.episode import Event
from memhorizon.core.text.transcript import Transcript
from memhorizon.tasks.training.dialogue import Style, turns
from memhorizon.tasks.training.material import Material, load_pools, load_prose
from memhorizon.tasks.training.output import RecipeOutput

_STREAMS, _HELD_OUT_STREAMS, _STREAM_TOKENS = 108, 18, 256
_STYLES: tuple[Style, ...] = ("friends", "assistant", "texting")  # of every third stream
_LEAST_ASKED = 0.2  # a chat's sentence counts as a fact if questions need it this often
_GENERATED_TOKENS, _SAMPLES_PER_OPENING = 96, 2
_FACT_SHARE = 0.3  # of lines
_MAX_AGE = 4 * gates.AGE_UNIT  # the greatest age at which anything is needed
_EPOCHS, _BATCH, _DROPOUT = 30, 8, 0.3


def train(reader: LocalReader, seed: int) -> RecipeOutput:
    generator = torch.Generator().manual_seed(seed)
    texts = (_generate_prose(reader, generator), load_prose())
    training = Material(f"recurrent/{seed}", held_out=False)
    features, all_lifetimes = _encode_streams(reader, training, texts, _STREAMS)
    weights = gates.init_weights(features.shape[-1], generator)
    by_token = torch.tensor([[1.0], [0.0]])  # the input gate reads the token, and the forget gate is a bias
    weights["gates"] *= by_token
    fact_lifetimes = all_lifetimes[all_lifetimes > 0].sort().values
    optimizer = torch.optim.AdamW(map(Tensor.requires_grad_, weights.values()), lr=2e-3, weight_decay=0.1)
    losses = []
    for _ in range(_EPOCHS):
        steps = []
        for batch in torch.randperm(_STREAMS, generator=generator).split(_BATCH):
            inputs, lifetimes = features[batch], all_lifetimes[batch]
            keep = torch.rand(inputs.shape, generator=generator) > _DROPOUT
            ages = torch.rand(lifetimes.shape, generator=generator) * _MAX_AGE
            masked = weights | {"gates": weights["gates"] * by_token}
            log_prob = gates.strength(gates.log_gates(masked, inputs * keep / (1 - _DROPOUT)), ages)
            # The target is the share of all facts that outlive this age, not this one's random lifetime.
            surviving = 1 - torch.searchsorted(fact_lifetimes, ages) / len(fact_lifetimes)
            loss = torch.nn.functional.binary_cross_entropy(log_prob.exp(), (lifetimes > 0) * surviving)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            steps.append(loss.item())
        losses.append(fmean(steps))
    tensors = {name: weight.detach() for name, weight in weights.items()}
    held_out = Material(f"recurrent/{seed}", held_out=True)
    metrics = _evaluate(tensors, *_encode_streams(reader, held_out, texts, _HELD_OUT_STREAMS))
    return RecipeOutput(tensors, losses, metrics)


def _evaluate(weights: dict[str, Tensor], features: Tensor, lifetimes: Tensor) -> dict[str, float]:
    """Returns the input gate's precision at k, where k is the number of tokens that belong to facts."""
    log_gates, needed = gates.log_gates(weights, features).flatten(0, 1), lifetimes.flatten() > 0
    best = log_gates[:, 0].topk(int(needed.sum())).indices
    return {
        "slot_precision": float(needed[best].float().mean()),
        "random_slot_precision": float(needed.float().mean()),
        "forget_gate": float(log_gates[needed, 1].exp().mean()),
    }


@dataclass(eq=False)
class _TopKSampler:
    generator: torch.Generator
    end: int | None  # the EOS token
    tokens: list[int] = field(default_factory=list)

    def step(self, logits: Tensor) -> Tokens:
        best = logits.cpu().topk(min(40, len(logits)))
        token = int(best.indices[torch.multinomial(best.values.softmax(0), 1, generator=self.generator)])
        if token == self.end or len(self.tokens) == _GENERATED_TOKENS:
            return ()
        self.tokens.append(token)
        return (token,)


def _generate_prose(reader: LocalReader, generator: torch.Generator) -> list[str]:
    tokenizer = reader.tokenizer
    openings = [opening for opening in load_pools()["openings"] for _ in range(_SAMPLES_PER_OPENING)]
    samples = [(opening, _TopKSampler(generator, tokenizer.end)) for opening in openings]
    probes = [
        Probe((*tokenizer.prefix, *tokenizer.encode(opening)), decoder=decoder, limit=_GENERATED_TOKENS + 1)
        for opening, decoder in samples
    ]
    reader.engine.score(reader.engine.start(), (), probes)
    return [" ".join((opening + tokenizer.decode(decoder.tokens)).split()) for opening, decoder in samples]


def _encode_streams(
    reader: LocalReader, material: Material, texts: Sequence[Sequence[str]], count: int
) -> tuple[Tensor, Tensor]:
    """Returns [streams, tokens, features], and [streams, tokens] ages up to which each token is needed."""
    inputs, lifetimes = [], []
    for index in range(count):
        turn, kind = divmod(index, 3)
        prose = material.prose(texts[turn % len(texts)])
        tokens, token_lifetimes = list(reader.tokenizer.prefix), [0.0] * len(reader.tokenizer.prefix)
        text = ((reader.tokenizer.encode(text), share) for text, share in _running_text(material, prose))
        if kind == 2:
            pieces = _dialogue(material, _STYLES[turn % len(_STYLES)], reader.tokenizer)
        else:
            pieces = _chat(material, prose, reader.tokenizer) if (2 * turn + kind) % 3 == 0 else text
        while len(tokens) < _STREAM_TOKENS:
            piece, share = next(pieces)
            tokens += piece
            token_lifetimes += [share * _MAX_AGE] * (len(tokens) - len(token_lifetimes))
        state = reader.engine.start()
        reader.engine.prefill(state, tokens[:_STREAM_TOKENS])
        inputs.append(gates.features([value[0] for _, value in state.layers.values()]))
        lifetimes.append(token_lifetimes[:_STREAM_TOKENS])
    return torch.stack(inputs), torch.tensor(lifetimes)


def _running_text(material: Material, prose: Iterator[str]) -> Iterator[tuple[str, float]]:
    """Yields pieces and their lifetimes. Prose is cut and broken at random, so layout gives no fact away."""
    rng, in_lines = material.rng, material.rng.random() < 0.7
    while True:
        words = next(prose).split()
        start = rng.randrange(len(words)) if rng.random() < 0.2 else 0
        text = " ".join(words[start : start + rng.randint(3, 40)])
        yield f"{text}\n" if in_lines else f" {text}", 0
        while rng.random() < _FACT_SHARE:
            fact = material.fact()
            yield f"{fact.text}\n" if in_lines else f" {fact.text}", fact.lifetime


def _chat(
    material: Material, prose: Iterator[str], tokenizer: StreamTokenizer
) -> Iterator[tuple[Tokens, float]]:
    """Yields a conversation's tokens as the model gets them in a run, in its chat template if it has one."""
    rng, transcript, time = material.rng, Transcript(), datetime(2001, 1, 1)
    while True:
        gap = timedelta(days=rng.randrange(900))
        time = time + gap if rng.random() < 0.3 else time
        fact = material.fact() if rng.random() < 2 * _FACT_SHARE else None
        said = fact.text if fact else material.remark()
        opening, words, closing = encode_message(
            transcript, Event("", role="user", time=time), [said], tokenizer
        )
        yield opening, 0
        yield [*words, *closing], fact.lifetime if fact else 0
        reply = next(prose) if rng.random() < 0.2 else material.remark()
        yield transcript.entry(Event(reply, role="assistant", time=time)).tokens(tokenizer), 0


def _dialogue(material: Material, style: Style, tokenizer: StreamTokenizer) -> Iterator[tuple[Tokens, float]]:
    """Yields a chat in which only some of a turn's sentences are facts."""
    rng, transcript = material.rng, Transcript()
    time = datetime(2001, 1, 1) + timedelta(minutes=rng.randrange(15_000_000))
    for turn in turns(material, style):
        texts = [sentence.text for sentence in turn.sentences]
        pieces = encode_message(transcript, Event("", role=turn.role, time=time), texts, tokenizer)
        lifetimes = [material.lifetime() if each.asked >= _LEAST_ASKED else 0 for each in turn.sentences]
        yield from zip(pieces, [0, *lifetimes, 0], strict=True)


def encode_message(
    transcript: Transcript, event: Event, sentences: Sequence[str], tokenizer: StreamTokenizer
) -> list[Tokens]:
    """Adds an event of these sentences, and returns the tokens of its opening, of each, and of its end."""
    # The same message with another ending shows which tokens come before that ending.
    cut = (replace(event, text=" ".join([*sentences[:count], "~"])) for count in range(len(sentences) + 1))
    prefixes = [copy.copy(transcript).entry(each).tokens(tokenizer) for each in cut]
    tokens = transcript.entry(replace(event, text=" ".join(sentences))).tokens(tokenizer)
    bounds = [0, *(common_prefix_length(prefix, tokens) for prefix in prefixes), len(tokens)]
    return [tokens[start:end] for start, end in pairwise(bounds)]
