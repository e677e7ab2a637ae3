"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REGRESSION, TOO_FEW_SAMPLES = 3, 4  # exit statuses
_SUITES = sorted(path.stem for path in Path(__file__).parents[1].glob("suites/*.yaml"))

SuiteArgument = Annotated[
    str, typer.Argument(help=f"A suite file, or a built-in suite: {', '.join(_SUITES)}.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change the suite, as in threeh.samples=48."),
]
HomeOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where runs are kept; else MEMHORIZON_HOME, else ./.memhorizon."),
]
ModelOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help=f"A hub name, a folder or a suite's mapping; else {SMALL_MODEL}."),
]
FilterOption = Annotated[str | None, typer.Option(metavar="LABEL", help="Needed if the run has several.")]
RunOption = Annotated[str | None, typer.Option(metavar="NAME", help="The run; else the newest.")]
UrlOption = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help="The model's API, such as http://127.0.0.1:8000/v1."),
]
TokenizerOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Counts an endpoint's tokens, if its name is not on the hub."),
]
FreshOption = Annotated[bool, typer.Option("--fresh", help="Run even the jobs that have finished before.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
SchedulerOption = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use this Dask cluster.")]
WorkersOption = Annotated[int | None, typer.Option(min=1, metavar="N", help="The size of the local cluster.")]
ClusterOption = Annotated[
    str | None, typer.Option(metavar="FILE", help="Start this Slurm or Kubernetes cluster for the run.")
]
PortOption = Annotated[
    int | None,
    typer.Option(
        min=1, max=65533, metavar="N", help="The dashboard's port; MLflow and Prefect take the next two."
    ),
]
MinEffectOption = Annotated[
    float, typer.Option(metavar="SHARE", help="The smallest change that counts as one.")
]
