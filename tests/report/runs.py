"""Small simulated runs, saved as a user would have them."""

import subprocess
import sys
import warnings
from contextlib import contextmanager

import pandas as pd
import pysam
import yaml
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display
from IPython.utils.capture import capture_output
from nbformat.v4 import new_output
from traitlets.config import Config

from lowvaf.config.simulation import Simulation
from lowvaf.outputs.export import export_counts
from lowvaf.runner.kernel import started_kernel
from lowvaf.runner.notebooks import execute_in_order, read_notebook
from lowvaf.runner.report import report_on
from lowvaf.runner.variables import shipped
from lowvaf.simulate.counts import simulate_counts
from lowvaf.simulate.reads import write_run
from lowvaf.stores import write_counts

AWKWARD = ["007", "NA", "1e5", "Zoë 2", "<b>x", "=1+1", "$x$", '"><script>alert(1)</script>', "a_$\\frac$", "{{ 7*7 }}"]
LIBRARIES = [*AWKWARD, "rep1", "rep2", "tumour", "normal", "control", "damaged", "empty"]
SOMATIC, GERMLINE, DELETION, INSERTION = 2030, 2060, 2080, 2105
NOTEBOOKS = ["01_pileup", "02_error_model", "03_calling", "04_figures"]
START = "from lowvaf import Run, stages\nrun = Run.from_notebook(globals())\n"
MAIN = sys.modules["__main__"]


