// The view of one sample, specimen or patient: all that the report says of its samples.

const NOT_OF_QUALITY = ["sample"];

/** The verdict's lines or the warnings that name any of these samples, each with what it says of them. */
function remarksOn(samples, isWarning) {
  const words = ([name, text]) => (samples.length > 1 ? [viewLink("sample", name), ` (${text})`] : text);
  return run.remarks
    .filter((remark) => Boolean(remark.advice) === isWarning)
    .map((remark) => ({ ...remark, own: remark.samples.filter(([name]) => samples.includes(name)) }))
    .filter(({ own }) => own.length)
    .map((remark) => ({
      ...remark,
      said: [element("strong", {}, `${remark.label}: `), joined(remark.own.map(words), ", "), "."],
    }));
}

function verdictOn(samples) {
  const news = ({ said, is_alarm }) => element("p", { className: is_alarm ? "alarm" : "" }, said);
  const own = (name) =>
    element("p", {}, samples.length > 1 && [viewLink("sample", name), ": "], run.samples.get(name).verdict);
  const warning = ({ said, advice }) =>
    element("li", {}, said, element("div", { className: "advice" }, advice.replaceAll("`", "")));
  return [
    element("div", { className: "verdict" }, remarksOn(samples, false).map(news), samples.map(own), note(run.notes)),
    element("ul", { className: "warnings" }, remarksOn(samples, true).map(warning)),
  ];
}

/** Links to the specimen and the patient of these samples. */
function relativesOf(kind, name, samples) {
  const first = run.samples.get(samples[0]);
  const wider = { sample: ["specimen", "patient"], specimen: ["patient"], patient: [] }[kind];
  return wider
    .filter((other) => first[other] && first[other] !== name)
    .map((other) => element("span", {}, element("b", {}, `${capitalised(other)} `), viewLink(other, first[other])));
}

function tablesOn(samples, kind) {
  const isOwn = (row) => samplesOf(row).some((name) => samples.includes(name));
  const part = (table, rows) => {
    // A single row of residual disease is the view's main result, and is given with all its figures.
    if (table.role === "residual" && kind !== "patient") {
      return rows.map((row) => [figuresOf(table, row, ["vaf_low", "vaf_high"]), statusKey(table, [row])]);
    }
    const except = ["patient", samples.length === 1 && !table.columns.has("other") && "sample"];
    return listing(table, rows, { except, leastFiltered: 13 });
  };
  const tables = run.tables.filter((table) => table.role !== "samples" && table.rows.some(isOwn));
  return [...Map.groupBy(tables, (table) => table.title)].map(([title, own]) => [
    element("h2", {}, title),
    own.map((table) => part(table, table.rows.filter(isOwn))),
  ]);
}

function qualityOf(samples) {
  const table = run.tables.find(({ role }) => role === "samples");
  if (!table) return null;
  const rows = table.rows.filter((row) => samples.includes(row.sample));
  const figures = (row) => [
    rows.length > 1 && element("h4", {}, viewLink("sample", row.sample)),
    figuresOf(table, row, NOT_OF_QUALITY),
  ];
  return [
    element("h2", {}, "Quality"),
    rows.length > 3 ? listing(table, rows) : [rows.map(figures), statusKey(table, rows)],
  ];
}

async function limitsOn(samples) {
  if (!limitsHolder()) return null;
  const about = await limitsIndex();
  const everywhere = d3.range(about.sites.pos.length);
  const charted = about.is_whole && samples.length <= 3 ? samples : [];
  const charts = await Promise.all(charted.map(async (name) => limitsChart(await limitsOf(name, everywhere))));
  const heading = element("h2", { className: charts.length ? "" : "on-screen" }, "Detection limits");
  return [heading, charts, limitsForm(samples)];
}

async function viewOf(kind, name) {
  const samples = membersOf(kind, name);
  const back = element("p", { className: "on-screen" }, element("a", { href: "#" }, "← The whole run"));
  if (!samples.length) return [back, element("p", {}, `This run has no ${kind} named ${name}.`)];
  return [
    back,
    element("h1", {}, `${capitalised(kind)} ${name}`),
    element(
      "p",
      { className: "facts" },
      element("span", {}, element("b", {}, "Run "), run.name),
      relativesOf(kind, name, samples),
      simulatedMark(),
    ),
    verdictOn(samples),
    kind === "patient" && timeCourse(name),
    tablesOn(samples, kind),
    await limitsOn(samples),
    qualityOf(samples),
  ];
}
