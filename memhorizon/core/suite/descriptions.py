"""Reads what a class's source says of it and of its options."""

import dataclasses
import inspect
import re
from contextlib import suppress
from typing import Any


def class_summary(cls: type[Any]) -> str:
    """Returns the first paragraph of the docstring, or an empty string."""
    summary = inspect.cleandoc(cls.__doc__ or "").partition("\n\n")[0]
    # A dataclass without a docstring gets its signature for one.
    return "" if summary.startswith(f"{cls.__name__}(") else summary


def field_comments(cls: type[Any]) -> dict[str, str]:
    """Returns the trailing comment of each field that has one, inherited fields included."""
    comments: dict[str, str] = {}
    for base in cls.__mro__[::-1]:
        if dataclasses.is_dataclass(base):
            with suppress(OSError, TypeError):  # a plug-in may come without its source
                comments.update(
                    re.findall(r"^    (\w+): .*?  # (.*)$", inspect.getsource(base), re.MULTILINE)
                )
    return comments
