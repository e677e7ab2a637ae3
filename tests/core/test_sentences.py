import pytest

from memhorizon.core.text.sentences import drop_unfinished, split_sentences


@pytest.mark.parametrize(
    "sentences",
    [
        ["I moved to St. Louis last May.", " It rains."],
        ["Ms. Okafor met John F. Smith of the U.S. Navy.", " So did I.", " Then we left."],
        ["It is at 3 p.m. on Friday.", " Come at 2 p.m.", " Bring tea."],
        ["It costs approx. $40 until Jan. 5.", " No.", " Ask at Acme Inc. for it."],
        ["I live on Main St.", " My blood type is O.", " I moved to the U.S.", " Do you know J. K. Rowling?"],
        ["My seat is 14C.", " It is 20 °C.", " i don't.", " it is fine."],
    ],
)
def test_an_abbreviation_ends_no_sentence(sentences):
    assert split_sentences("".join(sentences)) == sentences


def test_a_text_that_was_cut_after_an_abbreviation_loses_that_sentence():
    assert drop_unfinished("Ada likes tea. Ada lives on St.") == "Ada likes tea."
