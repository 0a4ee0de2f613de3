"""Copies of a bundle's results for other tools: CSV, JUnit XML, and GSN for gsn2x.

`verify` writes these files again and compares them, also for a bundle of an earlier release. So
their form must not change within a format.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pydantic_core

from safety_case.assessment import (
    EXIT_CODES,
    Assessment,
    CheckResult,
    Columns,
    Measurement,
    Node,
    SampleRow,
    attributes_of,
    standing,
)
from safety_case.bundle.escaping import INVISIBLE, one_line, printable, spreadsheet_text
from safety_case.bundle.records import Bundle

_TEXT_COLUMNS = ("dataset", "sample", "label", "prediction", "outcome")
_WORDS = {True: "true", False: "false", None: ""}
_HARMLESS = bytes(sorted(set(range(32, 127)) - set(b'",;')))
_FORMULA_STARTS = ("\n=", "\n+", "\n-", "\n@", "\n ")

_CAN_BE_DEVELOPED = ("goal", "strategy", "challenge")
_OWN_KEYS = re.compile(
    "text|supportedBy|inContextOf|challenges|undeveloped|defeated|classes|url|level|nodeType|"
    "rankIncrement|horizontalIndex|charWrap|wordWrap|acp|module|attribute_.*"
)
"""The keys that mean something to gsn2x. It takes any other for a layer that it can show."""
_OPENER = re.compile("(?<![0-9A-Za-z])([*_])")
_MISREAD = re.compile(rf"{_OPENER.pattern}.*\1|[^ -~][*_]")
"""gsn2x has no escape. It takes a pair for emphasis, and crashes on one after a curly quote."""
_LOOKALIKES = {"*": "\N{ASTERISK OPERATOR}", "_": "\N{FULLWIDTH LOW LINE}"}
_LINE_LENGTH = 36


def metrics_csv(measurements: Iterable[Measurement]) -> str:
    """A row for each measurement. Values have every digit, and what does not apply is empty."""
    lines = ["model,checkpoint,supervisor,dataset,metric,value\n"]
    for row in measurements:
        names = (row.model, row.checkpoint, row.supervisor, row.dataset, row.metric)
        value = "" if row.value is None else repr(float(row.value))
        lines.append(",".join([*(csv_cell(name or "") for name in names), value]) + "\n")
    return "".join(lines)


def samples_csv(blocks: Iterable[Columns]) -> Iterator[str]:
    """A row for each verification sample, in pieces."""
    yield ",".join(SampleRow.__annotations__) + "\n"
    for columns in blocks:
        cells = {key: _as_text(columns[key]) for key in _TEXT_COLUMNS}
        cells["score"] = _as_numbers(columns["score"])
        cells["accepted"] = list(map(_WORDS.__getitem__, columns["accepted"]))
        yield "\n".join(map(",".join, zip(*(columns | cells).values(), strict=True))) + "\n"


def _as_text(cells: list[Any]) -> list[str]:
    """Escapes a column. It is first searched as a whole, since there is seldom a name to escape."""
    if not all(cells):
        cells = [cell or "" for cell in cells]
    together = "\n" + "\n".join(cells)
    # Plain cells leave nothing but the line breaks between them.
    plain = len(together.encode(errors="replace").translate(None, _HARMLESS)) == len(cells)
    starts = (start for start in _FORMULA_STARTS if start[1] in together)
    if plain and together.isascii() and not any(start in together for start in starts):
        return cells
    spelt = {cell: csv_cell(cell) for cell in set(cells)}
    return [spelt[cell] for cell in cells]


def csv_cell(text: str) -> str:
    """A text as one cell, which no spreadsheet takes for a formula."""
    cell = spreadsheet_text(text)
    return '"' + cell.replace('"', '""') + '"' if any(x in cell for x in ',"\n') else cell


def _as_numbers(values: list[float | None]) -> list[str]:
    """Formats a column as `repr` would. Pydantic is much faster, and differs only in exponents."""
    cells = pydantic_core.to_json(values)[1:-1].decode().replace("null", "").split(",")
    sizes = np.abs(np.array(values, np.float64))
    for row in np.flatnonzero((sizes < 1e-3) | (sizes > 1e12)).tolist():
        cells[row] = repr(values[row])
    return cells


def junit_xml(bundle: Bundle) -> str:
    """A test case for each check. The suite is red exactly when the run may not ship."""
    assessment, name = bundle.assessment, bundle.case.name
    root = ElementTree.Element("testsuites", name="safety-case")
    started = f"{bundle.environment.started:%Y-%m-%dT%H:%M:%S}"
    suite = _add(root, "testsuite", name=name, timestamp=started, time="0")
    properties = _add(suite, "properties")
    _add(properties, "property", name="decision", value=assessment.decision)
    _add(properties, "property", name="run", value=bundle.run)
    for id_, hazard in bundle.case.hazards.items():
        for key, value in hazard.attributes.items():
            _add(properties, "property", name=f"{id_}.{key}", value=value)
    attributes = {one.id: one.attributes for one in bundle.case.requirements}
    for check in assessment.checks:
        case = _add(suite, "testcase", classname=name, name=check.id, time="0")
        if own := attributes.get(check.requirement):
            properties = _add(case, "properties")
            for key, value in own.items():
                _add(properties, "property", name=key, value=value)
        if check.verdict != "pass":
            _add_outcome(case, *_outcome(check, assessment))
        elif check.message:
            _add(case, "system-out").text = printable(check.message)
    if EXIT_CODES[assessment.decision] and not (_count(suite, "failure") + _count(suite, "error")):
        case = _add(suite, "testcase", classname=name, name="decision", time="0")
        _add_outcome(case, "error", assessment.decision, assessment.reason)
    for element in (root, suite):
        element.set("tests", str(len(suite.findall("testcase"))))
        element.set("failures", str(_count(suite, "failure")))
        element.set("errors", str(_count(suite, "error")))
    suite.set("skipped", str(_count(suite, "skipped")))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _outcome(check: CheckResult, assessment: Assessment) -> tuple[str, str, str]:
    """The JUnit element for an unmet check, with its type and its message."""
    if check.waived:
        waivers = "".join(
            f" Waived until {waiver.expires} by {waiver.approved_by}: {waiver.reason}"
            for waiver in assessment.waivers
            if waiver.state == "used" and check.id in waiver.checks
        )
        return "skipped", f"{check.verdict}, waived", check.message + waivers
    if not check.blocking:
        return "skipped", f"{check.verdict}, not blocking", check.message
    return "error" if check.verdict == "error" else "failure", check.verdict, check.message


def _add_outcome(case: ElementTree.Element, tag: str, kind: str, message: str) -> None:
    _add(case, tag, type=kind, message=f"{kind}: {message}").text = printable(message)


def _add(parent: ElementTree.Element, tag: str, **attributes: str) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {k: printable(v) for k, v in attributes.items()})


def _count(suite: ElementTree.Element, tag: str) -> int:
    return len(suite.findall(f"testcase/{tag}"))


def gsn_yaml(bundle: Bundle) -> str:
    """The argument in Goal Structuring Notation, as input for gsn2x."""
    nodes, blocks = bundle.argument.nodes, []
    challenged = {node.challenges for node in nodes}
    for node in nodes:
        state = node.state if bundle.predates_ledger else standing(node)
        lines = _elements(node, state, node.id in challenged) | {
            _json(one_line(f"attribute_{key}" if _OWN_KEYS.fullmatch(key) else key)): _gsn_text(
                value
            )
            for key, value in attributes_of(bundle.case, node).items()
        }
        entries = (f"  {key}: {_json(value)}\n" for key, value in lines.items() if value)
        blocks.append(f"{node.id}:\n{''.join(entries)}")
    return "\n".join(blocks)


def _json(value: object) -> str:
    """Writes a YAML value as JSON, which has the same bytes whatever library is installed."""
    return json.dumps(value, ensure_ascii=False)


def _gsn_text(text: str) -> str:
    # gsn2x makes a link of anything that looks like an address, `file://` included.
    line = one_line(text).replace("://", f":{INVISIBLE}//")
    return _OPENER.sub(lambda mark: _LOOKALIKES[mark[0]], line) if _MISREAD.search(line) else line


def _elements(node: Node, state: str | None, challenged: bool) -> dict[str, object]:
    """The keys by which gsn2x draws one node."""
    return {
        # A drawing without our style sheet must not show a refuted goal like a supported one.
        "text": _gsn_text(node.text) + (f" ({state})" if state else ""),
        "charWrap": _LINE_LENGTH,
        "supportedBy": list(node.supported_by),
        "inContextOf": list(node.in_context_of),
        "challenges": node.challenges,
        "undeveloped": node.kind in _CAN_BE_DEVELOPED and not node.supported_by,
        # gsn2x refuses an element that is defeated by nothing.
        "defeated": node.state == "refuted" and challenged,
        "classes": [state] if state else None,
    }
