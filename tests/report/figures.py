"""Every figure that a report shows, read from a browser and held against the result files."""

import json
import math
import re
import shutil
import subprocess
from decimal import Decimal

import pytest
import websocket

from lowvaf.outputs.tables import read_table

EVERY_FIGURE = """async () => {
  const until = async (holds) => { while (!holds()) await new Promise((done) => setTimeout(done, 2)); };
  await until(() => "ready" in document.body.dataset);
  dispatchEvent(new Event("beforeprint"));
  const tables = [...document.querySelectorAll("#whole .listing")].map((listing) => [
    listing.dataset.noun,
    [...listing.querySelectorAll("tbody tr")].map((row) => ({
      ...Object.fromEntries([...row.cells].map((cell) => [cell.dataset.heading, cell.textContent])),
      link: row.querySelector(".of-position a")?.hash,
    })),
  ]);
  const cards = {};
  for (const link of new Set(tables.flatMap(([, rows]) => rows.map((row) => row.link)).filter(Boolean))) {
    document.querySelector(".cards").replaceChildren();
    location.hash = link;
    await until(() => document.querySelector("dialog .card"));
    cards[link] = [...document.querySelectorAll("dialog .card")].map((card) => ({
      sample: card.querySelector("h3 a").textContent,
      counts: card.querySelector(".counts")?.textContent ?? "",
      labels: [...card.querySelectorAll("svg text")].map((text) => text.textContent),
      figures: [...card.querySelectorAll("dl")].map((list) =>
        Object.fromEntries([...list.children].map((one) => [one.firstChild.textContent, one.lastChild.textContent])),
      ),
    }));
  }
  return JSON.stringify({ tables, cards });
}"""
NUMBERS = {
    **{"VAF": "vaf", "Alt. count": "alt_count", "Depth": "depth", "Error rate": "error_rate", "p-value": "p_value"},
    **{"Detection limit": "lod", "Mean depth": "mean_depth", "Callable": "callable_share", "Calls": "calls"},
    **{"Reads": "reads", "Tumour VAF": "tumor_vaf", "Normal VAF": "normal_vaf", "Tumour depth": "tumor_depth"},
    **{"Normal depth": "normal_depth", "Normal's limit": "normal_lod", "SOR": "sor", "RVSB": "rvsb", "FS": "fs"},
}


def is_shown_as(value, text):
    """Whether the text is this value, rounded at its own last digit."""
    if not text or math.isnan(value):
        return not text and math.isnan(value)
    shown = Decimal(text.replace(",", "").removesuffix("%")).scaleb(-2 * text.endswith("%"))
    half_a_digit = 0.5001 * 10.0 ** shown.as_tuple().exponent
    return abs(float(shown) - value) <= (0 if text == "0%" else half_a_digit)


def check_row(shown, row):
    for heading, name in NUMBERS.items():
        assert heading not in shown or is_shown_as(row[name], shown[heading]), (heading, shown, row)
    assert "qval" not in shown or shown["qval"] == f"{int(row['qval']):,}"
    assert shown.get("Status", row.get("status")) == row.get("status")


def check_figures(collected, out):
    page = json.loads(collected)
    candidates = read_table(out / "candidates.tsv")
    files = {
        ("call", "Sample"): read_table(out / "calls.tsv"),
        ("candidate", "Sample"): candidates[candidates["filter"] != "PASS"],
        ("test", "Sample"): read_table(out / "known.tsv"),
        ("allele", "Specimen"): read_table(out / "specimen_calls.tsv").query("libraries > 1"),
        ("allele", "Tumour"): read_table(out / "pairs.tsv"),
        ("sample", "Sample"): read_table(out / "sample_qc.tsv"),
    }
    for (noun, owner), file in files.items():
        rows = [row for name, table in page["tables"] if name == noun for row in table if owner in row]
        by_key = {(row[owner], row.get("Position"), row.get("Change")): row for row in rows}
        assert len(by_key) == len(rows) == len(file)
        for row in file.to_dict("records"):
            site = (f"{row['chrom']}:{row['pos']}", f"{row['ref']}>{row['alt']}") if "pos" in row else (None, None)
            shown = by_key[row[owner.lower().replace("tumour", "tumor")], *site]
            check_row(shown, row)
            if "pos" in row:
                check_evidence(page["cards"][shown["link"]], row, noun)


def check_evidence(cards, row, noun):
    counts = [re.match(r"([\d,]+) of ([\d,]+) \w+: VAF (\S+) \((\S+)–(\S+)\)", card["counts"]) for card in cards]
    if "tumor" in row:
        roles = [role for role in ("tumor", "normal") if row[role]]
        assert [card["sample"] for card in cards] == [row[role] for role in roles]
        assert all(is_shown_as(row[f"{role}_vaf"], found[3]) for role, found in zip(roles, counts, strict=True))
    elif "libraries" in row:
        assert sum(int(found[1].replace(",", "")) for found in counts) == row["alt_count"]
    elif row["depth"]:
        names = ("alt_count", "depth", "vaf", "vaf_low", "vaf_high")
        assert all(map(is_shown_as, (row[name] for name in names), counts[0].groups())), (counts[0][0], row)
    if noun in ("call", "candidate"):
        check_row(next(figures for figures in cards[0]["figures"] if "SOR" in figures), row)
        for label, kind in {"Forward": "fwd", "Reverse": "rev", "Both mates": "both"}.items():
            text = f"{label}: {row[f'alt_{kind}']:,} of {row[f'depth_{kind}']:,}"
            assert (text in cards[0]["labels"]) == (row[f"depth_{kind}"] > 0)


def in_firefox(page, function, profile):
    """What a JavaScript function returns on a page. Playwright drives only its own build, so this speaks WebDriver."""
    firefox = shutil.which("firefox") or shutil.which("firefox-esr") or pytest.skip("Firefox is not on the PATH")
    command = [firefox, "--headless", "--offline", "--profile", str(profile), "--remote-debugging-port=0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as browser:
        try:
            address = next(line.split()[-1] for line in browser.stderr if "listening on ws:" in line)
            socket = websocket.create_connection(f"{address}/session", suppress_origin=True, timeout=300)

            def ask(method, **params):
                socket.send(json.dumps({"id": 1, "method": method, "params": params}))
                return json.loads(socket.recv())["result"]

            ask("session.new", capabilities={})
            context = ask("browsingContext.create", type="tab")["context"]
            ask("browsingContext.navigate", context=context, url=page.as_uri(), wait="complete")
            done = ask(
                "script.callFunction", functionDeclaration=function, target={"context": context}, awaitPromise=True
            )
            return done["result"]["value"]
        finally:
            browser.terminate()
