"""`junit.xml`: a test case for each check, red exactly when the decision is."""

from xml.etree import ElementTree

from safety_case.assessment.records import EXIT_CODES, Assessment, CheckResult
from safety_case.bundle.exports.escaping import printable
from safety_case.bundle.records import Bundle


def junit_xml(bundle: Bundle) -> str:
    """Holds no wording of its own that may change: `verify` writes it again in every version."""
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
