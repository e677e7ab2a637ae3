"""Makes the JSON Schema of a suite from the registries, installed plug-ins included.

It accepts what `load_suite` accepts. Rules about several options, and limits on size, are left to that.
"""

import json
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import ByteSize, Field, PositiveInt

from memhorizon.cli.authoring.option_schema import (
    NULL,
    OptionSchemas,
    Schema,
    any_of,
    described,
    mapping,
    one_or_list,
)
from memhorizon.core.budget import TIERS, Budget
from memhorizon.core.errors import InputError, first_line
from memhorizon.core.suite import registry
from memhorizon.core.suite.descriptions import class_summary
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.gate import Floor, Gate, MustPass
from memhorizon.core.suite.limits import JobBounds
from memhorizon.core.suite.model import ModelSpec, ScratchSpec
from memhorizon.core.suite.options import Share, option_types
from memhorizon.core.suite.system import (
    DEFAULT_CONTEXT,
    ENDPOINT_CONTEXT,
    ORACLE,
    PAIRINGS,
    PLACEBO,
    PLACEBO_OF,
)
from memhorizon.tasks.catalog import load_catalog

DETECT = "The fall in accuracy, as a share, that the samples must be enough to find. It raises `samples`."
_DRAFT = "http://json-schema.org/draft-07/schema#"  # the newest that every yaml-language-server reads
_REQUIRED = ["model", "budget", "systems", "benchmarks"]
_CLASS_PATH = "^[^:]+:[^:]+$"


def schema_text() -> str:
    return json.dumps(suite_schema(), indent=1) + "\n"


def suite_schema() -> Schema:
    load_catalog()
    options = OptionSchemas()
    definitions = {
        "pretrained_model": any_of(
            described({"type": "string"}, "A hub name or a folder."),
            options.of_class(ModelSpec),
            options.of_class(Endpoint),
        ),
        "model": any_of(_ref("pretrained_model"), options.of_class(ScratchSpec)),
        "budget": _budget(options),
        "context": _entry(_options_by_name(options, registry.context)),
        "store": _entry(_options_by_name(options, registry.store)),
        "system": _system(options),
        "composed_system": _composed_system(),
        "benchmark": _benchmark(options),
    }
    keys = _keys(options)
    header = {"$schema": _DRAFT, "description": "A memhorizon suite."}
    return header | mapping(keys, _REQUIRED) | {"definitions": definitions | options.definitions}


def _keys(options: OptionSchemas) -> dict[str, Schema]:
    def single(annotation: Any) -> Schema:
        return options.of_type(annotation, sweeps=False)

    prompt = any_of({"type": "string"}, mapping({"file": {"type": ["string", "number"]}}, ["file"]), NULL)
    timeout = single(Annotated[float, Field(ge=1)]) | {"default": JobBounds.timeout}
    keys = {
        "model": (one_or_list(_ref("model")), "A hub name, a folder, an endpoint or networks from scratch."),
        "budget": (one_or_list(_ref("budget")), "The limits under which systems are compared, or a tier."),
        "systems": (one_or_list(_ref("system")), "The memory systems, each with any options."),
        "benchmarks": (one_or_list(_ref("benchmark")), "The benchmarks, each with any options."),
        "name": (single(str), "The start of each run's name; by default the file's name."),
        "seed": (options.of_type(int) | {"default": 0}, "Decides the facts and passages."),
        "distance_unit": (single(PositiveInt), "Tokens in a unit of distance; by default the first window."),
        "judge": (any_of(options.of_class(Endpoint, sweeps=False), NULL), "Judges free answers."),
        "system_prompt": (prompt, "Your application's system prompt, as text or {file: PATH}."),
        "job_timeout": (timeout, "The seconds without progress after which a job is ended."),
        "job_memory": (single(ByteSize | None), "The size, such as 16GB, at which a job is ended."),
        "detect": (single(Share | None), DETECT),
        "gate": (_gate(options), class_summary(Gate)),
    }
    return {key: described(schema, description) for key, (schema, description) in keys.items()}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _options_by_name(
    options: OptionSchemas, kind: registry.Registry[Any], extra: Mapping[str, Schema] = {}
) -> dict[str, Schema]:
    """Returns the options of each registered class. Its own come before those of `extra`."""
    schemas = {}
    for name, cls in sorted(kind.classes.items()):
        try:
            own = option_types(cls)
        except NameError as error:
            raise InputError(f"cannot read the options of {name}: {first_line(error)}; fix it") from error
        schemas[name] = options.of_class(cls, {key: each for key, each in extra.items() if key not in own})
    return schemas


