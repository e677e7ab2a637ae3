"""Made-up checkouts and data. Their files are laid out like the real ones, with prompts of our own."""

import json

from memhorizon.tasks.datasets.beam import ABILITIES

NEVER_RUN = "raise SystemExit('a checkout is only to be read')\n"

LONGMEMEVAL = {
    "src/generation/run_generation.py": """
def prepare_prompt(retriever_type, cot, merge_key_expansion_into_value):
    if retriever_type == 'no-retrieval':
        answer_prompt_template = 'Alone {} {} {}'
    elif merge_key_expansion_into_value is None or merge_key_expansion_into_value == 'none':
        if not cot:
            answer_prompt_template = 'Chats:{}|On {}|{}|Say:'
        else:
            answer_prompt_template = 'Chats:{}|On {}|{}|Think:'
    history_string = ''
    for chunk in chunks:
        if retriever_type in ['orig-turn']:
            history_string += '<turn {} {}>{}'.format(*chunk)
        elif retriever_type in ['orig-session']:
            history_string += '<{} {}>{}'.format(*chunk)
""",
    "src/evaluation/evaluate_qa.py": """
def get_anscheck_prompt(task, abstention):
    if abstention:
        template = 'unknowable|{}|{}|{}'
    elif task == 'knowledge-update':
        template = 'newest|{}|{}|{}'
    else:
        template = 'same|{}|{}|{}'
""",
}
LOCOMO = {
    "task_eval/gpt_utils.py": r"""
CONV_START_PROMPT = '{} & {}\n'
QA_PROMPT = 'Briefly: {}'
QA_PROMPT_CAT_5 = 'Pick: {}'

def get_input_context(data):
    for line in data:
        turn = ''
        turn = line.who + '> ' + line.text
        if line.picture:
            turn += ' [%s]' % line.picture
    query_conv = '@' + data.date + '\n' + query_conv

def get_gpt_answers(qa):
    if qa['category'] == 2:
        questions.append(qa['question'] + ' As a date.')
    elif qa['category'] == 5:
        question = qa['question'] + ' a={} b={}'
        answer = {'a': 'It is not mentioned', 'b': qa['answer']}
    else:
        questions.append(qa['question'])
"""
}
FACTS = {
    "utils/templates.py": """
ROLE = 'Keep facts.'
BASE_TEMPLATES = {
    'other': {'system': 'Not this.'},
    'factconsolidation': {
        'system': ROLE,
        'memorize': '({context})',
        'query': {'rag_agent': 'Nor this {question}', 'long_context_agent': 'Latest: {question}'},
    },
}
"""
}


def beam_files(cast="float"):
    marks = "".join(
        f"""
def evaluate_{ability}(rubric, reply):
    score = 0
    for item in rubric:
        prompt = unified_llm_judge_base_prompt.replace('<rubric_item>', item).replace('<llm_response>', reply)
        score += {cast}(judge(prompt))
"""
        for ability in ABILITIES
    )
    same = """
def llm_equivalence(first, second):
    system_msg = {'role': 'system', 'content': 'Same?'}
    user_msg = {'role': 'user', 'content': f'{first}|{second}'}
"""
    return {
        "src/prompts.py": "unified_llm_judge_base_prompt = '<question>|<rubric_item>|<llm_response>'",
        "src/evaluation/compute_metrics.py": same + marks,
        "src/answer_probing_questions/long_term_memory_methods.py": """
def probing_question_evaluation(query, evaluation_type):
    if evaluation_type == 'long-context':
        messages.append({'role': 'user', 'content': f'Tell me: {query}'})
    else:
        messages.append({'role': 'user', 'content': f'Not this: {query}'})
""",
    }


def checkout(folder, files):
    for name, code in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(NEVER_RUN + code, encoding="utf-8")
    return str(folder)


def facts(subset="sh_6k", **changes):
    lines = ["Some facts:", "0. Ada lives in Porto.", "1. Bo plays the oboe.", "2. Ada lives in The Hague."]
    return {
        "context": "\n".join(lines) + "\n",
        "questions": ["Where does Ada live?", "What does Bo play?"],
        "answers": [["The Hague", "Den Haag"], ["oboe"]],
        "metadata": {"qa_pair_ids": [f"factconsolidation_{subset}_no{n}" for n in range(2)]},
    } | changes


def beam_chat(folder, *, in_plans=False, **questions):
    def batch(first, day):
        asked = {"role": "User", "id": first, "content": f"Said {first}.", "time_anchor": f"March-{day}-2024"}
        return {"turns": [[asked, {"role": "assistant", "id": first + 1, "content": f"Said {first + 1}."}]]}

    batches = [batch(0, "01"), batch(2, "15")]
    questions = questions or {
        "summarization": [
            {"question": "Sum up.", "rubric": ["1", "0.5", "0"], "source_chat_ids": {"a": [2]}}
        ],
        "event_ordering": [
            {"question": "In order?", "rubric": list("ABCD"), "source_chat_ids": [0, 3.0, 99]}
        ],
    }
    (folder / "probing_questions").mkdir(parents=True)
    (folder / "chat.json").write_text(json.dumps([{"plan-1": batches}] if in_plans else batches))
    (folder / "probing_questions/probing_questions.json").write_text(json.dumps(questions))
    return str(folder)
