// The evidence for a sample at a site, from the blocks that evidence.py packs.

/** The figures that a card's first lines and charts give, which its list of figures need not repeat. */
const IN_THE_TITLE = ["sample", "chrom", "pos", "ref", "alt", "position", "change", "gene", "protein", "notes"];
const IN_THE_COUNTS = ["vaf", "vaf_low", "vaf_high", "vaf_interval", "alt_count", "depth"];

/** Every row of the page's tables at a site, with its table. */
function rowsAt(key) {
  run.bySite ??= Map.groupBy(
    run.tables
      .filter((table) => table.columns.has("pos"))
      .flatMap((table) => table.rows.map((row) => ({ table, row }))),
    ({ row }) => siteKey(row),
  );
  return run.bySite.get(key) ?? [];
}

/** What became of each sample that is a candidate at a site. */
function fatesAt(key) {
  const fate = (row) => (row.filter === "PASS" ? "called" : row.qval >= run.min_qval ? "filtered" : "not called");
  return new Map(
    rowsAt(key)
      .filter(({ table }) => table.role === "candidates")
      .map(({ row }) => [row.sample, fate(row)]),
  );
}

/** The counts of all samples at a site, and a function that gives one sample's details. Null if it is not embedded. */
async function countsAt(key) {
  const holder = document.querySelector(".evidence-data");
  if (!holder) return null;
  const about = await unpack(holder.querySelector(".index"));
  const number = about.blocks.findIndex((keys) => keys.includes(key));
  if (number < 0) return null;
  const block = await unpack(holder.querySelectorAll(".block")[number]);
  const site = about.blocks[number].indexOf(key);
  const [names, fates] = [[...run.samples.keys()], fatesAt(key)];
  const points = names
    .map((sample, column) => ({ sample, depth: block.depth[site][column], count: block.count[site][column] }))
    .filter((point) => point.depth)
    .map((point) => ({ ...point, fate: fates.get(point.sample) ?? "not called" }));
  const detailsOf = (sample) => {
    const column = names.indexOf(sample);
    const place = block.rows.site.findIndex((other, at) => other === site && block.rows.column[at] === column);
    return place < 0
      ? null
      : Object.fromEntries(Object.entries(block.rows).map(([name, values]) => [name, values[place]]));
  };
  return { about, points, covered: block.covered[site], detailsOf };
}

function panelsOf(sample, { about, points, covered }, details) {
  const own = points.find((point) => point.sample === sample);
  const curve = details.depths.map((depth, at) => ({
    depth,
    toCall: details.to_call[at],
    toDetect: details.to_detect[at],
  }));
  const kinds = about.kinds.map((label, at) => ({
    label,
    count: details.count[at],
    depth: details.depth[at],
    low: details.low[at],
    high: details.high[at],
  }));
  return [
    element(
      "div",
      { className: "panels" },
      amongSamples(points, own, details.error_rate === null ? [] : curve, details.error_rate),
      kinds.length > 0 && byKind(kinds, own.count / own.depth),
      details.reads && readsPicture(details.reads),
    ),
    points.length < covered &&
      note(
        `To keep this page small, ${count(points.length)} of the ${count(covered)} samples are drawn: those with a row ` +
          "at this site, those of the highest fractions, and an even spread of the rest.",
      ),
    !details.reads && note(about.without_reads),
  ];
}

/** The measures that come in pairs, such as alt_base_quality and ref_base_quality, side by side. */
function readMeasures(table, row) {
  const pairs = [...table.columns.values()]
    .filter(({ name }) => name.startsWith("alt_") && table.columns.has(name.replace("alt_", "ref_")))
    .map((column) => [column, table.columns.get(column.name.replace("alt_", "ref_"))]);
  const given = pairs.filter((pair) => pair.some(({ name }) => !isMissing(row[name])));
  const heading = ([{ heading, meaning }]) =>
    element("th", { title: meaning }, capitalised(heading.replace(/^Alt /, "")));
  const line = (label, side) =>
    element(
      "tr",
      {},
      element("th", {}, label),
      given.map((pair) => element("td", {}, textOf(pair[side], row))),
    );
  const head = element("thead", {}, element("tr", {}, element("th", {}, "The reads"), given.map(heading)));
  const body = element("tbody", {}, line("With the allele", 0), line("With the reference", 1));
  return {
    names: pairs.flat().map(({ name }) => name),
    node: given.length > 0 && element("div", { className: "scroller measures" }, element("table", {}, head, body)),
  };
}

function countsInWords(details) {
  const [alternate, depth] = [d3.sum(details.count), d3.sum(details.depth)];
  const needed = details.to_call[details.depths.indexOf(depth)];
  return element(
    "p",
    { className: "counts" },
    `${count(alternate)} of ${counted(depth, run.unit)}: VAF `,
    element("b", {}, percent(details.vaf)),
    ` (${interval(details.vaf_low, details.vaf_high)}).`,
    details.error_rate !== null && [
      ` Errors would give ${FORMATS.probability(details.error_rate * depth)}. `,
      needed ? `A call needs about ${count(needed)}.` : "No count at this depth would be a call.",
      details.is_called !== (needed !== null && alternate >= needed) &&
        " That is for counts spread as the depth is. How these fall on the kinds of evidence, or on replicates, weighs otherwise.",
    ],
  );
}

async function evidenceCard(key, sample) {
  const found = rowsAt(key).filter(({ row }) => samplesOf(row).includes(sample));
  const site = (found[0] ?? rowsAt(key)[0])?.row;
  const counts = await countsAt(key);
  const details = counts?.detailsOf(sample);
  const title = site ? [site.position, site.change, site.gene, site.protein].filter(Boolean).join(" ") : key;
  const isUncovered = found.length > 0 && !counts?.points.some((point) => point.sample === sample);
  const kindColumns = (counts?.about.kind_names ?? []).flatMap((kind) => [`alt_${kind}`, `depth_${kind}`]);
  const figures = ({ table, row }) => {
    const measures = readMeasures(table, row);
    const said = [...IN_THE_TITLE, ...measures.names, row.specimen === sample && "specimen"];
    const drawn = row.sample && details ? [...IN_THE_COUNTS, ...kindColumns] : [];
    return [
      element("h4", {}, table.title),
      figuresOf(table, row, [...said, ...drawn]),
      statusKey(table, [row]),
      measures.node,
    ];
  };
  return element(
    "section",
    { className: "card" },
    element("h3", {}, viewLink("sample", sample), ` ${title} `, simulatedMark()),
    details
      ? [countsInWords(details), panelsOf(sample, counts, details)]
      : element(
          "p",
          {},
          isUncovered
            ? "This sample has no counts of this allele to draw."
            : "No table has a row for this sample and allele.",
        ),
    site && site.change !== `${site.ref}>${site.alt}` && note(`Alleles: ${site.ref} > ${site.alt}`),
    found.map(figures),
  );
}
