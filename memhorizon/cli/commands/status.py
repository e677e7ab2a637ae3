"""`memhorizon status`: what a run has done, spent and has left."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING

from memhorizon.cli import options
from memhorizon.cli.terminal import duration, say, show_table
from memhorizon.core.run.home import Home

if TYPE_CHECKING:
    from memhorizon.tasks.run_status import RunStatus

_MAX_NAMED = 8


def status(
    run: options.RunOption = None, as_json: options.JsonOption = False, home: options.HomeOption = None
) -> None:
    """Show what a run has done, spent and has left, while it runs or afterwards."""
    place = Home.find(home)
    place.require_runs()

    from memhorizon.backends.tracking.tracker import Tracker
    from memhorizon.tasks.run_status import read_status

    found = read_status(Tracker(place), run)
    if as_json:
        print(json.dumps(asdict(found), indent=1))
    else:
        _show(found)


def _show(found: "RunStatus") -> None:
    say(f"Run:     {found.run}, {found.status}{'; the same command goes on from there' * found.resumable}")
    counts = [f"{count:,} {name.replace('_', ' ')}" for name, count in found.jobs.items() if count]
    say(f"Jobs:    {', '.join(counts)}, of {sum(found.jobs.values()):,}")
    if found.running:
        more = f"; and {len(found.running) - _MAX_NAMED:,} more" * (len(found.running) > _MAX_NAMED)
        say(f"Running: {'; '.join(found.running[:_MAX_NAMED])}{more}")
    if found.seconds_left:
        say(f"Time:    about {duration(found.seconds_left)} remaining")
    if found.spend:
        say()
        rows = [
            [
                each.cap,
                f"{each.sent:,}",
                f"{each.open:,}",
                *map(_money, (each.spent, each.max_cost, each.left)),
            ]
            for each in found.spend
        ]
        show_table(["endpoint", "requests", "not ended", "spent", "max_cost", "left"], rows)
        if any(each.open and each.spent for each in found.spend):
            say("\nA request that has not ended counts at the most that it can cost.")


def _money(amount: float | None) -> str:
    return "–" if amount is None else f"{amount:.4g}"
