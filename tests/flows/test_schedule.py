"""The schedule and its watchdog, against a stand-in for Prefect. test_nightly.py has the real one."""

import asyncio
import json
import runpy
import shutil
import threading
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock, create_autospec
from uuid import uuid4

import httpx
import pytest
from prefect.client.orchestration import PrefectClient, SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.states import Completed, Crashed, Running

from memhorizon.backends.cluster.child_process import python_module
from memhorizon.backends.cluster.placement import Placement
from memhorizon.backends.disk import file_lock
from memhorizon.backends.orchestration import crashed_runs
from memhorizon.backends.orchestration.nightly_config import NightlyConfig
from memhorizon.cli.commands import ui
from memhorizon.core.errors import InputError, ServiceError
from memhorizon.dashboards import serve as web_pages
from memhorizon.flows.nightly import night
from memhorizon.flows.schedule import restart, serve
from memhorizon.flows.schedule.cron import check_schedule
from memhorizon.flows.schedule.watchdog import Watchdog
from tests.flows.commands import eventually
from tests.server import serving

DEPLOYMENT = uuid4()


@pytest.mark.parametrize(
    ("cron", "zone", "message"),
    [
        ("0 2 * *", "UTC", "five fields"),
        ("0 25 * * *", "UTC", "bad hour"),
        ("0 2 * * *", "Paris", "no time zone"),
    ],
)
def test_a_bad_schedule_is_refused(cron, zone, message):
    with pytest.raises(InputError, match=message):
        check_schedule(cron, zone)


@pytest.fixture
def config(tmp_path):
    placement = Placement(None, 2, None)
    return NightlyConfig(
        "a/b", "s.yaml", ["seed=1"], str(tmp_path), placement, "0 2 * * *", "Asia/Tokyo", 0.02, []
    )


@pytest.fixture
def hook(monkeypatch):
    with serving() as server:
        monkeypatch.setenv("MEMHORIZON_WEBHOOK", server.url)
        yield server


def prefect_with(*runs):
    client = create_autospec(SyncPrefectClient, instance=True)
    client.read_flow_runs.side_effect = lambda flow_run_filter, **_: [
        run for run in runs if run.state_type in flow_run_filter.state.type.any_
    ]
    client.read_task_runs.return_value = []
    client.read_deployment_by_name.side_effect = lambda _: SimpleNamespace(
        id=DEPLOYMENT, last_polled=uuid4(), global_concurrency_limit=SimpleNamespace(name="slot")
    )
    return client


def flow_run(state, hours=1, **parameters):
    started = datetime.now(UTC) - timedelta(hours=hours)
    return FlowRun(
        flow_id=uuid4(), state=state, state_type=state.type, start_time=started, parameters=parameters
    )


@pytest.mark.parametrize(
    ("run", "titles", "resumes"),
    [
        (flow_run(Completed(), hours=25), [], 0),
        (flow_run(Running()), [], 0),
        (flow_run(Running(), hours=25), ["a night has run for a day, and later ones are being skipped"], 0),
        (flow_run(Crashed()), ["a night was killed, and is being resumed"], 1),
        (flow_run(Crashed(), afresh=False), ["a night was killed"], 0),
    ],
)
def test_each_state_of_a_night_is_acted_on_once(config, hook, run, titles, resumes):
    client, lines = prefect_with(run), []
    watchdog = Watchdog(client, config, lines.append)
    watchdog.poll(DEPLOYMENT)
    watchdog.poll(DEPLOYMENT)
    assert [body["title"] for body in hook.bodies] == titles
    assert client.create_flow_run_from_deployment.call_count == resumes
    assert [line.endswith(run.state.name) for line in lines] == [True]


def test_the_runner_serves_the_config_that_it_inherits(config, monkeypatch):
    ((name, value),) = config.environment().items()
    monkeypatch.setenv(name, value)
    monkeypatch.setattr(night, "serve", Mock())
    name = "get_scheduled_flow_runs_for_deployments"
    monkeypatch.setattr(PrefectClient, name, AsyncMock(side_effect=httpx.ConnectError("refused")))
    runpy.run_module("memhorizon.flows.schedule.runner", run_name="__main__")
    assert NightlyConfig.from_environment() == config
    (deployment,), options = night.serve.call_args
    assert deployment.startswith("a-b-")
    assert options["schedule"].timezone == "Asia/Tokyo"
    assert "global_limit" not in options  # a restarted server would forget its lease, and end the night
    assert asyncio.run(getattr(PrefectClient, name)(None, [DEPLOYMENT])) == []


@pytest.fixture
def clock(monkeypatch):
    now = SimpleNamespace(seconds=0)
    monkeypatch.setattr("memhorizon.flows.schedule.watchdog.time", Mock(monotonic=lambda: now.seconds))
    return now


def test_a_running_night_is_crashed_only_once_its_lock_has_long_been_free(config, clock):
    client = prefect_with(run := flow_run(Running()))
    watchdog = Watchdog(client, config, print)
    with file_lock(config.lock("night")):
        for clock.seconds in (0, 100, 200):
            watchdog.poll(DEPLOYMENT)
    for clock.seconds in (300, 330):
        watchdog.poll(DEPLOYMENT)
    client.set_flow_run_state.assert_not_called()
    clock.seconds = 400
    watchdog.poll(DEPLOYMENT)
    assert client.set_flow_run_state.call_args.args[0] == run.id


