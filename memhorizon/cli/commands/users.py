"""`memhorizon users`, which shows, corrects and deletes what a running proxy holds."""

import json
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer
from typer import Argument, Option

from memhorizon.cli.files import write_file
from memhorizon.cli.options import JsonOption
from memhorizon.cli.terminal import say, show_table
from memhorizon.core.errors import InputError, ServiceError, require
from memhorizon.core.suite.endpoint import ADMIN_KEY_VARIABLE, check_no_secret, is_web_address, read_api_key

_URL = "http://127.0.0.1:8400"
_TIMEOUT = 3600  # seconds; to list notes, a store may have to be written again

_User = Annotated[str, Argument(help="The `user` of their requests.")]
_Id = Annotated[
    str, Argument(metavar="ID", help="A note's, such as 12-3fa2c1d0, or a message's, such as 12.")
]
_Proxy = Annotated[str, Option(metavar="URL", help="The proxy's address.")]
_KeyId = Annotated[str | None, Option(metavar="ID", help="The client key's, if several have this user.")]

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help=f"Show, correct and delete what a running proxy holds. It needs {ADMIN_KEY_VARIABLE}.",
)


@app.command("list")
def list_users(proxy: _Proxy = _URL, as_json: JsonOption = False) -> None:
    """List the users."""
    users = json.loads(_send(proxy, "GET", "users"))["users"]
    columns = ["user", "key_id", "messages", "last_active"]
    _show(users, columns, [[user[name] for name in columns] for user in users], as_json=as_json)


@app.command()
def show(
    user: _User,
    messages: Annotated[bool, Option("--messages", help="List their messages, and not the notes.")] = False,
    key_id: _KeyId = None,
    proxy: _Proxy = _URL,
    as_json: JsonOption = False,
) -> None:
    """List a user's notes, with the messages that each came from."""
    kind = "messages" if messages else "notes"
    items = json.loads(_send(proxy, "GET", kind, user=user, key_id=key_id))[kind]
    require(items is not None, "this store does not list its notes; add --messages")
    if messages:
        columns = ["id", "conversation", "time", "role", "text"]
        rows = [[item[name] for name in columns] for item in items]
    else:
        columns = ["id", "note", "from messages"]
        rows = [[n["id"], n["text"], ", ".join(str(each["id"]) for each in n["sources"])] for n in items]
    _show(items, columns, rows, as_json=as_json)


@app.command()
def correct(user: _User, item: _Id, text: str, key_id: _KeyId = None, proxy: _Proxy = _URL) -> None:
    """Replace a note or a message by the right words."""
    _say_changed(_send(proxy, "PUT", _route_of(item), {"text": text}, user=user, key_id=key_id))


@app.command()
def delete(user: _User, item: _Id, key_id: _KeyId = None, proxy: _Proxy = _URL) -> None:
    """Delete a note or a message, and all that was made from it."""
    _say_changed(_send(proxy, "DELETE", _route_of(item), user=user, key_id=key_id))


@app.command()
def export(
    file: Path,
    user: Annotated[str | None, Option(metavar="NAME", help="Only this user; else all.")] = None,
    key_id: _KeyId = None,
    proxy: _Proxy = _URL,
) -> None:
    """Write the conversations as JSON Lines."""
    write_file(file, _send(proxy, "GET", "export", user=user, key_id=key_id).encode(), "file")
    say(f"Wrote {file}")


@app.command()
def erase(user: _User, key_id: _KeyId = None, proxy: _Proxy = _URL) -> None:
    """Delete all that is held for a user."""
    _send(proxy, "DELETE", "users", user=user, key_id=key_id)
    say("Erased.")


def _route_of(item: str) -> str:
    return f"{'messages' if item.isdecimal() else 'notes'}/{quote(item, safe='')}"


def _say_changed(reply: str) -> None:
    changed, similar = (", ".join(map(str, json.loads(reply)[name])) for name in ("changed", "similar"))
    say(f"Changed the messages: {changed}")
    if similar:
        say(f"These share words with the old text, and were left: {similar}")


def _show(items: object, columns: list[str], rows: list[list[Any]], *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(items, indent=1))
    else:
        show_table(columns, [["" if cell is None else str(cell) for cell in row] for row in rows])


def _send(proxy: str, method: str, route: str, body: object = None, **query: str | None) -> str:
    import httpx

    from memhorizon.backends.http_proxy import bypass_proxies

    check_no_secret(proxy, None)
    require(is_web_address(proxy), f"--proxy is not like {_URL}")
    headers = {"Authorization": f"Bearer {read_api_key(ADMIN_KEY_VARIABLE)}"}
    url = f"{proxy.rstrip('/').removesuffix('/v1')}/memory/{route}"
    given = {name: value for name, value in query.items() if value is not None}
    bypass_proxies()
    try:
        reply = httpx.request(method, url, params=given, json=body, headers=headers, timeout=_TIMEOUT)
        if reply.is_success:
            return reply.text
        message = reply.json()["error"]["message"].removeprefix("memhorizon proxy: ")
    except (httpx.HTTPError, ValueError, LookupError, TypeError) as error:
        raise ServiceError(f"no proxy answered at {proxy} ({type(error).__name__}); check --proxy") from None
    raise (InputError if reply.is_client_error else ServiceError)(message)
