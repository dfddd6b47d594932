// Known variants as a grid: a row for each variant, a column for each sample, in bands that fit a page.

const SAMPLES_IN_A_BAND = 40;
const MOST_UNSCROLLED_ROWS = 100;
const SYMBOLS = { detected: "●", not_detected: "·", undetermined: "?", no_coverage: "×", untested: "–" };

const variantLabel = (row) => row.name || [row.gene, row.protein].join(" ").trim() || `${row.position} ${row.change}`;

function describeTest(row) {
  return [
    `${row.sample}, ${variantLabel(row)}: ${row.status}`,
    row.depth && `${count(row.alt_count)} of ${count(row.depth)}, VAF ${percent(row.vaf)}`,
    row.lod && `Detection limit ${percent(row.lod)}`,
    row.filter && `Filter: ${row.filter}`,
    row.note,
  ]
    .filter(Boolean)
    .join("\n");
}

function gridCell(row) {
  if (!row) return element("td");
  const symbol = evidenceLink(row, [row.sample], SYMBOLS[row.status] ?? "?");
  return element(
    "td",
    { className: `is-${row.status}${row.filter ? " doubted" : ""}`, title: describeTest(row) },
    symbol,
  );
}

/** A name that stands for several alleles, as a codon's does, is followed by each one's change. */
function gridLabels(variants) {
  const rows = variants.map((bySample) => bySample.values().next().value);
  const byLabel = Map.groupBy(rows, variantLabel);
  return rows.map((row) => {
    const namesakes = byLabel.get(variantLabel(row));
    const isNamed = row.protein && namesakes.every((other) => other === row || other.protein !== row.protein);
    const change = isNamed ? row.protein : `${row.position} ${row.change}`;
    return namesakes.length > 1 ? `${variantLabel(row)} (${change})` : variantLabel(row);
  });
}

function gridBand(variants, labels, samples) {
  const headings = samples.map((name) =>
    element("th", { scope: "col", title: name }, element("span", {}, viewLink("sample", name))),
  );
  const line = (bySample, index) => {
    const [first] = bySample.values();
    const heading = element("th", { scope: "row", title: `${first.position} ${first.change}` }, labels[index]);
    return element(
      "tr",
      {},
      heading,
      samples.map((name) => gridCell(bySample.get(name))),
    );
  };
  const head = element("thead", {}, element("tr", {}, element("td"), headings));
  return element("table", {}, head, element("tbody", {}, variants.map(line)));
}

function knownGrid(table) {
  const byVariant = Map.groupBy(table.rows, (row) => `${siteKey(row)} ${row.name ?? ""}`);
  const variants = [...byVariant.values()].map((rows) => new Map(rows.map((row) => [row.sample, row])));
  const samples = run.samples.size ? [...run.samples.keys()] : [...new Set(table.rows.map((row) => row.sample))];
  const isLong = variants.length * Math.ceil(samples.length / SAMPLES_IN_A_BAND) > MOST_UNSCROLLED_ROWS;
  const grid = element("div", { className: `grid${isLong ? " long" : ""}` });
  const labels = gridLabels(variants);
  let drawn = 0;
  // Bands are added as the reader scrolls, since a large run has a hundred thousand cells.
  const addBand = () => grid.append(gridBand(variants, labels, samples.slice(drawn, (drawn += SAMPLES_IN_A_BAND))));
  const fill = (isWanted) => {
    while (drawn < samples.length && isWanted()) addBand();
  };
  fill(() => !isLong || (drawn / SAMPLES_IN_A_BAND) * variants.length < MOST_UNSCROLLED_ROWS);
  grid.addEventListener("scroll", () => fill(() => grid.scrollHeight - grid.scrollTop < 3 * grid.clientHeight));
  onPrint(grid, () => fill(() => true));
  const key = Object.entries(SYMBOLS).filter(([status]) => table.meanings.has(status));
  const entry = (look, symbol, label) =>
    element("span", { className: "entry" }, element("span", { className: `swatch ${look}` }, symbol), ` ${label}`);
  return [
    note(
      `${counted(variants.length, "variant")} in ${counted(samples.length, "sample")}. `,
      key.map(([status, symbol]) => entry(`is-${status}`, symbol, status)),
      table.rows.some((row) => row.filter) && entry("doubted", "●", "filtered"),
      element(
        "span",
        { className: "on-screen" },
        element("br"),
        "Point at a square for its figures, or click it for its evidence.",
        isLong && " Scroll the grid for the rest.",
      ),
    ),
    grid,
  ];
}
