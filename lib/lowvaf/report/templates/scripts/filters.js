// A table's search box and column filters. Each control gives a test of rows, and says in words what it keeps.

const MOST_CHOICES = 2000;
const NO_CHOICE = [
  "position",
  "place",
  "change",
  "notes",
  "note",
  "protein",
  "result",
  "warnings",
  "run",
  "file",
  "meaning",
];
const ALWAYS_A_CHOICE = ["status", "gene"];
const RANGED = /vaf$|^(qval|depth|mean_depth|lod)$/;
const collator = new Intl.Collator("en", { numeric: true });

/** A word is found at the start of a word, and a number whole: case1 finds case1_rep2, but not case10. */
function wordTest(word, table) {
  const escaped = word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const before = /^[\p{L}\d]/u.test(word) ? "(?<![\\p{L}\\d])" : "";
  const pattern = new RegExp(before + escaped + (/\d$/.test(word) ? "(?!\\d)" : ""), "iu");
  const place = table.columns.has("pos") && parsePlace(word);
  const namesIn = (wanted) =>
    [...table.columns.values()].filter(({ format }) => format === wanted).map(({ name }) => name);
  const [texts, statuses] = [namesIn("text"), namesIn("status")];
  return (row) =>
    (place && isWithin(place, row.chrom, row.pos)) ||
    texts.some((name) => pattern.test(row[name])) ||
    // A status is matched from its start, so that `detected` does not find `not_detected`.
    statuses.some((name) => statusesIn(row[name]).some((status) => status.toLowerCase().startsWith(word)));
}

function searchControl(table) {
  const label = `Search ${table.noun}s`;
  const input = element("input", { type: "search", placeholder: label, ariaLabel: label });
  const chosen = () => {
    let text = input.value.trim().toLowerCase();
    if (!text) return null;
    for (const status of [...table.meanings.keys()].map((name) => name.toLowerCase())) {
      text = text.replaceAll(status.replaceAll("_", " "), status);
    }
    const tests = text.split(/\s+/).map((word) => wordTest(word, table));
    return { words: `“${input.value.trim()}”`, keeps: (row) => tests.every((test) => test(row)) };
  };
  return { node: input, chosen };
}

function choiceControl(column, rows) {
  const valuesOf = (text) => (column.format === "status" ? statusesIn(text) : [text]);
  const texts = new Set(rows.map((row) => row[column.name]));
  const choices = [...new Set([...texts].flatMap(valuesOf))].filter(Boolean).sort(collator.compare);
  if (!choices.length || (texts.size < 2 && !ALWAYS_A_CHOICE.includes(column.name)) || choices.length > MOST_CHOICES)
    return null;
  const options = choices.map((choice) => new Option(choice, choice));
  const select = element("select", { ariaLabel: column.heading }, new Option(`${column.heading}: all`, ""), options);
  const chosen = () => {
    const { value } = select;
    return (
      value && { words: `${column.heading} is ${value}`, keeps: (row) => valuesOf(row[column.name]).includes(value) }
    );
  };
  return { node: select, chosen };
}

function rangeControl(column) {
  const [unit, scale] = column.format === "percent" ? ["%", 100] : ["", 1];
  const inputs = ["from", "to"].map((end) =>
    element("input", { type: "number", step: "any", placeholder: end, ariaLabel: `${column.heading} ${end}` }),
  );
  const chosen = () => {
    const given = inputs.filter(({ value }) => value);
    const [low, high] = inputs.map(({ valueAsNumber }) => Number((valueAsNumber / scale).toPrecision(12)));
    const words = `${column.heading} ${given.map((input) => `${input.placeholder.replace("to", "up to")} ${input.value}${unit}`).join(" ")}`;
    // An empty box is NaN, which fails every comparison.
    const keeps = ({ [column.name]: value }) => !isMissing(value) && !(value < low) && !(value > high);
    return given.length && { words, keeps };
  };
  return { node: element("span", { className: "range" }, `${column.heading}${unit && " %"}`, inputs), chosen };
}

function filterControls(table, rows, columns) {
  const choices = [...new Set([...columns, table.columns.get("gene")])]
    .filter((column) => column && !isNumeric(column) && !NO_CHOICE.includes(column.name))
    .map((column) => choiceControl(column, rows));
  const ranges = columns.filter((column) => isNumeric(column) && RANGED.test(column.name)).map(rangeControl);
  return [searchControl(table), ...choices, ...ranges].filter(Boolean);
}
