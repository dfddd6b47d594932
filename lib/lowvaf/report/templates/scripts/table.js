// A table's data, and how each of its values is shown.

/** From what `tables.table` packed. `shown` names the columns of the listing; the others show in views. */
function makeTable({ columns, meanings, ...about }) {
  const rows = columns[0].values.map(() => ({}));
  for (const { name, values } of columns) values.forEach((value, place) => (rows[place][name] = value));
  return {
    ...about,
    rows,
    columns: new Map(columns.map(({ values, ...column }) => [column.name, column])),
    meanings: new Map(meanings.map((meaning) => [meaning.status, meaning])),
  };
}

const isMissing = (value) => value === null || value === undefined || value === "";
const isNumeric = (column) => column.format in FORMATS;
const statusesIn = (text) => (text ? text.split(";") : []);

function textOf(column, row) {
  const value = row[column.name];
  if (isMissing(value)) return "";
  return isNumeric(column) ? FORMATS[column.format](value, row) : value;
}

function badge(table, status) {
  const { tone = "", meaning = "" } = table.meanings.get(status) ?? {};
  return element("b", { className: `status ${tone}`, title: meaning }, status);
}

/** The value with its link or its colour. */
function contentOf(table, column, row) {
  const text = textOf(column, row);
  if (column.format === "status")
    return joined(
      statusesIn(text).map((status) => badge(table, status)),
      " ",
    );
  if (column.name === "position" && row.chrom) return evidenceLink(row, samplesOf(row), text);
  if (table.role === "runs" && column.name === "run" && row.page) {
    return element("a", { href: row.page.split("/").map(encodeURIComponent).join("/") }, text);
  }
  return VIEW_KINDS.has(column.name) ? viewLink(VIEW_KINDS.get(column.name), text) : text;
}

/** What each status among these rows means. */
function statusKey(table, rows, columns = [...table.columns.values()]) {
  const names = columns.filter(({ format }) => format === "status").map(({ name }) => name);
  const texts = new Set(rows.flatMap((row) => names.map((name) => row[name])));
  const present = new Set([...texts].flatMap(statusesIn));
  const entries = [...table.meanings.values()].filter(({ status }) => present.has(status));
  const entry = ({ status, meaning }) => element("li", {}, badge(table, status), " ", meaning);
  return element("ul", { className: "key" }, entries.map(entry));
}

/** Every value of a row, as labelled figures. */
function figuresOf(table, row, except) {
  const columns = [...table.columns.values()].filter(({ name }) => !except.includes(name) && !isMissing(row[name]));
  return facts(columns.map((column) => [column.heading, contentOf(table, column, row), column.meaning]));
}
