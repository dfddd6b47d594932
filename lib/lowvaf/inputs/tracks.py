"""VCF and BED files to annotate with: population frequencies, hotspots, a blocklist."""

import csv
import io
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pysam
from pysam import bcftools

from lowvaf.counts import SITE_KEY
from lowvaf.errors import DataError
from lowvaf.inputs import files
from lowvaf.inputs.alleles import BASES_ONLY, check_ref, normalised
from lowvaf.inputs.contigs import ContigNames, plain_name, some
from lowvaf.inputs.intervals import bed_rows
from lowvaf.inputs.reference import ListedBases, Reference
from lowvaf.inputs.vcf import is_vcf, read_header
from lowvaf.inputs.vcf_text import lines_of

LISTED = "yes"
"""The value of an entry that has no name."""


@dataclass(frozen=True)
class Track:
    entries: pd.DataFrame
    """Each with a `value`. From a VCF: chrom, pos, ref and alt, left-aligned. From a BED file: chrom, start, end."""

    def values_at(self, sites: pd.DataFrame) -> pd.Series:
        """For each row of chrom, pos, ref and alt: the highest number that matches it or NaN, or all texts or ""."""
        wanted = sites[SITE_KEY].assign(row=np.arange(len(sites)))
        found = wanted.merge(self.entries, on=SITE_KEY) if "alt" in self.entries else self._overlapping(wanted)
        values = found[["row", "value"]].drop_duplicates().groupby("row")["value"]
        if self.entries["value"].dtype == float:
            return values.max().reindex(wanted["row"]).set_axis(sites.index)
        return values.agg(",".join).reindex(wanted["row"], fill_value="").astype(str).set_axis(sites.index)

    def holds(self, sites: pd.DataFrame) -> np.ndarray:
        """Whether any entry matches each row, whatever its value."""
        return (Track(self.entries.assign(value=LISTED)).values_at(sites) != "").to_numpy()

    def _overlapping(self, wanted: pd.DataFrame) -> pd.DataFrame:
        """The intervals that hold a base which each allele changes, or the base before an insertion."""
        length = wanted["ref"].str.len()
        has_anchor = (length > 1) & (wanted["ref"].str[0] == wanted["alt"].str[0])
        wanted = wanted.assign(first=wanted["pos"] + has_anchor, last=wanted["pos"] + length - 1).sort_values("first")
        pairs = [pd.DataFrame({"row": np.zeros(0, np.int64), "value": ""})]
        for chrom, alleles in wanted.groupby("chrom"):
            intervals = self.entries[self.entries["chrom"] == chrom]
            start, first, last = intervals["start"].to_numpy(), alleles["first"].to_numpy(), alleles["last"].to_numpy()
            low = np.searchsorted(np.maximum.accumulate(last), start, "right")
            sizes = np.maximum(np.searchsorted(first, intervals["end"], "right") - low, 0)
            interval = np.repeat(np.arange(len(sizes)), sizes)
            allele = low[interval] + np.arange(len(interval)) - (sizes.cumsum() - sizes)[interval]
            met = {"row": alleles["row"].to_numpy()[allele], "value": intervals["value"].to_numpy()[interval]}
            pairs.append(pd.DataFrame(met)[last[allele] > start[interval]])
        return pd.concat(pairs)


def read_track(
    path: Path, field: str | None, contigs: Collection[str], reference: Reference | None, regions: pd.DataFrame | None
) -> Track:
    """A file under the run's names of `contigs`. Of a VCF, only the records that touch `regions` are read, if given.

    A VCF's value is the INFO `field`: if none is given AF, or else the ID. A BED file's is the name in its column 4.
    """
    names = ContigNames(contigs)
    no_bases = ListedBases(pd.DataFrame({"chrom": list(contigs), "pos": 0, "ref": "N"}))
    if not is_vcf(path, "file to annotate with"):
        if field is not None:
            raise DataError(f"{path} is not a VCF, so it has no INFO field {field}. Leave `field` out.")
        rows = [
            (*interval, "".join(cells[3:4]).strip(".") or LISTED)
            for interval, cells in bed_rows(path, "BED file", no_bases)
        ]
        entries = pd.DataFrame(rows, columns=["chrom", "start", "end", "value"])
        _check_contigs(path, entries["chrom"].unique(), names, reference)
        return Track(entries)
    header, _ = read_header(path)
    declared = list(map(str, header.contigs)) or _contigs_of_records(path)
    _check_contigs(path, declared, names, reference)
    if field is not None and field not in header.info:
        raise DataError(f"{path} declares no INFO field {field}. It has {some(header.info) or 'none'}.")
    key = field or ("AF" if "AF" in header.info else None)
    if regions is not None:
        spellings = {name: _spellings(name, declared) for name in regions["chrom"].unique()}
        regions = regions[["chrom", "start", "end"]].assign(chrom=regions["chrom"].map(spellings)).explode("chrom")
    entries = _alleles(_records(path, key, regions), None if key is None else header.info[key])
    entries["chrom"] = entries["chrom"].map({name: names.find(name) for name in entries["chrom"].unique()})
    entries = entries.dropna(subset="chrom").astype({"chrom": str})
    if reference is not None and len(entries):
        check_ref(entries, reference, path)
    return Track(
        normalised(entries, reference or no_bases, path)[[*SITE_KEY, "value"]].astype({"ref": str, "alt": str})
    )


