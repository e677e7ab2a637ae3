"""Draws a stratified sample of a file's questions."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping


class NoQuestionsLeftError(Exception):
    """Earlier rounds have asked all of a file's questions."""


def stratified_sample(kinds: Mapping[str, str], limit: int | None, seed: int, skip: int = 0) -> set[str]:
    """Returns the ids of `limit` questions: one of each type, then in proportion to the types' sizes.

    The draw does not depend on the file's order, and a larger limit only adds to it. The first `skip`
    are passed over.
    """
    if skip and skip >= len(kinds):
        raise NoQuestionsLeftError
    by_kind: dict[str, list[tuple[bytes, str]]] = defaultdict(list)
    for name, kind in kinds.items():
        by_kind[kind].append((hashlib.sha256(f"{seed}/{name}".encode()).digest(), name))
    order = sorted(
        (rank > 0, (rank + 0.5) / len(drawn), key, name)
        for drawn in by_kind.values()
        for rank, (key, name) in enumerate(sorted(drawn))
    )
    return {name for *_, name in order[skip:][:limit]}
