"""Drafts tokens for speculative decoding from the prompt itself."""

from memhorizon.backends.engine.probe_tree import common_prefix_length
from memhorizon.core.engine import Tokens

_MAX_NGRAM = 8


def draft_tokens(tokens: Tokens, limit: int) -> list[int]:
    """Prompt lookup: returns what followed the longest earlier match of the last n-gram, up to 3n tokens.

    A model that keeps notes copies much of its prompt, and a few drafted tokens add little to a pass.
    """
    matches = [
        (common_prefix_length(reversed(tokens[max(0, end - _MAX_NGRAM) : end]), reversed(tokens)), end)
        for end in range(1, len(tokens))
        if tokens[end - 1] == tokens[-1]
    ]
    length, end = max(matches, default=(0, 0))
    following = tokens[end:]
    # A match that runs into the end is a loop, which goes on.
    return [following[index % len(following)] for index in range(min(limit, 3 * length))]
