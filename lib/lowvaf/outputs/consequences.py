"""The gene, consequence and HGVS names of each change in a table."""

from collections import defaultdict

import pandas as pd

from lowvaf.counts import SITE_KEY
from lowvaf.genes.changes import Names, names_of
from lowvaf.genes.transcripts import Transcript
from lowvaf.inputs.reference import Reference
from lowvaf.outputs.tables import NAMES


def name_changes(changes: pd.DataFrame, genes: pd.DataFrame, reference: Reference) -> pd.DataFrame:
    """The distinct changes that touch a gene, each with its NAMES."""
    changes = changes[SITE_KEY].drop_duplicates().sort_values(SITE_KEY, ignore_index=True)
    alleles = changes[SITE_KEY[1:]].to_numpy().tolist()
    found: dict[int, list[Names]] = defaultdict(list)
    for chrom, here in changes.groupby("chrom"):
        first = here["pos"].to_numpy()
        last = first + here["ref"].str.len().to_numpy() - 1
        for gene in genes[
            (genes["chrom"] == chrom) & (genes["start"] < last.max()) & (genes["end"] >= first[0])
        ].itertuples():
            if rows := here.index[(last > gene.start) & (first <= gene.end)].tolist():
                transcript = Transcript(gene, reference.fetch)
                for row in rows:
                    found[row].append(names_of(transcript, transcript.change(*alleles[row])))
    names = pd.DataFrame(map(_joined, found.values()), list(found), Names._fields, dtype=str)
    return changes.join(names[NAMES], how="inner")


def _joined(names: list[Names]) -> Names:
    """Where genes overlap, those whose protein or splicing changes outrank the others."""
    if len(names) == 1:
        return names[0]
    names = sorted([one for one in names if one.protein or "splice" in one.consequence] or names)
    return Names(*(",".join(dict.fromkeys(filter(None, texts))) for texts in zip(*names, strict=True)))
