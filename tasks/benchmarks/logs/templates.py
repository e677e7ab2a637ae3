"""Reads the wordings of planted facts: the built-in ones, or the user's."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from memhorizon.core.errors import error_context
from memhorizon.core.suite.options import no_repeats
from memhorizon.tasks.benchmarks.chat.generator import Wordings
from memhorizon.tasks.datasets.io.documents import check_template, read_document
from memhorizon.tasks.datasets.io.fields import Text, validate_record

OPTIONS = 4  # of a question


class Topic(BaseModel, extra="forbid"):
    name: Text
    say: Text
    change: Text
    ask: Text
    lead: str = ""
    values: Annotated[list[Text], Field(min_length=OPTIONS)]


class Withdrawal(BaseModel, extra="forbid"):
    withdraw: Text
    confirm: Text


class Templates(BaseModel, extra="forbid"):
    topics: Annotated[list[Topic], Field(min_length=1)]
    withdrawals: Annotated[list[Withdrawal], Field(min_length=1)]
    unknown: Text  # the right option once a statement is withdrawn


def built_in_templates(wordings: Wordings) -> Templates:
    return read_templates(Path(__file__).with_name("wordings") / f"{wordings}.yaml")


def read_templates(path: Path) -> Templates:
    with error_context(str(path)):
        templates = validate_record(Templates, read_document(path))
        no_repeats([topic.name for topic in templates.topics])
        for topic in templates.topics:
            with error_context(topic.name):
                no_repeats([value.casefold() for value in (*topic.values, templates.unknown)])
                check_template("say", topic.say, ["value"])
                check_template("change", topic.change, ["value"])
        for wording in templates.withdrawals:
            check_template("withdraw", wording.withdraw, ["value"])
            check_template("confirm", wording.confirm, ["value"])
    return templates
