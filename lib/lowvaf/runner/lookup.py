"""`lowvaf limits`: what could have been seen at a place, from a finished run's folder. It needs none of the reads."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import lowvaf
from lowvaf.calling.context import CallingContext
from lowvaf.calling.observations import observation_table
from lowvaf.calling.power import observation_limits
from lowvaf.config.calling import CallingOptions
from lowvaf.config.model import ModelOptions
from lowvaf.counts import CALL_KEY
from lowvaf.errors import DataError
from lowvaf.inputs.contigs import ContigNames, some
from lowvaf.inputs.genes import gene_spans, read_genes
from lowvaf.limits import MAX_READ_INDEL_LENGTH
from lowvaf.models import make_model
from lowvaf.models.batches import Batch, RunModel, batch_columns
from lowvaf.outputs.tables import read_table
from lowvaf.runner.folder import RunFolder
from lowvaf.runner.saved import SavedModel
from lowvaf.stages.counting import STORE, Counted
from lowvaf.stages.fitting import Fitted, roles_of
from lowvaf.stores import FORMAT_VERSION, check_store

PLACE = re.compile(r"(?:(.+):)?(\d[\d,]*)(?:[-–](\d[\d,]*))?")


def limits_at(folder: Path, place: str, samples: list[str]) -> Iterator[pd.DataFrame]:
    """A row for each allele and sample, a chunk at a time. `known_lod` is the limit, were it a known variant."""
    record = RunFolder(folder).record()
    if "calls" not in record.get("keys", ()):
        raise DataError(f"{folder} holds no finished run. Give the folder that has its run.json and calls.tsv.")
    fitted = _published(folder, record)
    store, names = fitted.counted.store, fitted.context.samples.index
    if strangers := [name for name in samples if name not in names]:
        raise DataError(f"The run has no sample {some(strangers)}. Its samples are {some(names)}.")
    columns = names.get_indexer(samples or names)
    contigs = {contig for chunk in fitted.chunks for contig in set(store.column("chrom", *chunk))}
    stretches = _stretches(place, folder, record, sorted(contigs))
    is_counted = False
    for start, stop in fitted.chunks:
        inside = np.flatnonzero(
            _within(stretches, store.column("chrom", start, stop), store.column("pos", start, stop))
        )
        if len(inside):
            # An indel may be filed under a later position of its repeat.
            fit = fitted.fit_stretch(start + inside[0], min(start + inside[-1] + 1 + MAX_READ_INDEL_LENGTH, stop))
            sites = np.flatnonzero(_within(stretches, *(fit.sites.table[name].to_numpy() for name in ("chrom", "pos"))))
            site, column, is_counted = sites.repeat(len(columns)), np.tile(columns, len(sites)), True
            table = observation_table(fit, site, column)[[*CALL_KEY, "depth", "alt_count"]]
            lod, known_lod = (observation_limits(fit, fitted.context, site, column, known) for known in (False, True))
            yield table.assign(lod=lod, known_lod=known_lod, **{"simulated": True} if record["simulated"] else {})
    if not is_counted:
        raise DataError(f"{place} is not among the positions that were counted, so nothing there could have been seen.")


def _published(folder: Path, record: dict) -> Fitted:
    """The run's model as it was learnt, with its counts."""
    given, model = record["parameters"], folder / "model.zarr"
    check_store(folder / STORE, "counts")
    attributes = check_store(model, "model")
    if record["versions"]["lowvaf"] != lowvaf.__version__ or attributes["format_version"] != FORMAT_VERSION:
        raise DataError(
            f"lowvaf {record['versions']['lowvaf']} made the run in {folder}, and this one's limits would not be those "
            "of its calls. Repeat the run."
        )
    sheet = pd.DataFrame.from_dict(record["samples"], "index").astype({"input_ng": float})
    saved = SavedModel(model) if given["model"]["saved"] else None
    method, roles = make_model(ModelOptions.model_validate(attributes["options"])), roles_of(sheet, saved)
    batches = {
        name: Batch(columns, xr.open_zarr(model, group=f"batch{number}", chunks=None).load())
        for number, (name, columns) in enumerate(batch_columns(roles).items())
    }
    failed = tuple(sheet.index[sheet["status"] == "failed"])
    context = CallingContext(method, sheet, CallingOptions(min_qval=given["calling"]["min_qval"]), failed=failed)
    return Fitted(folder, folder, Counted.open(folder), context, RunModel(method, roles, batches), saved)


def _stretches(place: str, folder: Path, record: dict, contigs: list[str]) -> pd.DataFrame:
    """The chrom, start and end of a position, a range, a known variant or a gene."""
    if found := PLACE.fullmatch(place.strip()):
        start, end = (int(digits.replace(",", "")) for digits in (found[2], found[3] or found[2]))
        chrom = [ContigNames(contigs).find(found[1])] if found[1] else contigs
        return pd.DataFrame({"chrom": chrom, "start": start, "end": end})
    if "known.tsv" in record["files"]:
        known = read_table(folder / "known.tsv")
        names = "; " + known["name"].str.lower() + "; "  # A variant that was listed twice has both its names.
        if len(named := known[names.str.contains(f"; {place.lower()}; ", regex=False)]):
            return named[["chrom", "pos"]].drop_duplicates().eval("start = pos\nend = pos")
    if (annotation := record["parameters"]["annotation"]) is None:
        raise DataError(
            f"{place!r} is no position, such as 17:7577120, and the run has no annotation to find a gene in."
        )
    genes = gene_spans(read_genes(Path(annotation), dict.fromkeys(contigs)))
    if not len(named := genes[genes["gene"].str.lower() == place.lower()]):
        raise DataError(f"{place!r} is no position, such as 17:7577120, and no gene of {annotation}.")
    return named


def _within(stretches: pd.DataFrame, chrom: np.ndarray, pos: np.ndarray) -> np.ndarray:
    inside = np.zeros(len(pos), bool)
    for contig, start, end in stretches[["chrom", "start", "end"]].itertuples(index=False):
        inside |= (chrom == contig) & (pos >= start) & (pos <= end)
    return inside
