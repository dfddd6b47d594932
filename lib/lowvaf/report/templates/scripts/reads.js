// A picture of the reads around a call: those with the allele above those without.

const BASE_COLOURS = { A: COLOURS.green, C: COLOURS.blue, G: COLOURS.orange, T: COLOURS.vermilion };
const STRAND_COLOURS = { forward: "#d9dee4", reverse: "#bfddf0", both: "#cde8dc" };
const INSERTION_COLOUR = "#882255";
const ROW_HEIGHT = 11;

function insertedInWords(insertions) {
  const bySequence = Map.groupBy(insertions, ({ inserted }) => inserted);
  return [...bySequence].map(([inserted, found]) => `${inserted} in ${found.length}`).join(", ");
}

/** From `reads.ReadStack`. Only what differs from the reference is lettered. */
function readsPicture({ start, reference, first, last, carriers, others }) {
  const reads = [...carriers, ...others].map((read, place) => ({
    ...read,
    row: place + 1.5 + (carriers.length > 0 && place >= carriers.length ? 0.7 : 0),
  }));
  const letters = [...reference].map((base, at) => ({ base, pos: start + at }));
  const bases = reads
    .flatMap((read) =>
      [...read.bases].map((base, at) => ({
        read,
        base,
        pos: start + at,
        differs: base.toUpperCase() !== reference[at],
      })),
    )
    .filter(({ base }) => base !== " ");
  const insertions = reads.flatMap((read) =>
    read.insertions.map(([at, inserted]) => ({ read, pos: start + at - 0.5, inserted })),
  );
  const [deleted, present] = [true, false].map((wanted) => bases.filter(({ base }) => (base === "-") === wanted));
  const isPoor = ({ base }) => base !== base.toUpperCase();
  const colourOf = (base) => BASE_COLOURS[base.toUpperCase()] ?? COLOURS.grey;
  const at = { x: "pos", y: ({ read }) => read.row };
  const describe = ({ read, pos, base, inserted }) =>
    [
      inserted
        ? `Inserted after ${count(pos - 0.5)}: ${inserted}`
        : `${count(pos)}: ${base === "-" ? "deleted" : base.toUpperCase()}`,
      base && isPoor({ base }) && "of low quality, or clipped",
      read.strand === "both" ? "both mates" : `${read.strand} read`,
      areMolecules && `Family of ${familySize(read)}${read.family.every(Boolean) ? ", a duplex" : ""}`,
    ]
      .filter(Boolean)
      .join("\n");
  const areMolecules = run.unit === "molecule";
  const familySize = (read) => read.family.filter(Boolean).join("+");
  const bottom = (reads.at(-1)?.row ?? 1) + 0.6;
  const options = {
    width: 385,
    height: 44 + ROW_HEIGHT * bottom,
    margin: 4,
    marginRight: areMolecules ? 34 : 4,
    marginBottom: 24,
    x: {
      domain: [start - 0.5, start + reference.length - 0.5],
      ticks: [Math.max(first, start + 5)],
      tickFormat: count,
      label: null,
    },
    y: { domain: [bottom, -0.7], axis: null },
    color: { type: "identity" },
    marks: [
      Plot.rect([0], { x1: first - 0.5, x2: Math.min(last + 0.5, start + reference.length - 0.5), fill: "#f8f3a9" }),
      Plot.text(letters, { x: "pos", y: 0, text: "base", fill: ({ base }) => colourOf(base), fontWeight: 700 }),
      Plot.rect(present, {
        x1: ({ pos }) => pos - 0.5,
        x2: ({ pos }) => pos + 0.5,
        y1: ({ read }) => read.row - 0.45,
        y2: ({ read }) => read.row + 0.45,
        fill: ({ read, base, differs }) => (differs ? colourOf(base) : STRAND_COLOURS[read.strand]),
        fillOpacity: (base) => (base.differs && isPoor(base) ? 0.4 : 1),
        shapeRendering: "crispEdges",
      }),
      Plot.text(
        present.filter(({ differs }) => differs),
        { ...at, text: ({ base }) => base.toUpperCase(), fill: "white", fontSize: 10 },
      ),
      Plot.text(deleted, { ...at, text: () => "–" }),
      Plot.text(insertions, { ...at, text: () => "▼", fill: INSERTION_COLOUR, fontSize: 10 }),
      Plot.text(areMolecules ? reads : [], {
        y: "row",
        text: familySize,
        frameAnchor: "right",
        textAnchor: "start",
        dx: 4,
        fontSize: 10,
      }),
      tips([...insertions, ...bases], { ...at, title: describe }),
    ],
  };
  return chart(
    `Some ${run.unit}s: ${carriers.length} with the allele, ${others.length} without`,
    options,
    Object.entries(STRAND_COLOURS).map(([strand, colour]) =>
      keyEntry("■", colour, strand === "both" ? "both mates" : strand),
    ),
    keyEntry("–", COLOURS.ink, "deleted"),
    insertions.length > 0 && keyEntry("▼", INSERTION_COLOUR, `inserted: ${insertedInWords(insertions)}`),
    areMolecules && "On the right, the reads of each family, by strand.",
  );
}
