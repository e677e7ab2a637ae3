"""Reads the tree of messages that ChatGPT's export holds for each conversation."""

from collections.abc import Mapping
from typing import Any

from memhorizon.core.errors import InputError, require
from memhorizon.tasks.datasets.history import Repairs

REPLACED = "messages that were edited or regenerated, left out"


def current_branch(mapping: Mapping[str, Any], name: object, repairs: Repairs) -> list[Any]:
    """Returns the messages that the user last saw, which lead from the root to the node `name`."""
    require(name, "current_node: it is missing; add it")
    nodes, messages = dict(mapping), []
    while name is not None:
        if not isinstance(node := nodes.pop(str(name), None), dict):
            raise InputError(f'mapping: the node "{name}" is missing, or is its own ancestor')
        messages += [node["message"]] if node.get("message") else []
        name = node.get("parent")
    repairs[REPLACED] += len(nodes)
    return messages[::-1]
