"""How a model spells a tool call, and the grammar of such calls for a set of tools."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from memhorizon.core.tools import Call, Tool

# Keywords that the grammar cannot express are ignored. The scorer still validates against them.
JSON_OPTIONS: Any = {
    "item_separator": ", ",
    "key_separator": ": ",
    "whitespace_flexible": False,
    "coerce_one_of": True,
    "lenient": True,
}
_NOT_REGULAR = re.compile(r"\(\?<?[=!]|\\[1-9bB]")  # lookarounds, backreferences and word boundaries


@dataclass(frozen=True)
class CallSyntax:
    """The text around a call's name, keys and values. The defaults spell `name(key=JSON, ...)`.

    Other texts spell a JSON object (Qwen, Llama, Mistral) or tags (Qwen3-Coder, GLM).
    """

    start: str = ""
    first: str = "("  # from the name to the first key
    value: tuple[str, str] = ("=", "")  # around a JSON value
    string: tuple[str, str] | None = None  # around a string, if it is written bare and not as JSON
    separator: str = ", "
    end: str = ")"
    empty: str = "()"  # after the name, in a call without arguments
    control_tokens: tuple[tuple[str, int], ...] = ()  # the added tokens in these texts, with their ids

    def format(self, call: Call) -> str:
        arguments = []
        for key, value in (call.values or {}).items():
            if self.string and isinstance(value, str):
                arguments.append(key + value.join(self.string))
            else:
                arguments.append(key + json.dumps(value, ensure_ascii=False).join(self.value))
        rest = self.first + self.separator.join(arguments) + self.end if arguments else self.empty
        return self.start + call.name + rest

    def is_bare(self, schema: Mapping[str, Any]) -> bool:
        """Returns whether a parameter with this schema is written as a bare string."""
        if "enum" in schema:
            return bool(self.string) and all(isinstance(value, str) for value in schema["enum"])
        return bool(self.string) and schema.get("type") in ("string", ["string"], ["string", "null"])


def parameters_of(tool: Tool) -> dict[str, dict[str, Any]]:
    """Returns each parameter's schema. A boolean schema is read as an empty one."""
    properties = tool.schema.get("properties", {})
    return {name: schema if isinstance(schema, dict) else {} for name, schema in properties.items()}


def _compilable(part: Any) -> Any:
    """Returns part of a schema without the patterns that llguidance refuses.

    Each argument is compiled as a schema of its own, so references lead into the tool's, as `$defs/tool`.
    """
    if isinstance(part, list):
        return list(map(_compilable, part))
    if not isinstance(part, dict):
        return part
    result = {key: _compilable(value) for key, value in part.items()}
    if isinstance(pattern := part.get("pattern"), str) and _NOT_REGULAR.search(pattern):
        del result["pattern"]
    if isinstance(target := part.get("$ref"), str) and target.startswith("#"):
        result["$ref"] = f"#/$defs/tool{target[1:]}"
    return result


class CallGrammar:
    """A Lark grammar for llguidance. It captures a call to tool N as `toolN`, and its argument I as `aN_I`.

    `special` gives the ids of the special tokens in the syntax, which no text matches.
    """

    def __init__(self, tools: Sequence[Tool], syntax: CallSyntax, special: Mapping[str, int]) -> None:
        self._syntax, self._special = syntax, special
        self._split = re.compile(f"({'|'.join(map(re.escape, special)) or '(?!)'})").split
        self._rules: list[str] = []
        calls = [self._call(number, tool) for number, tool in enumerate(tools)]
        self.lark = "\n".join(["start: " + "\n  | ".join(calls), *self._rules])

    def _call(self, number: int, tool: Tool) -> str:
        syntax, schema = self._syntax, _compilable(tool.schema)
        schema.pop("$id", None)  # it would change what the references lead to
        shared: dict[str, Any] = {"$defs": {"tool": schema}} if '"$ref"' in tool.parameters else {}
        shared["x-guidance"] = JSON_OPTIONS
        # Each rule takes its opening text whole, since the lexer cannot back out of a partial match.
        end, name = self._text(syntax.end), syntax.start + tool.name
        later, openings = end, [self._text(name + syntax.empty)]
        # Built from the last argument back. `later` follows an argument, and `openings` start the call.
        for index, (key, parameter) in reversed(list(enumerate(parameters_of(tool).items()))):
            before, value = self._value(f"a{number}_{index}", _compilable(parameter), shared)
            opening = self._text(name + syntax.first + key + before)
            following = f"{self._text(syntax.separator + key + before)} {value}"
            if key in schema.get("required", ()):
                openings, later = [f"{opening} {value} {later}"], f"{following} {later}"
            else:
                openings, later = [f"{opening} {value} {later}", *openings], f"({following})? {later}"
        self._rules.append(f"tool{number}[capture]: {' | '.join(openings)}")
        return f"tool{number}"

    def _value(self, rule: str, schema: dict[str, Any], shared: dict[str, Any]) -> tuple[str, str]:
        """Adds a value's rule. Returns the text before it, and the symbols for it and the text after it."""
        if not (self._syntax.string and self._syntax.is_bare(schema)):
            before, after = self._syntax.value
            self._rules.append(f"{rule}[capture]: %json {json.dumps(schema | shared)}")
            return before, f"{rule} {self._text(after)}"
        before, after = self._syntax.string
        suffix = self._split(after)[0]
        if "enum" in schema:
            self._rules.append(f"{rule}[capture]: {' | '.join(map(_literal, schema['enum']))}")
        elif suffix:
            self._rules.append(f"{rule}[capture, suffix={_literal(suffix)}]: /(?s:.*)/")
            after = after.removeprefix(suffix)
        else:
            self._rules.append(f"{rule}[capture]: /(?s:.*)/")
        return before, f"{rule} {self._text(after)}"

    def _text(self, text: str) -> str:
        parts = filter(None, self._split(text))
        return " ".join(f"<[{self._special[p]}]>" if p in self._special else _literal(p) for p in parts)


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
