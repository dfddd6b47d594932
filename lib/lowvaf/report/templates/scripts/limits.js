// "Could it have been seen?": the depth and detection limit of each allele, from what limits.py packs.

const limitsHolder = () => document.querySelector(".limits-data");
const limitsIndex = () => unpack(limitsHolder().querySelector(".index"));

/** A sample's rows at these of the embedded sites. A limit is packed as 412 for 12e-4, and as 0 where there is none. */
async function limitsOf(sample, places) {
  const { sites } = await limitsIndex();
  const column = [...run.samples.keys()].indexOf(sample);
  const { depth_steps, counts, limits } = await unpack(limitsHolder().querySelectorAll(".block")[column]);
  const depths = d3.cumsum(depth_steps);
  return places.map((at) => {
    const [chrom, pos, ref, alt, change] = ["chrom", "pos", "ref", "alt", "change"].map((name) => sites[name][at]);
    const lod = limits[at] ? Number(`${limits[at] % 100}e-${Math.floor(limits[at] / 100)}`) : null;
    return {
      sample,
      chrom,
      pos,
      ref,
      alt,
      change,
      place: `${chrom}:${pos}`,
      depth: depths[at],
      alt_count: counts[at],
      lod,
    };
  });
}

/** The stretches that the reader's text names: a place, a gene, or a known variant. */
function placesNamed(text, genes) {
  const same = (name) => name?.toLowerCase() === text.toLowerCase();
  const isNamed = ({ name }) => same(name) || name?.split("; ").some(same);
  const known = run.tables.filter((table) => table.role === "known").flatMap((table) => table.rows);
  const variants = new Map(known.filter(isNamed).map((row) => [siteKey(row), row]));
  return [
    parsePlace(text),
    ...genes.filter((gene) => same(gene.gene)),
    ...[...variants.values()].map(({ chrom, pos }) => ({ chrom, start: pos, end: pos })),
  ].filter(Boolean);
}

/** Add what became of each allele, and its own limit if it is a known variant. */
function withOutcome(row) {
  const own = rowsAt(siteKey(row)).filter((found) => found.row.sample === row.sample);
  const [candidate, known] = ["candidates", "known"].map((role) => own.find(({ table }) => table.role === role)?.row);
  const outcome = candidate ? candidate.filter : row.lod ? "not_called" : "no_coverage";
  return { ...row, outcome, known: known?.name, status: known?.status, known_lod: known?.lod };
}

function limitsListing(rows, about) {
  const columns = new Map(about.columns.map((column) => [column.name, column]));
  const meanings = new Map([
    ...run.tables.filter((table) => table.role).flatMap((table) => [...table.meanings]),
    ...about.meanings.map((meaning) => [meaning.status, meaning]),
  ]);
  const shown = [...columns.keys()].filter((name) => name !== "pos");
  return listing({ noun: "limit", columns, meanings, shown, rows }, rows, { leastFiltered: 13 });
}

/** Each position's hardest substitution, in the order of the target. A column of several positions shows the worst. */
function limitsChart(rows) {
  const positions = [...Map.groupBy(rows, (row) => row.place).values()].map((alleles) => {
    const substitutions = alleles.filter(({ ref, alt }) => ref.length === 1 && alt.length === 1);
    return d3.greatest(substitutions.length ? substitutions : alleles, (row) => row.lod ?? 2);
  });
  const step = Math.ceil(positions.length / 700);
  const points = d3
    .range(0, positions.length, step)
    .map((at) => ({ ...d3.greatest(positions.slice(at, at + step), (row) => row.lod ?? 2), at }));
  const y = fractionAxis(
    "Detection limit",
    points.map((point) => point.lod),
  );
  const at = { x: "at", y: (point) => point.lod ?? y.domain[1] };
  const describe = (point) =>
    `${point.place} ${point.change}\nDepth ${count(point.depth)}\n${point.lod ? `Limit ${percent(point.lod)}` : "Nothing could be called"}`;
  const ticks = [0.12, 0.5, 0.88].map((share) => Math.floor(share * positions.length));
  const options = {
    width: 700,
    height: 170,
    marginLeft: 52,
    marginTop: 24,
    marginBottom: 24,
    y,
    x: { label: null, ticks, tickFormat: (place) => positions[place].place, inset: 4 },
    marks: [
      Plot.dot(points, { ...at, r: 1.8, fill: (point) => (point.lod ? COLOURS.blue : COLOURS.vermilion) }),
      tips(points, { ...at, title: describe }, Plot.pointerX),
    ],
  };
  const blind = positions.filter((position) => !position.lod).length;
  return chart(
    `${rows[0].sample}: the hardest substitution at each of ${counted(positions.length, "position")}`,
    options,
    step > 1 && `Each dot is the worst of ${step} positions. `,
    blind > 0 && keyEntry("●", COLOURS.vermilion, `it could not have been called at ${counted(blind, "position")}`),
  );
}

const shellWord = (text) => (/^[\w.,:=+@/-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

function limitsCommand(samples, place) {
  const words = ["lowvaf limits .", shellWord(place), ...samples.map((name) => shellWord(`--sample=${name}`))];
  return [note("For the whole answer, run this in the report's folder:"), element("pre", {}, words.join(" "))];
}

const MOST_LOOKED_UP = 100000;

async function lookUp(sample, text) {
  const about = await limitsIndex();
  const places = placesNamed(text, about.genes);
  if (!places.length)
    return note(
      `“${text}” is no position, ${about.genes.length ? "gene of the target" : "gene (the run has no annotation)"} or known variant.`,
    );
  const { chrom, pos } = about.sites;
  const found = d3.range(pos.length).filter((at) => places.some((place) => isWithin(place, chrom[at], pos[at])));
  const samples = sample ? [sample] : [...run.samples.keys()];
  const isOnePosition = places.every(({ start, end }) => start === end);
  const command = limitsCommand(sample ? [sample] : [], text);
  if (found.length * samples.length > MOST_LOOKED_UP && !sample)
    return [note("That is too much to list for all samples. Choose one."), command];
  if (!found.length && about.is_whole)
    return note(`${text} is not among the positions that were counted, so nothing there could have been seen.`);
  const rows = (await Promise.all(samples.map((name) => limitsOf(name, found)))).flat().map(withOutcome);
  return [
    !about.is_whole &&
      !(isOnePosition && found.length) && [
        note(`This page holds ${found.length ? "only a part" : "nothing"} of ${text}.`),
        command,
      ],
    !isOnePosition && about.is_whole && note(`A position that is not listed was not counted, and is not ruled out.`),
    sample && !isOnePosition && rows.length > 0 && limitsChart(rows),
    rows.length > 0 && limitsListing(rows, about),
  ];
}

/** The form. It offers `samples`, or else every sample of the run. */
function limitsForm(samples = null) {
  const options = (samples ?? [...run.samples.keys()]).map((name) => new Option(name, name));
  const select = element("select", { ariaLabel: "Sample" }, !samples && new Option("All samples", ""), options);
  const input = element("input", {
    type: "search",
    ariaLabel: "Position or gene",
    placeholder: "Position, range, gene or known variant",
    size: 34,
  });
  const answer = element("div", { className: "answer" });
  const ask = async (event) => {
    event.preventDefault();
    const text = input.value.trim();
    answer.replaceChildren(element("div", {}, text && (await lookUp(select.value, text))));
  };
  select.addEventListener("change", ask);
  const form = element("form", { className: "tools", onsubmit: ask }, select, input, element("button", {}, "Look up"));
  return element("div", { className: "lookup" }, form, answer);
}
