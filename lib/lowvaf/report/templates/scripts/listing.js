// A table on the page: sorted, filtered, shown a part at a time, and printed whole.

const FIRST_ROWS = 12;
const MOST_UNFOLDED_ROWS = 48;
const MORE_ROWS = 1000;
/** On paper, a longer text wraps, and a table whose other values need more letters across is set as running text. */
const LONGEST_UNBROKEN = 16;
const LETTERS_ACROSS_PAPER = 128;

/** An allele fraction's bar is logarithmic, from 0.01%. It stands beside the number, so that it can hide no digit. */
function fractionBar(vaf) {
  const bar = element("span", { className: "bar" });
  bar.style.borderLeftWidth = `${30 * Math.max(1 + Math.log10(vaf) / 4, 0)}px`;
  return bar;
}

const kindOf = (column) => (isNumeric(column) ? "number" : column.name.replace(/\W/g, "-"));

function rowElement(table, columns, row) {
  const cell = (column) => {
    const made = element("td", { className: `of-${kindOf(column)}` }, contentOf(table, column, row));
    made.classList.toggle("long", textOf(column, row).length > LONGEST_UNBROKEN && !isNumeric(column));
    made.dataset.heading = column.heading;
    if (column.name === "vaf" && row.vaf) made.prepend(fractionBar(row.vaf));
    return made;
  };
  return element("tr", {}, columns.map(cell));
}

function isTooWideForPaper(columns, rows) {
  const longest = (texts) => texts.reduce((most, text) => Math.max(most, text.length), 0);
  const widthOf = (column) => {
    const values = longest(rows.map((row) => textOf(column, row)));
    return 1.5 + Math.max(Math.min(values, LONGEST_UNBROKEN), longest(column.heading.split(/[ -]/)));
  };
  return columns.reduce((sum, column) => sum + widthOf(column), 0) > LETTERS_ACROSS_PAPER;
}

/** Missing values come last either way. */
function sortedBy(rows, column, sign) {
  const compare = isNumeric(column) ? (a, b) => a - b : collator.compare;
  return rows.toSorted(({ [column.name]: a }, { [column.name]: b }) =>
    isMissing(a) || isMissing(b) ? isMissing(a) - isMissing(b) : sign * compare(a, b),
  );
}

function listing(table, rows = table.rows, { except = [], leastFiltered = 2 } = {}) {
  const columns = table.shown
    .filter((name) => !except.includes(name) && rows.some((row) => !isMissing(row[name])))
    .map((name) => table.columns.get(name));
  const controls = rows.length < leastFiltered ? [] : filterControls(table, rows, columns);
  const [body, tally, more] = [element("tbody"), element("span", { role: "status" }), element("button")];
  let limit = rows.length <= MOST_UNFOLDED_ROWS ? rows.length : FIRST_ROWS;

  function refresh(isPrinting = false) {
    const chosen = controls.map((control) => control.chosen()).filter(Boolean);
    const kept = rows.filter((row) => chosen.every(({ keeps }) => keeps(row)));
    const shown = isPrinting || kept.length <= MOST_UNFOLDED_ROWS ? kept : kept.slice(0, limit);
    body.parentNode.classList.toggle("wide", isPrinting && isTooWideForPaper(columns, shown));
    body.replaceChildren();
    for (const row of shown) body.append(rowElement(table, columns, row));
    const hidden = kept.length - shown.length;
    const among = chosen.length
      ? ` of ${count(rows.length)}, where ${chosen.map(({ words }) => words).join(", ")}`
      : "";
    tally.textContent = `${hidden ? `${count(shown.length)} shown of ` : ""}${counted(kept.length, table.noun)}${among}`;
    // On paper there are no controls, so a filtered table must say so before its rows.
    body.parentNode.caption = isPrinting && chosen.length ? element("caption", {}, tally.textContent) : null;
    more.hidden = !hidden;
    more.textContent = hidden > MORE_ROWS ? `Show ${count(MORE_ROWS)} more` : "Show all";
  }

  const headings = columns.map((column) => {
    const sort = () => {
      const sign = heading.ariaSort === "ascending" ? -1 : 1;
      for (const other of headings) other.ariaSort = null;
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      rows = sortedBy(rows, column, sign);
      refresh();
    };
    const properties = { scope: "col", className: `of-${kindOf(column)}`, title: column.meaning, tabIndex: 0 };
    const heading = element("th", properties, column.heading);
    heading.addEventListener("click", sort);
    heading.addEventListener("keydown", ({ key }) => key === "Enter" && sort());
    return heading;
  });
  more.addEventListener("click", () => {
    limit += MORE_ROWS;
    refresh();
  });
  const made = element(
    "div",
    { className: "listing" },
    element(
      "div",
      { className: "tools", oninput: () => refresh() },
      controls.map(({ node }) => node),
    ),
    element(
      "div",
      { className: "scroller" },
      element("table", {}, element("thead", {}, element("tr", {}, headings)), body),
    ),
    element("p", { className: "note tally" }, tally, more),
    table.left_out && element("p", { className: "note left-out" }, table.left_out),
    statusKey(table, rows, columns),
  );
  made.dataset.noun = table.noun;
  onPrint(made, refresh);
  refresh();
  return made;
}
