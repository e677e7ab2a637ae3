"""The options of a model behind an OpenAI-compatible server, and the checks of its URL and key."""

import math
import os
import re
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, Any, Literal, TypeAlias
from urllib.parse import urlsplit

from pydantic import BeforeValidator

from memhorizon.core.errors import error_context, require

_DEFAULT_KEY_ENV = "OPENAI_API_KEY"
_DEFAULT_KEY_HOSTS = ("api.openai.com", "localhost", "127.0.0.1", "::1")
ADMIN_KEY_VARIABLE = "MEMHORIZON_ADMIN_KEY"  # for the proxy's routes under /memory
MIN_SECRET_LENGTH = 8  # local servers take a mere word for a key, such as "ollama"
MAX_CONCURRENCY = 1024  # each request in flight takes a thread and a socket
_LEVELS = ("concurrency", "max_concurrency")

# The request fields that `extra_body` may not set, each with the reason.
_RESERVED_FIELDS = {
    name: reason
    for reason, names in {
        "give the model in name": "model models fallbacks",
        "give it as the option temperature": "temperature",
        "give the limit in the option max_tokens": "max_tokens max_completion_tokens max_output_tokens "
        "max_new_tokens n_predict num_predict",
        "the prompt is metered, so nothing else may add to it or cut it": "messages prompt input system "
        "documents tools functions truncate_prompt_tokens transforms",
        "a request is metered as one whole reply": "n best_of stream stream_options",
        "write its fields directly under extra_body": "extra_body",
    }.items()
    for name in names.split()
}
_SECRET_NAME = re.compile(
    r"(api|access|secret|private|subscription|license|virtual|^)_?keys?$|secret|passw|credential|cookie|headers"
    r"|authorization|(^|_)auth$|(api|access|auth|bearer|session|refresh|hf|ad|^)_?token$",
    re.I,
)
_SECRET_HEADER = re.compile(r"key|auth|token|secret|passw|credential|cookie|signature|jwt|assertion", re.I)
_OWN_HEADERS = ("content-length", "content-type", "content-encoding", "transfer-encoding")
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]{0,63}")
_SECRET_VALUE = re.compile(r"\b(sk-|gsk_|hf_|xai-|AIza|Bearer )[\w.-]{6}|://[^/\s]*@")


def _as_text(given: object) -> object:
    return str(given) if isinstance(given, int | float | date) and not isinstance(given, bool) else given


# YAML reads 3 as a number and 2026-03-02 as a date, and both are usual versions.
Version: TypeAlias = Annotated[str | None, BeforeValidator(_as_text)]


_INCIDENTAL = {"incidental": True}
_Names: TypeAlias = dict[str, str] | None


def _incidental(default: object) -> Any:
    """Declares an option that changes no answer, and so is in neither the label nor a job's key."""
    return field(default=default, metadata=_INCIDENTAL)


@dataclass(frozen=True)
class Endpoint:
    """A model behind an OpenAI-compatible server. Prices are for a million tokens."""

    name: str
    url: str
    tokenizer: str | None = _incidental(None)  # to count with; its files are in a job's key
    max_tokens: int = 1024
    temperature: float | None = 0.0
    key_env: str | None = _incidental(None)
    concurrency: int | None = _incidental(None)  # requests at once, in the whole run; by default it is found
    timeout: float = _incidental(120.0)
    retries: int = _incidental(5)
    input_price: float | None = _incidental(None)
    output_price: float | None = _incidental(None)
    max_cost: float | None = _incidental(None)
    cached_input_price: float | None = _incidental(None)  # for cached prompt tokens; by default input_price
    reasoning_tokens: int = 4096  # added to a reply's limit if the model's reasoning uses that up
    extra_body: dict[str, Any] | None = field(default=None, hash=False)  # more fields for each request
    version: Version = None  # your name for the model behind the URL; results are reused only with one
    max_concurrency: int = _incidental(128)  # the ceiling while `concurrency` is found
    requests_per_minute: int | None = _incidental(None)
    tokens_per_minute: int | None = _incidental(None)  # read and written
    headers: dict[str, str] | None = field(default=None, hash=False)  # more headers, none of them secret
    header_env: _Names = field(default=None, hash=False, metadata=_INCIDENTAL)  # secret headers' variables
    tool_choice: Literal["auto", "required"] | None = None  # sent with each request that has tools
    logprobs: bool = True  # whether choices are scored by log-probabilities, where the server gives them

    def __post_init__(self) -> None:
        check_no_secret(self.url, self.key_env)
        require(is_web_address(self.url), "url is not like http://127.0.0.1:8000/v1; give the API's base")
        require(self.name.strip(), "name is empty; give the name that the server knows the model by")
        for name in ("max_tokens", "timeout", *_LEVELS, "requests_per_minute", "tokens_per_minute"):
            value = getattr(self, name)
            require(value is None or value > 0, f"{name} is {value}; it must be above 0")
        for name in _LEVELS:
            value = getattr(self, name) or 0
            require(value <= MAX_CONCURRENCY, f"{name} is {value:,}; it may be {MAX_CONCURRENCY:,} at most")
        prices = ("input_price", "cached_input_price", "output_price")
        for name in ("temperature", "retries", "reasoning_tokens", "max_cost", *prices):
            require((getattr(self, name) or 0) >= 0, f"{name} is {getattr(self, name)}; it must be 0 or more")
        priced = self.input_price is not None
        require(
            priced == (self.output_price is not None), "give both input_price and output_price, or neither"
        )
        require(priced or self.max_cost is None, "max_cost needs input_price and output_price; add them")
        if (cached := self.cached_input_price) is not None:
            require(priced, "cached_input_price needs input_price and output_price; add them")
            require(cached <= (self.input_price or 0), "cached_input_price is above input_price; check both")
        require(self.version is None or self.version.strip(), "version is empty; give one, or remove it")
        with error_context("extra_body"):
            _check_json(self.extra_body, self.key())
            for name in self.extra_body or ():
                require(name not in _RESERVED_FIELDS, f"{name} is not allowed; {_RESERVED_FIELDS.get(name)}")
        _check_headers(self.headers or {}, self.header_env or {}, self.key())

    @property
    def key_variable(self) -> str | None:
        """The variable with the API key. OpenAI's goes to another host only if the suite names it."""
        trusted = urlsplit(self.url).hostname in _DEFAULT_KEY_HOSTS
        return self.key_env or (_DEFAULT_KEY_ENV if trusted else None)

    @property
    def account(self) -> tuple[str, str]:
        """The URL and model name. Endpoints with the same share a spend cap and a concurrency limit."""
        return self.url, self.name

    def key(self) -> str:
        return _read_key(self.key_variable)

    def check_key(self) -> None:
        """Checks the key. A local server needs none, so it is required only if the suite names one."""
        read_api_key(self.key_variable, required=bool(self.key_env))
        for variable in (self.header_env or {}).values():
            require(_read_key(variable), f"header_env: {variable} is not set; export it")
            read_api_key(variable)

    def secret_headers(self) -> dict[str, str]:
        return {name: _read_key(variable) for name, variable in (self.header_env or {}).items()}

    def cost(self, input_tokens: int, output_tokens: int, cached_input_tokens: int = 0) -> float:
        """Returns the price of these tokens. The cached ones are a part of `input_tokens`."""
        input_price = self.input_price or 0
        cached_price = input_price if self.cached_input_price is None else self.cached_input_price
        prompt = (input_tokens - cached_input_tokens) * input_price + cached_input_tokens * cached_price
        return (prompt + output_tokens * (self.output_price or 0)) / 10**6


