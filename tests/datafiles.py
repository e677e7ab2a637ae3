"""Small made-up files in the formats of LongMemEval and LoCoMo."""

import json


def longmemeval(name="q1", **changes):
    return {
        "question_id": name,
        "question_type": "knowledge-update",
        "question": "How many bikes do I own?",
        "answer": 3,
        "question_date": "2023/05/30 (Tue) 23:40",
        "haystack_dates": ["2023/05/30 (Tue) 23:55", "2023/05/02 (Tue) 09:05", "2023/05/02 (Tue) 09:05"],
        "haystack_session_ids": ["answer_a", "b", "b"],
        "haystack_sessions": [
            [
                {"role": "assistant", "content": "Any news?"},
                {"role": "user", "content": "A third bike, from the café 🚲", "has_answer": True},
            ],
            [{"role": "user", "content": "I own two bikes.", "has_answer": False}],
            [],
        ],
        "answer_session_ids": ["answer_a"],
    } | changes


def locomo():
    def turn(name, **more):
        return {"speaker": "Ana", "dia_id": name, "text": f"Said at {name}."} | more

    return {
        "sample_id": "conv-1",
        "conversation": {
            "speaker_a": "Ana",
            "session_10_date_time": "12:05 pm on 8 May, 2023",
            "session_10": [turn("D10:1"), turn("D10:2", blip_caption="a photo of a dog")],
            "session_2_date_time": "12:05 am on 8 May, 2023",
            "session_2": [turn("D2:1")],
            "session_11_date_time": "1:56 pm on 9 May, 2023",
        },
        "qa": [
            {"question": "When?", "answer": 2022, "evidence": ["D2:1; D10:02", "D", "D9:9"], "category": 2},
            {"question": "Why?", "adversarial_answer": "the trap", "evidence": ["D10:1"], "category": 5},
            {
                "question": "Is it?",
                "answer": "No",
                "adversarial_answer": "Yes",
                "evidence": [],
                "category": 5,
            },
        ],
    }


def write(path, *records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def mem2actbench(folder):
    """Three tasks. The first has a missing source, and the others ask the same of different histories."""

    def task(name, source, tool, properties, arguments, text):
        schema = {"type": "dict", "properties": properties, "required": list(arguments)}
        return {
            "qa_id": name,
            "source_conversation_ids": source,
            "evolution_chain": [{"source_id": source[0], "source_text": text}],
            "query": "Look me up." if "id" in arguments else "What is in my wallet?",
            "tool_call": {"name": tool, "arguments": arguments},
            "target_tool_schema": {
                "name": tool,
                "description": "Looks.",
                "parameters": schema,
                "required": None,
            },
            "complexity_metadata": {"level_name": "Direct-Copy"},
        }

    def said(source, text):
        return {"role": "user", "content": text, "source_id": source}

    wallet = {"address": {"type": "string"}, "rate": {"type": "float", "default": 1.5}}
    write(
        folder / "qa_dataset.jsonl",
        task("qa_1", ["a", "gone"], "Get User.v2", {"id": {"type": "int"}}, {"id": 12345}, "is '12345'"),
        task("qa_2", ["b"], 7, wallet, {"address": "0xAB"}, "wallet is 0xAB"),
        task("qa_3", ["c"], 7, wallet, {"address": "0xCD"}, "wallet is 0xCD"),
    )
    calls = [
        {"id": "call_1", "function": {"name": "f", "arguments": text}} for text in ('{"x": 1}', '"x={1"')
    ]
    made = {"role": "assistant", "content": None, "tool_calls": calls, "source_id": "a"}
    result = {"role": "tool", "name": "f", "content": "done", "source_id": "a"}
    write(
        folder / "toolmem_conversation.jsonl",
        {
            "turns": [
                said("a", "My id is '12345'."),
                made,
                result,
                said("b", "Hello."),
                said("b", "My wallet is 0xAB."),
            ]
        },
        {"turns": [said("c", "My wallet is 0xCD.")]},
    )
    return folder


def conversations(**changes):
    messages = [
        {"role": "user", "content": "Our staging server is called heron.", "id": "fact"},
        {"role": "assistant", "content": "Here is a very long reply. " * 80},
        {"role": "user", "content": "And the live one is called otter.", "id": "later"},
    ]
    question = {"question": "What is staging called?", "answer": "heron", "evidence": ["fact"]}
    return {"id": "mine", "conversations": [{"messages": messages}], "questions": [question | changes]}
