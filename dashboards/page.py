"""Builds the dashboard, which opens from disk and needs no network."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from memhorizon.analysis.pick.wording import STATUS_NAMES
from memhorizon.analysis.statistics.min_effect import MIN_EFFECT
from memhorizon.analysis.tables import AGENT_NAMES, METRIC_NAMES
from memhorizon.analysis.views.ranking import Row
from memhorizon.analysis.views.scopes import BENCHMARK_NAMES
from memhorizon.backends.disk import write_atomically
from memhorizon.backends.warehouse.read import Database
from memhorizon.core.conditions import HEADLINE, LOAD_PATTERN, POSITIONS
from memhorizon.core.run.home import Home
from memhorizon.core.run.job import RESERVE
from memhorizon.dashboards import parts
from memhorizon.dashboards.tables import trend_tables

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("memhorizon.dashboards"), autoescape=True, undefined=jinja2.StrictUndefined
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}  # compact, and with unsorted keys
_REDIRECT = "mlflow.html"  # links to MLflow go through this page, since its port is known only while served
_BUILD = "build.js"  # an open page runs this to learn whether it has been rebuilt
_INLINE_BYTES = 4 * 10**6  # of samples; more would hold up the first view
_SYSTEMS = "SELECT system, role FROM jobs JOIN runs USING (run) ORDER BY started, run, job"
# Okabe and Ito's palette, with Tol's indigo for the yellow. Seven colours and eight markers give 56 pairs.
_COLOURS = ("#d55e00", "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#332288", "#56b4e9")
_GREYS = ("#3f3f46", "#7c8490", "#5b6270")
_MARKERS = ("circle", "square", "diamond", "triangle-up", "cross", "triangle-down", "pentagon", "hourglass")


class Dashboard:
    """The dashboard of a home, which opens on the run `shown`.

    `mlflow_ui` is MLflow's address if it has a permanent one, and `mlflow_page` is the path of its runs.
    """

    def __init__(self, db: Database, home: Home, shown: str, mlflow_ui: str | None, mlflow_page: str) -> None:
        self._home, self._folder = home, home.dashboard_data
        self._runs = parts.catalog(db)
        self._shown = next(run for run in self._runs if run["run"] == shown)
        self._styles = list(_system_styles(db).items())  # an object would reorder numeric names
        self._trends = parts.pack(parts.to_json(trend_tables(db)))
        self._mlflow_url = mlflow_ui and mlflow_ui + mlflow_page
        self._redirect_url = _REDIRECT + mlflow_page.removeprefix("/")
        parts.write_parts(db, self._folder, self._runs, self._shown)

    def publish(self) -> None:
        """Writes the home's page, which holds the shown run and loads the others from the data folder."""
        samples = self._shown["sample_parts"]
        size = sum(parts.path_of(self._folder, name).stat().st_size for name in samples)
        inline = samples if size <= _INLINE_BYTES else []
        build = hashlib.sha256(repr(self._runs).encode()).hexdigest()[:20]
        page = self._render(self._runs, inline, self._mlflow_url or self._redirect_url, build)
        write_atomically(self._home.dashboard, page)
        write_atomically(self._home.dashboard.with_name(_BUILD), f'pageBuilt("{build}");\n'.encode())
        if not (redirect := self._home.dashboard.with_name(_REDIRECT)).is_file():
            write_atomically(redirect, _fill(_REDIRECT, address=None))
        current = {path for run in self._runs for path in parts.paths_of(self._folder, run)}
        for path in set(self._folder.glob("*.js")) - current:
            path.unlink()

    def single_file(self) -> bytes:
        """Returns a self-contained page: the shown run with all its samples, and the trends."""
        runs = [run if run is self._shown else run | {"part": None, "sample_parts": []} for run in self._runs]
        return self._render(runs, self._shown["sample_parts"], self._mlflow_url)

    def _render(
        self, runs: list[Row], samples: list[str], mlflow: str | None, build: str | None = None
    ) -> bytes:
        run, part = self._shown["run"], self._shown["part"]
        catalog = {"shown": run, "runs": runs, "styles": self._styles, "mlflow": mlflow}
        catalog |= {"metric_names": METRIC_NAMES, "agent_names": AGENT_NAMES, "positions": POSITIONS}
        catalog |= {"headline_conditions": HEADLINE, "load_pattern": LOAD_PATTERN}
        catalog |= {"benchmark_names": BENCHMARK_NAMES, "min_effect": MIN_EFFECT}
        catalog |= {"status_names": STATUS_NAMES, "reserve": RESERVE, "build": build}
        summary = parts.unpack(parts.read_packed(self._folder, part))
        plain = {"catalog": catalog, f"part-{part}": summary}
        packed = {"trends": self._trends} | {name: parts.read_packed(self._folder, name) for name in samples}
        return _fill("index.html", run=run, plain=plain, packed=packed, plotly=get_plotlyjs(), app=_app())


@contextmanager
def redirect_to_mlflow(home: Home, address: str) -> Iterator[None]:
    """Points the dashboard's links to MLflow at `address` while the block runs."""
    path, page = home.dashboard.with_name(_REDIRECT), _fill(_REDIRECT, address=address)
    write_atomically(path, page)
    try:
        yield
    finally:
        with suppress(OSError):
            if path.read_bytes() == page:  # or else another command serves it now
                write_atomically(path, _fill(_REDIRECT, address=None))


def _fill(template: str, **values: object) -> bytes:
    return _TEMPLATES.get_template(template).render(values).encode()


def _system_styles(db: Database) -> dict[str, tuple[str, str]]:
    """Gives the systems colours and markers in the order of their first run, so a new one changes none."""
    coloured = zip(cycle(_COLOURS), cycle(_MARKERS))
    grey = zip(cycle(_GREYS), cycle(reversed(_MARKERS)))
    roles = dict(db.sql(_SYSTEMS).fetchall())
    return {name: next(coloured if role == "system" else grey) for name, role in roles.items()}


def _app() -> str:
    """Joins the scripts into one scope, since a page on disk cannot import modules."""
    root = Path(__file__).with_name("app")
    paths = [*sorted(root.glob("*/*.js")), root / "main.js"]
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)
