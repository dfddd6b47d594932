// The view of one sample, specimen or patient: all that the report says of its samples.

const NOT_OF_QUALITY = ["sample"];

function remarksOn(samples, isWarning) {
  return run.remarks
    .filter((remark) => Boolean(remark.advice) === isWarning)
    .flatMap((remark) =>
      remark.samples.filter(([name]) => samples.includes(name)).map(([name, text]) => ({ ...remark, name, text })),
    );
}

function verdictOn(samples) {
  const named = (name) => samples.length > 1 && [viewLink("sample", name), ": "];
  const news = ({ name, label, text }) => element("p", {}, element("strong", {}, named(name), `${label}: ${text}.`));
  const warning = ({ name, label, text, advice }) =>
    element(
      "li",
      {},
      named(name),
      element("strong", {}, `${label}: `),
      `${text}.`,
      element("div", { className: "advice" }, advice.replaceAll("`", "")),
    );
  return [
    element(
      "div",
      { className: "verdict" },
      remarksOn(samples, false).map(news),
      samples.map((name) => element("p", {}, named(name), run.samples.get(name).verdict)),
      note(run.notes),
    ),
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

const capitalised = (word) => word[0].toUpperCase() + word.slice(1);

function tablesOn(samples) {
  const isOwn = (row) => samplesOf(row).some((name) => samples.includes(name));
  const sections = Map.groupBy(
    run.tables.filter((table) => table.role !== "samples"),
    (table) => table.title,
  );
  const options = { except: samples.length === 1 ? ["sample"] : [], leastFiltered: 13 };
  return [...sections].map(([title, tables]) => {
    const listings = tables
      .map((table) => [table, table.rows.filter(isOwn)])
      .filter(([, rows]) => rows.length)
      .map(([table, rows]) => listing(table, rows, options));
    return listings.length > 0 && [element("h2", {}, title), listings];
  });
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
    tablesOn(samples),
    await limitsOn(samples),
    qualityOf(samples),
  ];
}
