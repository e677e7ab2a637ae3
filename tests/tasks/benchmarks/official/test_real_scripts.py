"""Given the same replies, we send the requests and give the scores of each benchmark's own scripts.

These tests need clones of the four repositories in the folder that MEMHORIZON_CHECKOUTS names. The scripts
run with a mock in place of every library that could reach a network or load a model.
"""

import builtins
import importlib
import json
import os
import re
import sys
import zlib
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from memhorizon.cli.commands.score_official import score_official
from memhorizon.tasks.benchmarks.beam.protocol import BeamProtocol
from memhorizon.tasks.benchmarks.official.checkout import Checkout
from memhorizon.tasks.datasets.factconsolidation import read_rows
from tests.datafiles import write

SHARED = Path(__file__).parents[5] / "shared" / "data" / "longmemeval"
REAL_MODULES = {
    "argparse",
    "collections",
    "datetime",
    "functools",
    "json",
    "nltk.stem",
    "numpy",
    "re",
    "regex",
}
REAL_MODULES |= {"scipy.stats", "string", "threading", "typing", "unicodedata"}
NO_TOKENS = MagicMock()  # for tiktoken, so that no script cuts a history
NO_TOKENS.get_encoding().encode = NO_TOKENS.encoding_for_model().encode = lambda *_, **__: []


def clone(name):
    folder = Path(os.environ.get("MEMHORIZON_CHECKOUTS", "/nonexistent"), name)
    if not folder.is_dir():
        pytest.skip(f"MEMHORIZON_CHECKOUTS names no folder with a clone of {name}")
    return folder


def existing(path):
    if not path.exists():
        pytest.skip(f"there is no {path}")
    return path


def load(path, fakes=None, name="script"):
    """Runs a script, and returns what it defines."""
    fakes = {"tiktoken": NO_TOKENS, "tqdm": SimpleNamespace(tqdm=lambda items, **_: items)} | (fakes or {})

    def fake_import(module, _globals=None, _locals=None, fromlist=(), _level=0):
        if module in REAL_MODULES:
            return importlib.import_module(module if fromlist else module.partition(".")[0])
        return fakes.get(module) or MagicMock()

    scope = {
        "__name__": name,
        "__file__": str(path),
        "__builtins__": vars(builtins) | {"__import__": fake_import},
    }
    exec(compile(path.read_bytes(), path, "exec"), scope)
    return SimpleNamespace(**scope)


def draw(text, choices):
    """Stands in for a model: a change of any character of its prompt may change the reply."""
    return choices[zlib.crc32(text.encode()) % len(choices)]


def as_set(requests):
    return {json.dumps(request, sort_keys=True) for request in requests}


def longmemeval_script(name, reply, *arguments, monkeypatch):
    """Runs one of LongMemEval's scripts as a command, and returns its requests."""
    requests = []

    def create(n, temperature, **request):
        requests.append(request | {"temperature": float(temperature)})
        answer = MagicMock()
        answer.choices[0].message.content = reply(request["messages"][-1]["content"])
        return answer

    openai, backoff = MagicMock(), SimpleNamespace(on_exception=lambda *_, **__: lambda function: function)
    openai.OpenAI().chat.completions.create, backoff.expo, backoff.constant = create, None, None
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    load(clone("LongMemEval") / name, {"openai": openai, "backoff": backoff, "sys": sys}, "__main__")
    return requests


def official(data, name, **options):
    given = {"data": str(data), "protocol": "official", "checkout": str(clone(name)), "tracks": ["answers"]}
    return {"longmemeval": given | options}


