"""Section 8: waivers, changes since the baseline, and how the run was made."""

from safety_case.assessment.records import EXIT_CODES, WaiverStatus
from safety_case.bundle.records import Bundle
from safety_case.phrases import counted
from safety_case.report.views.identity import Fact

_MOST_CHANGES = 60


class WaiverRow:
    def __init__(self, waiver: WaiverStatus) -> None:
        self.requirement, self.scope, self.state = waiver.requirement, waiver.scope, waiver.state
        self.reason, self.approved_by = waiver.reason, waiver.approved_by
        self.expires = waiver.expires.isoformat()
        self.checks = counted(len(waiver.checks), "unmet check")


class Record:
    def __init__(self, bundle: Bundle) -> None:
        assessment = bundle.assessment
        self.waivers = [WaiverRow(waiver) for waiver in assessment.waivers]
        self.baseline = []
        if old := bundle.facts.baseline:
            self.baseline = [
                Fact("Baseline run", f"{old.run}; its decision was {old.decision}"),
                Fact("Its manifest", old.manifest_digest, code=True),
            ]
        others = [change for change in bundle.changes if not change.warning]
        self.changes = [change for change in bundle.changes if change.warning]
        """Those that make a pass easier come first, and are never left out."""
        self.changes += others[:_MOST_CHANGES]
        self.more_changes = len(bundle.changes) - len(self.changes)
        self.environment = _environment(bundle)
        self.command = bundle.environment.command
        self.releasable = not EXIT_CODES[assessment.decision] and assessment.candidate is not None


def _environment(bundle: Bundle) -> tuple[Fact, ...]:
    environment = bundle.environment
    commit = environment.commit or "not recorded"
    if environment.uncommitted_changes:
        commit += ", with uncommitted changes"
    packages = sorted(environment.packages.items())
    return (
        Fact("Run", f"{bundle.run}, started {environment.started:%Y-%m-%d %H:%M:%S} UTC"),
        Fact("Tool", f"safety-case {environment.tool_version}"),
        Fact("Project commit", commit),
        Fact("Platform", f"{environment.platform}; Python {environment.python}"),
        Fact("Packages", ", ".join(f"{name}\u00a0{version}" for name, version in packages)),
    )
