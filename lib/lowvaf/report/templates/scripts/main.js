// Starting the page, and following its links: #sample=…, #specimen=…, #patient=… and #site=…&of=….

const [whole, view, dialog] = ["#whole", "#view", "dialog"].map((selector) => document.querySelector(selector));
/** The link of what lies behind the evidence, and where the reader left the whole report. */
const behind = { hash: "", scroll: 0 };

async function showEvidence(key, samples) {
  const cards = await Promise.all(samples.map((sample) => evidenceCard(key, sample)));
  dialog.querySelector(".cards").replaceChildren(...cards);
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}

async function follow() {
  const { hash } = location;
  const asked = new URLSearchParams(hash.slice(1));
  if (run.groups && asked.has("site")) return showEvidence(asked.get("site"), asked.getAll("of"));
  dialog.close();
  if (hash === behind.hash) return;
  behind.hash = hash;
  const kind = Object.keys(run.groups ?? {}).find((name) => asked.has(name));
  const wasHidden = whole.hidden;
  if (!wasHidden) behind.scroll = scrollY;
  view.replaceChildren(element("div", {}, kind && (await viewOf(kind, asked.get(kind)))));
  whole.hidden = Boolean(kind);
  document.title = kind ? `${asked.get(kind)}: ${run.name}` : (run.name ?? document.title);
  const section = document.getElementById(hash.slice(1));
  if (kind) scrollTo(0, 0);
  else if (section) section.scrollIntoView();
  else if (wasHidden) scrollTo(0, behind.scroll);
}

function fillMenu() {
  for (const heading of whole.querySelectorAll("h2")) {
    heading.id = heading.textContent.toLowerCase().replace(/[^a-z\d]+/g, "-");
    document.getElementById("sections").append(element("a", { href: `#${heading.id}` }, heading.textContent));
  }
}

/** What is drawn above a table, if anything. */
function pictureOf(table) {
  if (table.role === "known") return knownGrid(table);
  return table.role === "residual" && run.groups && firstCourses(table);
}

async function loadTables() {
  let title = "";
  for (const node of whole.querySelectorAll("h2, .table-data")) {
    if (node.matches("h2")) {
      title = node.textContent;
      continue;
    }
    const table = { ...makeTable(await unpack(node.querySelector("script"))), title };
    run.tables.push(table);
    node.replaceWith(element("div", {}, pictureOf(table), listing(table)));
  }
}

async function fillEvidence() {
  const holder = document.querySelector(".evidence-data");
  const { first } = holder ? await unpack(holder.querySelector(".index")) : {};
  holder?.querySelector(".stand-in").replaceWith(first ? await evidenceCard(first.site, first.sample) : "");
}

async function start() {
  fillMenu();
  const about = document.querySelector(".run-data");
  if (about) await loadRun(about);
  for (const name of whole.querySelectorAll("span.sample")) name.replaceChildren(viewLink("sample", name.textContent));
  await loadTables();
  limitsHolder()?.querySelector(".stand-in").replaceWith(limitsForm());
  for (const folded of whole.querySelectorAll("details.rest"))
    onPrint(folded, (isPrinting) => (folded.open = isPrinting));
  addEventListener("hashchange", follow);
  await follow();
  await fillEvidence();
  document.body.dataset.ready = "";
}

dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
dialog.addEventListener("close", () => {
  if (location.hash.startsWith("#site=") && !dialog.open) history.replaceState(null, "", behind.hash || "#");
});
start();
