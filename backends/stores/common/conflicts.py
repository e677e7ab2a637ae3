"""Finds the earlier statements that a new one outdates, by their meaning.

Sentence embeddings pick the few earlier statements on the same topic. An entailment model then reads each
pair. Its own verdict will not do, since it takes "likes tea" and "likes jazz" for a contradiction, so a
linear probe on its hidden states decides. benchmarks/conflicts/ fits and measures the probe.
"""

import functools
import heapq
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import regex

from memhorizon.backends.stores.common.ranking import Scores
from memhorizon.core.store import Services
from memhorizon.core.text.sentences import is_question
from memhorizon.core.text.words import split_words

TOPIC_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PAIR_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
MODELS = (TOPIC_MODEL, PAIR_MODEL)
PROBE_FILE = "conflict_probe.txt"
LAYERS = [9, 10, 11, 12]

_TOPIC_BITS = 256
_MAX_DISTANCE = 92  # bits in which two topics differ, which is a cosine of about 0.43
_NEAREST, _CANDIDATES = 50, 3
_MIN_WORDS = 2
_MAX_OUTDATED_CHARS = 160  # a longer sentence holds several facts, of which a change outdates only one
_JOINED = regex.compile(r";|\b(?:and|but|while|where|who|which|because)\b", regex.I)
_NAME = regex.compile(r"(?<=\w,? )(?!I\b)\p{Lu}\w+(?: \p{Lu}\w+)*")  # not at the start of a sentence


class Statement(NamedTuple):
    text: str
    topic: int  # the signs of its embedding, which take 32 bytes where the vector would take 1,536


def find_topics(texts: Sequence[str], role: str | None, services: Services) -> list[int | None]:
    """Returns each sentence's topic, or None if it can be in no conflict.

    That goes for a question, for the assistant's advice, and for a language that the models do not know.
    """
    stating = [
        text
        for text in (texts if role != "assistant" else ())
        if not is_question(text)
        and len(split_words(text)) >= _MIN_WORDS
        and services.can_embed(TOPIC_MODEL, text)
        and may_be_english(text)
    ]
    if not stating:
        return [None] * len(texts)
    # Names would outweigh the topic, and an update often changes one.
    vectors = services.embed(TOPIC_MODEL, [_NAME.sub("X", text) for text in stating])
    signs = np.packbits(vectors.numpy()[:, :_TOPIC_BITS] > 0, axis=1)
    topics = {text: int.from_bytes(row.tobytes()) for text, row in zip(stating, signs, strict=True)}
    return [topics.get(text) for text in texts]


def may_be_english(text: str) -> bool:
    """Returns False if the text has accents and no English stop word, or more of another language's.

    Names are left out, and one foreign stop word proves nothing, since "Ben", "son" and "war" are such words.
    """
    words = set(regex.findall(r"\b\p{Ll}+", text))
    ours, *others = _stop_words()
    english, foreign = len(words & ours), max(len((words & language) - ours) for language in others)
    has_accents = not all(map(str.isascii, words))
    return foreign <= max(1, english) and bool(english or not has_accents)


@functools.cache
def _stop_words() -> list[frozenset[str]]:
    """Returns those of English, and then of other languages in the Latin script."""
    from bm25s import stopwords

    names = "EN_PLUS GERMAN DUTCH FRENCH SPANISH PORTUGUESE ITALIAN SWEDISH NORWEGIAN TURKISH"
    return [frozenset(getattr(stopwords, f"STOPWORDS_{name}")) for name in names.split()]


def find_outdated(new: Statement, earlier: Iterable[tuple[int, Statement]], services: Services) -> list[int]:
    """Returns the numbers of the `earlier` statements, all by the same speaker, that `new` outdates."""
    short = ((number, old) for number, old in earlier if len(old.text) <= _MAX_OUTDATED_CHARS)
    distances = (((new.topic ^ old.topic).bit_count(), -number, old.text) for number, old in short)
    near = heapq.nsmallest(_NEAREST, (row for row in distances if row[0] <= _MAX_DISTANCE))
    near.sort(key=lambda row: not any(name in new.text for name in _NAME.findall(row[2])))
    words = split_words(new.text)  # a repetition changes nothing
    texts = {-number: text for _, number, text in near[:_CANDIDATES] if split_words(text) != words}
    if not texts:
        return []
    scores = conflict_scores([(text, new.text) for text in texts.values()], services)
    return [number for number, score in zip(texts, scores, strict=True) if score > 0]


def is_compound(text: str) -> bool:
    """Returns whether a sentence may hold several facts, of which a change outdates only one."""
    return bool(_JOINED.search(text))


def conflict_scores(pairs: Sequence[tuple[str, str]], services: Services) -> Scores:
    """Returns for each earlier and later statement a score, which is positive if they conflict."""
    probe = _probe()
    return np.asarray(pair_features(pairs, services) @ probe[1:] + probe[0])


def pair_features(pairs: Sequence[tuple[str, str]], services: Services) -> Scores:
    states = services.encode_pairs(PAIR_MODEL, [(new, old) for old, new in pairs])
    return states[:, LAYERS].flatten(1).numpy()


@functools.cache
def _probe() -> Scores:
    """Returns the bias, and then the weights."""
    return np.loadtxt(files(__package__).joinpath(PROBE_FILE).read_text(encoding="utf-8").splitlines())