def _entry(by_name: Mapping[str, Schema], other_names: Schema | bool = False) -> Schema:
    """Returns the schema of `name` or `{name: {options}}`, where a name may be `module:Class`."""
    bare = {name: each.get("description", "") for name, each in by_name.items() if "required" not in each}
    with_options = {
        "type": "object",
        "minProperties": 1,
        "maxProperties": 1,
        "properties": dict(by_name),
        "patternProperties": {_CLASS_PATH: {"type": ["object", "null"]}},
        "additionalProperties": other_names,
    }
    # With `if`, an editor answers a misspelt name with the choices, and not with the pattern.
    name = {
        "type": "string",
        "if": {"pattern": _CLASS_PATH},
        "else": {"enum": list(bare), "enumDescriptions": list(bare.values())},
    }
    return any_of(name, with_options)


def _budget(options: OptionSchemas) -> Schema:
    size = described(options.of_type(ByteSize | None), "Bytes, or a size such as 16MB.")
    tiers = {"enum": list(TIERS), "enumDescriptions": [tier.label for tier in TIERS.values()]}
    limits = options.of_class(Budget, {"external_bytes": size, "state_bytes": size})
    return any_of({"type": "string"} | tiers, limits)


def _system_options() -> dict[str, Schema]:
    """Returns the options that a system with a store takes beside the store's own."""
    return {
        "context": described(
            one_or_list(_ref("context")),
            f"What stays in attention; by default {DEFAULT_CONTEXT}, or {ENDPOINT_CONTEXT} on an endpoint.",
        ),
        "memory_model": described(
            one_or_list(any_of(_ref("pretrained_model"), NULL)), "The stores use it in place of the reader."
        ),
    }


def _composed_system() -> Schema:
    stores = any_of(_ref("store"), {"type": "array", "items": _ref("store")})
    schema = mapping({"stores": stores} | _system_options(), ["stores"])
    return described(schema, "Your own combination of a context and stores.")


def _system(options: OptionSchemas) -> Schema:
    stores = _options_by_name(options, registry.store, _system_options())
    pairings = {
        name: stores[store] | {"description": f"The store {store} with the context {context}."}
        for name, (store, context) in PAIRINGS.items()
    }
    # These names are also free for a composed system.
    reusable = {
        name: described(any_of(schema, _ref("composed_system")), schema.get("description", ""))
        for name, schema in (pairings | _options_by_name(options, registry.architecture)).items()
    }
    real = one_or_list(_ref("system")) | {"default": PLACEBO_OF}
    references = {
        ORACLE: described(mapping({}), "Is given each question's evidence."),
        PLACEBO: described(mapping({"of": real}), "Swaps a system's notes for irrelevant ones."),
    }
    contexts = _options_by_name(options, registry.context)
    return _entry(references | reusable | stores | contexts, other_names=_ref("composed_system"))


def _benchmark(options: OptionSchemas) -> Schema:
    systems = options.of_type(tuple[str, ...], sweeps=False)
    timings = options.of_type(Annotated[int, Field(ge=0, le=10_000)], sweeps=False)
    extra = {
        "systems": described(systems, "Those of the suite's systems that run on it; by default all."),
        "timings": described(timings, "How often the latency of each system on a local model is measured."),
    }
    return _entry(_options_by_name(options, registry.benchmark, extra))


def _gate(options: OptionSchemas) -> Schema:
    rules = {}
    for key, kind, main in (("floors", Floor, "accuracy"), ("must_pass", MustPass, "question")):
        rule = any_of(options.of_class(kind), options.of_type(option_types(kind)[main]))
        rules[key] = described(any_of(rule, {"type": "array", "items": rule}, NULL), class_summary(kind))
    return options.of_class(Gate, rules, sweeps=False)
