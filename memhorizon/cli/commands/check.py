"""`memhorizon check`."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from memhorizon.cli.terminal import say
from memhorizon.core.errors import require
from memhorizon.tasks.planning.check import check_file


def show_check(name: str, errata: str | None, columns: Sequence[str] = (), *, as_json: bool) -> None:
    report = asdict(check_file(name, errata, _parse_columns(columns)))
    if as_json:
        print(json.dumps(report, indent=1))
        return
    if reaching := report.get("histories_reaching"):
        report["histories_reaching"] = {
            f"{int(tokens):,} tokens": count for tokens, count in reaching.items()
        }
    for key, value in report.items():
        label = key.replace("_", " ")
        if isinstance(value, dict):
            if value or key == "repairs":
                say(f"{label}:{'' if value else ' none'}")
            for text, count in value.items():
                say(f"  {count:>7,}  {text}")
        elif isinstance(value, tuple):
            if value:
                say("\n  ".join([f"{label}:", *value]))
        elif value is not None:
            say(f"{label}: {value:,}" if isinstance(value, int) else f"{label}: {value}")


def _parse_columns(options: Sequence[str]) -> dict[str, str]:
    columns = {}
    for option in options:
        ours, _, theirs = (part.strip() for part in option.partition("="))
        require(theirs, f"--column {option}: write it like --column text=body")
        require(ours not in columns, f"--column {ours} is given twice; remove one")
        columns[ours] = theirs
    return columns
