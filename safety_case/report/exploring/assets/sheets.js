// The samples that go wrong at the threshold, worst first.

const TILES = 48;
const KINDS = [
  ["Accepted outliers", "Outliers that the supervisor lets through. First come those that look most like inliers to it."],
  ["Rejected inliers", "Valid inputs that the supervisor turns away. First come those that look least like inliers to it."],
  ["Accepted but misclassified", "Valid inputs that are accepted with the wrong class. First come those that it trusts most."],
];

/** They outlast a change of pair, so that two pairs can be compared on the same samples. */
const sheet = { kind: 0, filters: new Map() };

/** For each kind: the samples that could be such a mistake, and those that are. */
function mistakesAt({ curves, samples, predictions }, stop) {
  const inlier = samples.sets.values.indexOf(samples.inliers);
  const isInlier = (sample) => samples.sets.codes[sample] === inlier;
  const isOutlier = (sample) => !isInlier(sample);
  const accepted = curves.order.slice(0, curves.accepted[stop]);
  const rejected = curves.order.slice(curves.accepted[stop]).reverse();
  const wrong = new Set(predictions.wrong);
  return [
    { among: curves.order.filter(isOutlier), found: accepted.filter(isOutlier) },
    { among: curves.order.filter(isInlier), found: rejected.filter(isInlier) },
    predictions.wrong && { among: accepted.filter(isInlier), found: accepted.filter((sample) => wrong.has(sample)) },
  ];
}

function showSheets(detail, stop, most = TILES) {
  const { samples, predictions, pictures } = detail;
  const kinds = mistakesAt(detail, stop);
  if (!kinds[sheet.kind]) sheet.kind = 0;
  const again = (change) => (event) => {
    const { id } = event.currentTarget;
    change(event.currentTarget);
    showSheets(detail, stop);
    byId(id)?.focus();
  };
  fill(byId("kinds"), kinds.map((kind, place) =>
    kind && el("button", { id: `kind-${place}`, "aria-pressed": place === sheet.kind, onclick: again(() => (sheet.kind = place)) },
      KINDS[place][0], " ", el("b", {}, count(kind.found.length)))));
  fill(byId("kind"), KINDS[sheet.kind][1], " These counts are of samples, and a few of them may stand out by chance.");

  const { among, found } = kinds[sheet.kind];
  const classes = samples.columns.filter((column) => column.title === "class");
  const columns = [...new Set([samples.sets, ...classes, ...predictions.columns, ...samples.columns])];
  // A filter rests while no sample of this sheet has its value.
  const active = columns
    .map((column) => ({ column, code: column.values.indexOf(sheet.filters.get(column.title)) }))
    .filter(({ column, code }) => code >= 0 && among.some((sample) => column.codes[sample] === code));
  const passing = (list, but) =>
    active.reduce((kept, { column, code }) => (column === but ? kept : kept.filter((sample) => column.codes[sample] === code)), list);

  fill(byId("filters"), columns.map((column, place) => {
    const chosen = active.find((one) => one.column === column)?.code;
    const set = (code) => sheet.filters.set(column.title, column.values[code]);
    const values = tally(column, passing(found, column), passing(among, column), chosen);
    if (values.length < 2 && chosen === undefined) return null;
    return el("div", {},
      el("label", {}, named(column.title),
        el("select", { id: `filter-${place}`, name: column.title, onchange: again(({ value }) => set(value)) },
          el("option", { value: -1 }, "all"),
          values.map(({ code, name, share }) =>
            el("option", { value: code, selected: code === chosen ? "" : null }, `${name} (${share})`)))),
      values.slice(0, 3).map(({ code, name, share, hits, size }) =>
        hits > 0 && el("button", { id: `value-${place}-${code}`, "aria-pressed": code === chosen, onclick: again(() => set(code === chosen ? -1 : code)) },
          named(name), el("span", {}, share), bar(hits / size))));
  }));

  const shown = passing(found);
  fill(byId("count"),
    el("b", {}, `${count(shown.length)} of ${count(passing(among).length)}`),
    shown.length > most && `, of which the worst ${count(most)} are shown`,
    active.length > 0 && [" ", el("button", { onclick: again(() => sheet.filters.clear()) }, "Clear the filters")]);
  const pictured = Object.keys(pictures).length > 0;
  byId("sheet").className = pictured ? "tiles" : "";
  fill(byId("sheet"), shown.length > 0 && (pictured ? tiles : list)(shown.slice(0, most), columns, detail));
  byId("more").hidden = shown.length <= most;
  byId("more").onclick = () => showSheets(detail, stop, most + 4 * TILES);
}

/** The values that occur, those with the most mistakes first. */
function tally(column, found, among, chosen) {
  const values = column.values.map((name, code) => ({ name, code, hits: 0, size: 0 }));
  for (const [samples, key] of [[found, "hits"], [among, "size"]]) {
    for (const sample of samples) if (column.codes[sample] >= 0) values[column.codes[sample]][key]++;
  }
  return values
    .filter(({ size, code }) => size > 0 || code === chosen)
    .sort((one, other) => other.hits - one.hits || one.size - other.size)
    .map((value) => ({ ...value, share: `${count(value.hits)} of ${count(value.size)}` }));
}

const valueOf = (column, sample) => column.values[column.codes[sample]];

function tiles(shown, columns, { samples, pictures }) {
  return shown.map((sample) => {
    const name = samples.names[sample];
    const known = columns.filter((column) => valueOf(column, sample));
    const title = [name, ...known.map((column) => `${column.title}: ${valueOf(column, sample)}`)].join("\n");
    return el("figure", { title },
      pictures[sample] ? el("img", { src: pictures[sample], alt: name }) : el("div", { class: "absent" }, "no picture"),
      el("figcaption", {},
        el("b", { class: "sample" }, named(name)),
        known.slice(0, 5).map((column) =>
          small(column !== samples.sets && [named(column.title.replace("predicted class", "read as")), " "], named(valueOf(column, sample))))));
  });
}

function list(shown, columns, { samples }) {
  const known = columns.filter((column) => shown.some((sample) => valueOf(column, sample)));
  return el("div", { class: "scroller whole" }, el("table", {},
    el("thead", {}, el("tr", {}, el("th", {}, "sample"), known.map((column) => el("th", {}, named(column.title))))),
    el("tbody", {}, shown.map((sample) =>
      el("tr", {},
        el("td", { class: "sample" }, named(samples.names[sample])),
        known.map((column) => el("td", {}, named(valueOf(column, sample)))))))));
}