def regions_of(sites: pd.DataFrame) -> pd.DataFrame:
    """Where a VCF may have the records of these alleles, if it is left-aligned."""
    regions = pd.DataFrame(
        {"chrom": sites["chrom"], "start": sites["pos"] - 1, "end": sites["pos"] + sites["ref"].str.len()}
    )
    return regions.drop_duplicates()


def _contigs_of_records(path: Path) -> list[str]:
    starts = dict.fromkeys(line.partition(b"\t")[0] for line in lines_of(path) if not line.startswith(b"#"))
    return [name.decode(errors="replace") for name in starts]


def _check_contigs(path: Path, listed: Collection[str], names: ContigNames, reference: Reference | None) -> None:
    """Otherwise a file with another kind of names would match nothing, and nobody would know."""
    if reference is not None and len(listed) and not any(map(names.find, listed)):
        raise DataError(f"{path} has the contigs {some(listed)}, and the reference has none of them. It has {names}.")


def _records(path: Path, field: str | None, regions: pd.DataFrame | None) -> pd.DataFrame:
    options = ["-f", "%CHROM\t%POS\t%REF\t%ALT\t" + (f"%INFO/{field}" if field else "%ID") + "\n"]
    with TemporaryDirectory() as folder, files.quiet_htslib():
        source = path
        if files.first_bytes(path, "VCF").startswith(b"##"):  # Editors leave empty lines, which htslib refuses.
            with (source := Path(folder, "records.vcf")).open("wb") as copy:
                copy.writelines(line + b"\n" for line in lines_of(path) if line.strip())
        if regions is not None:
            bed = Path(folder, "regions.bed")
            regions.sort_values(["chrom", "start"]).to_csv(bed, sep="\t", header=False, index=False)
            has_index = any(files.is_newer(Path(f"{path}{suffix}"), path) for suffix in (".tbi", ".csi"))
            options += ["-R", str(bed)] if has_index else ["-T", str(bed), "--targets-overlap", "record"]
        try:
            text = "" if regions is not None and regions.empty else bcftools.query(*options, str(source))
        except pysam.SamtoolsError as error:
            raise files.damaged(path, files.complaint(error)) from None
    columns = [*SITE_KEY, "value"]
    lines = io.BytesIO(text if isinstance(text, bytes) else str(text).encode())
    return pd.read_csv(
        lines, sep="\t", names=columns, dtype=str, na_filter=False, quoting=csv.QUOTE_NONE, encoding_errors="replace"
    ).astype({"pos": np.int64})


def _spellings(contig: str, declared: list[str]) -> list[str]:
    """What a file may call a contig. Its header may list only some of its own."""
    plain = plain_name(contig)
    usual = {contig, plain, f"chr{plain}", *(["M", "chrM"] if plain == "MT" else [])}
    return list(usual.union(name for name in declared if plain_name(name) == plain))


def _alleles(records: pd.DataFrame, field: pysam.libcbcf.VariantMetadata | None) -> pd.DataFrame:
    """A row for each ALT that spells bases, with its own value."""
    is_number = field is not None and field.type in ("Float", "Integer")
    rows = []
    for chrom, pos, ref, alts, text in records.itertuples(index=False):
        alts, values = alts.upper().split(","), text.split(",")[field is not None and field.number == "R" :]
        by_alt = field is not None and field.number in ("A", "R", ".") and len(values) == len(alts)
        for alt, value in zip(alts, values if by_alt else [text] * len(alts), strict=True):
            is_spelt = BASES_ONLY.fullmatch(ref.upper()) and BASES_ONLY.fullmatch(alt) and ref.upper() != alt
            if is_spelt and (is_number or field is None or value != "."):
                rows.append((chrom, pos, ref.upper(), alt, LISTED if value == "." else value))
    alleles = pd.DataFrame(rows, columns=records.columns).astype(records.dtypes)
    return (
        alleles.assign(value=pd.to_numeric(alleles["value"], errors="coerce").astype(float)) if is_number else alleles
    )
