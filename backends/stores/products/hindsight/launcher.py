"""Runs PostgreSQL and `hindsight-api` in a folder until SIGTERM, and then deletes the folder.

It is run as a module, under the supervisor of child processes. After a failure it leaves the log.
"""

import json
import os
import pwd
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

SETTINGS_VARIABLE = "MEMHORIZON_HINDSIGHT_SETTINGS"  # the server's environment as JSON, with its keys
DATABASE_USER = "hindsight"
MAX_CONNECTIONS = 1034
_POLL_SECONDS = 0.1
# No TCP port, and no care for a crash, since the data lasts only as long as the command.
_POSTGRES_SETTINGS = ["listen_addresses=", "fsync=off", "full_page_writes=off", "jit=off"]


def database_folder(folder: Path) -> Path:
    """Returns the folder of PostgreSQL's data and socket, which only its account can enter."""
    return folder / "postgres"


def main(folder: Path, postgres_programs: Path, server_program: str) -> None:
    stopped: list[object] = []
    signal.signal(signal.SIGTERM, lambda *_: stopped.append(True))
    data, home = database_folder(folder), folder / "home"
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(home), "LC_ALL": "C.UTF-8"}
    with ExitStack() as stack:
        stack.callback(lambda: shutil.rmtree(folder) if stopped else None)
        for each in (data, home):
            each.mkdir(mode=0o700)
            stack.callback(shutil.rmtree, each)
        (home / ".env").touch()  # or it would load one from a parent folder, over our settings
        account = _database_account(data)
        in_data: dict[str, Any] = {"cwd": data, "env": env | {"TMPDIR": str(data)}, **account}
        initdb = ["--username", DATABASE_USER, "--auth=trust", "--encoding=UTF8", "--no-sync", str(data)]
        if subprocess.run([postgres_programs / "initdb", *initdb], **in_data).returncode:
            return
        options = [f"--{setting}" for setting in [*_POSTGRES_SETTINGS, f"max_connections={MAX_CONNECTIONS}"]]
        command = [str(postgres_programs / "postgres"), "-D", str(data), "-k", str(data), *options]
        postgres = stack.enter_context(subprocess.Popen(command, **in_data))
        stack.callback(postgres.send_signal, signal.SIGQUIT)  # its immediate shutdown
        where = [f"--host={data}", f"--username={DATABASE_USER}", "--dbname=postgres"]
        is_ready = [str(postgres_programs / "pg_isready"), "--quiet", *where]
        while postgres.poll() is None and subprocess.run(is_ready, env=env).returncode:
            time.sleep(_POLL_SECONDS)
        settings = json.loads(os.environ[SETTINGS_VARIABLE])
        server = stack.enter_context(subprocess.Popen([server_program], cwd=home, env=env | settings))
        stack.callback(server.kill)
        while not stopped and postgres.poll() is None and server.poll() is None:
            time.sleep(_POLL_SECONDS)


def _database_account(data: Path) -> dict[str, Any]:
    """PostgreSQL refuses to run as root, as in a container, so root runs it as `nobody`."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    data.parent.chmod(0o711)
    os.chown(data, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


if __name__ == "__main__":
    os.umask(0o077)
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
