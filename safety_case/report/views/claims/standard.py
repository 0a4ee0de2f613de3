"""The appendix that maps the report to the clauses of ISO 21448, as guidance."""

from safety_case.bundle.records import Bundle
from safety_case.phrases import counted, listed

_PLACES = {"scope": 1, "traceability": 2, "argument": 3, "method": 4, "results": 5}


class Clause:
    def __init__(self, number: int, topic: str, offered: str, anchor: str, missing: str) -> None:
        self.number, self.topic, self.not_covered = number, topic, missing
        self.anchor, self.section = anchor, _PLACES[anchor]
        self.offered = offered
        """Empty where this case offers nothing."""


def clauses(bundle: Bundle) -> tuple[Clause, ...]:
    case, candidate = bundle.case, bundle.assessment.candidate
    stated = case.context.statements
    described = listed((name for name, text in stated.items() if text), most=None)
    conditions = [name for each in case.hazards.values() for name in each.triggering_conditions]
    tested = {c.dataset for c in bundle.assessment.checks if c.dataset and c.value is not None}
    sources = {name: source for name, source in case.data.ood.items() if name in tested}
    covered = {name for source in sources.values() for name in source.covers}
    bare = listed((name for name in conditions if name not in covered), most=8)
    budgeted = listed(one.id for one in case.requirements if one.check and one.check.is_harm)
    unseen = listed((name for name, source in sources.items() if source.role == "verify"), most=8)
    return (
        Clause(
            5,
            "Specification and design",
            f"The {described}, as the case states them." if described else "",
            "scope",
            "The vehicle-level function, the sensors, the system's architecture and its "
            "interaction with people.",
        ),
        Clause(
            6,
            "Identification and evaluation of hazards",
            f"{counted(len(case.hazards), 'hazard')}, as the case states them."
            * bool(case.hazards),
            "traceability",
            "The hazard analysis itself: completeness, severity, controllability and the "
            "acceptance criteria for residual risk.",
        ),
        Clause(
            7,
            "Functional insufficiencies and triggering conditions",
            f"Measurements for {sum(name in covered for name in conditions)} of "
            f"{counted(len(conditions), 'triggering condition')}." * bool(conditions),
            "traceability",
            "A systematic search for further conditions, and how often each occurs."
            + (f" No measured evidence for {bare}." if bare else ""),
        ),
        Clause(
            8,
            "Functional modifications addressing SOTIF-related risks",
            "The candidate's supervisor is one such modification, with its measured effect and "
            "any known limits."
            if candidate
            else "",
            "method",
            "Other modifications, and whether the reaction to a rejection brings new hazards.",
        ),
        Clause(
            9,
            "Verification and validation strategy",
            f"{counted(len(case.requirements), 'requirement')}, with the data and methods that "
            "judge them."
            + (f" A budget for harm, on assumed figures: {budgeted}." if budgeted else ""),
            "method",
            "Validation targets derived from the acceptance criteria, and any test of the "
            "integrated system.",
        ),
        Clause(
            10,
            "Evaluation of known scenarios",
            f"Results on {counted(len(tested), 'outlier set')}." * bool(tested),
            "results",
            "Sensing, planning and actuation; sequences of frames; tests in the vehicle.",
        ),
        Clause(
            11,
            "Evaluation of unknown scenarios",
            f"Weak evidence only: results on {unseen}, which tuning never saw." * bool(unseen),
            "results",
            "The residual risk from unknown scenarios. No finite set of outliers bounds it.",
        ),
        Clause(
            12,
            "Evaluation of the achievement of the SOTIF, and release",
            f"An argument for this component, and the decision: {bundle.assessment.decision}.",
            "argument",
            "The argument for the whole system, its independent review, and the release itself.",
        ),
        Clause(
            13,
            "Operation phase activities",
            "No field data. The assumptions, and the rate of rejections, are what monitoring in "
            "operation would have to confirm.",
            "scope",
            "Field monitoring, the evaluation of what it finds, and updates after release.",
        ),
    )
