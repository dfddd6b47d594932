"""A VCF that was the run's input, written back with qval and error rate beside its own fields."""

import gzip
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pandas as pd

from lowvaf.bgzf import bgzf
from lowvaf.calling.calls import Calls
from lowvaf.counts import SITE_KEY, site_index
from lowvaf.inputs.contigs import ContigNames
from lowvaf.inputs.vcf_text import SampleFields, lines_of, record_blocks
from lowvaf.outputs import vcf
from lowvaf.outputs.context import OutputContext
from lowvaf.outputs.text import OMITTED, Field, render
from lowvaf.outputs.vcf_header import FORMAT, INFO, contig_line, declarations, provenance

ADDED = {"INFO": ("ERR", "SIG"), "FORMAT": ("QVAL", "ERR")}
STALE = re.compile("##(" + "|".join(f"{kind}=<ID=({'|'.join(keys)})," for kind, keys in ADDED.items()) + ")")
STALE_INFO = re.compile(f";({'|'.join(ADDED['INFO'])})(=[^;]*)?(?=;|$)".encode())


@dataclass(frozen=True)
class Scores:
    sites: pd.DataFrame
    """The key of each site, with its ERR and SIG."""
    by_sample: np.ndarray
    """Site, sample, then QVAL and ERR."""

    @classmethod
    def of(cls, calls: Calls) -> "Scores":
        fit = calls.fit.take(calls.reported)
        qval = np.where(np.isnan(fit.error_rate) | (fit.sites.depth_total == 0), np.nan, fit.qval)
        by_sample = np.stack([qval, fit.error_rate], axis=-1, dtype=np.float32)
        return cls(fit.sites.table[SITE_KEY].assign(**vcf.site_means(fit)), by_sample)


def write_back(path: Path, source: Path, alleles: pd.DataFrame, parts: list[Scores], context: OutputContext) -> None:
    """Every record of the source, in sorted order. An ALT or a sample that was not scored has a dot."""
    head = [line.decode(errors="replace") for line in takewhile(lambda line: line.startswith(b"#"), lines_of(source))]
    samples = context.samples.index.get_indexer(head[-1].split("\t")[9:])
    ranks: dict[bytes, int] = {}

    def place(line: bytes) -> tuple[int, int]:
        chrom, pos, _ = line.split(b"\t", 2)
        return ranks.setdefault(chrom, len(ranks)), int(pos)

    with TemporaryFile(dir=path.parent) as records:
        is_sorted, last = True, (0, 0)
        for lines in _scored(source, alleles, _joined(parts, len(context.samples)), samples, context):
            places = [last, *map(place, lines)]
            is_sorted, last = is_sorted and places == sorted(places), places[-1]
            records.write(bgzf(b"".join(lines)))
        records.seek(0)
        blocks: Iterable[bytes] = iter(partial(records.read, 1 << 22), b"")
        if not is_sorted:
            blocks = [bgzf(b"".join(sorted(gzip.GzipFile(fileobj=records, mode="rb"), key=place)))]
        vcf.write_vcf(path, _header(head, [name.decode() for name in ranks], context), blocks)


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


def _joined(parts: list[Scores], sample_count: int) -> Scores:
    """All the parts, with a last site of NaN for an index of -1 to find."""
    unscored = pd.DataFrame({"chrom": [""], "pos": 0, "ref": "", "alt": "", "ERR": np.nan, "SIG": np.nan})
    sites = pd.concat([*(part.sites for part in parts), unscored], ignore_index=True)
    by_sample = np.full((len(sites), sample_count, len(ADDED["FORMAT"])), np.nan, np.float32)
    if parts:
        np.concatenate([part.by_sample for part in parts], out=by_sample[:-1])
    return Scores(sites, by_sample)


def _scored(
    source: Path, alleles: pd.DataFrame, scores: Scores, samples: np.ndarray, context: OutputContext
) -> Iterator[list[bytes]]:
    """The lines of the source with their scores, block by block."""
    alleles = alleles.assign(site=site_index(scores.sites).get_indexer(site_index(alleles))).sort_values("record")
    contigs, first = ContigNames(context.contigs), 0
    for records in record_blocks(source, len(samples)):
        alts = np.array([record[4].count(b",") + 1 for record in records])
        own = alleles.iloc[slice(*np.searchsorted(alleles["record"], [first, first + len(records)]))]
        sites = np.full((len(records), alts.max()), -1)
        sites[own["record"] - first, own["alt_index"]] = own["site"]
        first += len(records)
        qval, rate = np.moveaxis(scores.by_sample[sites][:, :, samples].astype(np.float64), -1, 0)
        means = {key: scores.sites[key].to_numpy()[sites] for key in ADDED["INFO"]}
        infos = render([field for key, values in means.items() for field in _each_alt(f";{key}=", values, alts)])
        end = Field("\t", np.zeros(qval[:, 0].shape), [""])
        added = b"".join(render([*_each_alt(":", qval.round(2), alts), *_each_alt(":", rate, alts), end]))
        columns = SampleFields(records, len(samples)).replaced(ADDED["FORMAT"], added)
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
