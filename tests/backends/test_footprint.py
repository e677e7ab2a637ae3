from collections import deque
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from memhorizon.backends.footprint import payload_bytes
from memhorizon.core.meter import Unmetered


@dataclass(slots=True)
class Slotted:
    text: str


def closure(text):
    return lambda: text


@pytest.mark.parametrize(
    ("item", "size"),
    [
        ("héllo", 6),
        (b"abc", 3),
        ({"ab": [1, 2.5]}, 18),
        (deque(["abc", "de"]), 5),
        (Slotted("abcd"), 4),
        (SimpleNamespace(hidden=SimpleNamespace(text="abcd")), 4),
        (closure("x" * 100), 100),
        (np.zeros((10, 3), np.float32), 120),
        (np.zeros(100)[:1], 800),
        (np.array(["abc", "de"], dtype=object), 5),
        (torch.zeros(10, dtype=torch.bfloat16), 20),
        (1 << 7999, 1000),
        ([[1, 2, -3], (4, 1 << 7999)], 1032),
        ([Unmetered(), None, str, np], 0),
    ],
    ids=lambda item: type(item).__name__,
)
def test_payload_is_found_wherever_it_is_kept(item, size):
    assert payload_bytes(item) == size


def test_what_is_held_twice_or_in_a_cycle_counts_once():
    array = np.zeros(10)
    items = [array, array]
    items.append(items)
    assert payload_bytes(items) == 80
