"""The coding genes of a GFF3 or GTF file, each reduced to its main transcript."""

import csv
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from lowvaf.errors import DataError
from lowvaf.inputs import files
from lowvaf.inputs.contigs import ContigNames, plain_name, some
from lowvaf.inputs.intervals import united

FIELDS = ["chrom", "source", "type", "start", "end", "score", "strand", "phase", "attributes"]
PIECES = ["CDS", "exon", "five_prime_UTR", "three_prime_UTR", "UTR", "stop_codon"]
"""A transcript's exons are all that these cover."""
PREFERRED_TAGS = ["MANE[_ ]Select", "Ensembl_canonical", "RefSeq[_ ]Select", "appris_principal"]
"""From the most preferred. Among equals, the longest coding sequence wins."""
LINES_AT_ONCE = 200_000


def read_genes(path: Path, contigs: Mapping[str, int | None]) -> pd.DataFrame:
    """A row for each coding gene on `contigs`, which gives their lengths where known.

    Columns: chrom (as in `contigs`), gene, transcript, strand, start, end, cds_start, cds_end, the first codon's phase,
    mitochondrial, and exons, a tuple of (start, end). Positions count from 0 and leave the end out.
    """
    files.first_bytes(path, "annotation")
    return _read_genes(path, files.fingerprint(path), tuple(contigs.items()))


@lru_cache(maxsize=1)
def _read_genes(path: Path, fingerprint: str, contigs: tuple[tuple[str, int | None], ...]) -> pd.DataFrame:
    """Cached, as each list of hotspots and the results all need it."""
    pieces, parents, chromosomes = (pd.concat(parts) for parts in zip(*map(_features, _chunks(path)), strict=True))
    if pieces["id"].str.contains(",", regex=False).any():
        pieces = pieces.assign(id=pieces["id"].str.split(",")).explode("id")
    coding = pieces[pieces["type"] == "CDS"].sort_values("start")
    if coding.empty:
        raise DataError(f"The annotation {path} has no CDS lines that name their transcript. Give a GFF3 or GTF file.")
    lengths = dict(contigs)
    names = ContigNames(lengths)
    called = dict(chromosomes[["chrom", "name"]].dropna().to_numpy())
    matched = {
        name: found
        for name in coding["chrom"].unique()
        if (found := names.find(name) or names.find(called.get(name, name)))
    }
    for name, length, _ in chromosomes.to_numpy():
        if name in matched and lengths[matched[name]] not in (None, length):
            raise DataError(
                f"{name} has {length:,} bases in the annotation {path}, but {matched[name]} has "
                f"{lengths[matched[name]]:,} in the reference: likely a wrong genome build."
            )
    if not matched:
        raise DataError(
            f"The annotation {path} has genes on {some(coding['chrom'].unique())}, but the run's contigs are {names}."
        )
    main = _main_transcripts(coding[coding["chrom"].isin(list(matched))], parents.drop_duplicates("id").set_index("id"))
    exons = _exons(pieces, main)
    genes = main.drop(columns="id").assign(
        chrom=main["chrom"].map(matched),
        mitochondrial=main["chrom"].map(plain_name) == "MT",
        start=[spans[0][0] for spans in exons],
        end=[spans[-1][1] for spans in exons],
        exons=exons,
    )
    return genes[~(genes["end"] > genes["chrom"].map(lengths).astype(float))].reset_index(drop=True)


def _chunks(path: Path) -> Iterator[pd.DataFrame]:
    packed = files.first_bytes(path, "annotation").startswith(files.GZIP_MAGIC)
    try:
        with pd.read_csv(
            path,
            sep="\t",
            names=FIELDS,
            usecols=FIELDS,
            dtype=str,
            na_filter=False,
            quoting=csv.QUOTE_NONE,
            compression="gzip" if packed else None,
            encoding_errors="replace",
            chunksize=LINES_AT_ONCE,
        ) as reader:
            for lines in reader:
                parents = [kind for kind in lines["type"].unique() if kind.endswith(("gene", "mRNA", "transcript"))]
                wanted = lines["type"].isin([*parents, *PIECES, "region", "chromosome"])
                lines = lines[wanted & ~lines["chrom"].str.startswith("#")].astype({"start": int, "end": int})
                yield lines.assign(start=lines["start"] - 1)
    except files.GZIP_ERRORS as error:
        raise files.damaged(path, error) from None
    except ValueError as error:
        raise DataError(
            f"The annotation {path} is not GFF3 or GTF, with nine columns between tabs ({error})."
        ) from None


