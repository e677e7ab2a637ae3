import pytest

from memhorizon.core.text.reasoning import ends_in_reasoning, strip_reasoning

FORMS = [
    ("<think>", "</think>\n\n"),
    ("<Think>\n", "\n</THINK> "),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("<|begin_of_thought|>\n", "<|end_of_thought|>\n<|begin_of_solution|>\n"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("<|start|>assistant<|channel|>analysis<|message|>", "<|channel|>final <|constrain|>json<|message|>"),
    ("analysis", "assistantfinal"),
]


@pytest.mark.parametrize(("opening", "closing"), FORMS)
def test_only_what_follows_the_thinking_is_the_answer(opening, closing):
    for reply in (f"{opening}Oslo?\nNo.{closing}Bergen", f"Oslo?\nNo.{closing}Bergen"):
        assert (strip_reasoning(reply), ends_in_reasoning(reply)) == ("Bergen", False)
    assert strip_reasoning(f"{opening}Oslo?{closing}") == strip_reasoning(f"Oslo?{closing}") == ""


@pytest.mark.parametrize("opening", [opening for opening, _ in FORMS])
def test_thinking_that_never_ends_is_a_cut_reply(opening):
    assert (strip_reasoning(f"{opening}Oslo, or"), ends_in_reasoning(f"{opening}Oslo, or")) == ("", True)


@pytest.mark.parametrize(
    "reply",
    [
        "Bergen<think>or Oslo",
        "Bergen<think>or Oslo?</think>\n",
        "<think>a</think>Oslo<think>No.</think>Bergen",
        "<think>Is <think> a tag?</think>Bergen",
        "<think>```Oslo```</think>Bergen",
        "<|channel|>final<|message|>Bergen<|return|>",
    ],
)
def test_the_answer_is_the_last_text_outside_the_thinking(reply):
    assert strip_reasoning(reply) == "Bergen"


@pytest.mark.parametrize(
    "text",
    [
        " Bergen\n",
        " ",
        "analysis of soil",
        "Put it between `<think>` and `</think>`.",
        "You asked about the <reasoning> tag.",
        'The button says "[Think]".',
        "<answer>4</answer>",
    ],
)
def test_other_text_is_left_as_it_is(text):
    assert (strip_reasoning(text), ends_in_reasoning(text)) == (text, False)


@pytest.mark.parametrize("text", ["[Reasoning] She moved.\n[Answer] Ghent", "Ghent\n[Thought] She moved."])
def test_a_heading_in_brackets_is_part_of_the_answer(text):
    assert strip_reasoning(text) == text and not ends_in_reasoning(text)


def test_an_answer_before_a_closed_block_in_brackets_is_kept():
    assert strip_reasoning("Ghent\n[Thought]Paris?[/Thought]\n") == "Ghent\n"
