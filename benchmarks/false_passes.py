"""How often a check passes when the true value is on its limit.

    python benchmarks/false_passes.py [--scale 1.0] [--keep FILE]

Prints the tables of docs/metrics.md, and exits 1 if a bound breaks its promise by more than
simulation error. True rates are computed exactly; other true values come from a million
independent samples a side.
"""

import argparse
import functools
import json
import sys
import time
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import integrate, special

from safety_case import metrics
from safety_case.errors import MeasurementError

CONFIDENCE = 0.95
ALPHA = 0.05
SIZES = (50, 200, 1000)
ROOM = 0.10
"""Power is the chance of a pass when the true value is better than the limit by this much."""
CHANGES = (
    "drop(auroc)",
    "spread(auroc)",
    "drop(fpr95)",
    "spread(fpr95)",
    "drop(miss_rate)",
    "spread(accuracy)",
)
QUANTITIES = (*metrics.METRIC_NAMES, *CHANGES)
BOOTSTRAPPED = ("aupr_out", "aupr_in", "cbpl", "cov10")


@dataclass(frozen=True)
class Scenario:
    """Normal scores, with outliers `gap` higher. Inliers that score high are more often wrong."""

    name: str
    gap: float = 2.0
    decay: float = 0.4
    """How much of the gap the worst of three checkpoints has lost."""
    step: float = 0.0
    """Scores are rounded to multiples of it."""
    frames: int = 1
    """The mean size of a group."""
    alike: bool = False
    """Every group holds the same mix of easy and hard samples, instead of a shared effect."""
    rare_failures: bool = False
    """Some units fail entirely, so few that 6% of samples of this size show none."""
    copies: bool = False
    """Each outlier is a corrupted copy of an inlier, so the two sides are correlated."""

    def units(self, size: int) -> int:
        return size if self.frames == 1 else size // 5

    def rare(self, size: int) -> float:
        return 2.8 / self.units(size) if self.rare_failures else 0.0


SCENARIOS = (
    Scenario("smooth"),
    Scenario("ties", step=1.0, decay=0.0),
    Scenario("near-perfect", gap=4.5),
    Scenario("rare failures", gap=6.0, decay=0.0, rare_failures=True),
    Scenario("copies", copies=True),
    Scenario("correlated groups", frames=5),
    Scenario("rare bad groups", frames=10, decay=0.0, alike=True, rare_failures=True),
)


def latent(random, scenario: Scenario, units: int, frames: int):
    """Standard normal values, and the group of each."""
    if frames == 1:
        return random.normal(size=units), np.arange(units)
    if scenario.alike:
        group = np.repeat(np.arange(units), frames)
        strata = np.tile(np.arange(frames), units) + random.random(len(group))
        return special.ndtri(strata / frames), group
    effect = random.normal(size=units)
    # A group's size follows its effect, so weighing samples instead of groups would be biased.
    group = np.repeat(np.arange(units), np.where(effect > 0, 2 * frames - 2, 2))
    return 0.9 * effect[group] + 0.19**0.5 * random.normal(size=len(group)), group


def draw(random, scenario: Scenario, size: int, *, population: int = 0):
    """The same samples at three checkpoints, the last of them the worst."""
    frames = 1 if population else scenario.frames
    units = population or scenario.units(size)
    inliers, inlier_groups = latent(random, scenario, units, frames)
    outliers, outlier_groups = latent(random, scenario, units, frames)
    if scenario.copies:
        outliers = 0.8 * inliers + 0.6 * outliers
    rare = scenario.rare(size)
    lost_in = (random.random(units) < rare)[inlier_groups]
    lost_out = (random.random(units) < rare)[outlier_groups]
    # Half of the lost inliers are confidently wrong, and half are rejected.
    confident = (random.random(units) < 0.5)[inlier_groups]

    def blurred(values):
        return values if scenario.alike else 0.95 * values + 0.312 * random.normal(size=len(values))

    series = []
    for wear in (0.0, 0.5, 1.0):
        low, high = blurred(inliers), blurred(outliers) + scenario.gap - wear * scenario.decay
        correct = blurred(low) < 1.3 - wear * scenario.decay
        correct &= random.random(len(low)) > (0 if scenario.alike else 0.02)
        if wear == 1:
            low = np.where(lost_in, np.where(confident, low - 10, low + 20), low)
            high, correct = np.where(lost_out, high - 20, high), correct & ~lost_in
        if scenario.step:
            low, high = (np.round(side / scenario.step) * scenario.step for side in (low, high))
        groups = (inlier_groups, outlier_groups) if frames > 1 else (None, None)
        series.append(metrics.Observations(low, high, correct, *groups, threshold=scenario.gap / 2))
    return series


def harm(quantity: str, series, confidence: float | None):
    """The value with its hopeful and its deciding bound, signed so that higher is worse."""
    form, _, name = quantity.rstrip(")").rpartition("(")
    metric = metrics.find_metric(name)
    if form == "drop":
        found = metrics.drop_interval(metric, series[0], series[-1], confidence, paired=True)
    elif form == "spread":
        found = metrics.spread_interval(metric, series, confidence)
    else:
        found = metrics.interval(metric, series[-1], confidence)
        if metric.higher_is_better:
            return -found.value, -found.upper, -found.lower
    return found.value, found.lower, found.upper


@functools.cache
def truths(scenario: Scenario, size: int, population: int) -> dict[str, float]:
    series = draw(np.random.default_rng(0), scenario, size, population=population)
    return {quantity: harm(quantity, series, None)[0] for quantity in QUANTITIES}


