"""Reads model calls from OpenTelemetry's traces and events, saved as OTLP JSON."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from memhorizon.core.errors import InputError, require
from memhorizon.tasks.datasets.io.spool import Spool
from memhorizon.tasks.datasets.logs.formats import genai
from memhorizon.tasks.datasets.logs.pieces import Entry, Kind, Piece
from memhorizon.tasks.datasets.logs.reading import Reading, Records, as_object, as_objects

# The names of each signal's scopes, the second of which is from before OTLP 0.15, and of their items.
_SPANS = ("scopeSpans", "instrumentationLibrarySpans"), "spans"
SIGNALS = {
    "resourceSpans": _SPANS,
    "batches": _SPANS,  # in Grafana Tempo's export
    "resourceLogs": (("scopeLogs", "instrumentationLibraryLogs"), "logRecords"),
}
_Key: TypeAlias = tuple[str, str]  # a trace's id and a span's


def read_opentelemetry(records: Records, reading: Reading) -> Iterator[Piece]:
    calls = _Calls(reading)
    for place, record in records:
        try:
            require(record.keys() & SIGNALS.keys(), "it has neither resourceSpans nor resourceLogs")
            for number, (item, resource) in enumerate(_items(record), 1):
                try:
                    calls.add(f"{place}, item {number}", item, resource)
                except InputError as error:
                    reading.reject(f"{place}, item {number}", error)
        except InputError as error:
            reading.reject(place, error)
    require(
        calls.by_span or reading.bad_rows,
        "no span or event holds messages; have the instrumentation record them, as with "
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT",
    )
    yield from calls.pieces()


class _Calls:
    """A call's events, and the span that names its user, may come anywhere, so calls wait on disk."""

    def __init__(self, reading: Reading) -> None:
        self.by_span: dict[_Key, list[int]] = {}  # the offsets of its parts
        self._reading = reading
        self._spool = Spool()
        self._ids: dict[str, tuple[str | None, str | None]] = {}  # a conversation and a user, by trace
        self._traces_with_models: set[str] = set()
        self._agents: set[_Key] = set()

    def add(self, place: str, item: dict[str, Any], resource: Mapping[str, Any]) -> None:
        """Reads a span or a log record."""
        reading, attributes = self._reading, _attributes(item.get("attributes"))
        trace = str(item.get("traceId") or place)
        conversation = genai.find_id("conversation", reading, attributes, resource)
        user = genai.find_id("user", reading, attributes, resource)
        asked, replies = genai.read_attributes(place, attributes, reading)
        is_whole = bool(asked or replies)
        for event in [] if is_whole else [item, *as_objects("events", item.get("events"))]:
            own = attributes if event is item else _attributes(event.get("attributes"))
            name = str(event.get("eventName") or own.get("event.name") or event.get("name"))
            if name in genai.MESSAGE_EVENTS or name == genai.CHOICE:
                require(item.get("spanId"), "spanId: it is missing, so the message belongs to no call")
                body = _value(event["body"]) if event.get("body") else own
                entries = genai.read_event(place, name, as_object("body", body), reading)
                (replies if name == genai.CHOICE else asked).extend(entries)
            elif event is not item and any(found := genai.read_attributes(place, own, reading)):
                (asked, replies), is_whole = found, True
                break
        if conversation or user:
            known = self._ids.get(trace, (None, None))
            self._ids[trace] = known[0] or conversation, known[1] or user
        if not (asked or replies):
            reading.repairs["spans and events without messages, left out"] += 1
            return
        logged = item.get("timeUnixNano") or item.get("observedTimeUnixNano")
        start, end = (
            reading.times.read(place, None if (value := item.get(key) or logged) == "0" else value)
            for key in ("startTimeUnixNano", "endTimeUnixNano")
        )
        key = trace, str(item.get("spanId") or place)
        if attributes.get("gen_ai.operation.name") in ("invoke_agent", "invoke_workflow"):
            self._agents.add(key)
        else:
            self._traces_with_models.add(trace)
        said = [list(map(tuple, entries)) for entries in (asked, replies)]
        part = is_whole, (trace, str(item.get("parentSpanId"))), conversation, user, start, end, *said
        self.by_span.setdefault(key, []).append(self._spool.add(part))

    def pieces(self) -> Iterator[Piece]:
        for key, offsets in self.by_span.items():
            trace, parts = key[0], [self._spool.get(offset) for offset in offsets]
            parts = [part for part in parts if part[0]][:1] or parts  # a span and its event may both hold all
            _, parent, conversation, user, start, *_ = parts[0]
            wraps_models = key in self._agents and trace in self._traces_with_models
            if wraps_models or (parent in self.by_span and parent not in self._agents):
                self._reading.repairs["spans that repeat a model call around or inside them, left out"] += 1
                continue
            asked = [Entry(*row) for part in parts for row in part[6]]
            replies = [Entry(*row)._replace(time=part[5]) for part in parts for row in part[7]]
            shared = self._ids.get(trace, (None, None))
            yield Piece(Kind.REQUEST, asked, conversation or shared[0], user or shared[1], start, replies)


def _items(record: dict[str, Any]) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Yields each span and log record of a batch, with its resource's attributes."""
    for signal, (scopes, items) in SIGNALS.items():
        for group in as_objects(signal, record.get(signal)):
            resource = _attributes(as_object("resource", group.get("resource")).get("attributes"))
            for scope in (scope for name in scopes for scope in as_objects(name, group.get(name))):
                for item in as_objects(items, scope.get(items)):
                    yield item, resource


def _attributes(pairs: Any) -> dict[str, Any]:
    try:
        return {str(pair["key"]): _value(pair.get("value")) for pair in pairs or ()}
    except (KeyError, TypeError):
        raise InputError("attributes: they should be a list of keys with values") from None


def _value(value: Any) -> Any:
    """Returns what one of OTLP's AnyValue objects holds."""
    try:
        for kind, inner in (value or {}).items():
            if kind == "kvlistValue":
                return _attributes(inner.get("values"))
            if kind == "arrayValue":
                return [_value(item) for item in inner.get("values", ())]
            return int(inner) if kind == "intValue" else inner
    except (AttributeError, TypeError, ValueError, RecursionError):
        raise InputError('a value should be an object such as {"stringValue": "..."}') from None
    return None
