"""`memhorizon train`."""

from pathlib import Path
from typing import Annotated

import typer

from memhorizon.cli.options import SMALL_MODEL, ClusterOption, HomeOption, ModelOption, SchedulerOption
from memhorizon.cli.terminal import say, show_table
from memhorizon.core.errors import InputError, error_context, require, require_known
from memhorizon.core.run.home import Home


def train(
    what: Annotated[str, typer.Argument(help="recurrent, retention or proactive.")],
    model: ModelOption = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32, help="Suites use the weights of seed 0.")] = 0,
    teacher: Annotated[
        str | None,
        typer.Option(
            metavar="ENDPOINT", help="For proactive: {name: ..., url: ...}. Without it, a rule teaches."
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="For proactive: its scale, such as traces=400."),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the weights here.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Train even if the weights exist.")] = False,
    scheduler: SchedulerOption = None,
    cluster: ClusterOption = None,
    home: HomeOption = None,
) -> None:
    """Train a system's learned part, and keep its weights for later runs."""
    from memhorizon.tasks.training.recipes import NEEDS_MODEL, RECIPES, Training

    require_known("learned part", [what], RECIPES)
    require(what in NEEDS_MODEL or model is None, f"{what} is trained without a model; remove --model")
    require(what == "proactive" or not (teacher or settings), "only proactive takes --teacher and --set")
    require(not (out and out.is_dir()), f"{out} is a folder; give --out a file")
    place = Home.find(home)

    from memhorizon.backends.cluster.placement import Placement
    from memhorizon.backends.disk import explain_full_disk, write_atomically
    from memhorizon.backends.tracking.tracker import Tracker
    from memhorizon.backends.tracking.training_run import find_training
    from memhorizon.cli.progress import Reporter
    from memhorizon.flows.launch import launch_training
    from memhorizon.tasks.planning.stored_weights import weights_path
    from memhorizon.tasks.training.arguments import training_for_model, with_options

    if what in NEEDS_MODEL:
        with error_context("--model"):
            training = training_for_model(what, model or SMALL_MODEL, seed)
    else:
        training = Training(what, seed=seed)
    training = with_options(training, settings or [], teacher)
    placement = Placement(scheduler, None, cluster)
    with Reporter() as reporter, explain_full_disk(place.path):
        placement.check([training])
        trained = launch_training([training], place, reporter, placement, fresh=fresh)
    if logged := find_training(Tracker(place).mlflow, training.key):
        metrics = sorted(logged[1].items())
        rows = [[name, f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"] for name, value in metrics]
        show_table(["on held-out material", ""], rows)
    path = weights_path(training, place)
    say(f"Weights: {path}" + ("" if trained else " (trained before; --fresh trains them again)"))
    try:
        if out:
            write_atomically(out, path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None
