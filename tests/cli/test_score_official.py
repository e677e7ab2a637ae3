from tests.datafiles import write
from tests.tasks.benchmarks.official import stand_ins


def test_a_checkout_makes_score_use_the_official_protocol(command, tmp_path):
    write(tmp_path / "facts", stand_ins.facts())
    write(tmp_path / "answers", {"question_id": "factconsolidation_sh_6k_no1", "hypothesis": "oboes"})
    stand_ins.checkout(tmp_path / "clone", stand_ins.FACTS)
    arguments = "score", "facts", "answers", "--out", "out", "--checkout", "clone"
    code, output, _ = command(*arguments)
    assert code == 0 and "overall 50.0%" in " ".join(output.split())
    code, _, errors = command(*arguments, "--tools", "tools.json")
    assert code == 2 and "--tools is no part of an official protocol" in errors
