"""Small made-up runs whose every count a test can set."""

import numpy as np
import pandas as pd

from lowvaf.calling.calls import call_sites
from lowvaf.calling.context import CallingContext
from lowvaf.calling.genotypes import GENOTYPES
from lowvaf.config.calling import CallingOptions
from lowvaf.config.loading import parameters_from
from lowvaf.config.model import ModelOptions
from lowvaf.counts import BASES, base_codes, make_counts
from lowvaf.inputs.sheet import default_sheet
from lowvaf.models import make_model
from lowvaf.models.batches import RunModel
from lowvaf.models.sites import sites_from_counts
from lowvaf.repeats import sequence_features
from lowvaf.runner.run import Run

METHODS = ("hierarchical", "needlestack", "backtrack", "aggregate")


def run(out, **keys):
    """What `lowvaf call` does."""
    with Run(parameters_from({"name": "test", **keys}), out, workers=1).holding() as started:
        started.written()
        started.publish()
    return out


def fit_counts(counts, sheet, options):
    """Every site of small Counts with its scores, and the model that gave them."""
    sites = sites_from_counts(counts.compute())
    roles = sheet.loc[sites.samples, ["control", "batch", "specimen"]].assign(background=True)
    run_model = RunModel.learn(make_model(options), sites, roles)
    return run_model.fit(sites), run_model


class Cohort:
    """Errors alone, on both strands, until variants are planted. The sequence is ACGTACGT... from position 1."""

    def __init__(self, samples=16, depth=4000, rate=1e-4, sequence="ACGT" * 40, start=1, chrom="1"):
        self.sheet = default_sheet([f"s{index}" for index in range(samples)] if isinstance(samples, int) else samples)
        self.sequence, self.start, self.chrom = sequence, start, chrom
        self.depth = np.broadcast_to(depth, len(self.sheet)) // 2
        self.bases = np.zeros((len(self.sheet), len(sequence), 3, 5), np.int32)
        shape = (len(self.sheet), len(sequence), 2, 4)
        self.bases[:, :, :2, :4] = np.random.default_rng(1).binomial(self.depth[:, None, None, None], rate, shape)

    def ref(self, pos):
        return self.sequence[pos - self.start]

    def other(self, pos):
        return BASES[(BASES.index(self.ref(pos)) + 2) % 4]

    def plant(self, sample, pos, vaf, alt=None):
        """`vaf` may be a pair, for the two strands."""
        column = self.sheet.index.get_loc(sample)
        code = BASES.index(alt or self.other(pos))
        self.bases[column, pos - self.start, :2, code] = np.rint(np.multiply(vaf, self.depth[column]))
        return self

    def listed(self, *positions):
        rows = [(self.chrom, pos, self.ref(pos), self.other(pos), f"at {pos}") for pos in positions]
        return pd.DataFrame(rows, columns=["chrom", "pos", "ref", "alt", "name"])

    def counts(self):
        letters, bases = np.array(list(self.sequence)), self.bases.copy()
        rows, ref = np.arange(len(letters)), base_codes(letters)
        bases[:, rows, :, ref] = 0
        bases[:, rows, :2, ref] = np.maximum(self.depth[:, None, None] - bases.sum(axis=3)[..., :2], 0).swapaxes(0, 1)
        context, homopolymer = sequence_features(self.sequence.encode())
        columns = {"pos": rows + self.start, "ref": letters, "context": context, "homopolymer": homopolymer}
        return make_counts(self.sheet.index.tolist(), pd.DataFrame({"chrom": self.chrom, **columns}), bases)

    def fitted(self, method="backtrack", known=None, **calling):
        fit, run_model = fit_counts(self.counts(), self.sheet, ModelOptions(method=method))
        return fit, CallingContext(run_model.model, self.sheet, CallingOptions(**calling), known)

    def calls(self, method="backtrack", known=None, **calling):
        return call_sites(*self.fitted(method, known, **calling))

    def files(self, folder):
        """The keys of a parameter file for this cohort as a count table and a sample sheet."""
        counts = self.counts()
        table = pd.merge(
            self.sheet.index.to_frame(index=False),
            pd.DataFrame({name: counts[name] for name in ("chrom", "pos", "ref")}),
            how="cross",
        )
        names = [f"{base}_{strand}" for strand in ("fwd", "rev") for base in BASES]
        table[names] = counts["bases"].to_numpy()[:, :, :2, :4].reshape(len(table), -1)
        table.to_csv(folder / "counts.tsv", sep="\t", index=False)
        self.sheet.drop(columns=["path", "path2"]).to_csv(folder / "sheet.csv")
        return {"counts": folder / "counts.tsv", "samples": folder / "sheet.csv"}


def row_of(table, sample, pos, by="sample"):
    """The one row of a sample at a position, leaving out near misses."""
    rows = table[(table[by] == sample) & (table["pos"] == pos)]
    if len(rows) > 1:
        rows = rows[~rows["filter"].str.startswith("low_qval")]
    assert len(rows) == 1, rows
    return rows.iloc[0]


def genotypes_at(calls, pos, alt):
    table = calls.fit.sites.table
    site = np.flatnonzero((table["pos"] == pos) & (table["alt"] == alt))[0]
    return dict(zip(calls.fit.sites.samples, GENOTYPES[calls.genotype[site]], strict=True))
