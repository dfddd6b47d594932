"""What the filters on the reads remove, and what they cost: python -m tests.benchmarks.bench_artefacts

Name some of `artefacts`, `damage`, `true_variants`, `hard`, `real` and `cost` to run only those. Numbers are seeds,
and `-v` lists what `hard` gets wrong.
"""

import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path
from unittest.mock import patch

import pandas as pd

from lowvaf import stages
from lowvaf.calling import calls
from lowvaf.calling.artefacts import REASONS
from lowvaf.calling.filters import failures
from lowvaf.config.loading import parameters_from
from lowvaf.config.simulation import Simulation
from lowvaf.counts import CALL_KEY, SITE_KEY
from lowvaf.outputs.tables import read_table
from lowvaf.runner.workspace import Workspace
from lowvaf.simulate.panel import random_panel
from lowvaf.simulate.reads import write_run
from tests.benchmarks.bench_scale import DEEP_DESIGNS, exome
from tests.benchmarks.hard_variants import LIBRARIES, write_library_kind
from tests.benchmarks.measure import REAL, inputs_of, simulated

SEEDS = [int(word) for word in sys.argv[1:] if word.isdigit()] or [1, 2, 3]
CAPTURE = {"design": "capture", "layout": "paired", "samples": 5, "targets": 10, "target_length": 200, "depth": 1500}
SNVS = {"count": 60, "vaf": (0.003, 0.1)}
INDELS = [
    {"count": 6, "vaf": (0.003, 0.1), "kind": kind, "length": size}
    for kind in ("insertion", "deletion")
    for size in (1, 25)
]
OXIDISED = {"oxidised": ["sample01"], "damage_factor": 100, "damage_spread": 1}
DEAMINATED = {"deaminated": ["sample01"], "damage_factor": 20, "damage_spread": 1}
NEAR_HOMOLOGS = {"homolog_share": 0.01, "homolog_divergence": 0.02}
# The default method calls next to no damage, so the filter is tried with one that calls much.
ARTEFACTS = {
    "oxidation, with `backtrack`": ({"errors": OXIDISED}, "backtrack"),
    "deamination, with `backtrack`": ({"errors": DEAMINATED}, "backtrack"),
    "fold-backs": ({"errors": {"fold_back_share": 0.02}}, None),
    "fold-backs, aligned by BWA": (
        {"errors": {"fold_back_share": 0.02}, "fastq": True, "samples": 3, "depth": 700},
        None,
    ),
    "homologs, 8% apart": ({"errors": {"homolog_share": 0.01, "homolog_divergence": 0.08}}, None),
    "homologs, 4% apart": ({"errors": {"homolog_share": 0.01}}, None),
    "homologs, 2% apart": ({"errors": NEAR_HOMOLOGS}, None),
    "homologs, 2% apart, amplicons": ({"errors": NEAR_HOMOLOGS, "design": "amplicon", "targets": 30}, None),
    "homologs, 2% apart, aligned by BWA": ({"errors": NEAR_HOMOLOGS, "fastq": True}, None),
}
DAMAGED_RUNS = {
    "undamaged": (["GT", "CT"], {}, 4),
    "oxidised, among clean ones": (["GT", "CA"], OXIDISED, 4),
    "deaminated, among clean ones": (["CT", "GA"], DEAMINATED, 4),
    "deaminated, alone": (["CT", "GA"], DEAMINATED, 1),
    "deaminated, as all are": (["CT", "GA"], DEAMINATED | {"deaminated": ["sample01", "sample02", "sample03"]}, 3),
}
DESIGNS = {
    "capture, 2 x 150": {},
    "capture, 2 x 75, 100x": {
        "read_length": 75,
        "depth": 100,
        "targets": 40,
        "random_variants": [{"count": 400, "vaf": (0.03, 0.6)}],
    },
    "capture, merged": {"layout": "merged"},
    "amplicons, mates that just meet": {"design": "amplicon", "read_length": 120},
    "duplex molecules": {"umi": {"duplex": True, "reads_per_strand": 2}, "depth": 500, "samples": 3},
    "amplicons, merged": {"design": "amplicon", "layout": "merged"},
}


def candidates_of(**parameters):
    """The candidates, with `otherwise`: whether they would pass but for the filters on the reads."""
    given = parameters_from({"name": "bench", **parameters})
    with tempfile.TemporaryDirectory() as folder, (run := Workspace(given, folder, 1)).working():
        table = stages.call(run, stages.fit(run, stages.count(run)))
    return table.assign(otherwise=~failures(table).drop(columns=list(REASONS)).any(axis=1))


def judged(design, seed, method=None):
    """A simulated run's truth and its candidates, side by side."""
    with tempfile.TemporaryDirectory() as folder:
        made = write_run(Simulation(**CAPTURE | {"random_variants": [SNVS]} | design, seed=seed), Path(folder))
        table = candidates_of(**inputs_of(Path(folder)), model={"method": method or "hierarchical"})
        truth = read_table(made.truth)
    table = table.merge(truth[CALL_KEY].assign(true=True), how="outer")
    return table.assign(passes=table["filter"] == "PASS", **table[["true", "otherwise"]].eq(True))


def share(part, whole):
    return f"{part.sum()} of {whole.sum()} ({part.sum() / max(whole.sum(), 1):.1%})"


def artefacts():
    print("| Simulated | False calls removed | True calls lost |")
    for name, (design, method) in ARTEFACTS.items():
        table = pd.concat([judged(design, seed, method) for seed in SEEDS])
        false, true = table["otherwise"] & ~table["true"], table["otherwise"] & table["true"]
        removed, lost = (share(rows & ~table["passes"], rows) for rows in (false, true))
        print(f"| {name} | {removed} | {lost} |", flush=True)


