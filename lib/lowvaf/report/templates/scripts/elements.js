// Building the page. Strings become text nodes, never markup, so a user's text stays text.

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return made;
}

const note = (...children) => element("p", { className: "note" }, children);

/** A link within the page, such as #sample=case1, from pairs of key and value. */
const link = (pairs, text) => element("a", { href: `#${new URLSearchParams(pairs)}` }, text);

const joined = (items, separator) => items.flatMap((item, place) => (place ? [separator, item] : [item]));

/** A list of [label, value, explanation]. */
function facts(entries) {
  const fact = ([label, value, title = ""]) =>
    element("div", { title }, element("dt", {}, label), element("dd", {}, value));
  return element("dl", { className: "figures" }, entries.map(fact));
}

const unpacked = new WeakMap();

/** The data that `templating.packed` put into a script element. Each is decoded once, when first asked for. */
function unpack(script) {
  if (!unpacked.has(script)) {
    const text = atob(script.textContent);
    const bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    const inflated = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
    unpacked.set(script, new Response(inflated).json());
  }
  return unpacked.get(script);
}

const printHandlers = new WeakMap();

/** Calls `handler(true)` before the page is printed and `handler(false)` after, while `holder` is in the page. */
function onPrint(holder, handler) {
  holder.dataset.prints = "";
  printHandlers.set(holder, handler);
}

for (const [event, isPrinting] of [
  ["beforeprint", true],
  ["afterprint", false],
]) {
  addEventListener(event, () => {
    for (const holder of document.querySelectorAll("[data-prints]")) printHandlers.get(holder)(isPrinting);
  });
}
