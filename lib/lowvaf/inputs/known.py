"""Lists of variants, known or tracked: VCF, BCF, MAF, a table, or hotspots."""

import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pysam
from pysam import bcftools

from lowvaf.counts import SITE_KEY, is_snv, site_index
from lowvaf.errors import DataError
from lowvaf.inputs import files, hotspots, tumor_fractions
from lowvaf.inputs.alleles import BASES_ONLY, SITE_COLUMNS, check_ref, in_genome, normalised
from lowvaf.inputs.delimited import NO_VALUE, NoHeaderError, Table, canonical, read_table
from lowvaf.inputs.intervals import genome_order
from lowvaf.inputs.reference import Genome, Reference
from lowvaf.limits import MAX_POSITION

WHAT = "list of variants"
JOINED_GAP = 2
COLUMNS = {
    **SITE_COLUMNS,
    **hotspots.COLUMNS,
    **tumor_fractions.COLUMNS,
    "name": ("id", "variant", "label", "mutation"),
    "filter": (),
    "tumor_seq_allele1": (),
}
PLACEHOLDERS = ("<*>", "<NON_REF>")
"""What callers list after the real alleles, for any other allele."""
UNTESTABLE = {
    r"\*": "`*` stands for a deletion that another record gives",
    r"\.": "the record has no allele",
    r"<.+>|.*[\[\]].*|\.[ACGTN]+|[ACGTN]+\.": "a symbolic allele or a breakend has no bases to count",
    r"[ACGT]*[NRYKMSWBDHV][ACGTNRYKMSWBDHV]*": "the allele has an ambiguous base",
}


@dataclass(frozen=True)
class VariantList:
    path: Path
    variants: pd.DataFrame
    """chrom, pos, ref, alt, name and tumor_vaf: left-aligned, each once, in the genome's order."""
    untested: pd.DataFrame
    """chrom, pos, ref, alt and name of those that cannot be counted, and a `note` that says why."""
    filtered: int = 0
    """Records that were left out for a failed FILTER."""
    joined: pd.DataFrame | None = None
    """Of a tracked list: the changes that its adjacent SNVs would spell together."""

    @property
    def counted(self) -> pd.DataFrame:
        return self.variants if self.joined is None else pd.concat([self.variants, self.joined], ignore_index=True)


def read_variants(path: Path, genome: Genome, annotation: Path | None = None, *, tracked: bool = False) -> VariantList:
    """`annotation` places changes that are named by their gene. `tumor_vaf` is read only for a `tracked` list."""
    try:
        listed, filtered = _from_table(_table(path), tracked)
    except NoHeaderError as error:
        listed, filtered = hotspots.read_hotspots(path, genome, annotation), 0
        if listed.empty:
            raise DataError(f"{error} Or give an Ion hotspot BED file, or lines such as TP53 R248Q.") from None
    listed = listed.reindex(columns=[*SITE_KEY, "name", "tumor_vaf", "note"]).astype({"note": object})
    listed["note"] = listed["note"].fillna(
        listed["alt"].map(_why_untestable).fillna(listed["ref"].map(_why_untestable))
    )
    untested = listed[listed["note"].notna()].drop(columns="tumor_vaf").drop_duplicates(ignore_index=True)
    untested["chrom"] = [genome.names.find(name) or name for name in untested["chrom"]]
    untested["note"] = [f"not tested: {note}" for note in untested["note"]]
    variants = listed[listed["note"].isna()].drop(columns="note")
    return VariantList(path, _each_once(variants, genome, path) if len(variants) else variants, untested, filtered)


def with_joined_neighbours(listed: VariantList, reference: Reference) -> VariantList:
    """Callers often split one change of adjacent bases into SNVs, and reads that carry it are counted for the whole."""
    snvs = listed.variants[is_snv(listed.variants)]
    run = ((snvs["chrom"] != snvs["chrom"].shift()) | ~snvs["pos"].diff().between(1, JOINED_GAP)).cumsum()
    rows = []
    for _, pieces in snvs[run.duplicated(keep=False)].groupby(run):
        chrom, first = pieces["chrom"].iloc[0], pieces["pos"].iloc[0]
        ref = reference.fetch(chrom, first - 1, pieces["pos"].iloc[-1]).decode()
        alt = np.array(list(ref))
        alt[pieces["pos"] - first] = pieces["alt"]
        rows.append(
            (chrom, first, ref, "".join(alt), "; ".join(filter(None, pieces["name"])), pieces["tumor_vaf"].mean())
        )
    joined = pd.DataFrame(rows, columns=[*SITE_KEY, "name", "tumor_vaf"])
    return replace(listed, joined=joined[~site_index(joined).isin(site_index(listed.variants))]) if rows else listed


def off_target(listed: VariantList) -> DataError:
    return DataError(
        f"None of the {len(listed.variants) + len(listed.untested):,} tracked variants of {listed.path} can be "
        "counted on this run's targets. Check that it is this panel's list, and of the reference's build."
    )


def check_on_target(listed: VariantList, targets: pd.DataFrame) -> None:
    """An indel's first base may lie just before its target."""
    for chrom, variants in listed.variants.groupby("chrom"):
        own = targets[targets["chrom"] == chrom]
        last = variants["pos"] + variants["ref"].str.len()
        if (np.searchsorted(own["start"], last) > np.searchsorted(own["end"], variants["pos"])).any():
            return
    raise off_target(listed)


