"""Prints text and tables literally, with no markup and with control characters escaped."""

import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING

from memhorizon.core.errors import require

# rich is imported where it is used, so that `--help` does not wait for it.
if TYPE_CHECKING:
    import pyarrow
    from rich.console import Console
    from rich.text import Text


def console() -> "Console":
    from rich.console import Console

    # A pipe has no width, so nothing in it should be wrapped or cut.
    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 10_000)


def literal(text: str) -> "Text":
    from rich.text import Text

    return Text(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text))


def say(text: str = "") -> None:
    console().print(literal(text), soft_wrap=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in header:
        table.add_column(literal(name), overflow="fold")
    for row in rows:
        table.add_row(*map(literal, row))
    console().print(table)


def show_rows(table: "pyarrow.Table", *, as_json: bool = False) -> None:
    names = table.column_names
    rows = list(zip(*(column.to_pylist() for column in table.columns), strict=True))
    if as_json:
        repeated = sorted({name for name in names if names.count(name) > 1})
        require(not repeated, f"JSON cannot hold two columns named {', '.join(repeated)}; rename one with AS")
        print(json.dumps([_json(dict(zip(names, row, strict=True))) for row in rows], indent=1, default=str))
    else:
        show_table(names, ([_cell(value) for value in row] for row in rows))
        say(f"\n{len(rows):,} row{'' if len(rows) == 1 else 's'}")


def _json(value: object) -> object:
    if isinstance(value, dict):
        return {key: _json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_json(item) for item in value]
    if isinstance(value, Decimal):  # DuckDB sums integers into these
        return int(value) if value == int(value) else float(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _cell(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.1f}"
    return str(value)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 600:
        return f"{seconds / 60:.1f} min"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
