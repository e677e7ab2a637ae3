"""Writes the `memhorizon proxy` command that serves a candidate under its budget."""

import json
import math
import shlex
from dataclasses import asdict
from typing import Any

import yaml

from memhorizon.core.run.job import Job
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.options import Component, option_defaults
from memhorizon.core.suite.system import ENDPOINT_CONTEXT, System

_OWN_SERVER = "http://127.0.0.1:8000/v1"  # where the user is to serve a local model
_PROXY_LIMITS = ("window", "read_tokens", "external_bytes", "write_tokens", "read_model_tokens")


def why_no_command(job: Job) -> str | None:
    context = job.system.context
    if context.name != ENDPOINT_CONTEXT:
        return f"The proxy cannot serve it, since the context {context.name} needs the model's own KV cache."
    if not job.system.stores:
        return f"It needs no proxy: send the model the last {job.budget.window:,} tokens."
    return None


def proxy_command(job: Job) -> str:
    model = job.model
    budget = {
        name: limit
        for name, limit in asdict(job.budget).items()
        if name in _PROXY_LIMITS and limit is not None
    }
    flags = {
        "--system": _flow_style(_entry(job.system)),
        "--budget": _flow_style(budget),
        "--tokenizer": job.files.location,
        "--upstream": model.url if isinstance(model, Endpoint) else _OWN_SERVER,
        "--upstream-key-env": model.key_env if isinstance(model, Endpoint) else None,
    }
    return shlex.join(
        ["memhorizon", "proxy", *(word for pair in flags.items() if pair[1] for word in pair if word)]
    )


def _entry(system: System) -> object:
    shared = {"memory_model": _changed(system.memory_model)} if system.memory_model else {}
    stores = [{part.name: _changed(part)} for part in system.stores]
    if len(stores) > 1:
        return {system.name: {"stores": stores} | shared}
    ((name, options),) = stores[0].items()
    return {name: options | shared} if options | shared else name


def _changed(part: Component[Any]) -> dict[str, Any]:
    """Returns the options that differ from their defaults. The proxy does not cap spending."""
    defaults = option_defaults(part.cls) | {"max_cost": part.options.get("max_cost")}
    return {
        key: value for key, value in part.options.items() if key not in defaults or value != defaults[key]
    }


def _flow_style(value: object) -> str:
    plain = json.loads(json.dumps(value, default=str))
    text = yaml.safe_dump(plain, default_flow_style=True, sort_keys=False, width=math.inf, allow_unicode=True)
    return text.removesuffix("...\n").strip()
