"""A local model reads a benchmark's own chat as `apply_chat_template` would give it."""

import pytest
import torch

from memhorizon.backends.contexts.attention_sinks import Sinks
from memhorizon.backends.contexts.dense import Dense
from memhorizon.backends.contexts.none import NoHistory
from memhorizon.backends.models.verbatim_encoder import VerbatimEncoder
from memhorizon.core.episode import Event, Question, VerbatimChat
from memhorizon.core.text.transcript import build_prompt
from tests import chat_templates

TEXT = VerbatimChat(opening="Here are some chats.\n\n", history="The words of a user.\n" * 12 + "\n\n")
TURNS = VerbatimChat(turns=tuple((role, f"The words of a {role}.") for role in ("user", "assistant") * 6))


def prompt(wording, *notes):
    return build_prompt(Question("for the stores", max_tokens=6, role="user", wording=wording), notes)


def official(name, chat, ending):
    return chat_templates.hf_tokenizer(name).apply_chat_template(
        chat.messages(ending), add_generation_prompt=True, return_dict=False, enable_thinking=False
    )


@pytest.mark.parametrize("chat", [TEXT, TURNS, VerbatimChat("Be brief.", history="Some facts.")])
@pytest.mark.parametrize("wording", ["\n\nWhere?", "s where?", " "])
def test_the_header_the_history_and_a_probe_are_the_templates_tokens(chat, wording):
    encoder = VerbatimEncoder(chat_templates.tokenizer("chatml"), chat, remembers=True)
    read = [*encoder.header(()), *encoder.event(Event(""))]
    assert [*read, *encoder.probe(prompt(wording))[0].prompt] == official("chatml", chat, wording)
    with_notes = encoder.probe(prompt(wording, "A note.\n"))[0].prompt
    assert [*read, *with_notes] == official("chatml", chat, f"A note.\n{wording}")


@pytest.mark.parametrize("chat", [TEXT, TURNS])
@pytest.mark.parametrize("context", [Dense(), NoHistory()], ids=lambda each: type(each).__name__)
def test_the_reply_is_that_of_generate(chat, context):
    model, hf = chat_templates.model("chatml"), chat_templates.hf_tokenizer("chatml")
    session = chat_templates.reader("chatml").open(context, 64).verbatim(chat)
    wordings = ["Where?", "And when was that?"]
    for wording, answer in zip(wordings, session.answer([*map(prompt, wordings)]), strict=True):
        ids = official("chatml", chat if context.remembers else chat.without_history(), wording)
        made = model.generate(torch.tensor([ids]), max_new_tokens=6, do_sample=False)[0, len(ids) :]
        assert (answer.text.strip(), answer.cut) == (hf.decode(made).strip(), True)


def test_a_kv_cache_keeps_the_opening_and_its_window():
    session = chat_templates.reader("chatml").open(Sinks(), 40).verbatim(TEXT)
    session.answer([prompt("Where?")])
    assert session.length > session.keys_attended == 40
    assert session.fixed_tokens > 0
