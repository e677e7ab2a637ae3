"""`memhorizon init` writes a suite that `run` and `pick` take, and refuses bad input before it writes."""

import json
import re
import shlex
from pathlib import Path

import jsonschema
import pytest
from typer.main import get_command

from memhorizon.cli.main import app
from memhorizon.core.suite.paths import find_path
from memhorizon.core.suite.schema import load_suite
from memhorizon.core.suite.yaml_file import parse_yaml
from memhorizon.tasks.pick.options import PickOptions

URL = "http://127.0.0.1:8000/v1"
ENDPOINT = ("--model", "served", "--url", URL)


@pytest.fixture(autouse=True)
def _users_files(tmp_path, monkeypatch):
    (tmp_path / "chats.csv").write_text("role,text\nuser,Hello\n")
    (tmp_path / "my_memory.py").write_text("from memhorizon_example import ShortLines as MyStore\n")
    monkeypatch.syspath_prepend(tmp_path)


def uncommented(text):
    """Prose starts with a capital or a backtick, and a setting with a key or a dash."""
    return re.sub(r"^( *)# ( *(?:- |[a-z_]+:))", r"\1\2", text, flags=re.MULTILINE)


@pytest.mark.parametrize("logs", [(), ("--logs", "chats.csv")])
@pytest.mark.parametrize("model", [(), ENDPOINT, (*ENDPOINT, "--tokenizer", "a/tokenizer")])
def test_the_suite_is_valid_as_written_and_uncommented(command, model, logs):
    assert command("init", "new.yaml", "--window", "256", *model, *logs)[0] == 0
    path = Path("new.yaml")
    written = path.read_text()
    schema = json.loads(Path(re.match(r"# yaml-language-server: \$schema=(\S+)\n", written)[1]).read_text())
    for text in (written, uncommented(written)):
        path.write_text(text)
        jsonschema.Draft7Validator(schema).validate(parse_yaml(text))
        suite = load_suite(path)
        assert suite.budgets[0].window == 256
        assert suite.variants[0].benchmark.name == ("logs" if logs else "longmemeval")
        assert len(PickOptions(suite=path).load().systems) >= 3
        if model:
            assert {system.on_endpoint.context.name for system in suite.systems} == {"recompute"}
    assert suite.detect and suite.gate.floors and suite.gate.must_pass
    assert "my_memory:MyStore" in {system.name for system in suite.systems}
    assert not model or all(suite.models[0].options[key] for key in ("max_cost", "key_env", "version"))


def test_it_writes_suite_yaml_and_prints_commands_that_parse(command):
    Path("suite.yaml").unlink()
    assert command("init")[0] == 0
    assert load_suite("suite.yaml").budgets[0].window == 2048
    printed = command("init", "my suite's.yaml")[1]
    lines = [shlex.split(line, comments=True) for line in printed.splitlines() if line.startswith("  ")]
    assert [line[1] for line in lines] == ["run", "pick", "run"]
    for _, name, *arguments in lines:
        assert (
            get_command(app).commands[name].make_context(name, arguments).params["suite"] == "my suite's.yaml"
        )


@pytest.mark.parametrize(
    "name", ["llama3:8b", "no", "1.10", 'a "b" #c: [d]\\', "x\nseed: 1", "模型 {{ url }}"]
)
def test_a_value_is_kept_as_typed(command, name):
    assert command("init", "new.yaml", "--model", name, "--url", URL)[0] == 0
    assert load_suite("new.yaml").models[0].name == name


def test_relative_paths_lead_from_the_suites_folder(command, tmp_path, monkeypatch):
    Path("weights").mkdir()
    Path("deep/er").mkdir(parents=True)
    Path("link").symlink_to("deep/er")
    assert command("init", "link/new/a.yaml", "--model", "weights", "--logs", "chats.csv")[0] == 0
    monkeypatch.chdir("deep")
    suite = load_suite(tmp_path / "link/new/a.yaml")
    data = suite.variants[0].benchmark.options["data"]
    assert not Path(data).is_absolute()
    assert find_path(data, suite.folder).samefile(tmp_path / "chats.csv")
    assert find_path(suite.models[0].name, suite.folder).samefile(tmp_path / "weights")


def test_no_file_is_overwritten(command):
    before = Path("suite.yaml").read_text()
    status, _, error = command("init")
    assert (status, Path("suite.yaml").read_text()) == (2, before)
    assert "suite.yaml exists" in error
    Path("memhorizon.schema.json").write_text("{}")
    assert "memhorizon schema --out" in command("init", "new.yaml")[1]
    assert Path("memhorizon.schema.json").read_text() == "{}"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("a.yaml", "--model", "m", "--url", "http://me:hunter2@127.0.0.1/v1"), "a password"),
        (("a.yaml", "--model", "m", "--url", f"{URL}?key=hunter2"), "a password"),
        (("a.yaml", "--model", "m", "--url", "localhost"), "url is not like"),
        (("a.yaml", "--url", URL), "--url needs --model"),
        (("a.yaml", "--tokenizer", "t"), "add --url"),
        (("a.yaml", "--model", " "), "--model is empty"),
        (("a.yaml", "--model", "{name: m}"), "--model takes a name"),
        (("a.yaml", "--logs", "gone.csv"), "no file gone.csv"),
        (("a.yaml", "--window", "4"), "--window"),
        (("a.yaml", "--window", "1000000000"), "over the limit"),
        (("a.json",), "end it with .yaml"),
        (("chats.csv/a.yaml",), "cannot write"),
    ],
)
def test_bad_input_writes_nothing(command, arguments, message):
    before = set(Path().iterdir())
    status, _, error = command("init", *arguments)
    assert (status, set(Path().iterdir())) == (2, before)
    assert message in error and "hunter2" not in error
