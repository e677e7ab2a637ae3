"""Fills in the template of a first suite."""

import math
import os
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import jinja2
import yaml

from memhorizon.cli.options import SMALL_MODEL
from memhorizon.core.errors import require
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.paths import find_path

SCHEMA_FILE = "memhorizon.schema.json"  # one serves all the suites of a folder


@dataclass(frozen=True, kw_only=True)
class Starter:
    """What the user says of a first suite. Paths are as typed, so they start at the working directory."""

    model: str | None
    url: str | None
    tokenizer: str | None
    logs: str | None
    window: int

    def __post_init__(self) -> None:
        if self.model is not None:
            require(self.model.strip(), "--model is empty; give a hub name, a folder or a name at --url")
            require(not self.model.startswith("{"), "--model takes a name; add its options to the suite")
        if self.url is None:
            require(self.tokenizer is None, "--tokenizer is for an endpoint; add --url, or remove it")
        else:
            require(self.model, "--url needs --model, the name that the server knows the model by")
            Endpoint(self.model or "", self.url)  # refuses a URL that holds a secret
        require(
            self.logs is None or find_path(self.logs), f"--logs: there is no file {self.logs}; check the path"
        )

    def render(self, folder: Path) -> str:
        """Returns the text of a suite that is to be kept in `folder`."""
        environment = jinja2.Environment(
            trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
        )
        environment.filters["quoted"] = _quoted
        template = (files("memhorizon.cli.authoring") / "starter.yaml.txt").read_text(encoding="utf-8")
        return environment.from_string(template).render(
            model=self.model if self.url else _seen_from(folder, self.model or SMALL_MODEL),
            url=self.url,
            tokenizer=self.tokenizer and _seen_from(folder, self.tokenizer),
            logs=self.logs and _seen_from(folder, self.logs),
            window=self.window,
            schema_file=SCHEMA_FILE,
            small_model=SMALL_MODEL,
        )


def _quoted(text: str) -> str:
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).rstrip("\n")


def _seen_from(folder: Path, name: str) -> str:
    """Returns a relative path as it leads from `folder`. An absolute path or a hub name stays as it is."""
    path = find_path(name)
    if path is None or path.is_absolute():
        return name
    return os.path.relpath(path.parent.resolve() / path.name, folder.resolve())
