"""Makes JSON Schemas for options. pydantic describes one value, and this adds what `sweep_values` allows."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from pydantic import PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticSerializationError, core_schema, to_jsonable_python

from memhorizon.core.suite.descriptions import class_summary, field_comments
from memhorizon.core.suite.options import option_defaults, option_types

Schema: TypeAlias = dict[str, Any]

NULL: Schema = {"type": "null"}
_NUMBER = r"^\s*[-+]?[0-9_]*\.?[0-9][0-9_]*\.?([eE][-+]?[0-9]+)?\s*$"
_TRUTHS = ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "1", "0")
_TRUTH = f"^({'|'.join(case(word) for word in _TRUTHS for case in (str.lower, str.title, str.upper))})$"


class _LaxSchema(GenerateJsonSchema):
    """Also accepts what pydantic converts. Editors read YAML 1.2, in which `1_000` and `yes` are text."""

    def int_schema(self, schema: core_schema.IntSchema) -> Schema:
        return super().int_schema(schema) | _or_text("integer", _NUMBER)

    def float_schema(self, schema: core_schema.FloatSchema) -> Schema:
        return super().float_schema(schema) | _or_text("number", _NUMBER)

    def bool_schema(self, schema: core_schema.BoolSchema) -> Schema:
        bit = {"type": "integer", "minimum": 0, "maximum": 1}
        return any_of(_or_text("boolean", _TRUTH, "true or false"), bit)

    def str_schema(self, schema: core_schema.StringSchema) -> Schema:
        widened = {"type": ["string", "number"]} if schema.get("coerce_numbers_to_str") else {}
        return super().str_schema(schema) | widened

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> Schema:
        """Such a validator may take any value, as `version` takes numbers and dates."""
        return super().function_before_schema(schema) if "json_schema_input_schema" in schema else {}


def _or_text(kind: str, pattern: str, expected: str = "a number") -> Schema:
    return {"type": [kind, "string"], "pattern": pattern, "patternErrorMessage": f"Give {expected}."}


def any_of(*schemas: Schema) -> Schema:
    branches = [
        each for schema in schemas for each in (schema["anyOf"] if [*schema] == ["anyOf"] else [schema])
    ]
    return {"anyOf": branches}


def list_of(item: Schema, *, single: bool = False) -> Schema:
    return {"type": "array", "items": item, "minItems": 1} | ({"maxItems": 1} if single else {})


def one_or_list(item: Schema) -> Schema:
    return any_of(item, list_of(item))


def described(schema: Schema, description: str) -> Schema:
    if not description:
        return schema
    # Draft 7 ignores whatever stands beside a reference.
    return {"description": description} | ({"allOf": [schema]} if "$ref" in schema else schema)


def mapping(properties: Mapping[str, Schema], required: list[str] | None = None) -> Schema:
    """Returns a mapping with no other keys. If none is required, null stands for an empty one."""
    kind: Schema = {"type": "object", "required": required} if required else {"type": ["object", "null"]}
    return kind | {"properties": dict(properties), "additionalProperties": False}


class OptionSchemas:
    """Makes the schemas of options, and collects the `definitions` that they refer to."""

    def __init__(self) -> None:
        self.definitions: dict[str, Schema] = {}

    def of_class(self, cls: type[Any], extra: Mapping[str, Schema] = {}, *, sweeps: bool = True) -> Schema:
        """Returns the schema of a class's options, to which `extra` adds some or replaces them."""
        types, defaults, comments = option_types(cls), option_defaults(cls), field_comments(cls)
        properties = {}
        for name, annotation in types.items():
            schema = extra.get(name) or self.of_type(annotation, sweeps=sweeps)
            properties[name] = dict(described(schema, comments.get(name, "")))
            if name in defaults:
                with suppress(PydanticSerializationError):
                    properties[name]["default"] = to_jsonable_python(defaults[name], inf_nan_mode="strings")
        required = [name for name in types if name not in defaults]
        added = {name: schema for name, schema in extra.items() if name not in types}
        return described(mapping(properties | added, required), class_summary(cls))

    def of_type(self, annotation: Any, *, sweeps: bool = True) -> Schema:
        """Returns the schema of a value or a list of them. One item, or null, can stand for a tuple."""
        value = self._value(annotation)
        sweep = list_of(value, single=not sweeps) | {"uniqueItems": True}
        array = next((each for each in value.get("anyOf", [value]) if each.get("type") == "array"), None)
        if array is None:
            return any_of(value, sweep)
        return any_of(value, array.get("items", {}), *([] if array.get("minItems") else [NULL]), sweep)

    def _value(self, annotation: Any) -> Schema:
        prefix = f"type{len(self.definitions)}."  # two classes may have one name
        try:
            schema = TypeAdapter(annotation).json_schema(
                ref_template=f"#/definitions/{prefix}{{model}}", schema_generator=_LaxSchema
            )
        except PydanticUserError:  # a plug-in's type that JSON Schema cannot describe
            return {}
        self.definitions |= {prefix + name: nested for name, nested in schema.pop("$defs", {}).items()}
        return schema
