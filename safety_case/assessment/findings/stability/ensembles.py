"""Whether an ensemble is steadier than its members, over training and over the outlier sets."""

from collections.abc import Iterator

import numpy as np

from safety_case.assessment.findings.stability.series import Study
from safety_case.assessment.findings.stability.signals import Signal
from safety_case.phrases import listed

_SAME = 0.002
"""Differences in AUROC below this are called equal."""


def ensemble_stability(study: Study) -> Iterator[Signal]:
    for model, name in study.pairs:
        spec = study.case.supervisors.get(name)
        if members := [m for m in (spec.members if spec else ()) if (model, m) in study.pairs]:
            yield from _compared(study, model, [name, *members])


def _compared(study: Study, model: str, names: list[str]) -> Iterator[Signal]:
    by_set = [{s.dataset: s for s in study.pairs[model, one]} for one in names]
    datasets = [dataset for dataset in by_set[0] if all(dataset in sets for sets in by_set)]
    shared = [
        checkpoint
        for checkpoint in study.pairs[model, names[0]][0].checkpoints
        if all(checkpoint in sets[d].checkpoints for sets in by_set for d in datasets)
    ]
    if not datasets or not shared:
        return
    focus = study.focus(model, shared)
    timeline = [checkpoint for checkpoint in study.timeline(model) if checkpoint in shared]
    # Early on, a large step is learning and not instability.
    settled = timeline[min(len(timeline) // 2, max(len(timeline) - 3, 0)) :]
    aurocs = np.array([[[s[d].at(c) for c in (focus, *settled)] for d in datasets] for s in by_set])
    name, lowest = names[0], aurocs[:, :, 0].min(axis=1).tolist()
    if len(settled) > 1:
        own, *others = np.abs(np.diff(aurocs[:, :, 1:])).mean(axis=(1, 2)).tolist()
        how = f"From one checkpoint to the next, over the last {len(settled)}, its AUROC moves"
    elif len(datasets) > 1:
        own, *others = np.ptp(aurocs[:, :, 0], axis=1).tolist()
        how = "From one outlier set to another its AUROC varies"
    else:
        return
    steadier = sum(own < move - _SAME for move in others)
    shakier = sum(own > move + _SAME for move in others)
    if steadier == len(others):
        gist = "more stable than each of its members"
    elif shakier == len(others):
        gist = "less stable than each of its members"
    elif steadier:
        gist = f"more stable than {steadier} of its {len(others)} members"
    else:
        gist = "no more stable than its members"
    each = [f"{move:.3f} for `{member}`" for member, move in zip(names[1:], others, strict=True)]
    best = max(range(1, len(names)), key=lambda i: round(lowest[i], 9))
    yield Signal(
        "ensemble_stability",
        study.severity(ships=study.ships(model, name)) if shakier and not steadier else "info",
        f"On `{model}`, the ensemble `{name}` is {gist}. {how} by {own:.3f}, against "
        f"{listed(each)}. At `{focus}` its AUROC on its worst set is {lowest[0]:.2f}; the best "
        f"member by that measure, `{names[best]}`, has {lowest[best]:.2f}.",
        model=model,
        supervisor=name,
        checkpoints=(focus,),
        numbers={
            "movement": own,
            "steadiest_member_movement": min(others),
            "shakiest_member_movement": max(others),
            "members_beaten": steadier,
            "lowest_auroc": lowest[0],
            "best_member_lowest_auroc": lowest[best],
        },
        size=own - min(others),
        brief=gist,
    )
