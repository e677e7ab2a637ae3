"""`memhorizon pick`."""

import json
import time
from typing import Annotated

import typer
from typer import Argument, Option

from memhorizon.analysis.statistics.min_effect import MARGIN
from memhorizon.cli import options
from memhorizon.cli.output import show_pick
from memhorizon.core.run.home import Home


def pick(
    suite: Annotated[str | None, Argument(help="A suite whose systems are the candidates.")] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="A hub name, a folder, or a name at --url.")
    ] = None,
    logs: Annotated[
        str | None,
        Option(metavar="PATH", help="Your chat logs, or the proxy's --memory; else generated chats."),
    ] = None,
    url: options.UrlOption = None,
    tokenizer: options.TokenizerOption = None,
    prices: Annotated[
        tuple[float, float] | None, Option(metavar="IN OUT", help="The endpoint's, for a million tokens.")
    ] = None,
    window: Annotated[
        int | None, Option(metavar="TOKENS", help="What the model sees at once; else 2048.")
    ] = None,
    distance: Annotated[
        str | None, Option(metavar="TOKENS", help="How far back facts lie, as in 20000 or 8W; else 4W.")
    ] = None,
    read_tokens: Annotated[
        int | None, Option(metavar="TOKENS", help="The notes for a question; else a quarter of the window.")
    ] = None,
    size: Annotated[
        str | None, Option("--bytes", metavar="SIZE", help="The most that a store may hold.")
    ] = None,
    write_tokens: Annotated[
        float | None,
        Option(metavar="N", help="Try memories that write with a model, up to N tokens for each of history."),
    ] = None,
    cost_per_1000: Annotated[
        float | None, Option(metavar="MONEY", help="The most that 1,000 questions may cost in service.")
    ] = None,
    latency_ms: Annotated[
        float | None, Option(metavar="MS", help="The longest median time to answer.")
    ] = None,
    margin: Annotated[
        float, Option(metavar="SHARE", help="The accuracy to give up for a lower cost.")
    ] = MARGIN,
    minutes: Annotated[
        float | None, Option(metavar="N", help="When to stop; else 9 for a model on a CPU, or 60.")
    ] = None,
    max_cost: Annotated[
        float | None, Option(metavar="MONEY", help="The most that this test may spend.")
    ] = None,
    overrides: options.SetOption = None,
    scheduler: options.SchedulerOption = None,
    workers: options.WorkersOption = None,
    cluster: options.ClusterOption = None,
    fresh: options.FreshOption = False,
    as_json: options.JsonOption = False,
    home: options.HomeOption = None,
) -> None:
    """Find the memory to ship, for a model and your limits. Exits 4 if the evidence settles nothing."""
    started = time.monotonic()
    from memhorizon.backends.cluster.placement import Placement
    from memhorizon.backends.orchestration.server import early_prefect
    from memhorizon.cli.progress import Reporter
    from memhorizon.core.suite.yaml_file import parse_model_entry
    from memhorizon.tasks.catalog import load_catalog
    from memhorizon.tasks.pick.options import PickOptions

    wanted = PickOptions(
        model=model and parse_model_entry(model),
        logs=logs,
        suite=suite,
        url=url,
        tokenizer=tokenizer,
        prices=prices,
        window=window,
        read_tokens=read_tokens,
        bytes=size,
        write_tokens=write_tokens,
        cost_per_1000=cost_per_1000,
        latency_ms=latency_ms,
        distance=distance,
        margin=margin,
        minutes=minutes,
        max_cost=max_cost,
        overrides=overrides or (),
    )
    place, placement = Home.find(home), Placement(scheduler, workers, cluster)
    load_catalog()
    wanted.load()  # before transformers loads, so that a mistake is reported at once
    with early_prefect(place) as prefect, Reporter() as reporter:
        from memhorizon.flows.launch import launch_pick

        decision = launch_pick(
            wanted, place, reporter, placement, fresh=fresh, started=started, prefect=prefect
        )
    if as_json:
        print(json.dumps(decision.as_dict(), indent=1))
    else:
        show_pick(decision, place)
    if decision.stopped_by == "failure" or any(each.status == "failed" for each in decision.candidates):
        raise typer.Exit(1)
    raise typer.Exit(0 if decision.outcome == "settled" else options.TOO_FEW_SAMPLES)
