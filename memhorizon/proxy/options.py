"""Checks the command's options before anything heavy is loaded, and plans the system that they name."""

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pydantic import ByteSize, TypeAdapter, ValidationError

from memhorizon.core.errors import InputError, error_context, require
from memhorizon.core.suite.endpoint import ADMIN_KEY_VARIABLE, check_no_secret, is_web_address, read_api_key
from memhorizon.core.suite.system import expand_systems
from memhorizon.core.suite.yaml_file import parse_yaml
from memhorizon.proxy.access import AccessControl, is_loopback

if TYPE_CHECKING:
    from memhorizon.tasks.planning.plan import Plan

_FLAGS = {"systems[0]": "--system", "budget": "--budget", "model": "--tokenizer"}


@dataclass(frozen=True, kw_only=True)
class ProxyOptions:
    system: str
    upstream: str
    budget: str
    tokenizer: str
    host: str
    port: int
    key_env: str | None
    upstream_key_env: str | None
    max_body: str
    max_conversations: int
    timeout: int
    memory: str | None = None
    idle: float = 1800

    def __post_init__(self) -> None:
        require(
            self.key_env or is_loopback(self.host),
            f"--host {self.host} is open to other machines; give --key-env, the name of a variable that "
            "holds the key which clients must send",
        )
        self.access_control()
        require(self.memory is None or self.memory.strip(), "--memory is empty; name a folder")
        with error_context("--upstream"):
            require(
                not re.search(r"[@?#]", self.upstream),
                "it holds a user name, a password or a query; name a key's variable in --upstream-key-env",
            )
            require(is_web_address(self.upstream), "give the API's base, like http://127.0.0.1:8000/v1")
            parts = urlsplit(self.upstream)
            own = parts.hostname == self.host or is_loopback(parts.hostname or "")
            require(not own or parts.port != self.port, "that is the proxy itself; give another --port")
        with error_context("--system"):
            self._check_system()

    def access_control(self) -> AccessControl:
        try:
            size = int(TypeAdapter(ByteSize).validate_python(self.max_body))
        except ValidationError:
            size = 0
        require(size > 0, f'--max-body: "{self.max_body}" is not a size; write it like 500KB or 16MB')
        keys = _read_key("--key-env", self.key_env), _read_key("--upstream-key-env", self.upstream_key_env)
        admin_key = read_api_key(ADMIN_KEY_VARIABLE, required=False) if self.memory else ""
        require(
            not admin_key or admin_key not in keys, f"{ADMIN_KEY_VARIABLE} must differ from the other keys"
        )
        return AccessControl(size, *keys, admin_key)

    def plan(self) -> "Plan":
        """Returns a plan with one job, whose reader is the upstream, for its system, budget and files."""
        from memhorizon.tasks.planning.single_system import named_jobs, plan_single_system

        with error_context("--budget"):
            budget = parse_yaml(self.budget)
            require(isinstance(budget, str | dict), "give a tier's name, or a mapping such as {window: 4096}")
        window = budget.get("window") if isinstance(budget, dict) else None
        if isinstance(window, int) and budget.get("read_tokens") is None:
            budget["read_tokens"] = window // 4  # or the notes could leave no room for the question
        upstream = {
            "name": "upstream",  # each request names its own
            "url": self.upstream,
            "tokenizer": self.tokenizer,
            "timeout": self.timeout,
            "retries": 2,  # of a store's request; the client is waiting, and retries too
        }
        try:
            plan = plan_single_system(parse_yaml(self.system), upstream, budget)
        except InputError as error:  # the user wrote flags, and no suite
            place, _, problem = str(error).removeprefix("suite: ").partition(": ")
            raise InputError(f"{_FLAGS.get(place, place)}: {problem}") from None
        require(len(plan.suite.budgets) == 1, "--budget: it cannot be swept; give each limit one value")
        return replace(plan, jobs=named_jobs(plan)[:1])

    def _check_system(self) -> None:
        system, *others = expand_systems(parse_yaml(self.system))
        require(not others, f"it stands for {len(others) + 1} systems; give each option one value")
        require(not system.placebo, "placebo is a control for benchmarks; name a system with a store")
        require(system.stores, f"{system.name} has no store; name a system with one, such as retrieval")
        max_cost = system.memory_model and system.memory_model.options.get("max_cost")
        require(max_cost is None, "the proxy does not cap spending; remove max_cost")


def _read_key(flag: str, variable: str | None) -> str:
    try:
        check_no_secret("", variable)
    except InputError:
        raise InputError(f"{flag} takes the name of an environment variable, such as MY_KEY") from None
    with error_context(flag):
        key = read_api_key(variable, required=False)
        require(key or variable is None, f"{variable} is not set; export it")
    return key