def lowvaf(*arguments, **options):
    command = [sys.executable, "-m", "lowvaf", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def write_parameters(path, **parameters):
    path.write_text(yaml.safe_dump(parameters, allow_unicode=True), "utf-8")
    return path


def laboratory_run(folder):
    """Reads with awkward names, a pair, replicates, known variants, a contaminated control and a failed library."""
    plain = [f"s{number}" for number in range(len(LIBRARIES))]
    alias = dict(zip(LIBRARIES, plain, strict=True))

    def variant(pos, ref, alt, vafs):
        return {"pos": pos, "ref": ref, "alt": alt, "vaf": {alias[name]: vaf for name, vaf in vafs.items()}}

    variants = [
        variant(SOMATIC, "C", "G", {"tumour": 0.3, "rep1": 0.05, "rep2": 0.05, "control": 0.02}),
        variant(GERMLINE, "A", "T", {"tumour": 0.5, "normal": 0.5}),
        variant(DELETION, "GACTT", "G", {"<b>x": 0.1, "007": 0.03}),
        variant(INSERTION, "T", "TGCA", {"$x$": 0.04, "a_$\\frac$": 0.2, AWKWARD[7]: 0.08}),
    ]
    errors = {"oxidised": [alias["damaged"]], "damage_factor": 60}
    simulation = Simulation(samples=plain, targets=1, depth=1500, depth_spread=0.1, variants=variants, errors=errors)
    files = write_run(simulation, folder / "reads {and} spaces")
    sheet = pd.read_csv(files.samples)[["path"]].assign(sample=LIBRARIES, note="<i>0042</i>", tube="007")
    sheet["path"] = [files.samples.parent / path for path in sheet["path"]]
    sheet["control"] = sheet["sample"] == "control"
    sheet["specimen"] = sheet["sample"].map({"rep1": "twice", "rep2": "twice"})
    sheet["normal"] = sheet["sample"].map({"tumour": "normal"})
    empty = sheet["path"].iloc[-1]
    header = pysam.view("-H", "-b", str(empty))
    empty.write_bytes(header)
    pysam.index(str(empty))
    sheet.to_csv(folder / "samples.csv", index=False)
    base = pysam.FastaFile(str(files.reference)).fetch("sim1", 1949, 1950)
    known = [("sim1", SOMATIC, "C", "G", "<u>hotspot"), ("sim1", 1950, base, "AT"[base == "A"], "far")]
    pd.DataFrame(known, columns=["chrom", "pos", "ref", "alt", "name"]).to_csv(folder / "known.csv", index=False)
    return write_parameters(
        folder / "laboratory.yaml",
        name="Zoë's <run> $1$ #2",
        samples="samples.csv",
        reference=str(files.reference),
        targets=str(files.targets),
        calling={"known_variants": "known.csv"},
    )


def table_run(folder, name="table", model=None, **simulation):
    """A run from a per-base count table."""
    counts, _ = simulate_counts(Simulation(**{"samples": 12, "targets": 1, "target_length": 60} | simulation))
    write_counts(counts, folder / f"{name}.zarr")
    export_counts(folder / f"{name}.zarr", folder / f"{name}.tsv", alleles=False)
    return write_parameters(folder / f"{name}.yaml", name=name, counts=f"{name}.tsv", model=model)


def vcf_run(folder, method):
    """Twelve samples at three sites, without strands. All but the first are homozygous at the last site."""
    depths = {100: ["900,100", *["999,1"] * 11], 200: ["1000,0"] * 12, 300: ["500,500", *["1,999"] * 11]}
    lines = ["##fileformat=VCFv4.2", "##contig=<ID=1>", '##FORMAT=<ID=AD,Number=R,Type=Integer,Description="Depths">']
    lines += ["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t" + "\t".join([*AWKWARD[:7], *"abcde"])]
    lines += ["\t".join(["1", str(pos), ".", "A", "G", ".", ".", ".", "AD", *row]) for pos, row in depths.items()]
    (folder / "depths.vcf").write_text("\n".join(lines) + "\n", "utf-8")
    return write_parameters(folder / f"{method}.yaml", counts="depths.vcf", model={"method": method})


def execute_all(paths, parameters):
    with started_kernel() as kernel:
        return [notebook for _, notebook in execute_in_order(paths, kernel, parameters)]


def execute(path, parameters):
    return execute_all([path], parameters)[0]


def reported(run, notebooks=None):
    with started_kernel() as kernel:
        return report_on(run, kernel, notebooks)


def write_notebook(path, *cells, parameters="name = None"):
    path.parent.mkdir(exist_ok=True)
    text = "".join(f"# %%\n{cell}\n\n" for cell in cells)
    path.write_text(f'# %% tags=["parameters"]\n{parameters}\n\n{text}' if parameters else text, "utf-8")
    return path


def light_notebooks(folder, report="print('The method is', model)"):
    """The stages with nothing shown."""
    write = "stages.write(run, run.fitted(), stages.call(run, run.fitted()))"
    cells = [START + "stages.count(run)", START + "stages.fit(run, run.counted())", START + write, report]
    for name, cell in zip(NOTEBOOKS, cells, strict=True):
        write_notebook(folder / f"{name}.py", cell, parameters="pileup = 'mine'")
    return folder


@contextmanager
def ipython():
    try:
        yield InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    finally:
        InteractiveShell.clear_instance()
        sys.modules["__main__"] = MAIN


def in_this_process(name, parameter_file):
    """A shipped notebook with its outputs, which saves the seconds that a kernel takes to start."""
    notebook = read_notebook(shipped("notebooks") / f"{name}.py")
    with ipython() as shell:
        shell.display_formatter.active_types = shell.display_formatter.format_types
        for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
            with capture_output() as captured, warnings.catch_warnings(action="error"):
                (done := shell.run_cell(cell.source)).raise_error()
                display(*[] if done.result is None else [done.result])
            cell.outputs = [
                new_output("display_data", shown.data, metadata=shown.metadata) for shown in captured.outputs
            ]
            if "parameters" in cell.metadata.get("tags", ()):
                shell.user_ns["parameter_file"] = str(parameter_file)
    return notebook


def column(page, noun, heading):
    """The visible cells of a table's column."""
    listing = page.locator(f".listing[data-noun='{noun}']").first
    place = [text.strip() for text in listing.locator("th").all_text_contents()].index(heading)
    return listing.locator(f"tbody tr:not([hidden]) td:nth-child({place + 1})").all_inner_texts()
