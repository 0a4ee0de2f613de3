// What follows the threshold: the rates, and the `release` section that would put it there.

function showThreshold(pair, { curves, samples }, alternatives, moved) {
  const { inliers, outliers, calibrated } = curves;
  const limitsOn = (set) =>
    pair.checks.filter((check) =>
      check.rule && check.comparator.startsWith("<") &&
      (set === inliers ? check.quantity === "false_rejection_rate" : check.quantity === "miss_rate" && check.set === set.name));
  const stopFor = (rate) => inliers.rates.findLastIndex((own) => own <= rate);
  const placeHandle = drawChart(curves, limitsOn, move);

  /** `rate` is the one to calibrate for, where the user has named it. */
  function move(stop, rate) {
    placeHandle(stop);
    fill(byId("rates").tBodies[0],
      rateRow(inliers, stop, limitsOn(inliers), "rejected"),
      outliers.map((set, place) => rateRow(set, stop, limitsOn(set), "missed", legendKey(place))));
    fill(byId("release"),
      stop === calibrated && !rate
        ? releaseBox("This pair, with the case's threshold", pair.release)
        : releaseAt(pair, rate ?? inliers.rates[stop], samples.calibrating));
    moved(stop);
  }

  fill(byId("stops"),
    alternatives.length > 0 && [
      el("p", { class: "help" }, "The chance of a release, if calibrated to reject:"),
      el("div", { class: "alternatives" }, alternatives.map(([rate, chance]) =>
        el("button", { onclick: () => move(stopFor(rate), rate) }, small(shortPercent(rate)), el("b", {}, chance)))),
    ],
    calibrated === null
      ? el("p", { class: "warning" }, "The case's rule gives this pair no threshold.")
      : el("button", { id: "reset", onclick: () => move(calibrated) }, "Back to where calibration will put it"));
  move(calibrated ?? stopFor(0.05));
}

function rateRow(set, stop, checks, verb, key) {
  const rate = set.rates[stop];
  const standing = (check) => {
    if (check.slice) return small(`${check.rule} for each `, named(check.slice));
    const met = rate < check.limit || (rate === check.limit && check.comparator === "<=");
    return el("small", { class: met ? "met" : "unmet" }, `${met ? "✓ is" : "✗ is not"} ${check.rule}`);
  };
  const size = `${count(set.size)} ${set.size === 1 ? "sample" : "samples"}` + (set.units < set.size ? ` in ${count(set.units)} groups` : "");
  const unseen = `${count(set.unseen.length)} ${key ? "of them have no box, and are missed at every threshold" : "more have no box, and are no inliers"}`;
  return el("tr", {},
    el("td", { class: "keys" }, key),
    el("td", {}, named(set.name), small(size), set.unseen.length > 0 && small(unseen)),
    figure(el("b", {}, percent(rate, checks.map((check) => check.limit))), ` ${verb}`, checks.map(standing)));
}

/** Calibration on n units cannot aim below 1 / (n + 1), nor at rejecting everything. */
function releaseAt(pair, wanted, calibrating) {
  const lowest = Math.ceil(1e4 / (calibrating + 1)) / 1e4;
  const rate = Math.min(Math.max(Number(wanted.toFixed(4)), calibrating ? lowest : 1e-4), 0.9999);
  const line = /^ {2}threshold: .*$/m;
  const remarks = [
    !calibrating && "No inliers calibrate. Set some aside with `data.split.calibrate`.",
    calibrating > 0 && wanted < lowest &&
      `With ${count(calibrating)} inliers or groups to calibrate on, the lowest rate is ${shortPercent(lowest)}.`,
    pair.release.match(line)[0].includes("confidence") && "This rate is met on average, without the case's `confidence`.",
  ];
  return [
    releaseBox("This pair, with this threshold", pair.release.replace(line, `  threshold: {false_rejection_rate: ${rate}}`)),
    remarks.map((remark) => remark && el("p", { class: "warning" }, message(remark))),
  ];
}
