"""Where an allele comes from: the germline, the tumour, or another specimen of the run."""

import numpy as np
import pandas as pd

from lowvaf.calling.context import CallingContext, is_shown
from lowvaf.calling.filters import GERMLINE_VAF
from lowvaf.calling.observations import fraction, indices_of, names_where, observation_table, with_fractions
from lowvaf.calling.power import observation_limits
from lowvaf.counts import SITE_KEY
from lowvaf.models.base import Fit
from lowvaf.models.sites import total

LEAK_RATIO = 100
ABSENT = -1


def has_pairs(samples: pd.DataFrame) -> bool:
    return bool((samples["normal"] != "").any())


def pair_columns(sheet: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The columns of each tumour and of its normal, either of which may be ABSENT.

    In a run with pairs, a sample with no role is a tumour without a normal, and one that names itself as its
    normal is a normal without a tumour.
    """
    own, normal = np.arange(len(sheet)), sheet.index.get_indexer(sheet["normal"])
    unpaired = has_pairs(sheet) & ~np.isin(own, normal) & ~sheet["control"].to_numpy()
    listed = (normal != ABSENT) | unpaired
    return np.where(normal == own, ABSENT, own)[listed], normal[listed]


def leak_sources(fit: Fit, context: CallingContext, candidates: pd.DataFrame) -> np.ndarray:
    """For each candidate, the other specimens that have its allele at a far higher fraction.

    A tumour rises and falls, so one visit of a patient is no source for another. It is one for that patient's blood.
    """
    sheet = context.sheet_of(fit)
    specimens, is_blood = sheet["specimen"].to_numpy(), sheet.index.isin(sheet["normal"]) | sheet["control"]
    patient = pd.factorize(sheet["patient"].mask((sheet["patient"] == "") | is_blood))[0]
    notes = np.full(len(candidates), "", dtype=object)
    faint = LEAK_RATIO * candidates["vaf"].to_numpy() <= 1
    site, column = indices_of(candidates[faint])
    sources = _called_fractions(fit, context, site) >= LEAK_RATIO * candidates["vaf"].to_numpy()[faint, None]
    sources &= (patient != patient[column, None]) | (patient < 0)
    notes[faint] = _other_specimens(sources, specimens, column, specimens)
    return notes


def pair_table(fit: Fit, context: CallingContext, power: np.ndarray, candidates: pd.DataFrame) -> pd.DataFrame:
    """The status of each allele that is called in a tumour or in its normal."""
    sheet = context.sheet_of(fit)
    tumors, normals = pair_columns(sheet)
    # An extra column stands for the ABSENT sample: never called, and without power.
    called, power = (np.pad(mask, ((0, 0), (0, 1))) for mask in (fit.qval >= context.min_qval, power))
    site, pair = np.nonzero(called[:, tumors] | called[:, normals])
    tumor, normal = tumors[pair], normals[pair]
    table = fit.sites.table[SITE_KEY].iloc[site].reset_index(drop=True)
    table = table.assign(site=site, **_member(fit, site, tumor, "tumor"), **_member(fit, site, normal, "normal"))

    in_tumor, in_normal = called[site, tumor], called[site, normal]
    shared = in_tumor & (in_normal | (normal != ABSENT) & is_shown(fit, context, site, normal) & ~_is_trace(table))
    somatic = in_tumor & ~shared & power[site, normal]
    # A read or two in a shallow normal do not make a faint allele of the tumour an inherited one.
    both_faint = ~in_normal & (table[["tumor_vaf_high", "normal_vaf"]].to_numpy() < GERMLINE_VAF).all(axis=1)
    # A hotspot that is somatic in another tumour is no sign of contamination.
    is_somatic = np.zeros_like(called)
    is_somatic[site[somatic], tumor[somatic]] = True
    germline = (_called_fractions(fit, context, site[somatic]) >= GERMLINE_VAF) & ~is_somatic[site[somatic], :-1]
    source = np.full(len(site), "", dtype=object)
    source[somatic] = _other_specimens(germline, sheet["specimen"].to_numpy(), tumor[somatic], fit.sites.samples)
    statuses = {
        "SHARED_LOW_VAF": shared & ((table["normal_vaf_high"].to_numpy() < GERMLINE_VAF) | both_faint),
        "GERMLINE_CONFIRMED": shared,
        "POSSIBLE_CONTAMINATION": source != "",
        "SOMATIC": somatic,
        "UNKNOWN": in_tumor,
        "GERMLINE_UNCONFIRMED": power[site, tumor],
    }
    normal_lod = np.full(len(site), np.nan)
    unseen = ~in_normal & ~shared & (normal != ABSENT)
    normal_lod[unseen] = observation_limits(fit, context, site[unseen], normal[unseen], known=True)
    table = table.assign(
        status=np.select(list(statuses.values()), list(statuses), "GERMLINE_UNCONFIRMABLE"),
        normal_lod=normal_lod,
        contamination_source=source,
        column=np.where(in_tumor, tumor, normal),
    )
    return table.merge(candidates[["site", "column", "filter", "linked"]], on=["site", "column"], how="left")


def status_by_observation(pairs: pd.DataFrame) -> pd.DataFrame:
    """The pairs' findings by site and column. A normal of several tumours has each of their statuses."""
    members = [
        pairs[["site", f"{role}_column", "status", *more]].rename(columns={f"{role}_column": "column"})
        for role, more in (("tumor", ["normal_lod", "contamination_source"]), ("normal", []))
    ]
    rows = pd.concat(members, ignore_index=True).query(f"column != {ABSENT}")
    observation = rows.groupby(["site", "column"], sort=False).ngroup().to_numpy()
    status, names = pd.factorize(rows["status"], sort=True)
    rows = rows.drop_duplicates(["site", "column"])
    chosen = np.zeros((len(rows), len(names)), bool)
    chosen[observation, status] = True
    return rows.assign(status=names_where(chosen, names.to_numpy(), ","))


def _is_trace(pairs: pd.DataFrame) -> np.ndarray:
    """Whether the normal has clearly less than the tumour, and perhaps no more than leaks between libraries.

    One test of a known variant in a hundred succeeds by chance, and that must not undo a clear somatic call.
    """
    lower = pairs["normal_vaf_high"] < pairs["tumor_vaf_low"]
    return (lower & (LEAK_RATIO * pairs["normal_vaf_low"] < pairs["tumor_vaf"])).to_numpy()


def _member(fit: Fit, site: np.ndarray, column: np.ndarray, role: str) -> dict[str, pd.Series | np.ndarray]:
    rows = with_fractions(observation_table(fit, site, column))
    present = column != ABSENT
    fields = {f"{role}_{name}": rows[name].where(present) for name in ("vaf", "vaf_low", "vaf_high", "qval")}
    fields |= {f"{role}_{name}": rows[name].where(present, 0) for name in ("depth", "alt_count")}
    return {role: rows["sample"].where(present, ""), f"{role}_column": column, **fields}


def _called_fractions(fit: Fit, context: CallingContext, site: np.ndarray) -> np.ndarray:
    """Every sample's allele fraction at some sites; 0 where it is not called."""
    distinct, row = np.unique(site, return_inverse=True)
    vaf = fraction(total(fit.sites.alt[distinct]), total(fit.sites.depth[distinct]))
    return np.where(fit.qval[distinct] >= context.min_qval, vaf, 0)[row]


def _other_specimens(chosen: np.ndarray, specimens: np.ndarray, column: np.ndarray, names: np.ndarray) -> np.ndarray:
    """The names of each row's chosen samples, in alphabetical order, but for those of the column's own specimen."""
    specimen, order = pd.factorize(specimens)[0], np.argsort(names)
    return names_where((chosen & (specimen != specimen[column, None]))[:, order], names[order])
