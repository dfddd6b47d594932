// What all parts of the page know of the run. A page that is no report has tables only, and links to no views.

const run = {
  /** Each sample by name, in the sheet's order: its specimen, its patient and its own verdict. */
  samples: new Map(),
  /** The verdict's lines and the warnings, each with what it says of each sample. */
  remarks: [],
  /** Every table of the page. */
  tables: [],
  simulated: false,
};

/** The columns whose values have a view of their own, and the kind of that view. */
const VIEW_KINDS = new Map([
  ["sample", "sample"],
  ["tumor", "sample"],
  ["normal", "sample"],
  ["other", "sample"],
  ["source", "sample"],
  ["specimen", "specimen"],
  ["patient", "patient"],
]);

async function loadRun(script) {
  const { samples, ...rest } = await unpack(script);
  const groups = { sample: new Map(), specimen: new Map(), patient: new Map() };
  for (const sample of samples) {
    run.samples.set(sample.sample, sample);
    for (const [kind, group] of Object.entries(groups)) {
      if (sample[kind]) group.set(sample[kind], [...(group.get(sample[kind]) ?? []), sample.sample]);
    }
  }
  Object.assign(run, rest, { groups });
}

/** The names of the samples that belong to a sample, a specimen or a patient. */
const membersOf = (kind, name) => run.groups?.[kind].get(name) ?? [];

const viewLink = (kind, name) => (membersOf(kind, name).length ? link([[kind, name]], name) : name);

/** The samples that a row of any table speaks of. */
function samplesOf(row) {
  if (row.sample) return row.other ? [row.sample, row.other] : [row.sample];
  if (row.tumor || row.normal) return [row.tumor, row.normal].filter(Boolean);
  return row.specimen ? membersOf("specimen", row.specimen) : [];
}

function evidenceLink(site, samples, text) {
  const tested = samples.filter((name) => run.samples.has(name));
  return tested.length ? link([["site", siteKey(site)], ...tested.map((name) => ["of", name])], text) : text;
}

const simulatedMark = () => run.simulated && element("b", { className: "bad" }, "Simulated data");
