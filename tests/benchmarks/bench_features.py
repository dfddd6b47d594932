"""Every feature through the command, the Python API and the notebooks, on a small and a larger simulated run.

    python -m tests.benchmarks.bench_features [small|larger] [call|api|run] [FEATURE...]

Each figure is of a whole process, in CPU seconds. But for `reads`, each run finds its reads already counted.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd
import yaml

from lowvaf.inputs.reference import open_reference
from tests.benchmarks.measure import cost_of, inputs_of, lowvaf, simulated

CAPTURE = {"design": "capture", "layout": "paired", "read_length": 100, "target_length": 200, "seed": 77}
SIZES = {"small": (14, 10, 600), "larger": (40, 200, 250)}
"""Samples, targets and depth."""
INTERFACES = ("call", "api", "run")
THROUGH_RUN = "import sys, lowvaf; run = lowvaf.Run.from_file(*sys.argv[1:], workers=1); run.calls(); run.publish()"
IN_MEMORY = (
    "import sys, lowvaf; counts = lowvaf.open_counts(sys.argv[1]);"
    "lowvaf.call_variants(lowvaf.fit_errors(counts), counts)"
)


def design(samples, targets, depth):
    variants = [
        {"count": 2 * targets, "vaf": (0.02, 0.2)},
        {"count": targets // 2, "vaf": 0.5, "carriers": samples // 3},
        {"count": targets // 5, "vaf": (0.05, 0.3), "kind": "deletion", "length": 4},
    ]
    return CAPTURE | {"samples": samples, "targets": targets, "depth": depth, "random_variants": variants}


def write_side_files(panel, folder):
    """Sheets of duplicates, of pairs and of patients; two known variants a target; a gene for every ten targets."""
    sheet = pd.read_csv(panel / "samples.csv")
    sheet["path"] = [panel / path for path in sheet["path"]]
    first = sheet["sample"].to_numpy()[sheet.index // 2 * 2]
    sheet.assign(specimen=first).to_csv(folder / "replicates.csv", index=False)
    sheet.assign(normal=pd.Series(first).where(sheet.index % 2 == 1)).to_csv(folder / "pairs.csv", index=False)
    visits = {"patient": "p" + (sheet.index // 4).astype(str), "day": sheet.index % 4, "tracked_variants": "known.csv"}
    sheet.assign(**visits).to_csv(folder / "patients.csv", index=False)
    sheet.head(1).to_csv(folder / "one.csv", index=False)

    targets = pd.read_csv(panel / "targets.bed", sep="\t", header=None, usecols=[0, 1, 2], dtype={0: str})
    reference = open_reference(panel / "reference.fa.gz", folder)
    known, genes = ["chrom,pos,ref,alt"], []
    for number, chrom, start, end in targets.itertuples():
        for pos in (start + 50, start + 150):
            ref = reference.fetch(chrom, pos - 1, pos).decode()
            known.append(f"{chrom},{pos},{ref},{'C' if ref == 'A' else 'A'}")
        if number % 10 == 0:
            genes.append(f"{chrom}\t.\tmRNA\t{start + 1}\t{end}\t.\t+\t.\tID=t{number // 10};Parent=g{number // 10}")
        for kind in ("exon", "CDS"):
            genes.append(f"{chrom}\t.\t{kind}\t{start + 1}\t{start + 198}\t.\t+\t0\tParent=t{number // 10}")
    (folder / "known.csv").write_text("\n".join(known))
    (folder / "genes.gff3").write_text("\n".join(genes))


def features(panel, folder):
    plain, known = inputs_of(panel), f"{folder}/known.csv"
    return {
        "reads": plain,
        "plain": plain,
        "replicates": plain | {"samples": f"{folder}/replicates.csv"},
        "pairs": plain | {"samples": f"{folder}/pairs.csv"},
        "patients": plain | {"samples": f"{folder}/patients.csv"},
        "known": plain | {"calling": {"known_variants": known}},
        "genes": plain | {"annotation": f"{folder}/genes.gff3"},
        "tracks": plain | {"calling": {"annotate": {"seen": {"file": f"{folder}/first/calls.vcf.gz"}}}},
        "sample_vcfs": plain | {"calling": {"sample_vcfs": True}},
        "all_sites": plain | {"calling": {"all_sites": True}},
        **{method: plain | {"model": {"method": method}} for method in ("needlestack", "backtrack", "aggregate")},
        "saved": plain | {"samples": f"{folder}/one.csv", "model": {"saved": f"{folder}/first/model.zarr"}},
        "table": {"counts": f"{folder}/counts.tsv"},
        "vcf": {"counts": f"{folder}/first/calls.vcf.gz"},
        "store": {"counts": f"{folder}/first/counts.zarr"},
    }


def commands(given, folder):
    """What is no run: each as the arguments of Python."""
    first, command = folder / "first", ("-m", "lowvaf")
    place = ":".join(pd.read_csv(folder / "known.csv", dtype=str).loc[0, ["chrom", "pos"]])
    (folder / "simulate.yaml").write_text(yaml.safe_dump({"simulate": given}))
    return {
        "export": (*command, "export", first / "counts.zarr", folder / "counts.tsv.gz"),
        "limits": (*command, "limits", first, place),
        "plan": (*command, "plan", "--vaf", "0.1%", "--samples", str(given["samples"])),
        "simulate": (*command, "pileup", folder / "simulate.yaml", "--out", folder / "simulated", "--workers", "1"),
        "in_memory": ("-c", IN_MEMORY, first / "counts.zarr"),
    }


def cost_through(interface, parameters, folder, is_counted):
    shutil.rmtree(out := folder / "out", ignore_errors=True)
    if is_counted:
        shutil.copytree(folder / "counted", out)
    if interface != "api":
        return lowvaf(interface, parameters, out=out)
    (folder / "run.yaml").write_text(yaml.safe_dump(parameters))
    return cost_of(sys.executable, "-c", THROUGH_RUN, folder / "run.yaml", out)


def measure(size, interfaces, chosen, folder):
    panel = simulated(**(given := design(*SIZES[size])))
    write_side_files(panel, folder)
    lowvaf("pileup", inputs_of(panel), out=folder / "counted")
    shutil.copytree(folder / "counted", folder / "first")
    lowvaf("call", inputs_of(panel), out=folder / "first")
    cost_of(sys.executable, "-m", "lowvaf", "export", folder / "first/counts.zarr", folder / "counts.tsv")
    print(f"{size:14}" + "".join(f"{name:>8}" for name in (*interfaces, "MB")))
    for name, parameters in features(panel, folder).items():
        if name in chosen or not chosen:
            show(name, [cost_through(interface, parameters, folder, name != "reads") for interface in interfaces])
    for name, arguments in commands(given, folder).items():
        if name in chosen or not chosen:
            show(name, [cost_of(sys.executable, *arguments)])


def show(name, costs):
    seconds = "".join(f"{cost.cpu:8.1f}" for cost in costs)
    print(f"{name:14}{seconds}{max(cost.megabytes for cost in costs):8.0f}", flush=True)


def main(*words):
    interfaces = [word for word in words if word in INTERFACES] or INTERFACES
    for size in [word for word in words if word in SIZES] or SIZES:
        with tempfile.TemporaryDirectory() as folder:
            measure(size, interfaces, set(words) - {*SIZES, *INTERFACES}, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
