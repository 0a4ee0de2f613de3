// The samples that go wrong at the threshold, worst first.

const TILES = 48;
const SCENE_TILES = 12;

/** They outlast a change of pair, so that two pairs can be compared on the same samples. */
const sheet = { kind: 0, filters: new Map() };

/** For each kind: the samples that could be such a mistake, and those that are. */
function mistakesAt({ curves, samples, predictions }, stop) {
  const inlier = samples.sets.values.indexOf(samples.inliers);
  const isInlier = (sample) => samples.sets.codes[sample] === inlier;
  const isOutlier = (sample) => !isInlier(sample);
  const accepted = curves.order.slice(0, curves.accepted[stop]);
  const rejected = curves.order.slice(curves.accepted[stop]).reverse();
  const { unseen } = curves.inliers;
  const wrong = new Set(predictions.wrong);
  return [
    { among: curves.order.filter(isOutlier), found: accepted.filter(isOutlier) },
    { among: curves.order.filter(isInlier), found: rejected.filter(isInlier) },
    predictions.wrong
      ? { among: accepted.filter(isInlier), found: accepted.filter((sample) => wrong.has(sample)) }
      : unseen.length > 0 && { among: [...curves.order.filter(isInlier), ...unseen], found: unseen },
  ];
}

function showSheets(detail, stop, most = detail.curves.overlays ? SCENE_TILES : TILES) {
  const { samples, predictions, pictures, curves } = detail;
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
      data.kinds[place][0], " ", el("b", {}, count(kind.found.length)))));
  fill(byId("kind"), data.kinds[sheet.kind][1], " These counts are of samples, and a few of them may stand out by chance.");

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

  const mistakes = passing(found);
  const pictured = Object.keys(samples.scenes ? (curves.overlays ?? {}) : pictures).length > 0;
  const inScenes = pictured && samples.scenes;
  const shown = inScenes ? worstOfEachScene(mistakes, samples.scenes) : mistakes;
  fill(byId("count"),
    el("b", {}, `${count(mistakes.length)} of ${count(passing(among).length)}`),
    inScenes && samples.scenes.some((scene, sample) => scene !== sample) && `, in ${count(shown.length)} ${shown.length === 1 ? "scene" : "scenes"}`,
    shown.length > most && `, of which the worst ${count(most)} are shown`,
    active.length > 0 && [" ", el("button", { onclick: again(() => sheet.filters.clear()) }, "Clear the filters")]);
  const threshold = curves.thresholds?.[stop];
  const overlays = inScenes ? shown.slice(0, most).flatMap((sample) => curves.overlays[samples.scenes[sample]] ?? []) : [];
  fill(byId("legend"), sceneLegend(overlays, threshold));
  byId("sheet").className = inScenes ? "scenes" : pictured ? "tiles" : "";
  fill(byId("sheet"), shown.length > 0 && (pictured ? tiles : list)(shown.slice(0, most), columns, detail, threshold));
  byId("more").hidden = shown.length <= most;
  byId("more").onclick = () => showSheets(detail, stop, most + (inScenes ? 2 * SCENE_TILES : 4 * TILES));
}

function worstOfEachScene(mistakes, scenes) {
  const seen = new Set();
  return mistakes.filter((sample) => !seen.has(scenes[sample]) && seen.add(scenes[sample]));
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

function tiles(shown, columns, { samples, pictures, curves }, threshold) {
  return shown.map((sample) => {
    const name = samples.names[sample];
    const known = columns.filter((column) => valueOf(column, sample));
    const title = [name, ...known.map((column) => `${column.title}: ${valueOf(column, sample)}`)].join("\n");
    const first = samples.scenes?.[sample] ?? sample;
    const picture = pictures[first] &&
      (samples.scenes ? scenePicture(pictures[first], name, curves.overlays[first], sample - first, threshold) : el("img", { src: pictures[first], alt: name }));
    return el("figure", { title },
      picture || el("div", { class: "absent" }, "no picture"),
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
