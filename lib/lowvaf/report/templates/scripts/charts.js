// What the charts share, and the two that weigh a sample's counts at a site. Observable Plot draws them.

const COLOURS = {
  blue: "#0072b2",
  vermilion: "#d55e00",
  green: "#009e73",
  orange: "#e69f00",
  purple: "#cc79a7",
  sky: "#56b4e9",
  ink: "#1f2933",
  grey: "#7b8794",
};
/** A count this many times the threshold would flatten all the others on a linear axis. */
const LOG_SCALE_RATIO = 20;

/** A titled chart. It is drawn at the size that it is shown at, so that its text is as large on a phone. */
function chart(title, options, ...notes) {
  const room = document.documentElement.clientWidth - 48;
  const svg = Plot.plot({
    ...options,
    width: Math.min(options.width, room),
    ariaLabel: title,
    style: "font-size: 11px",
  });
  const figure = element("figure", {}, element("figcaption", {}, title), svg, notes.length > 0 && note(notes));
  figure.style.width = `${svg.getAttribute("width")}px`;
  return figure;
}

const tips = (data, options, pointer = Plot.pointer) => Plot.tip(data, pointer({ lineWidth: 24, ...options }));

function keyEntry(symbol, colour, label) {
  const swatch = element("span", {}, symbol);
  swatch.style.color = colour;
  return element("span", { className: "entry" }, swatch, ` ${label}`);
}

/** A logarithmic axis of fractions, over the whole powers of ten that hold these values. */
function fractionAxis(label, values) {
  const [least, most] = d3.extent(values.filter((value) => value > 0));
  const high = Math.ceil(Math.log10(most ?? 1));
  const low = Math.min(Math.floor(Math.log10(least ?? 1)), high - 1);
  const ticks = d3.range(low, high + 1).map((power) => Number(`1e${power}`));
  return { type: "log", label, domain: d3.extent(ticks), ticks, tickFormat: percentTick, grid: true };
}

const FATES = {
  "not called": { colour: COLOURS.blue, symbol: "circle", sign: "●" },
  filtered: { colour: COLOURS.orange, symbol: "square", sign: "■" },
  called: { colour: COLOURS.vermilion, symbol: "diamond2", sign: "◆" },
};

/** `points` are all samples at the site. `curve` gives, by depth, the counts that the sample `own` would need. */
function amongSamples(points, own, curve, errorRate) {
  const threshold = d3.max(curve, (step) => step.toCall) ?? 0;
  const highest = d3.max(points, (point) => point.count);
  const isLog = highest > LOG_SCALE_RATIO * Math.max(threshold, 5);
  const top = (isLog ? 1.6 : 1.12) * Math.max(highest, threshold, 4);
  const ticks = isLog
    ? [0, ...d3.range(Math.log10(top)).map((power) => 10 ** power)]
    : d3.ticks(0, top, 4).filter(Number.isInteger);
  const describe = (point) =>
    `${point.sample}: ${point.fate}\n${count(point.count)} of ${count(point.depth)}\nVAF ${percent(point.count / point.depth)}`;
  const at = { x: "depth", y: "count" };
  const right = 1.05 * d3.max(points, (point) => point.depth);
  const options = {
    width: 320,
    height: 260,
    marginLeft: 42,
    marginTop: 24,
    marginBottom: 36,
    insetBottom: 6,
    x: { label: `Depth (${run.unit}s)`, domain: [0, right], ticks: 4, tickFormat: d3.format("~s") },
    y: {
      label: `Alternate ${run.unit}s`,
      type: isLog ? "symlog" : "linear",
      domain: [0, top],
      ticks,
      tickFormat: d3.format("~s"),
    },
    marks: [
      Plot.areaY(curve, {
        x: "depth",
        y: (step) => step.toDetect && step.toDetect - 1,
        fill: COLOURS.sky,
        fillOpacity: 0.25,
      }),
      Plot.line(curve.length ? d3.ticks(0, right, 40) : [], {
        x: (depth) => depth,
        y: (depth) => depth * errorRate,
        strokeWidth: 1,
        clip: true,
      }),
      Plot.line(curve, { x: "depth", y: "toCall", stroke: COLOURS.vermilion, strokeWidth: 1, strokeDasharray: "4 3" }),
      Object.entries(FATES).map(([fate, { colour, symbol }]) =>
        Plot.dot(
          points.filter((point) => point.fate === fate),
          { ...at, symbol, fill: colour, fillOpacity: 0.75, r: 3.2 },
        ),
      ),
      Plot.dot([own], { ...at, r: 8, strokeWidth: 1.2 }),
      tips(points, { ...at, title: describe }),
    ],
  };
  const fates = Object.entries(FATES).filter(([fate]) => points.some((point) => point.fate === fate));
  return chart(
    "Among all samples",
    options,
    keyEntry("◯", COLOURS.ink, "this sample"),
    fates.map(([fate, { colour, sign }]) => keyEntry(sign, colour, fate)),
    curve.length > 0 && [
      keyEntry("—", COLOURS.ink, "its expected errors"),
      keyEntry("■", "#bfe0f5", "99% of its errors"),
      keyEntry("- -", COLOURS.vermilion, `what it needs for qval ${run.min_qval}`),
    ],
  );
}

