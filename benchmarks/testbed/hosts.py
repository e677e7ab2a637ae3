"""Test hosts on one Linux machine, with no shared disk. Needs root and iproute2.

Each host has its own network, mount, process and host name namespaces. Their bridge has a network namespace
too, and no route leads out. The namespaces have no names: each lasts until its first process reads the end of
a pipe from this program. So two testbeds cannot collide, and hosts end even if this program is killed.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

CHECKOUT = Path(__file__).resolve().parents[2]

Command = Sequence[str | Path]
Environment = Mapping[str, str]

_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_SYSTEM_FOLDERS = ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64")
_DEVICES = ("null", "zero", "full", "random", "urandom")


def require_programs(packages: Mapping[str, str]) -> None:
    """Takes programs, each with its Debian package, and names the packages that are missing."""
    missing = {package for name, package in packages.items() if not shutil.which(name, path=_SYSTEM_PATH)}
    if missing:
        raise RuntimeError(f"programs are missing; run apt-get install {' '.join(sorted(missing))}")


def wait_until(condition: Callable[[], object], what: str, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:g} s for {what}")
        time.sleep(0.05)


class _Namespaces:
    """New namespaces, set up by shell commands. Closing them kills every process in them."""

    def __init__(self, kinds: Sequence[str], setup: Sequence[str]) -> None:
        # The first process inherits the orphans, and ignoring SIGCHLD keeps them from staying as zombies.
        script = "\n".join([*setup, "echo ready", "exec env --ignore-signal=CHLD cat"])
        self._unshare = subprocess.Popen(
            ["unshare", *kinds, "--pid", "--kill-child", "sh", "-ec", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={"PATH": _SYSTEM_PATH},
            text=True,
            start_new_session=True,
        )
        said = []
        for line in self._unshare.stdout or ():
            if line == "ready\n":
                break
            said.append(line)
        else:
            self._unshare.communicate()
            raise RuntimeError(f"cannot make namespaces: {''.join(said).strip()}")
        (self.first,) = psutil.Process(self._unshare.pid).children()
        nsenter = shutil.which("nsenter", path=_SYSTEM_PATH) or "nsenter"
        self.enter = [nsenter, "--target", str(self.first.pid), *kinds, "--pid"]

    def ip(self, *commands: str) -> None:
        done = subprocess.run(
            [*self.enter, "ip", "-batch", "-"],
            input="\n".join(commands),
            env={"PATH": _SYSTEM_PATH},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"ip failed in {commands}: {done.stderr.strip()}")

    def close(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self.first.kill()  # a fork of this program may still hold the pipe open
        self._unshare.communicate()


class Process(subprocess.Popen[bytes]):
    """A command on a host. `pid` is that of its parent, nsenter, but signals go to the command."""

    def __init__(self, command: Command, env: Environment, log: Path) -> None:
        self.log = log
        with log.open("wb") as file:
            super().__init__(
                command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, env=env, start_new_session=True
            )
        wait_until(lambda: self.poll() is not None or psutil.Process(self.pid).children(), "a new process")

    def send_signal(self, sig: int) -> None:
        if self.poll() is None:
            with suppress(psutil.NoSuchProcess):
                nsenter = psutil.Process(self.pid)
                for child in nsenter.children():
                    child.send_signal(sig)
                nsenter.resume()  # it stops whenever its child does

    def output(self) -> str:
        """Returns stdout and stderr so far."""
        return self.log.read_text(encoding="utf-8", errors="replace")

    def wait_for(self, words: str, seconds: float = 120) -> None:
        """Waits for these words in the output. Raises with the output if they do not come."""
        with suppress(TimeoutError):
            wait_until(lambda: words in self.output() or self.poll() is not None, words, seconds)
        if words not in self.output():
            raise RuntimeError(f"{self.log.name} does not say {words!r}:\n{self.output()}")

    def stop(self, seconds: float = 10) -> None:
        """Sends SIGTERM, and SIGKILL if the command still runs after this time."""
        self.terminate()
        try:
            self.wait(seconds)
        except subprocess.TimeoutExpired:
            self.kill()
            self.wait()


class Host:
    """Sees the system, Python and the checkout read-only. All its other files are its own."""

    def __init__(self, name: str, number: int, folder: Path, bridge: _Namespaces) -> None:
        self.name = name
        self.address = f"10.77.0.{number}"
        self.home = f"/home/{name}"
        self._mac = f"02:00:00:00:00:{number:02x}"
        self._port = f"port{number}"
        self._root = folder
        self._bridge = bridge
        self._processes: list[Process] = []
        self._namespaces = _Namespaces(["--net", "--mount", "--uts"], self._prepare_root())

    def path(self, path: str | Path) -> Path:
        """Returns where this machine keeps a file of the host. A relative path starts at the host's home."""
        return self._root / os.path.normpath(Path(self.home, path)).lstrip("/")

    def put(self, source: Path, path: str | Path) -> None:
        """Copies a file or a folder to the host."""
        target = self.path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, target, dirs_exist_ok=True)
        else:
            shutil.copy2(source, target)

    def write(self, path: str | Path, text: str) -> None:
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        self.path(path).write_text(text, encoding="utf-8")

    def read(self, path: str | Path) -> str:
        return self.path(path).read_text(encoding="utf-8")

    def start(self, command: Command, env: Environment | None = None, cwd: str | Path = ".") -> Process:
        """Starts a command, by default in the host's home. It inherits no variable from this program."""
        variables = {
            "HOME": self.home,
            "LANG": "C.UTF-8",
            "PATH": f"{Path(sys.executable).parent}:{_SYSTEM_PATH}",
            "PYTHONPATH": str(CHECKOUT),
            "PYTHONUNBUFFERED": "1",
        }
        enter = [*self._namespaces.enter, "/usr/bin/env", f"--chdir={Path(self.home, cwd)}"]
        log = self.path(f"/var/log/{len(self._processes)}-{Path(command[0]).name}.log")
        self._processes.append(Process([*enter, *command], {**variables, **(env or {})}, log))
        return self._processes[-1]

    def run(
        self, command: Command, env: Environment | None = None, cwd: str | Path = ".", seconds: float = 600
    ) -> str:
        """Runs a command to its end and returns its output. Raises if it fails."""
        process = self.start(command, env, cwd)
        with suppress(subprocess.TimeoutExpired):
            process.wait(seconds)
        if (status := process.returncode) != 0:
            process.stop()
            fault = f"took more than {seconds:g} s" if status is None else f"ended with {status}"
            raise RuntimeError(f"{command[0]} on {self.name} {fault}:\n{process.output()}")
        return process.output()

    def cut(self) -> None:
        """Drops all packets to and from the host. Its link stays up, so no sender gets an error."""
        self._bridge.ip(f"link set {self._port} nomaster")

    def mend(self) -> None:
        self._bridge.ip(f"link set {self._port} master bridge")

    def kill_processes(self) -> None:
        """Kills all that runs on the host, which keeps its files and can start commands again."""
        first = self._namespaces.first
        started = [psutil.Process(each.pid) for each in self._processes if each.poll() is None]

        def kill_remaining() -> bool:
            found = []
            for parent in (first, *started):
                with suppress(psutil.NoSuchProcess):
                    found += parent.children(recursive=True)
            for process in found:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            for each in self._processes:
                each.kill()
            return not found

        wait_until(kill_remaining, f"the processes on {self.name} to end")
        for each in self._processes:
            each.wait()

    def _connect(self, others: Sequence["Host"]) -> None:
        pid = self._namespaces.first.pid
        # Process ids mean nothing inside the bridge's namespace, so this command stays outside it.
        subprocess.run(
            [
                *(
                    "nsenter",
                    "--target",
                    str(self._bridge.first.pid),
                    "--net",
                    "ip",
                    "link",
                    "add",
                    self._port,
                ),
                *("type", "veth", "peer", "name", "eth0", "address", self._mac, "netns", str(pid)),
            ],
            env={"PATH": _SYSTEM_PATH},
            check=True,
        )
        self._bridge.ip(f"link set {self._port} master bridge up")
        self._namespaces.ip("link set lo up", f"address add {self.address}/24 dev eth0", "link set eth0 up")
        # Without fixed entries, ARP would fail during a cut and senders would get "No route to host".
        for other in others:
            for one, peer in ((self, other), (other, self)):
                one._namespaces.ip(f"neighbour add {peer.address} lladdr {peer._mac} dev eth0 nud permanent")
        for host in (self, *others):
            names = "".join(f"{each.address} {each.name}\n" for each in (self, *others))
            host.write("/run/hosts", f"127.0.0.1 localhost\n{names}")

    def _prepare_root(self) -> list[str]:
        """Makes the host's folders, and returns the commands that mount the rest and make it the root."""

        def at(path: str | Path) -> str:
            return shlex.quote(str(self.path(path)))

        for folder in (self.home, "/proc", "/sys", "/run", "/var/log", "/machine"):
            self.path(folder).mkdir(parents=True)
        for folder in ("/tmp", "/var/tmp", "/dev/shm"):
            self.path(folder).mkdir(parents=True)
            self.path(folder).chmod(0o1777)
        self.path("/dev/fd").symlink_to("/proc/self/fd")
        self.path("/run/hosts").touch()
        commands = [f"hostname {self.name}", f"mount --bind {at('/')} {at('/')}"]
        for shared in _shared_folders():
            self.path(shared).mkdir(parents=True, exist_ok=True)
            commands.append(f"mount --bind -o ro {shlex.quote(str(shared))} {at(shared)}")
        for device in _DEVICES:
            self.path(f"/dev/{device}").touch()
            commands.append(f"mount --bind /dev/{device} {at(f'/dev/{device}')}")
        if (home := CHECKOUT / ".memhorizon").is_dir():
            commands.append(f"mount -t tmpfs -o ro tmpfs {at(home)}")
        return [
            *commands,
            f"mount --bind {at('/run/hosts')} {at('/etc/hosts')}",
            f"mount -t proc proc {at('/proc')}",
            f"mount -t sysfs -o ro sysfs {at('/sys')}",
            f"cd {at('/')}",
            "pivot_root . machine",
            "umount --lazy /machine",
        ]

    def _close(self) -> None:
        try:
            self.kill_processes()
        finally:
            self._namespaces.close()