def test_each_long_outage_of_prefect_is_notified_once(config, hook, clock):
    client = prefect_with()
    watchdog, up, down = (
        Watchdog(client, config, print),
        client.read_deployment_by_name.side_effect,
        httpx.ConnectError(""),
    )
    counts = []
    for clock.seconds, server in [
        (0, up),
        (1700, down),
        (1900, down),
        (9000, down),
        (9100, up),
        (11000, down),
    ]:
        client.read_deployment_by_name.side_effect = server
        watchdog.poll(DEPLOYMENT)
        counts.append(len(hook.bodies))
    assert counts == [0, 0, 1, 1, 1, 2]


@pytest.mark.parametrize(("answers", "starts"), [([True] * 3, 3), ([True, False, False, *[True] * 4], 5)])
def test_a_runner_is_given_up_only_if_it_keeps_failing_while_prefect_answers(
    tmp_path, monkeypatch, answers, starts
):
    monkeypatch.setattr(restart, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr(restart, "_answers", Mock(side_effect=answers))
    restart.keep_running(["sh", "-c", f'echo >> "{tmp_path}/starts"; exit 1'], "", threading.Event())
    assert (tmp_path / "starts").read_text() == "\n" * starts


def test_a_runner_has_time_to_pause_its_schedule_when_the_command_ends(tmp_path):
    package = tmp_path / "memhorizon/flows/schedule"  # in which only the runner is a stand-in
    package.mkdir(parents=True)
    (tmp_path / "memhorizon/__init__.py").touch()
    shutil.copy(restart.__file__, package)
    (package / "runner.py").write_text(
        "import signal, time\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])\n"
        "print('serving', flush=True); signal.sigwait([signal.SIGTERM]); time.sleep(0.5); print('paused')"
    )
    env = {"PYTHONPATH": str(tmp_path), "PREFECT_API_URL": ""}
    with python_module("Nightly", [restart.__name__], env, tmp_path) as process:
        eventually(process.log.read_text, seconds=60)
    assert process.log.read_text().split() == ["serving", "paused"]


@pytest.fixture
def tracker(config, monkeypatch):
    """A tracker whose web servers are stand-ins. MLflow's has died."""

    def server(port, **more):
        return Mock(url=f"http://127.0.0.1:{port}", **more)

    def connect_prefect(_, ui, port):
        return nullcontext((server(port), lambda: f"http://127.0.0.1:{port}/api"))

    dead = {"process.check.side_effect": ServiceError("MLflow stopped")}
    monkeypatch.setattr(web_pages, "connect_prefect", connect_prefect)
    monkeypatch.setattr(web_pages, "dashboard_server", lambda _, port: nullcontext(server(port)))
    monkeypatch.setattr(web_pages, "mlflow_server", lambda _, __, port: nullcontext(server(port, **dead)))
    return Mock(mlflow=Mock(home=config.home, is_server=False, ui=None, page=lambda: "/#/runs"))


def test_ui_lists_its_pages_and_stops_with_a_server(config, tracker, monkeypatch, capsys):
    monkeypatch.setattr(ui, "Tracker", lambda _: tracker)
    monkeypatch.setattr(ui, "report", Mock())
    monkeypatch.setattr(ui, "PageRefresher", Mock())
    with pytest.raises(ServiceError, match="MLflow stopped"):
        ui.serve(config.home, 8000)
    assert capsys.readouterr().out.splitlines()[:3] == [
        "Dashboard: http://127.0.0.1:8000/",
        "MLflow:    http://127.0.0.1:8001/#/runs",
        "Prefect:   http://127.0.0.1:8002/",
    ]


def test_a_schedule_cleans_up_resumes_and_notifies_when_a_server_dies(config, tracker, hook, monkeypatch):
    left, lines = flow_run(Running()), []
    client, start_runner = prefect_with(left), Mock(return_value=nullcontext(Mock()))
    monkeypatch.setattr(crashed_runs, "client_of", lambda _: nullcontext(client))
    monkeypatch.setattr(serve, "Tracker", lambda _: tracker)
    monkeypatch.setattr(serve, "python_module", start_runner)
    monkeypatch.setattr(serve, "with_stored_weights", Mock())
    monkeypatch.setattr(serve, "run_signature", Mock())
    with pytest.raises(ServiceError, match="MLflow stopped"):
        serve.serve(config, None, 8000, lines.append)
    assert client.set_flow_run_state.call_args.args[0] == left.id
    client.delete_global_concurrency_limit_by_name.assert_called_once_with("slot")
    client.create_flow_run_from_deployment.assert_called_once_with(DEPLOYMENT, parameters={"afresh": False})
    inherited = json.loads(start_runner.call_args.args[2]["MEMHORIZON_NIGHTLY_CONFIG"])
    assert inherited["pages"]["Prefect"] == "http://127.0.0.1:8002"
    assert lines[0].endswith(f"8002/deployments/deployment/{DEPLOYMENT}") and "02:00 Asia/Tokyo" in lines[1]
    assert [(body["verdict"], body["lines"]) for body in hook.bodies] == [("stopped", ["MLflow stopped"])]