def true_rates(scenario: Scenario, size: int) -> dict[str, float]:
    """Of the last checkpoint of `draw`, signed as by `harm`. Clopper-Pearson has no slack, so the
    error in a sampled true value would look like a fault in the bound."""
    rare, step, cut = scenario.rare(size), scenario.step, scenario.gap / 2
    if step:
        cut = (np.ceil(cut / step) - 0.5) * step
    spread, easy = 1 if scenario.alike else np.hypot(0.95, 0.312), 1.3 - scenario.decay

    def right_below(score: float) -> float:
        if scenario.alike:
            return special.ndtr(min(score, easy))

        def density(z):
            chance = 0.98 * special.ndtr((easy - 0.95 * spread * z) / 0.312)
            return chance * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)

        return integrate.quad(density, -10, score / spread)[0]

    accepted = (1 - rare) * special.ndtr(cut / spread) + rare / 2
    missed = special.ndtr((cut - scenario.gap + scenario.decay) / spread)
    return {
        "accuracy": -(1 - rare) * right_below(10),
        "miss_rate": (1 - rare) * missed + rare,
        "false_rejection_rate": 1 - accepted,
        "accepted_error_rate": 1 - (1 - rare) * right_below(cut) / accepted,
    }


def simulate(
    scenario: Scenario, size: int, trials: dict[str, int], *, seed=1, population=1_000_000
) -> dict[str, dict[str, float]]:
    """For each quantity in `trials`, the rates of each outcome over that many samples."""
    true = true_rates(scenario, size)
    if trials.keys() - true.keys():
        true = truths(scenario, size if scenario.rare_failures else SIZES[0], population) | true
    random = np.random.default_rng([seed, size, zlib.crc32(scenario.name.encode())])
    found = {quantity: [] for quantity in trials}
    for trial in range(max(trials.values())):
        series = draw(random, scenario, size)
        for quantity in (name for name, count in trials.items() if trial < count):
            try:
                found[quantity].append(harm(quantity, series, CONFIDENCE))
            except MeasurementError:
                found[quantity].append((np.nan,) * 3)  # The verdict `error`: no pass, no fail.
    rates = {}
    for quantity, rows in found.items():
        value, hopeful, deciding = np.array(rows).T
        # Strict comparisons put the limit a hair to the wrong side of the true value.
        rates[quantity] = {
            "trials": len(rows),
            "false pass": float(np.mean(deciding < true[quantity])),
            "false fail": float(np.mean(hopeful > true[quantity])),
            "point": float(np.mean(value < true[quantity])),
            "power": float(np.mean(deciding <= true[quantity] + ROOM)),
        }
    return rates


def breaks_promise(rate: float, trials: int, *, looks: int) -> bool:
    """Whether the rate is above ALPHA by more than chance gives in any of so many looks."""
    events = round(rate * trials)
    return events > 0 and special.bdtrc(events - 1, trials, ALPHA) < 0.01 / looks


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |")
    print()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of trials")
    parser.add_argument("--keep", type=Path, help="a file of finished cells, to resume from")
    options = parser.parse_args()
    trials = {q: round(options.scale * (300 if q in BOOTSTRAPPED else 1000)) for q in QUANTITIES}
    kept = json.loads(options.keep.read_text()) if options.keep and options.keep.exists() else {}

    def cell(scenario, size, wanted, seed=1):
        key = json.dumps([scenario.name, size, seed, wanted])
        if key not in kept:
            start = time.process_time()
            rates = simulate(scenario, size, wanted, seed=seed)
            kept[key] = {"rates": rates, "seconds": time.process_time() - start}
            print(f"{scenario.name}, {size}: done", file=sys.stderr)
            if options.keep:
                options.keep.write_text(json.dumps(kept))
        return kept[key]["rates"]

    cells = {(s, size): cell(s, size, trials) for s in SCENARIOS for size in SIZES}

    def worst(quantity, outcome, sizes=SIZES):
        rate = max(rates[quantity][outcome] for (_, n), rates in cells.items() if n in sizes)
        return f"{rate:.1%}"

    smooth = [cells[SCENARIOS[0], size] for size in SIZES]
    print_table(
        [
            "Check",
            *(f"False pass, {size:,}" for size in SIZES),
            "Point estimate",
            "False fail",
            "Power, " + " / ".join(f"{size:,}" for size in SIZES),
        ],
        [
            [
                f"`{quantity}`",
                *(worst(quantity, "false pass", (size,)) for size in SIZES),
                worst(quantity, "point"),
                worst(quantity, "false fail"),
                " / ".join(f"{rates[quantity]['power']:.0%}" for rates in smooth),
            ]
            for quantity in QUANTITIES
        ],
    )

    # The worst of many cells is high by chance, so each one above ALPHA is measured afresh.
    suspects = [
        (quantity, outcome, scenario, size, found[outcome])
        for (scenario, size), rates in cells.items()
        for quantity, found in rates.items()
        for outcome in ("false pass", "false fail")
        if found[outcome] > ALPHA
    ]
    rows, broken = [], False
    for quantity, outcome, scenario, size, first in suspects:
        count = 10 * trials[quantity]
        again = cell(scenario, size, {quantity: count}, seed=2)[quantity][outcome]
        broken |= breaks_promise(again, count, looks=len(suspects))
        where = f"{scenario.name}, {size:,}"
        rows.append([f"`{quantity}`", where, outcome, f"{first:.1%}", f"{again:.1%}"])
    print_table(["Check", "Cell", "Outcome", "First", "With ten times the trials"], rows)
    print(f"{sum(entry['seconds'] for entry in kept.values()):.0f} s of CPU time")
    print("A bound breaks its promise." if broken else "Every bound keeps its promise.")
    return int(broken)


if __name__ == "__main__":
    sys.exit(main())
