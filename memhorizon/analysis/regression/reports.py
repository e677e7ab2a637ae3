"""Writes a comparison as Markdown for a pull request, and as JUnit XML for a CI server."""

import re
from xml.etree import ElementTree

from memhorizon.analysis.regression.changes import Changes
from memhorizon.analysis.regression.wording import (
    change_table,
    conclusion,
    describe,
    flip_table,
    inconclusive_line,
    where,
)
from memhorizon.analysis.tables import Table

_MAX_FLIPS = 50  # GitHub refuses a comment of over 65,536 characters
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def markdown_report(changes: Changes) -> str:
    *details, verdict = conclusion(changes)
    parts = [f"## {escape(changes.after)} against {escape(changes.before)}", f"**{escape(verdict)}**"]
    parts.append(markdown_table(change_table(changes)))
    if flips := flip_table(changes, _MAX_FLIPS):
        parts += ["### Answers that are now wrong", markdown_table(flips)]
    return "\n\n".join([*parts, "\n".join(f"- {escape(line)}" for line in details)]) + "\n"


def markdown_table(table: Table) -> str:
    lines = [[_escape_cell(cell) for cell in row] for row in (table.header, *table.rows)]
    lines.insert(1, ["---"] * len(table.header))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def escape(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|#!&~$]", lambda match: f"&#{ord(match[0])};", _one_line(text))


def _escape_cell(text: str) -> str:
    """Breaks up any markup, since Prefect's tables show an escaped character as its entity."""
    text = re.sub(r"<(?=\S)", "< ", _one_line(text)).replace("](", "] (").replace("://", ": //")
    return re.sub(r"[\\`*~]", " ", text).replace("|", "¦")


def _one_line(text: str) -> str:
    """Also breaks a mention, by which a sample's text would notify someone."""
    return re.sub(r"(?<!\w)@(?=\w)", "@\N{ZERO WIDTH SPACE}", " ".join(text.split()))


def junit_report(changes: Changes) -> bytes:
    """A regression or a failed rule is a failure. Too few samples, or a missing job, is an error."""
    suite = ElementTree.Element(
        "testsuite", name=_text(f"memhorizon: {changes.after} against {changes.before}")
    )

    def add(group: str, name: str, problem: str | None, message: str) -> None:
        case = ElementTree.SubElement(suite, "testcase", classname=_text(group), name=_text(name))
        if problem:
            ElementTree.SubElement(case, problem, message=_text(message)).text = _text(message)

    inconclusive = changes.inconclusive
    for row in changes.rows:
        name = f"{where(row, changes)} {row.metric}"
        if row in inconclusive:
            add(row.system, name, "error", inconclusive_line(row, changes))
        elif row.largest_fall is not None or row.p is None or row.verdict == "worse":
            add(row.system, name, "failure" if row.verdict == "worse" else None, describe(row, changes))
    for check in changes.checks:
        add("gate", f"{check.where}: {check.rule}", None if check.passed else "failure", str(check))
    is_whole = not changes.unfinished and any(row.p is not None for row in changes.rows)
    add("run", "every job has a result", None if is_whole else "error", " ".join(conclusion(changes)))
    suite.set("tests", str(len(suite)))
    for problem in ("failure", "error"):
        suite.set(f"{problem}s", str(len(suite.findall(f"*/{problem}"))))
    (root := ElementTree.Element("testsuites")).append(suite)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _text(text: str) -> str:
    return _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", text)
