"""What differs between two looks at the same data, in words."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from safety_case.assessment.looks.records import Limit, Look, Subject
from safety_case.files import digest_of


def same_look(old: Look, new: Look) -> bool:
    """Names do not count: neither the case's, nor a requirement's, nor the candidate's.

    A run in which a check has come to pass is another look, whatever it was that changed.
    """

    def limits(look: Look) -> set[str]:
        return {digest_of(vars(replace(one, requirement="", met=None))) for one in look.limits}

    return (
        same_subject(old.candidate, new.candidate)
        and (_digests(old), limits(old)) == (_digests(new), limits(new))
        and (old.attempts, old.threshold_rule) == (new.attempts, new.threshold_rule)
        and not any(turned(old, new))
    )


def same_subject(old: Subject, new: Subject) -> bool:
    if (old.weights, digest_of(old.parameters)) != (new.weights, digest_of(new.parameters)):
        return False
    figures = [(one.threshold or 0.0, *one.mean_scores) for one in (old, new)]
    alike = len(figures[0]) == len(figures[1])
    return alike and np.allclose(figures[0], figures[1], rtol=0, atol=new.rounding)


def same_system(old: Subject, new: Subject) -> bool:
    """Also on other samples, which give other scores and another threshold."""
    if old.marks or new.marks:
        return 2 * len(set(old.marks) & set(new.marks)) >= max(len(old.marks), len(new.marks))
    return (old.weights, old.supervisor) == (new.weights, new.supervisor)


def turned(old: Look, new: Look) -> Iterator[Limit]:
    """The limits that were not met, and now are."""
    failing = Counter(one.subject for one in old.limits if one.met is False)
    failing -= Counter(one.subject for one in new.limits if not one.met)
    return (one for one in new.limits if one.met and one.subject in failing)


def other_conditions(old: Look, new: Look) -> Iterator[str]:
    """Each change of the candidate or the data, which gives a blocked case another chance."""
    was, now = old.candidate, new.candidate
    same_samples = _digests(old) == _digests(new)
    if was.name != now.name and not same_subject(was, now):
        yield f"another candidate ({now.name} in place of {was.name})"
    elif was.parameters != now.parameters:
        yield "another candidate (its supervisor has other parameters)"
    elif old.threshold_rule != new.threshold_rule:
        yield f"another threshold (`{new.threshold_rule}` in place of `{old.threshold_rule}`)"
    elif not same_subject(was, now) and (same_samples or not same_system(was, now)):
        moved = same_subject(was, replace(now, threshold=was.threshold))
        yield (
            "another threshold" if moved else "another candidate (the same names, but other scores)"
        )
    if old.seed != new.seed:
        yield f"another split (seed {new.seed} in place of {old.seed})"
    elif not same_samples:
        before, after = (sum(one.count for one in look.samples) for look in (old, new))
        counts = f"{after:,} verify in place of {before:,}" if before != after else "or labels"
        yield f"other samples ({counts})"


def looser_limits(old: Look, new: Look) -> Iterator[str]:
    for limit in old.limits:
        rivals = [one for one in new.limits if one.subject == limit.subject]
        if not rivals:
            yield f"a limit that no longer blocks, on {limit.subject} ({limit.requirement})"
        elif all(causes := [next(_looser(limit, one), None) for one in rivals]):
            yield f"{causes[0]}"
    if old.attempts is not None and old.attempts != new.attempts:
        yield f"another plan (`attempts` is {new.attempts or 'gone'}, and was {old.attempts})"


def _looser(old: Limit, new: Limit) -> Iterator[str]:
    about = f"{new.subject} ({new.requirement})"
    if _slack(new) > _slack(old):
        rules = [f"{one.comparator} {one.limit:g}" for one in (new, old)]
        yield f"a looser limit on {about}: {rules[0]} in place of {rules[1]}"
    if (new.confidence or 0.5) < (old.confidence or 0.5):
        levels = f"{new.confidence or 'none'} in place of {old.confidence}"
        yield f"a lower confidence for {about}: {levels}"
    if set(new.waivers) - set(old.waivers):
        yield f"a new waiver of {about}"
    if new.checks < old.checks:
        yield f"fewer pairs or checkpoints for {about}"
    for name in (name for name in old.assumed if old.assumed[name] != new.assumed.get(name)):
        yield f"another figure for {name}, in {about}"


def _slack(limit: Limit) -> tuple[float, bool]:
    sign = limit.comparator or ""
    return (limit.limit or 0.0) * (1 if "<" in sign else -1), "=" in sign


def _digests(look: Look) -> set[str]:
    return {one.digest for one in look.samples}
