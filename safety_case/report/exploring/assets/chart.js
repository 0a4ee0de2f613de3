// Misses against false rejections. Both axes go by the square root, to give small rates room.

const PLOT = { left: 58, right: 600, top: 34, bottom: 362 };
const TICKS = [0, 0.01, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1];
const COLOURS = ["#17406b", "#b35300", "#1c6644", "#8b3a8f", "#55616e", "#00788a", "#8a6d00"];
const DASHES = [null, "8 4", "2 3", "10 3 2 3", "5 6"];
const SHAPES = [
  "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0",
  "M-4.5-4.5h9v9h-9z",
  "M0-6l6 11h-12z",
  "M0-6.5l6.5 6.5l-6.5 6.5l-6.5-6.5z",
];

const xOf = (rate) => PLOT.left + Math.sqrt(rate) * (PLOT.right - PLOT.left);
const yOf = (rate) => PLOT.bottom - Math.sqrt(rate) * (PLOT.bottom - PLOT.top);
const label = (x, y, text, attributes = {}) => svg("text", { x, y, ...attributes }, text);
const upright = (x, kind) => svg("path", { class: kind, d: `M${x} ${PLOT.top}V${PLOT.bottom}` });
const level = (y, kind) => svg("path", { class: kind, d: `M${PLOT.left} ${y}H${PLOT.right}` });

// Colours, dashes and shapes differ in number, so that their combinations do not repeat soon.
const curve = (place, d) =>
  svg("path", { class: "curve", d, stroke: COLOURS[place % COLOURS.length], "stroke-dasharray": DASHES[place % DASHES.length] });
const marker = (place, x, y) =>
  svg("path", { class: "marker", d: SHAPES[place % SHAPES.length], fill: COLOURS[place % COLOURS.length], transform: `translate(${x} ${y})` });
const legendKey = (place) =>
  svg("svg", { class: "key", viewBox: "0 0 44 14" }, curve(place, "M0 7h44"), marker(place, 22, 7));

function axes() {
  const middle = { class: "axis", "text-anchor": "middle" };
  return [
    TICKS.map((tick) => [
      upright(xOf(tick), "grid"),
      level(yOf(tick), "grid"),
      label(xOf(tick), PLOT.bottom + 18, shortPercent(tick), { "text-anchor": "middle" }),
      label(PLOT.left - 6, yOf(tick) + 4, shortPercent(tick), { "text-anchor": "end" }),
    ]),
    label((PLOT.left + PLOT.right) / 2, PLOT.bottom + 40, "Inliers rejected (false_rejection_rate)", middle),
    label(-(PLOT.top + PLOT.bottom) / 2, 13, "Outliers missed (miss_rate)", { ...middle, transform: "rotate(-90)" }),
  ];
}

/** A line for each limit, and a shade where all of them are met. */
function limitMarks(rejections, misses) {
  const strictest = (checks) => Math.min(1, ...checks.map((check) => check.limit));
  const lines = (checks, draw) =>
    [...new Set(checks.map((check) => check.limit))].map((limit) => {
      const same = checks.filter((check) => check.limit === limit);
      return draw(limit, `${[...new Set(same.map((check) => check.requirement))].join(", ")} ${same[0].rule}`);
    });
  const corner = `M${PLOT.left} ${yOf(strictest(misses))}H${xOf(strictest(rejections))}`;
  const text = { class: "limit-name", "text-anchor": "end" };
  return [
    rejections.length + misses.length > 0 && svg("path", { class: "allowed", d: `${corner}V${PLOT.bottom}H${PLOT.left}z` }),
    lines(rejections, (limit, name) => [
      upright(xOf(limit), "limit"),
      label(-PLOT.top - 4, xOf(limit) + 14, name, { ...text, transform: "rotate(-90)" }),
    ]),
    lines(misses, (limit, name) => [level(yOf(limit), "limit"), label(PLOT.right - 4, yOf(limit) - 5, name, text)]),
  ];
}

/** Calls `move` with the stop that the user asks for. Returns what puts the handle on a stop. */
function drawChart({ inliers, outliers, calibrated }, limitsOn, move) {
  const chart = byId("chart");
  const xs = inliers.rates.map(xOf);
  const handle = svg("g", { class: "handle" });
  fill(chart,
    axes(),
    limitMarks(limitsOn(inliers), outliers.flatMap(limitsOn)),
    calibrated !== null && [
      upright(xs[calibrated], "calibrated"),
      label(-PLOT.top - 4, xs[calibrated] - 6, "calibration", { "text-anchor": "end", transform: "rotate(-90)" }),
    ],
    outliers.map((set, place) => curve(place, "M" + set.rates.map((rate, at) => `${xs[at]} ${yOf(rate)}`).join("L"))),
    handle);

  let current;
  chart.onpointermove = (event) => {
    if (!chart.hasPointerCapture(event.pointerId)) return;
    const { x } = new DOMPoint(event.clientX, event.clientY).matrixTransform(chart.getScreenCTM().inverse());
    const distances = xs.map((stop) => Math.abs(stop - x));
    const nearest = distances.indexOf(Math.min(...distances));
    if (nearest !== current) move(nearest);
  };
  chart.onpointerdown = (event) => {
    chart.setPointerCapture(event.pointerId);
    chart.onpointermove(event);
  };
  chart.onkeydown = (event) => {
    const steps = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -10, PageUp: 10, Home: -Infinity, End: Infinity };
    if (!(event.key in steps) || event.altKey) return;
    event.preventDefault();
    move(Math.min(Math.max(current + steps[event.key], 0), xs.length - 1));
  };

  return (stop) => {
    current = stop;
    const x = Math.min(xs[stop], PLOT.right - 36);
    fill(handle,
      svg("path", { class: "threshold", d: `M${xs[stop]} 22V${PLOT.bottom}` }),
      svg("rect", { x: x - 54, y: 3, width: 108, height: 23, rx: 5 }),
      label(x, 19, "◂ threshold ▸", { "text-anchor": "middle" }),
      outliers.map((set, place) => marker(place, xs[stop], yOf(set.rates[stop]))));
    chart.setAttribute("aria-valuenow", 100 * inliers.rates[stop]);
    chart.setAttribute("aria-valuetext", `${percent(inliers.rates[stop])} of inliers rejected`);
  };
}