def _table(path: Path) -> Table:
    if not files.read_bytes(path, WHAT, 4).startswith(b"BCF\2"):
        return read_table(path, WHAT, COLUMNS, SITE_KEY)
    with tempfile.TemporaryDirectory() as folder, files.quiet_htslib():
        text = Path(folder) / "variants.vcf"
        try:
            pysam.VariantFile(str(path)).close()  # Opening it checks for the end-of-file marker.
            bcftools.view("-o", str(text), str(path), catch_stdout=False)
        except (OSError, ValueError, pysam.SamtoolsError) as error:
            raise files.damaged(path, error) from None
        return replace(read_table(text, WHAT, COLUMNS, SITE_KEY), path=path)


def _from_table(table: Table, tracked: bool) -> tuple[pd.DataFrame, int]:
    """A row for each ALT of the records that passed their caller's filters, and the number that failed."""
    if not len(table):
        raise DataError(f"{table.path} lists 0 variants. Give at least one.")
    passed = table.convert("filter", lambda text: text.lower() in {"pass", *NO_VALUE}, bool)
    if not passed.any():
        table.refuse(~passed, "filter", "No record has PASS, so there is nothing to test.")
    table = table.take(passed)
    advice = "Expected the letters A, C, G and T, or - for the empty side of an indel."
    table.require("chrom", bool, "Give the contig.")
    table.require("ref", lambda text: _is_allele(text.upper()), advice)
    table.require("alt", lambda text: all(map(_is_allele, _alts(text.upper()))), advice)
    ref, alt, first = (table.convert(column, str.upper) for column in ("ref", "alt", "tumor_seq_allele1"))
    alt = np.where((alt == ref) & (first != ""), first, alt)  # Either of a MAF's two alleles may be the variant.
    alts = [_alts(text) for text in alt]
    unchanged = np.array([own in others for own, others in zip(ref, alts, strict=True)])
    table.refuse(unchanged, "alt", "That is the reference allele.")
    record = np.repeat(np.arange(len(table)), list(map(len, alts)))
    listed = pd.DataFrame(
        {
            "chrom": table.text("chrom")[record],
            "pos": table.whole_numbers("pos", 1, MAX_POSITION)[record],
            "ref": ref[record],
            "alt": [one for several in alts for one in several],
            "name": _names(table)[record],
            "tumor_vaf": tumor_fractions.read_fractions(table, record) if tracked else np.nan,
        }
    )
    is_padding = listed["alt"].isin(PLACEHOLDERS) & pd.Index(record).duplicated()
    return listed[~is_padding], int((~passed).sum())


def _names(table: Table) -> np.ndarray:
    """The list's own name for each record or, as in a MAF, its gene and change."""
    name, gene, protein, coding = (
        table.convert(column, lambda text: "" if text.lower() in NO_VALUE else " ".join(canonical(text).split()))
        for column in ("name", "gene", "protein", "hgvs_c")
    )
    by_gene = pd.Series(gene + " " + np.where(protein == "", coding, protein)).str.strip()
    return np.where(name == "", by_gene, name)


def _alts(text: str) -> list[str]:
    return [alt.strip() for alt in text.split(",")]


def _why_untestable(allele: str) -> str | None:
    if BASES_ONLY.fullmatch(allele):
        return None
    return next((reason for pattern, reason in UNTESTABLE.items() if re.fullmatch(pattern, allele)), None)


def _is_allele(text: str) -> bool:
    return text == "-" or bool(BASES_ONLY.fullmatch(text) or _why_untestable(text))


def _each_once(listed: pd.DataFrame, genome: Genome, path: Path) -> pd.DataFrame:
    """Checked and left-aligned. Spellings of one variant become one row, with all their names."""
    listed = _with_anchor_bases(in_genome(listed, genome, path), genome, path)
    check_ref(listed, genome, path)
    known = normalised(listed, genome, path)[[*SITE_KEY, "name", "tumor_vaf"]]
    if known.duplicated(SITE_KEY).any():
        merged = {"name": lambda names: "; ".join(sorted(set(names) - {""})), "tumor_vaf": "max"}
        known = known.groupby(SITE_KEY, as_index=False).agg(merged)
    known = known.sort_values(SITE_KEY)
    return known.iloc[genome_order(known["chrom"], genome.lengths).argsort(kind="stable")].reset_index(drop=True)


def _with_anchor_bases(listed: pd.DataFrame, genome: Genome, path: Path) -> pd.DataFrame:
    """Respell indels given as MAF and ANNOVAR do: at the first deleted base, or at the base before an insertion."""
    dashed = (listed["ref"] == "-") | (listed["alt"] == "-")
    respelt = []
    for chrom, pos, ref, alt in listed.loc[dashed, SITE_KEY].to_numpy():
        anchor_pos = pos - (alt == "-")
        anchor = genome.fetch(chrom, anchor_pos - 1, anchor_pos).decode()
        if anchor in ("", "N"):
            raise DataError(f"{path}: the base before the indel at {chrom}:{pos} is not known. Write it as VCF does.")
        respelt.append((anchor_pos, anchor + ref.strip("-"), anchor + alt.strip("-")))
    if respelt:
        listed.loc[dashed, SITE_KEY[1:]] = pd.DataFrame(respelt, listed.index[dashed], SITE_KEY[1:])
    return listed