def _check_json(value: object, key: str, name: str = "") -> None:
    """Refuses what JSON cannot hold, and secrets, since a suite is stored. The errors repeat no value."""
    advice = "keep keys out of suites, and name the key's variable in key_env"
    if isinstance(value, dict):
        for inner, item in value.items():
            require(isinstance(inner, str), f"the name {inner} is not text; put it in quotes")
            _check_json(inner, key, "a name")
            secret = (
                item and isinstance(item, str | dict | list) and _SECRET_NAME.search(inner.replace("-", "_"))
            )
            require(not secret, f"{inner} looks like a secret; {advice}")
            _check_json(item, key, inner)
    elif isinstance(value, list):
        for item in value:
            _check_json(item, key, name)
    elif isinstance(value, str):
        secret = _SECRET_VALUE.search(value) or (len(key) >= MIN_SECRET_LENGTH and key in value)
        require(not secret, f"{name} looks like a secret; {advice}")
    else:
        valid = isinstance(value, int | None) or (isinstance(value, float) and math.isfinite(value))
        require(valid, f"{name} is not a JSON value; put it in quotes if it is text")


def _check_headers(plain: dict[str, str], secret: dict[str, str], key: str) -> None:
    """Refuses what HTTP cannot carry, and secrets, since a suite is stored. The errors repeat no value."""
    for name in (*plain, *secret):
        require(
            re.fullmatch(r"[\w-]+", name, re.ASCII), "a header's name may hold only letters, digits and -"
        )
        require(name.lower() not in _OWN_HEADERS, f"the header {name} is set for each request; remove it")
    for name, value in plain.items():
        require(
            value.isascii() and value.isprintable(), f"headers: {name} holds a character that no header can"
        )
        require(value == value.strip(), f"headers: {name} starts or ends with a space; remove it")
        is_secret = _SECRET_HEADER.search(name) or _SECRET_VALUE.search(value)
        require(
            not (is_secret or (len(key) >= MIN_SECRET_LENGTH and key in value)),
            f"headers: {name} looks like a secret; put it in a variable, and name that in header_env",
        )
    for name, variable in secret.items():
        require(
            _VARIABLE.fullmatch(variable),
            f"header_env: {name} is not the name of an environment variable; keep keys out of suites",
        )


def _read_key(variable: str | None) -> str:
    return os.environ.get(variable, "").strip() if variable else ""


def read_api_key(variable: str | None, *, required: bool = True) -> str:
    key = _read_key(variable)
    require(key or not (variable and required), f"key_env: {variable} is not set; export it")
    require(
        key.isascii() and key.isprintable(), f"{variable} holds a character that no key has; set it again"
    )
    return key


def check_no_secret(url: str, key_env: str | None) -> None:
    """Refuses a key in a suite, which is stored with its run. The errors do not repeat the value."""
    require(
        key_env is None or _VARIABLE.fullmatch(key_env),
        "key_env is not the name of an environment variable, such as MY_KEY; keep keys out of suites",
    )
    require(
        not re.search(r"[@?#]", url),
        "url holds a user name, a password or a query; put the key in the variable that key_env names",
    )


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