def _shared_folders() -> list[Path]:
    code = (CHECKOUT, Path(sys.prefix), Path(sys.base_prefix))
    folders = {*map(Path, _SYSTEM_FOLDERS), *code, *(folder.resolve() for folder in code)}
    return sorted(each for each in folders if each.is_dir() and not folders.intersection(each.parents))


class Network:
    def __init__(self, folder: Path, bridge: _Namespaces, stack: ExitStack) -> None:
        self.hosts: dict[str, Host] = {}
        self._folder = folder
        self._bridge = bridge
        self._stack = stack

    def add_host(self, name: str) -> Host:
        """Adds a host, which the others reach by its name or its address."""
        if name in self.hosts or not re.fullmatch(r"[a-z][a-z0-9-]*", name):
            raise ValueError(f"{name!r} is taken or is not a host name")
        host = Host(name, len(self.hosts) + 1, self._folder / name, self._bridge)
        self._stack.callback(host._close)
        host._connect(list(self.hosts.values()))
        self.hosts[name] = host
        return host


@contextmanager
def network() -> Iterator[Network]:
    """Yields an empty network. Its hosts, with their processes and files, are removed at the end."""
    require_programs({"ip": "iproute2", "unshare": "util-linux", "nsenter": "util-linux", "mount": "mount"})
    if os.geteuid():
        raise RuntimeError("test hosts need root")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="testbed-")))
        bridge = _Namespaces(["--net"], ["ip link add name bridge up type bridge"])
        stack.callback(bridge.close)
        yield Network(folder, bridge, stack)
