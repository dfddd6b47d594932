"""Counts for the tests and benchmarks of the papers' methods."""

import numpy as np
import pandas as pd

from lowvaf.config.model import ModelOptions
from lowvaf.models import make_model
from lowvaf.models.sites import Sites


def sites_of(alt, depth, *, changes="TC", control=None, background=None, **more):
    """Unstranded Sites from counts by site and sample."""
    alt, depth = np.broadcast_arrays(np.atleast_2d(alt), depth)
    count, samples = alt.shape
    ref, allele = zip(*(change for change in np.broadcast_to(changes, count)), strict=True)
    pos = np.arange(count) + 1
    table = pd.DataFrame(
        {"chrom": "1", "pos": pos, "ref": ref, "alt": allele, "end": pos, "context": "NNN", "repeat": 1}
    ).assign(slips=np.nan)
    return Sites(
        table,
        np.array([f"s{index}" for index in range(samples)], dtype=object),
        forward(alt),
        forward(depth),
        forward(depth - alt),
        control=np.zeros(samples, bool) if control is None else np.asarray(control),
        background=np.ones(samples, bool) if background is None else np.asarray(background),
        specimen=np.full(samples, -1),
        **{"panel_size": count, "stranded": False} | more,
    )


def forward(counts):
    return np.multiply.outer(counts, [1, 0, 0]).astype(np.int32)


def model_of(method, **options):
    return make_model(ModelOptions(method=method, **options))


def fitted(method, sites, **options):
    model = model_of(method, **options)
    return model.fit(sites, model.learn(sites))


def original_fits(shared):
    """The 600 sites that needlestack 1.1 fitted: alt_count, depth, err, sigma and qval, by site and sample."""
    table = pd.read_csv(shared / "data/needlestack_fits/fits.tsv.gz", sep="\t")
    wide = table.assign(sample=table.groupby("site").cumcount()).pivot(index="site", columns="sample").fillna(0)
    return {name: wide[name].to_numpy() for name in ("alt_count", "depth", "err", "sigma", "qval")}