@pytest.mark.parametrize(("name", "reading"), [("oracle_2", "direct"), ("oracle_2", "con"), ("s_3", "con")])
def test_longmemevals_reader_requests(run, tmp_path, monkeypatch, name, reading):
    data = existing(SHARED / f"{name}.json")
    given = {"in_file": data, "out_dir": tmp_path, "model_name": "gpt-4o", "model_alias": "gpt-4o"}
    given |= {"openai_key": "none", "retriever_type": "orig-session", "topk_context": 1000}
    given |= {"history_format": "json", "useronly": "false", "cot": str(reading == "con").lower()}
    flags = [f"--{key}={value}" for key, value in given.items()]
    theirs = longmemeval_script("src/generation/run_generation.py", str, *flags, monkeypatch=monkeypatch)
    found = run(official(data, "LongMemEval", reading=reading), lambda _: "A reply.")
    assert len(theirs) == len(found.samples) > 1
    assert as_set(found.read) == as_set(request | {"model": "m"} for request in theirs)
    assert found.label["deviations"] == ["the data is not one of LongMemEval's published files"]


@pytest.mark.parametrize(
    "name", ["llama8b_evidence_cot", "llama8b_rag_con", "mentedb", "perseus_cot", "perseus_direct"]
)
def test_longmemevals_judge_requests_and_scores(run, tmp_path, monkeypatch, capsys, name):
    lines = existing(SHARED / "judged" / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    answers = {row["question_id"]: row["hypothesis"].strip() for row in map(json.loads, lines)}
    records = json.loads((SHARED / "evidence_only_500.json").read_text(encoding="utf-8"))
    # Some questions have the same words, so each gets its id, by which the reader finds its answer.
    records = [
        record | {"question": f"{record['question']} <<{record['question_id']}>>"}
        for record in records
        if record["question_id"] in answers
    ]
    (data := tmp_path / "data.json").write_text(json.dumps(records))
    replies = write(tmp_path / "replies", *({"question_id": k, "hypothesis": v} for k, v in answers.items()))

    def judge(prompt):
        return draw(prompt, ["yes", "Yes.", "no", "No.", "No, yesterday", "Correct", "YES\n"])

    arguments = "gpt-4o", replies, data
    theirs = longmemeval_script("src/evaluation/evaluate_qa.py", judge, *arguments, monkeypatch=monkeypatch)
    capsys.readouterr()
    arguments = f"{replies}.eval-results-gpt-4o", data
    longmemeval_script("src/evaluation/print_qa_metrics.py", None, *arguments, monkeypatch=monkeypatch)
    printed = {key: float(n) for key, n in re.findall(r"(\w[\w -]+): (\d\.\d+)", capsys.readouterr().out)}

    found = run(official(data, "LongMemEval"), lambda text: answers[re.search("<<(.*)>>", text)[1]], judge)
    assert {sample.detail for sample in found.samples.values()} == {None}
    assert as_set(found.judged) == as_set(theirs)
    names = {
        "Overall": "accuracy",
        "Task-averaged": "type_mean_accuracy",
        "Abstention": "abstention_accuracy",
    }
    ours = {f"{key} Accuracy": found.scores[metric, "plain"] for key, metric in names.items()}
    ours |= {kind: found.scores["accuracy", kind] for kind in {record["question_type"] for record in records}}
    assert {key: round(value, 4) for key, value in ours.items()} == printed


@pytest.mark.slow
def test_locomos_requests_and_scores(run):
    folder = clone("LoCoMo")
    data = folder / "data/locomo10.json"
    records = json.loads(data.read_text(encoding="utf-8"))
    items = [item for record in records for item in record["qa"]]
    for item in items:  # their scripts read `answer`, which the published adversarial questions lack
        item.setdefault("answer", item.get("adversarial_answer"))
    golds = {item["question"]: str(item["answer"]) for item in items}

    def read(prompt):
        asked = prompt.rpartition("Question: ")[2]
        if "(b)" in asked:
            return draw(asked, ["a", "(b)", "B", "(A)", "yes", "Not mentioned.", "(a) I think so"])
        gold = golds[max((text for text in golds if asked.startswith(text)), key=len)]
        return draw(asked, [gold, f"It was {gold}, and the dogs", gold[::2], gold.upper()[:-3], "", "The."])

    found, theirs = run(official(data, "LoCoMo"), read), []
    sent = {body["messages"][0]["content"] for body in found.read}

    def run_chatgpt(query, num_tokens_request, **_):
        theirs.append((query, num_tokens_request))
        return read(query)

    # Their script draws the order of the options and of the speakers, so it is given ours.
    coin = SimpleNamespace()
    fakes = {"global_methods": SimpleNamespace(run_chatgpt=run_chatgpt), "random": coin}
    ask, evaluate = load(folder / "task_eval/gpt_utils.py", fakes), load(folder / "task_eval/evaluation.py")
    ask.get_gpt_answers.__globals__["set"] = dict.fromkeys
    settings = SimpleNamespace(model="gpt-4-turbo", use_rag=False, batch_size=1, overwrite=True)
    by_category = defaultdict(list)
    for record in records:
        for index, item in enumerate(record["qa"]):
            ours, one = found.samples[f"{record['sample_id']}/{index}"], record | {"qa": [item]}
            scores = []
            for side in (0, 1) if item["category"] == 5 else (0,):
                coin.random = lambda side=side: side
                ask.get_gpt_answers(one, one, "prediction", settings)
                if theirs[-1][0] in sent:
                    scores += evaluate.eval_question_answering([item])[0]
                assert theirs.pop()[1] == found.read[0]["max_tokens"]
            assert pytest.approx(ours.metrics["locomo_f1"]) in scores, item
            by_category[ours.kind].append(ours.metrics["locomo_f1"])
    assert {kind: found.scores["locomo_f1", kind] for kind in by_category} == pytest.approx(
        {kind: fmean(scores) for kind, scores in by_category.items()}
    )
    assert (len(found.samples), found.label["deviations"]) == (1986, [])
    assert found.label["protocol"] == "LoCoMo (locomo10.json, prompt for GPT-4 at batch size 1)"


def test_factconsolidations_requests_and_scores(run):
    folder = clone("MemoryAgentBench")
    data = existing(next(folder.rglob("Conflict_Resolution*.*"), folder / "Conflict_Resolution.parquet"))
    templates, metrics = (load(folder / "utils" / name) for name in ("templates.py", "eval_other_utils.py"))
    metrics.rouge_scorer_instance.rouge_types = []
    rows = [row for _, row in read_rows(data)]
    rows = [row for row in rows if "_6k" in row["metadata"]["qa_pair_ids"][0]]

    def template(name):
        return templates.get_template("factconsolidation_sh_6k", name, "Long_context_agent")

    golds = {
        template("query").format(question=question): answers[0]
        for row in rows
        for question, answers in zip(row["questions"], row["answers"], strict=True)
    }

    def read(prompt):
        gold = next(gold for query, gold in golds.items() if prompt.endswith(f"\n{query}"))
        forms = [
            gold,
            f"The {gold}.",
            f"Hm\nanswer: {gold}\nor not",
            f"x{gold}y",
            gold[:-2],
            "No",
            f"{gold}\nNo",
            f"\n{gold}\nNo",
        ]
        return draw(prompt[-200:], forms)

    benchmark = {"data": str(data), "checkout": str(folder), "subsets": ["sh_6k", "mh_6k"]}
    found = run({"factconsolidation": benchmark}, read, model={"temperature": 0.7})
    assert {body["messages"][0]["content"] for body in found.read} == {template("system")}
    assert len(found.samples) == 200
    for row in rows:
        ids = row["metadata"]["qa_pair_ids"]
        for name, question, answers in zip(ids, row["questions"], row["answers"], strict=True):
            reply = read("\n" + template("query").format(question=question))
            ours = found.samples[name]
            settings = {"sub_dataset": name.rpartition("_")[0]}
            theirs = metrics.post_process({"output": reply}, answers, settings)[0]
            assert ours.correct == theirs["substring_exact_match"]
            assert ours.metrics == {
                "exact_match": theirs["exact_match"],
                "token_f1": pytest.approx(theirs["f1"]),
            }
    assert 0 < found.scores["exact_match", "plain"] < found.scores["accuracy", "plain"] < 1
    assert len(found.label["deviations"]) == 2  # its data's hash, and its chunks


def test_beams_requests_and_scores(run):
    folder = clone("BEAM")
    chat = existing(folder / "chats/100K/1")
    questions = json.loads((chat / "probing_questions/probing_questions.json").read_text(encoding="utf-8"))
    prompts = SimpleNamespace(
        **{k: v for k, v in vars(load(folder / "src/prompts.py")).items() if k[0] != "_"}
    )
    ask = load(folder / "src/answer_probing_questions/long_term_memory_methods.py")
    evaluate = load(folder / "src/evaluation/compute_metrics.py", {"src.prompts": prompts})

    def read(prompt):
        lines = [draw(prompt + str(n), ["One.", "", "Two {x}.", "- Three"]) for n in range(6)]
        return "\n".join([*lines, "End.", ""])

    def judge(prompt):
        if len(prompt) < 1000:
            return draw(prompt, ["YES", "NO", "no.", "**NO**"])
        return draw(
            prompt, ['{"score": 1.0}', '```json\n{"score": 0.5, "reason": "x"}\n```', 'So {"score": 0}']
        )

    def model(reply, requests):
        def invoke(given):
            requests.append([{"role": "user", "content": given}] if isinstance(given, str) else list(given))
            return SimpleNamespace(content=reply(requests[-1][-1]["content"]))

        return SimpleNamespace(invoke=invoke)

    benchmark = {"beam": {"data": str(chat), "checkout": str(folder)}}
    found, asked, judged = run(benchmark, read, judge, judged_by={"name": "gpt-4.1-mini"}), [], []
    config = defaultdict(str, max_tokens=10**6)
    for ability, items in questions.items():
        scores = []
        for item in items:
            where = str(chat), str(chat / "chat.json"), "100K", "long-context", None, None
            reply, _ = ask.probing_question_evaluation(item["question"], *where, model(read, asked), config)
            score = getattr(evaluate, f"evaluate_{ability}")
            given = item["rubric"], reply, item["question"], model(judge, judged)
            scores.append(score(*given)["tau_norm" if ability == "event_ordering" else "llm_judge_score"])
        assert found.scores["beam_score", ability] == pytest.approx(fmean(scores))
    assert as_set(body["messages"] for body in found.read) == as_set(asked)
    # They also mark the rubrics of event_ordering, and report nothing of that.
    assert as_set(body["messages"] for body in found.judged) < as_set(judged)
    assert found.label["deviations"] == ["the data is not all the published chats of one of BEAM's sizes"]


@pytest.mark.parametrize("size", ["100K", "500K"])
def test_beams_label_names_the_size_of_its_chats(size):
    protocol = BeamProtocol.read(Checkout.find(str(clone("BEAM")), BeamProtocol.repository))
    found = protocol.standing(existing(clone("BEAM") / "chats" / size), asks=True)
    assert found == (f"BEAM ({size}, half marks count as 0)", [])


def test_a_file_of_answers_gets_the_scores_of_locomos_script(tmp_path, capsys):
    folder = clone("LoCoMo")
    data, answers, items = folder / "data/locomo10.json", [], []
    for record in json.loads(data.read_text(encoding="utf-8")):
        for index, item in enumerate(record["qa"]):
            gold = str(item.setdefault("answer", item.get("adversarial_answer")))
            forms = [gold, f" It was {gold}, and the dogs\n", gold[::2] + "!", "", "Not mentioned.", "Yes"]
            items.append(item | {"prediction": draw(item["question"], forms)})
            answers.append(
                {"question_id": f"{record['sample_id']}/{index}", "hypothesis": items[-1]["prediction"]}
            )
    theirs = load(folder / "task_eval/evaluation.py").eval_question_answering(items)[0]
    out = tmp_path / "out.jsonl"
    assert score_official(str(data), str(write(tmp_path / "answers", *answers)), out, str(folder), ())
    assert [json.loads(line)["score"] for line in out.read_text().splitlines()] == pytest.approx(theirs)
    output = capsys.readouterr().out
    assert re.search(rf"overall +{fmean(theirs):.1%}", output)
    assert "The scoring is that of scores published for LoCoMo (locomo10.json)." in output
