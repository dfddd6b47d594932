"""A VCF that was the run's input, written back with qval and error rate beside its own fields."""

import gzip
import os
import re
import shutil
from array import array
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import pandas as pd

from lowvaf.bgzf import bgzf
from lowvaf.counts import site_index
from lowvaf.inputs.contigs import ContigNames
from lowvaf.inputs.files import drafting
from lowvaf.inputs.observations import POS_BITS
from lowvaf.inputs.vcf_text import BLOCK_BYTES, SampleFields, lines_of, record_blocks
from lowvaf.limits import MAX_POSITION
from lowvaf.models.base import Fit
from lowvaf.outputs import vcf
from lowvaf.outputs.context import OutputContext
from lowvaf.outputs.text import OMITTED, Field, render
from lowvaf.outputs.vcf_header import FORMAT, INFO, contig_line, declarations, provenance

ADDED = {"INFO": ("ERR", "SIG"), "FORMAT": ("QVAL", "ERR")}
STALE = re.compile("##(" + "|".join(f"{kind}=<ID=({'|'.join(keys)})," for kind, keys in ADDED.items()) + ")")
STALE_INFO = re.compile(f";({'|'.join(ADDED['INFO'])})(=[^;]*)?(?=;|$)".encode())


class Scores:
    """The scores of each allele of the counts, on disk in a file for each chunk.

    They are by allele, key and sample. A last column has the INFO values, in place of a sample's FORMAT values.
    """

    def __init__(self, files: list[Path]) -> None:
        self._files, self._starts = files, np.cumsum([0, *(len(np.load(file, "r")) for file in files)])

    @staticmethod
    def save(file: Path, fit: Fit, alleles: pd.DataFrame) -> None:
        """The fit may have more sites than the `alleles`: those of a saved model."""
        qval = np.where(np.isnan(fit.error_rate) | (fit.sites.depth_total == 0), np.nan, fit.qval)
        columns = [(qval, fit.site_mean(fit.error_rate)), (fit.error_rate, fit.site_mean(fit.dispersion))]
        scores = np.stack([np.column_stack(key) for key in columns], axis=1, dtype=np.float32)
        with drafting(file) as draft, draft.open("wb") as stream:
            np.save(stream, scores[site_index(fit.sites.table).get_indexer(site_index(alleles))])

    def at(self, alleles: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """Along the axes of `alleles`, then by key and sample. The allele -1 has NaN."""
        values = np.full((*alleles.shape, len(ADDED["FORMAT"]), len(samples)), np.nan)
        chunks = self._starts.searchsorted(alleles, "right") - 1
        for chunk in np.unique(chunks[alleles >= 0]):
            rows = alleles[chunks == chunk] - self._starts[chunk]
            values[chunks == chunk] = np.load(self._files[chunk], "r")[rows][..., samples]
        return values


def write_back(path: Path, source: Path, scores: Scores, context: OutputContext) -> None:
    """Every record of the source, in sorted order. An ALT or a sample that was not scored has a dot."""
    head = [line.decode(errors="replace") for line in takewhile(lambda line: line.startswith(b"#"), lines_of(source))]
    samples = context.samples.index.get_indexer(head[-1].split("\t")[9:])
    ranks: dict[bytes, int] = {}
    places, lengths = array("q"), array("q")
    with TemporaryFile(dir=path.parent) as records:
        for lines in _scored(source, scores, samples, context):
            for line in lines:
                chrom, pos, _ = line.split(b"\t", 2)
                places.append(ranks.setdefault(chrom, len(ranks)) << POS_BITS | min(int(pos), MAX_POSITION))
                lengths.append(len(line))
            records.write(bgzf(b"".join(lines)))
        records.seek(0)
        blocks: Iterable[bytes] = iter(partial(records.read, BLOCK_BYTES), b"")
        if (np.diff(places) < 0).any():
            blocks = _in_order(records, np.argsort(places, stable=True), np.cumsum([0, *lengths]), path.parent)
        vcf.write_vcf(path, _header(head, [name.decode() for name in ranks], context), blocks)


def _in_order(records: IO[bytes], order: np.ndarray, starts: np.ndarray, scratch: Path) -> Iterator[bytes]:
    """Compressed lines in another order, as blocks. `starts` has each line's offset, and then their length."""
    with TemporaryFile(dir=scratch) as plain:
        shutil.copyfileobj(gzip.GzipFile(fileobj=records, mode="rb"), plain)
        plain.flush()
        for rows in np.array_split(order, min(starts[-1] // BLOCK_BYTES + 1, len(order))):
            yield bgzf(b"".join(os.pread(plain.fileno(), starts[row + 1] - starts[row], starts[row]) for row in rows))


def _header(head: list[str], used: list[str], context: OutputContext) -> list[str]:
    contigs, declared = ContigNames(context.contigs), set()

    def renamed(match: re.Match) -> str:
        declared.add(name := contigs.find(match[1]) or match[1])
        return f"##contig=<ID={name}"

    kept = [re.sub(r"^##contig=<ID=([^,>]+)", renamed, line) for line in head[:-1] if not STALE.match(line)]
    has_reference = any(line.startswith("##reference=") for line in kept)
    return [
        *kept,
        *(contig_line(name, context.contigs.get(name)) for name in used if name not in declared),
        *declarations("INFO", {key: INFO[key] for key in ADDED["INFO"]}),
        *declarations("FORMAT", {key: FORMAT[key] for key in ADDED["FORMAT"]}),
        *(line for line in provenance(context) if not (has_reference and line.startswith("##reference="))),
        head[-1],
    ]


def _scored(source: Path, scores: Scores, samples: np.ndarray, context: OutputContext) -> Iterator[list[bytes]]:
    """The lines of the source with their scores, block by block."""
    alleles, contigs, first = context.vcf_alleles, ContigNames(context.contigs), 0
    assert alleles is not None
    for records in record_blocks(source, len(samples)):
        alts = np.array([record[4].count(b",") + 1 for record in records])
        own = alleles.iloc[
            slice(*np.searchsorted(alleles["record"], np.array([first, first + len(records)], np.int32)))
        ]
        sites = np.full((len(records), alts.max()), -1)
        sites[own["record"] - first, own["alt_index"]] = own["allele"]
        first += len(records)
        values = scores.at(sites, np.append(samples, -1))
        qval, rate = np.moveaxis(values[..., :-1], 2, 0)
        means = zip(ADDED["INFO"], np.moveaxis(values[..., -1], 2, 0), strict=True)
        infos = render([field for key, mean in means for field in _each_alt(f";{key}=", mean, alts)])
        end = Field("\t", np.zeros(qval[:, 0].shape), [""])
        added = b"".join(render([*_each_alt(":", qval.round(2), alts), *_each_alt(":", rate, alts), end]))
        columns = SampleFields(source, records, len(samples)).replaced(ADDED["FORMAT"], added)
        names = {name: (contigs.find(name.decode()) or name.decode()).encode() for name in {row[0] for row in records}}
        yield [
            b"\t".join([names[record[0]], *record[1:7], _with_info(record[7], info), keys, fields]) + b"\n"
            for record, info, (keys, fields) in zip(records, infos, columns, strict=True)
        ]


def _with_info(info: bytes, added: bytes) -> bytes:
    return (STALE_INFO.sub(b"", b";" + info).removeprefix(b";.") + added).removeprefix(b";")


def _each_alt(prefix: str, values: np.ndarray, alts: np.ndarray) -> list[Field]:
    """A field with one value for each ALT, from values by record, ALT and perhaps sample."""
    return [
        Field("," if index else prefix, np.where(index < alts, values[:, index].T, OMITTED).T)
        for index in range(values.shape[1])
    ]