def _features(lines: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The pieces, with their transcript's `id`; the transcripts and genes; and whole chromosomes."""
    is_piece, regions = lines["type"].isin(PIECES), lines[lines["type"] == "region"]
    whole = pd.concat([lines[lines["type"] == "chromosome"], regions[_attribute(regions, "genome") == "chromosome"]])
    whole = whole[["chrom", "end"]].assign(name=_attribute(whole, "chromosome"))
    if lines["attributes"].head(100).str.contains('gene_id "', regex=False).any():
        # GTF says everything on each line, so the first line of a transcript describes it.
        lines = lines.assign(id=_attribute(lines, "transcript_id"))
        pieces, parents = lines[is_piece], lines.drop_duplicates("id")
    else:
        pieces, parents = lines[is_piece], lines[~is_piece]
        pieces, parents = pieces.assign(id=_attribute(pieces, "Parent")), parents.assign(id=_attribute(parents, "ID"))
    preference = pd.Series(len(PREFERRED_TAGS), parents.index)
    for rank, tag in reversed(list(enumerate(PREFERRED_TAGS))):
        preference[parents["attributes"].str.contains(tag)] = rank
    described = parents[["id"]].assign(
        parent=_attribute(parents, "Parent"),
        gene=_attribute(parents, "gene_name", "gene", "Name", "gene_id"),
        transcript=_attribute(parents, "transcript_id"),
        preference=preference,
    )
    pieces = pieces[["chrom", "id", "type", "start", "end", "strand", "phase"]]
    return pieces.dropna(subset="id"), described.dropna(subset="id"), whole


def _attribute(lines: pd.DataFrame, *keys: str) -> pd.Series:
    """The value of the first key that a line has, written key=value or key "value"."""
    # The key leads the pattern, which lets the search skip ahead to it.
    found = lines["attributes"].str.extract(rf'{keys[0]}(?<![^; ]{keys[0]})(?:=| ")([^;"]+)', expand=False)
    return found.fillna(_attribute(lines[found.isna()], *keys[1:])) if keys[1:] else found


def _main_transcripts(coding: pd.DataFrame, parents: pd.DataFrame) -> pd.DataFrame:
    """From CDS lines in the order of their starts."""
    by_transcript = coding.assign(length=coding["end"] - coding["start"]).groupby(["chrom", "id"], as_index=False)
    found = by_transcript.agg(
        strand=("strand", "first"),
        cds_start=("start", "min"),
        cds_end=("end", "max"),
        length=("length", "sum"),
        phase=("phase", "first"),
        last_phase=("phase", "last"),
    ).join(parents, on="id")
    phase = found["phase"].where(found["strand"] != "-", found["last_phase"])
    gene = (
        found["parent"]
        .map(parents["gene"])
        .astype("str")
        .fillna(found["gene"])
        .fillna(found["parent"])
        .fillna(found["id"])
    )
    found = found.assign(
        phase=phase.map({"1": 1, "2": 2}).fillna(0).astype(int),
        gene=gene.str.removeprefix("gene:").map(unquote),
        transcript=found["transcript"].fillna(found["id"].str.replace(r"^(transcript:|rna-)", "", regex=True)),
    )
    main = found.sort_values(["preference", "length", "id"], ascending=[True, False, True]).drop_duplicates(
        ["chrom", "gene"]
    )
    return main[["chrom", "id", "gene", "transcript", "strand", "cds_start", "cds_end", "phase"]]


def _exons(pieces: pd.DataFrame, transcripts: pd.DataFrame) -> list[tuple[tuple[int, int], ...]]:
    pieces = pieces[pieces["id"].isin(transcripts["id"])]
    spans, rows = pieces[["start", "end"]].to_numpy(), pieces.groupby(["chrom", "id"]).indices
    keys = zip(transcripts["chrom"], transcripts["id"], strict=True)
    return [tuple(map(tuple, united(spans[rows[key]]).tolist())) for key in keys]


def gene_spans(genes: pd.DataFrame | None) -> pd.DataFrame:
    """Each gene's chrom, start and end, both counted from 1."""
    if genes is None:
        return pd.DataFrame(columns=["gene", "chrom", "start", "end"])
    return genes[["gene", "chrom", "start", "end"]].assign(start=genes["start"] + 1)
