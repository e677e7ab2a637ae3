"""Cuts LoCoMo to the first sessions of its first conversations, and the questions about those sessions."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

_ADVERSARIAL = 5  # the category whose questions have no answer


def cut(sample: dict[str, Any], sessions: int) -> dict[str, Any]:
    def is_kept(name: str) -> bool:
        number = re.match(r"(?:session_|D)(\d+)", name)
        return not number or int(number[1]) <= sessions

    conversation = {name: value for name, value in sample["conversation"].items() if is_kept(name)}
    turns = {
        turn["dia_id"] for number in range(1, sessions + 1) for turn in conversation[f"session_{number}"]
    }
    answerable = (each for each in sample["qa"] if each["category"] != _ADVERSARIAL and each["evidence"])
    questions = [each for each in answerable if turns.issuperset(each["evidence"])]
    return {"sample_id": sample["sample_id"], "conversation": conversation, "qa": questions}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="locomo10.json")
    parser.add_argument("target", type=Path)
    parser.add_argument("--conversations", type=int, default=3)
    parser.add_argument("--sessions", type=int, default=2)
    args = parser.parse_args()
    samples = [
        cut(each, args.sessions) for each in json.loads(args.source.read_bytes())[: args.conversations]
    ]
    args.target.write_text(json.dumps(samples))
    print(f"{sum(len(each['qa']) for each in samples)} questions about {len(samples)} conversations")


if __name__ == "__main__":
    main()
