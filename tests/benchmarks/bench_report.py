"""What the notebooks and the report add to `lowvaf call`, and how large and quick the report is.

The arguments are the workers, and the names of any runs to keep to. The large run is the hardest case for size: each
of its calls is at a site of its own.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import yaml
from playwright.sync_api import sync_playwright

from lowvaf.config.simulation import Simulation
from lowvaf.runner.variables import shipped
from lowvaf.simulate.counts import simulate_counts
from lowvaf.stores import write_counts
from tests.benchmarks.measure import lowvaf
from tests.report.conftest import CHROMIUM_ARGUMENTS

CPU = "TaskDuration"
EVIDENCE_SECONDS = """async () => {
  [...document.querySelectorAll("[data-noun=call] button")].at(-1).click();
  const links = [...document.querySelectorAll("[data-noun=call] .of-position a")], seconds = [];
  await new Promise((done) => setTimeout(done, 2000));
  for (const link of links.filter((_, place) => place % Math.ceil(links.length / 20) === 0)) {
    document.querySelector(".cards").replaceChildren();
    const start = performance.now();
    link.click();
    while (!document.querySelector("dialog svg")) await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    seconds.push((performance.now() - start) / 1000);
  }
  return seconds;
}"""


def demo(_):
    return yaml.safe_load((shipped("params") / "demo.yaml").read_bytes())


def large(folder):
    """500 samples, 10,000 calls and 30 known variants."""
    design = {"samples": 500, "design": "capture", "targets": 60, "target_length": 200, "depth": 3000}
    counts, truth = simulate_counts(Simulation(**design, random_variants=[{"count": 10_000, "vaf": (0.02, 0.1)}]))
    write_counts(
        counts.assign_attrs(setup={"reference": None, "panel": "", "counting": {"bases": True}}), folder / "counts.zarr"
    )
    truth[["chrom", "pos", "ref", "alt"]].head(30).to_csv(folder / "known.csv", index=False)
    return {"counts": str(folder / "counts.zarr"), "calling": {"known_variants": str(folder / "known.csv")}}


def in_chromium(report):
    """Seconds until the page is usable, and for the slowest of twenty calls' evidence; then the page's CPU seconds
    until it is usable, and for each evidence."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_ARGUMENTS).new_page()
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def cpu():
            return next(one["value"] for one in tools.send("Performance.getMetrics")["metrics"] if one["name"] == CPU)

        start = time.perf_counter()
        page.goto(report.as_uri())
        page.wait_for_selector("body[data-ready]")
        usable, opening = time.perf_counter() - start, cpu()
        seconds = page.evaluate(EVIDENCE_SECONDS)
        return usable, max(seconds), opening, (cpu() - opening) / len(seconds)


def main(workers="2", *names):
    print("simulated run   added s  added CPU s  index.html MB    usable s  evidence s  CPU usable  CPU evidence")
    with tempfile.TemporaryDirectory() as scratch:
        for make in (make for make in (demo, large) if make.__name__ in names or not names):
            parameters, out = make(Path(scratch)), Path(scratch, make.__name__)
            call, run = (lowvaf(command, parameters, workers, out / command) for command in ("call", "run"))
            report = out / "run/index.html"
            print(
                f"{make.__name__:<15}{run.wall - call.wall:>8.1f}{run.cpu - call.cpu:>13.1f}"
                f"{report.stat().st_size / 1e6:>15.1f}"
                + "".join(f"{seconds:>12.2f}" for seconds in in_chromium(report))
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
