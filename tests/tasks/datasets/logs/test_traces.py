"""Traces pass through OTLP's protobuf classes or come from MLflow itself, so they are in the real formats."""

import json
import subprocess
import sys
from datetime import datetime

import pytest
from google.protobuf.json_format import MessageToDict, ParseDict
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from memhorizon.core.errors import InputError
from memhorizon.tasks.datasets.logs import read_logs

START = 1772443800 * 10**9
CALL = {"type": "tool_call", "id": "c1", "name": "find", "arguments": {"order": 7}}
ASKED = {"role": "user", "parts": [{"type": "text", "content": "Hi"}]}
REPLY = {"role": "assistant", "parts": [{"type": "text", "content": "Yes"}], "finish_reason": "stop"}
WHOLE = {"gen_ai.input.messages": [ASKED], "gen_ai.output.messages": [REPLY]}


def any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(any_value, value))}}
    return {"intValue" if isinstance(value, int) else "stringValue": value}


def pairs(attributes):
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items()]


def span(number, attributes, parent=None, **fields):
    times = {"startTimeUnixNano": START + number * 10**9, "endTimeUnixNano": START + (number + 1) * 10**9}
    ids = {"traceId": "a" * 32, "spanId": f"{number:016x}", "parentSpanId": parent and f"{parent:016x}"}
    spans = [ids | times | {"attributes": pairs(attributes)} | fields]
    return MessageToDict(ParseDict({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}, TracesData()))


def event(name, body=None, attributes=None):
    record = {"traceId": "a" * 32, "spanId": f"{2:016x}", "timeUnixNano": START, "eventName": name}
    record |= {"body": body and any_value(body), "attributes": pairs(attributes or {})}
    return MessageToDict(ParseDict({"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}, LogsData()))


@pytest.mark.parametrize(
    "records",
    [
        [span(2, WHOLE)],
        [span(2, {key: json.dumps(value) for key, value in WHOLE.items()})],
        [
            span(
                2,
                {},
                events=[{"name": "gen_ai.client.inference.operation.details", "attributes": pairs(WHOLE)}],
            )
        ],
        [event("gen_ai.client.inference.operation.details", attributes=WHOLE), span(2, WHOLE)],
        [span(3, WHOLE, parent=2), span(2, WHOLE)],
        [span(2, WHOLE | {"gen_ai.operation.name": "invoke_agent"})],
        [
            event("gen_ai.user.message", {"content": "Hi"}),
            event("gen_ai.choice", {"index": 0, "message": {"content": "Yes"}}),
            event("gen_ai.choice", {"index": 1, "message": {"content": "No"}}),
        ],
        [
            span(
                2,
                {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Hi"}
                | {"gen_ai.completion.0.role": "assistant", "gen_ai.completion.0.content": "Yes"},
            )
        ],
    ],
)
def test_each_convention_is_read_with_the_user_of_a_later_span(read, texts, records):
    assert texts(read([*records, span(1, {"user.id": "ana"})])) == [("ana", ["Hi", "Yes"])]


@pytest.mark.parametrize(
    "names", [("resourceSpans", "scopeSpans"), ("batches", "instrumentationLibrarySpans")]
)
def test_ids_in_base64_and_tempos_names_are_read(read, texts, names):
    text = json.dumps(
        [span(2, WHOLE, traceId="ab/" + "a" * 19), span(1, {"user.id": "ana"}, traceId="ab/" + "a" * 19)]
    )
    assert texts(read(text.replace("resourceSpans", names[0]).replace("scopeSpans", names[1]))) == [
        ("ana", ["Hi", "Yes"])
    ]


def test_an_agents_calls_give_its_tools_and_no_encoded_media(read):
    asked = {
        "role": "user",
        "parts": [*ASKED["parts"], {"type": "blob", "modality": "image", "content": "QUJD"}],
    }
    called = {"role": "assistant", "parts": [{"type": "reasoning", "content": "Hm"}, CALL]}
    result = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "sent"}]}
    system = {"gen_ai.system_instructions": [{"type": "text", "content": "Be brief"}]}
    logs = read(
        [
            span(2, system | {"gen_ai.input.messages": [asked], "gen_ai.output.messages": [called]}, 1),
            span(4, system | WHOLE | {"gen_ai.input.messages": [asked, called, result]}, 1),
            span(1, WHOLE | {"gen_ai.operation.name": "invoke_agent", "app.customer": 17}),
        ],
        user="app.customer",
    )
    (history,) = logs.histories
    (conversation,) = history.conversations
    assert (history.user, conversation.time) == ("17", datetime(2026, 3, 2, 9, 30, 2))
    assert [(m.role, m.text, m.tool, m.time.second) for m in conversation.messages] == [
        ("system", "Be brief", None, 2),
        ("user", "Hi\n[image]", None, 2),
        ("assistant", '{"name": "find", "arguments": {"order": 7}}', None, 3),
        ("tool", "sent", "find", 4),
        ("assistant", "Yes", None, 5),
    ]


def test_spans_without_content_or_with_cut_content_say_so(read):
    with pytest.raises(InputError, match="no span or event holds messages"):
        read([span(1, {"gen_ai.operation.name": "chat"})])
    with pytest.raises(InputError, match=r"line 1, item 1: gen_ai.input.messages: not valid JSON"):
        read([span(1, {"gen_ai.input.messages": json.dumps([ASKED])[:-9]})])


APPLICATION = """
import json, mlflow

mlflow.set_tracking_uri("sqlite:///mlflow.db")

@mlflow.trace(span_type="CHAT_MODEL")
def client(messages):
    return {"choices": [{"message": {"role": "assistant", "content": f"a{len(messages)}"}}]}

@mlflow.trace(span_type="CHAT_MODEL")
def framework(messages):
    return client(messages)

@mlflow.trace
def answer(question, user, history=None):
    mlflow.update_current_trace(metadata={"mlflow.trace.user": user, "mlflow.trace.session": "s"})
    if history is not None:
        history.append({"role": "user", "content": question})
        history.append(framework(history)["choices"][0]["message"])
    return "Done"

history = []
answer("u1", "ana", history), answer("u2", "ana", history), answer("u3", "bo")
mlflow.flush_trace_async_logging()
traces = mlflow.search_traces(return_type="list")
open("lines.jsonl", "w").writelines(trace.to_json() + "\\n" for trace in traces)
page = {"traces": [trace.to_dict() for trace in traces], "next_page_token": None}
json.dump(page, open("page.json", "w"), indent=2)
mlflow.search_traces().to_csv("frame.csv")
"""


@pytest.mark.slow
def test_mlflows_own_exports_are_read(tmp_path, texts):
    subprocess.run([sys.executable, "-c", APPLICATION], cwd=tmp_path, check=True, capture_output=True)
    for name in ("lines.jsonl", "page.json", "frame.csv"):
        logs = read_logs(tmp_path / name)
        assert logs.format == "mlflow"
        assert texts(logs) == [("ana", ["u1", "a1", "u2", "a3"]), ("bo", ["u3", "Done"])]
