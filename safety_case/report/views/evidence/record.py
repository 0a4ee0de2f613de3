"""Section 8: waivers, changes since the baseline, and how the run was made."""

from dataclasses import dataclass

from safety_case.bundle.records import Bundle, Change
from safety_case.phrases import counted
from safety_case.report.views.identity import Fact

_MOST_CHANGES = 60


@dataclass(frozen=True)
class WaiverRow:
    requirement: str
    scope: str
    reason: str
    approved_by: str
    expires: str
    state: str
    checks: str


@dataclass(frozen=True)
class Record:
    waivers: tuple[WaiverRow, ...]
    baseline: tuple[Fact, ...]
    """Empty where the run had none."""
    changes: tuple[Change, ...]
    """Those that make a pass easier come first, and are never left out."""
    more_changes: int
    environment: tuple[Fact, ...]
    command: str
    releasable: bool


def record_view(bundle: Bundle) -> Record:
    warned = [change for change in bundle.changes if change.warning]
    others = [change for change in bundle.changes if not change.warning]
    changes = [*warned, *others[:_MOST_CHANGES]]
    baseline = bundle.facts.baseline
    return Record(
        waivers=tuple(
            WaiverRow(
                each.requirement,
                each.scope,
                each.reason,
                each.approved_by,
                each.expires.isoformat(),
                each.state,
                counted(len(each.checks), "unmet check"),
            )
            for each in bundle.assessment.waivers
        ),
        baseline=()
        if baseline is None
        else (
            Fact("Baseline run", f"{baseline.run}; its decision was {baseline.decision}"),
            Fact("Its manifest", baseline.manifest_digest, code=True),
        ),
        changes=tuple(changes),
        more_changes=len(bundle.changes) - len(changes),
        environment=_environment(bundle),
        command=bundle.environment.command,
        releasable=bundle.assessment.decision in ("release", "conditional")
        and bundle.assessment.candidate is not None,
    )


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
