// A patient's time course: the pooled fraction, and each variant's own.

const MOST_COURSES_UNASKED = 6;
const MOST_LABELLED_VARIANTS = 8;

const rowsOfPatient = (role, patient) =>
  run.tables
    .filter((table) => table.role === role)
    .flatMap((table) => table.rows.filter((row) => row.patient === patient));

/** The horizontal axis, and each row's place on it: its day or, if the sheet gives no days, its sample's turn. */
function timeAxis(rows) {
  const dayOf = (row) => run.samples.get(row.sample).elapsed_days;
  const dated = rows.filter((row) => dayOf(row) !== null);
  if (!dated.length) {
    const domain = [...new Set(rows.map((row) => row.sample))];
    return { rows, x: "sample", axis: { type: "point", domain, label: null, tickRotate: domain.length > 4 ? -25 : 0 } };
  }
  const label = /^\d{4}-/.test(dated[0].day) ? "Days from the first visit" : "Day";
  const undated = new Set(rows.filter((row) => dayOf(row) === null).map((row) => row.sample));
  const remark = undated.size > 0 && `Not drawn, for lack of a day: ${[...undated].join(", ")}.`;
  return {
    rows: d3.sort(dated, dayOf),
    x: dayOf,
    axis: { label, inset: 14, ticks: 5, tickFormat: threeDigits },
    remark,
  };
}

const COURSE_FRAME = { width: 480, height: 240, marginLeft: 62, marginTop: 24, marginBottom: 40 };
const visitInWords = (row) => `${row.sample}${row.day ? `, day ${row.day}` : ""}: ${row.status}`;
const fractionInWords = (row) => `VAF ${percent(row.vaf)} (${interval(row.vaf_low, row.vaf_high)})`;

/** A visit that is not positive is drawn at its detection limit. */
function pooledCourse(patient) {
  const { rows, x, axis, remark } = timeAxis(rowsOfPatient("residual", patient));
  const isDetected = (row) => row.status === "detected";
  const heightOf = (row) => (isDetected(row) ? row.vaf : row.lod);
  const [drawn, untested] = [rows.filter(heightOf), rows.filter((row) => !heightOf(row))];
  if (!drawn.length) return null;
  const [positive, at] = [drawn.filter(isDetected), { x, y: heightOf }];
  const y = fractionAxis("Pooled VAF", [
    ...drawn.map(heightOf),
    ...positive.flatMap((row) => [row.vaf_low, row.vaf_high]),
  ]);
  const describe = (row) =>
    [visitInWords(row), fractionInWords(row), row.lod && `Detection limit ${percent(row.lod)}`]
      .filter(Boolean)
      .join("\n");
  const withStatus = (status) => drawn.filter((row) => row.status === status);
  const marks = [
    Plot.line(drawn, { ...at, stroke: COLOURS.grey, strokeWidth: 1, strokeDasharray: "3 3" }),
    Plot.ruleX(positive, {
      x,
      y1: (row) => Math.max(row.vaf_low, y.domain[0]),
      y2: "vaf_high",
      stroke: COLOURS.blue,
      strokeWidth: 1.5,
    }),
    Plot.dot(positive, { ...at, fill: COLOURS.blue, r: 4 }),
    Plot.dot(withStatus("not_detected"), {
      ...at,
      symbol: "triangle",
      rotate: 180,
      fill: "white",
      stroke: COLOURS.ink,
      r: 4,
    }),
    Plot.text(withStatus("undetermined"), {
      ...at,
      text: () => "?",
      fill: COLOURS.vermilion,
      stroke: "white",
      fontSize: 16,
    }),
    Plot.text(
      positive.filter((row) => row.trend),
      { ...at, text: "trend", dx: -8, textAnchor: "end", fill: COLOURS.vermilion, stroke: "white" },
    ),
    tips(drawn, { ...at, title: describe }),
  ];
  return chart(
    `${patient}: all tracked variants together`,
    { ...COURSE_FRAME, x: axis, y, marks },
    keyEntry("●", COLOURS.blue, "detected, with its 95% interval"),
    keyEntry("▽", COLOURS.ink, "not detected, at its limit"),
    withStatus("undetermined").length > 0 && keyEntry("?", COLOURS.vermilion, "undetermined, at its limit"),
    untested.length > 0 && `Could not be tested: ${untested.map((row) => row.sample).join(", ")}. `,
    remark,
  );
}

