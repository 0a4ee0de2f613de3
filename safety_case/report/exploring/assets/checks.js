// The checks of the chosen pair.

function showChecks(pair, limited) {
  const heading = (title) => title && el("th", { class: "figure" }, title);
  const titles = [limited && "Limit", "Value", "Within reach", limited && "Chance", "Samples", limited && "Needed"];
  fill(byId("checks").tHead,
    el("tr", {}, el("th", {}, limited ? "Check" : "Metric"), el("th", {}, "Set"), titles.map(heading)));

  const keyOf = (check) => check.requirement ?? check.quantity;
  const rows = [...new Set(pair.checks.map(keyOf))].flatMap((key) => {
    const checks = pair.checks.filter((check) => keyOf(check) === key);
    return checks.map((check, place) =>
      el("tr", { class: place > 0 ? "continued" : null },
        place === 0 && requirementCell(checks, limited),
        el("td", {}, check.set && named(check.set)),
        limited && figure(check.rule),
        figure(check.value),
        figure(check.reachable),
        limited && chanceCell(check.chance),
        figure(check.samples),
        limited && figure(check.needed)));
  });
  const none = el("tr", {}, el("td", { colspan: 8 }, "No requirement has a check on this pair."));
  fill(byId("checks").tBodies[0], rows.length ? rows : none);
}

function requirementCell(checks, limited) {
  const [{ requirement, quantity, slice, blocking, text }] = checks;
  const notes = [...new Set(checks.map((check) => check.note))];
  return el("td", { rowspan: checks.length },
    requirement && [el("b", {}, named(requirement)), " "],
    el("code", {}, quantity),
    slice && [" of the worst ", named(slice)],
    limited && !blocking && " (does not block)",
    text && small(named(text)),
    notes.map((note) => note && small(el("b", {}, "Note: "), message(note))));
}