def damage():
    """Thirty variants of the damage's own two changes, in the first library."""
    slot, fractions = random_panel(Simulation(**CAPTURE)).slot, (0.01, 0.02, 0.05)
    print("| Library | Found at 1%, 2%, 5% | Without the rescue | False calls |")
    for name, (changes, errors, samples) in DAMAGED_RUNS.items():
        places = [(2021 + slot * target + 80 * step, step) for target in range(10) for step in range(3)]
        variants = [
            {"pos": pos, "ref": ref, "alt": alt, "vaf": {"sample01": fractions[step]}}
            for (pos, step), (ref, alt) in zip(places, cycle(changes))
        ]
        design = {"samples": samples, "errors": errors, "variants": variants, "random_variants": [], "depth_spread": 0}
        table = pd.concat([judged(design, seed) for seed in SEEDS])
        with patch.object(calls, "with_rescued", lambda fit, context: fit):
            unaided = pd.concat([judged(design, seed) for seed in SEEDS])
        found = (
            ", ".join(f"{part:.0%}" for part in true.groupby((true["pos"] - 2021) % slot)["passes"].mean())
            for true in (table[table["true"]], unaided[unaided["true"]])
        )
        print("", name, *found, (table["passes"] & ~table["true"]).sum(), "", sep=" | ", flush=True)


def true_variants():
    print("| Simulated, with no artefact | True calls lost |")
    for name, design in DESIGNS.items():
        table = pd.concat(
            [judged({"random_variants": [SNVS | {"count": 200}, *INDELS]} | design, seed) for seed in SEEDS]
        )
        true = table["otherwise"] & table["true"]
        print(f"| {name} | {share(true & ~table['passes'], true)} |", *table.loc[true & ~table["passes"], "filter"])


def hard():
    """SNVs at a target's edge, beside an inherited indel on the same molecules, or in phase with up to six others."""
    print("| Simulated, aligned by BWA | True calls lost | Not called anyway | False SNVs that pass |")
    for name, library in LIBRARIES.items():
        tables = []
        for seed in SEEDS:
            with tempfile.TemporaryDirectory() as folder:
                parameters, truth = write_library_kind(Path(folder), seed, **library)
                tables.append(candidates_of(**parameters).merge(truth, how="outer"))
        table = pd.concat(tables, ignore_index=True)
        true, otherwise, passes = table["kind"].notna(), table["otherwise"].eq(True), table["filter"] == "PASS"
        false = ~true & passes & ((table["ref"] + table["alt"]).str.len() == 2)
        lost = share(true & otherwise & ~passes, true & otherwise)
        print("", name, lost, (true & ~otherwise).sum(), false.sum(), "", sep=" | ", flush=True)
        if "-v" in sys.argv:
            print(table.loc[false | true & ~passes, ["kind", *SITE_KEY, "alt_count", "depth", "filter"]].to_string())


def real_sets():
    def files(name, samples, reference, targets=None, **more):
        paths = {"samples": samples, "reference": reference, "targets": targets}
        return name, {key: REAL / name / path for key, path in paths.items() if path} | more

    yield files("ceu_tp53", "bams", "../chr17_tp53.fa.gz", "TP53_all.bed")
    yield files("seracare_duplex", "duplex.bam", "ref.fa.gz", "targets.bed")
    yield files("lymphoma_mrd", "*.bam", "ref.fa.gz", "targets.bed")
    yield files("flt3_amplicon", "reads.bam", "ref.fa")
    yield files("tp53_ultradeep", "merged.bam", "../chr17_tp53.fa.gz", "amplicon.bed")
    for umi in ("auto", "none"):
        yield files("pik3ca_umi", "tagged.bam", "ref.fa", "targets.bed", pileup={"umi": umi})
    yield files(
        "jak2_smmip", "bams", "chr9_jak2.fa.gz", "target.bed", pileup={"primers": REAL / "jak2_smmip/primers.bed"}
    )


def real():
    """Every candidate that a filter on the reads fails is listed, to be held against the set's own variants."""
    for name, parameters in real_sets():
        table = candidates_of(**parameters)
        failed = table[failures(table)[list(REASONS)].any(axis=1)]
        print(f"{name}: {table['otherwise'].sum()} calls, of which {failed['otherwise'].sum()} fail")
        if len(failed):
            print(failed[["sample", *SITE_KEY, "alt_count", "depth", "qval", "filter"]].to_string(index=False))


def cost():
    """CPU seconds, beside those of counting, fitting and the rest of calling."""
    spent = []

    def timed(function):
        def run(*arguments):
            start, result = time.process_time(), function(*arguments)
            spent.append(time.process_time() - start)
            return result

        return run

    calls.read_evidence, calls.with_rescued = timed(calls.read_evidence), timed(calls.with_rescued)
    variants = [{"count": 150, "vaf": (0.002, 0.2)}, {"count": 4, "vaf": 0.5, "carriers": 16}]
    deep = next(iter(DEEP_DESIGNS.values()))
    for name, folder in (
        ("warm-up", exome(5, 0.01)),
        ("exome", exome(10, 0.2)),
        ("deep panel", simulated(**deep)),
        ("deep panel with variants", simulated(**deep, random_variants=variants)),
    ):
        start = time.process_time()
        spent.clear()
        size = len(candidates_of(**inputs_of(folder)))
        whole = time.process_time() - start
        print(f"{name}: {size} candidates, {sum(spent):.2f} s on top of {whole - sum(spent):.2f} s", flush=True)


if __name__ == "__main__":
    for part in (artefacts, damage, true_variants, hard, real, cost):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