/** The fraction in each kind of evidence, with its interval. One that runs past the axis ends in an arrow. */
function byKind(kinds, vaf) {
  const covered = kinds.filter((kind) => kind.depth);
  const fractionOf = (kind) => kind.count / kind.depth;
  const right = Math.min(
    Math.max(2.5 * vaf, 1.15 * d3.max(covered, fractionOf)) || 1.5 * d3.min(covered, (kind) => kind.high),
    1,
  );
  const bar = {
    y1: "label",
    y2: "label",
    x1: "low",
    x2: (kind) => Math.min(kind.high, right),
    stroke: COLOURS.vermilion,
  };
  const label = (kind) => `${kind.label}: ${count(kind.count)} of ${count(kind.depth)}`;
  const describe = (kind) =>
    `${label(kind)}\nVAF ${percent(fractionOf(kind))}\n95% interval ${interval(kind.low, kind.high)}`;
  const cut = covered.filter((kind) => kind.high > right);
  const options = {
    width: 240,
    height: Math.max(44 + 42 * covered.length, 150),
    marginLeft: 12,
    marginRight: 20,
    marginTop: 8,
    marginBottom: 36,
    x: { label: "VAF, with its 95% interval", domain: [0, right], ticks: 3, tickFormat: percentTick },
    y: { type: "point", domain: covered.map((kind) => kind.label), axis: null, padding: 0.7 },
    marks: [
      Plot.ruleX([vaf], { stroke: COLOURS.grey, strokeDasharray: "2 2" }),
      Plot.link(
        covered.filter((kind) => kind.high <= right),
        { ...bar, markerEnd: "tick" },
      ),
      Plot.link(cut, { ...bar, markerEnd: "arrow" }),
      Plot.dot(covered, { x: fractionOf, y: "label", symbol: "diamond2", fill: COLOURS.vermilion }),
      Plot.text(covered, { y: "label", text: label, frameAnchor: "left", dy: -13, stroke: "white", fill: COLOURS.ink }),
      Plot.text(cut, {
        y: "label",
        text: (kind) => `to ${percent(kind.high)}`,
        frameAnchor: "right",
        dx: 14,
        dy: 11,
        fill: COLOURS.grey,
      }),
      tips(covered, { x: fractionOf, y: "label", title: describe }, Plot.pointerY),
    ],
  };
  const absent = kinds.filter((kind) => !kind.depth).map((kind) => kind.label.toLowerCase());
  const title = run.unit === "fragment" ? "By strand" : "By kind of evidence";
  return chart(
    title,
    options,
    keyEntry("┊", COLOURS.grey, "all together"),
    run.unit === "fragment" && absent.length > 0 && `No coverage: ${absent.join("; ")}.`,
  );
}