/** A line for each variant that some visit shows. Where it is not detected, it lies on the floor. */
function variantCourses(patient) {
  const { rows, x, axis, remark } = timeAxis(rowsOfPatient("courses", patient));
  const everSeen = new Set(rows.filter((row) => row.status === "detected").map(siteKey));
  const drawn = rows.filter((row) => everSeen.has(siteKey(row)) && row.status !== "no_coverage");
  if (!drawn.length) return null;
  const detected = drawn.filter((row) => row.status === "detected");
  const y = fractionAxis(
    "VAF",
    detected.map((row) => row.vaf),
  );
  const floor = y.domain[0] / 4;
  const at = { x, y: (row) => (row.status === "detected" ? row.vaf : floor) };
  const changed = d3.sort(
    drawn.filter((row) => row.trend),
    (row) => row.trend === "new", // Drawn last, so that many rising ones do not hide it.
  );
  const newcomers = changed.filter((row) => row.trend === "new").slice(0, MOST_LABELLED_VARIANTS);
  const colourOf = (row) => (row.left_out ? COLOURS.grey : row.tracked ? COLOURS.blue : COLOURS.green);
  const describe = (row) =>
    [variantLabel(row), visitInWords(row), fractionInWords(row), row.trend, row.left_out].filter(Boolean).join("\n");
  const marks = [
    Plot.line(drawn, { ...at, z: siteKey, stroke: colourOf, strokeWidth: 1, strokeOpacity: 0.4 }),
    Plot.dot(detected, { ...at, fill: colourOf, r: 2.2 }),
    Plot.dot(changed, {
      ...at,
      symbol: "triangle",
      fill: (row) => (row.trend === "new" ? COLOURS.vermilion : COLOURS.orange),
      r: 3.5,
    }),
    Plot.text(newcomers, {
      ...at,
      text: variantLabel,
      dx: -8,
      textAnchor: "end",
      fill: COLOURS.vermilion,
      stroke: "white",
    }),
    tips(drawn, { ...at, title: describe }),
  ];
  const withFloor = {
    ...y,
    domain: [floor, y.domain[1]],
    ticks: [floor, ...y.ticks],
    tickFormat: (tick) => (tick === floor ? "not seen" : percentTick(tick)),
  };
  const isPart = run.tables.some((table) => table.role === "courses" && table.left_out);
  return chart(
    `${patient}: ${counted(everSeen.size, "variant")} that some visit shows`,
    { ...COURSE_FRAME, x: axis, y: withFloor, color: { type: "identity" }, marks },
    keyEntry("●", COLOURS.blue, "tracked"),
    keyEntry("●", COLOURS.green, "called, and not on the list"),
    keyEntry("●", COLOURS.grey, "left out"),
    keyEntry("▲", COLOURS.vermilion, "new"),
    keyEntry("▲", COLOURS.orange, "rising"),
    isPart && "The page has room for the new and the clearest variants only; courses.tsv has them all. ",
    remark,
  );
}

function timeCourse(patient) {
  const charts = [pooledCourse(patient), variantCourses(patient)].filter(Boolean);
  return charts.length > 0 && [element("h2", {}, "Time course"), element("div", { className: "panels" }, charts)];
}

/** For the whole report: the pooled courses of the first patients. */
function firstCourses(table) {
  const patients = [...new Set(table.rows.map((row) => row.patient))];
  const others = patients.length - MOST_COURSES_UNASKED;
  return [
    element("div", { className: "panels" }, patients.slice(0, MOST_COURSES_UNASKED).map(pooledCourse)),
    others > 0 && note(`Each patient's view has its time course, the other ${count(others)} included.`),
  ];
}
