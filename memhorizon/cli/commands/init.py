"""`memhorizon init` and `memhorizon schema`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from memhorizon.cli import options
from memhorizon.cli.files import write_file, writing
from memhorizon.cli.terminal import say
from memhorizon.core.errors import require


def init(
    file: Annotated[Path, Argument(help="The suite to write.")] = Path("suite.yaml"),
    model: Annotated[
        str | None,
        Option(metavar="NAME", help=f"A hub name, a folder, or a name at --url; else {options.SMALL_MODEL}."),
    ] = None,
    url: options.UrlOption = None,
    tokenizer: options.TokenizerOption = None,
    logs: Annotated[
        str | None,
        Option(metavar="PATH", help="Your chat logs, or the proxy's --memory; else generated chats."),
    ] = None,
    window: Annotated[
        int | None, Option(min=128, metavar="TOKENS", help="What the model sees at once; else 2048.")
    ] = None,
) -> None:
    """Write a commented suite for a model or an endpoint, and its JSON Schema for editors."""
    from memhorizon.cli.authoring.starter import SCHEMA_FILE, Starter
    from memhorizon.cli.authoring.suite_schema import schema_text
    from memhorizon.core.suite.schema import load_suite
    from memhorizon.core.suite.yaml_file import parse_yaml
    from memhorizon.tasks.catalog import load_catalog
    from memhorizon.tasks.pick.options import WINDOW

    require(not os.path.lexists(file), f"{file} exists; give another name, or remove it")
    require(file.suffix.lower() in (".yaml", ".yml"), f"{file} is no name for a suite; end it with .yaml")
    starter = Starter(model=model, url=url, tokenizer=tokenizer, logs=logs, window=window or WINDOW)
    text = starter.render(file.parent)
    load_catalog()
    load_suite(parse_yaml(text))

    schema_file = file.with_name(SCHEMA_FILE)
    _create(file, text)
    if os.path.lexists(schema_file):
        say(f"Wrote {file}. To update its schema, run: memhorizon schema --out {_argument(schema_file)}")
    else:
        _create(schema_file, schema_text())
        say(f"Wrote {file}, and {schema_file} for your editor.")
    say("\nNext:")
    for arguments, purpose in (
        (f"run {_argument(file)} --dry-run", "the jobs, tokens, cost and time to expect"),
        (f"pick {_argument(file)}", "which system to ship"),
        (f"run {_argument(file)}", "every system's scores and horizons"),
    ):
        say(f"  memhorizon {arguments:<{len(_argument(file)) + 15}} # {purpose}")


def schema(
    out: Annotated[Path | None, Option(metavar="FILE", help="Write it here; else print it.")] = None,
) -> None:
    """Print the JSON Schema of suites, with the installed plug-ins, for editors."""
    from memhorizon.cli.authoring.suite_schema import schema_text

    if out is None:
        print(schema_text(), end="")
    else:
        write_file(out, schema_text().encode())


def _create(path: Path, text: str) -> None:
    with writing(path, "name"), path.open("x", encoding="utf-8") as file:
        file.write(text)


def _argument(path: Path) -> str:
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))
