"""Which of these findings each task can have."""

from collections.abc import Callable, Iterator, Sequence

from safety_case.assessment.checks.grounds import Grounds
from safety_case.assessment.findings.scenes.alarms import alarm_findings
from safety_case.assessment.findings.scenes.blindness import blindness_findings
from safety_case.assessment.findings.scenes.chance_catches import chance_findings
from safety_case.assessment.findings.scenes.drives import drive_findings
from safety_case.assessment.findings.scenes.flattery import flattery_findings
from safety_case.assessment.records import Finding, Measurement
from safety_case.metrics.catalogue import TaskName

_OWN: dict[TaskName, tuple[Callable[[Grounds], Iterator[Finding]], ...]] = {
    "segmentation": (alarm_findings,),
    "detection": (blindness_findings, chance_findings),
}


def scene_findings(grounds: Grounds, measurements: Sequence[Measurement]) -> Iterator[Finding]:
    yield from drive_findings(grounds)
    yield from flattery_findings(grounds, measurements)
    for findings in _OWN.get(grounds.case.task, ()):
        yield from findings(grounds)
