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
