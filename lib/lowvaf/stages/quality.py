"""How well each sample was sequenced."""

import numpy as np
import pandas as pd
from scipy import special

from lowvaf.calling.power import GENOMES_PER_NG, detection_limits
from lowvaf.counts import BASES, SITE_KEY, SUBSTITUTIONS, base_codes, is_snv
from lowvaf.inputs.gather import Inputs
from lowvaf.inputs.sheet import status_notes
from lowvaf.models.sites import Sites, sites_from_counts
from lowvaf.molecules.sizes import molecule_table
from lowvaf.molecules.sources import findings
from lowvaf.stages.counting import Counted
from lowvaf.stages.fitting import Fitted

LIMIT_OBSERVATIONS, FEWEST_LIMIT_SITES = 4_000, 180
"""A sample's limits are medians over a random choice of sites: enough for some 15 of each substitution."""
DAMAGE = {"G>T": "oxidation", "C>A": "oxidation", "C>T": "deamination", "G>A": "deamination"}
DAMAGE_FOLD, DAMAGE_P, WORST_SITES = 2.5, 1e-6, 3
STEADYING_ERRORS = 5
"""Added to both sides of a ratio, so that a few errors more or less do not make it extreme."""


def coverage(counted: Counted, sheet: pd.DataFrame) -> pd.DataFrame:
    """Each sample's depth and, if it came as reads, what became of them. It fails if nothing of it is callable."""
    totals, size = counted.totals(), counted.store.size
    table = pd.DataFrame(
        {
            "status": np.where(totals["callable"] > 0, "pass", "failed"),
            "mean_depth": totals["depth"] / size,
            "median_depth": totals["median_depth"],
            "callable_share": totals["callable"] / size,
        },
        pd.Index(counted.store.samples, dtype=str, name="sample"),
    )
    for fate in totals["fate"].to_numpy() if "reads" in totals else ():
        name = {"counted": "reads", "overlong_indels": fate}.get(fate, f"dropped_{fate}")
        table[name] = totals["reads"].sel(fate=fate).to_numpy()
    if "sizes" not in totals:
        return table
    conversion = table["median_depth"] / (GENOMES_PER_NG * sheet["input_ng"].astype(float))
    return table.join(molecule_table(totals)).assign(conversion=conversion)


def error_spectrum(fitted: Fitted) -> pd.DataFrame:
    """Each sample's errors by substitution, over the whole target, without the reads of its variants."""
    shown, variants = fitted.counted.totals()["shown"], fitted.variants()
    errors, snvs = shown.to_numpy().copy(), variants[is_snv(variants)]
    changes = (base_codes(snvs[name].to_numpy("U1")) for name in ("ref", "alt"))
    np.subtract.at(errors, (snvs["column"], *changes), snvs["alt_count"])
    errors = np.maximum(errors, 0)
    ref, alt = np.nonzero(~np.eye(len(BASES), dtype=bool))
    rows = pd.MultiIndex.from_product([shown["sample"].to_numpy(), SUBSTITUTIONS], names=["sample", "substitution"])
    table = pd.DataFrame(
        {"errors": errors[:, ref, alt].ravel(), "depth": shown.to_numpy().sum(axis=2)[:, ref].ravel()}, rows
    )
    return table.assign(error_rate=table["errors"] / table["depth"]).reset_index()


def surveyed_errors(fitted: Fitted) -> Sites:
    """Every site of the survey, emptied in the samples that carry its allele, so that only errors are left."""
    sites = sites_from_counts(fitted.counted.survey())
    carried = fitted.variants().merge(sites.table[SITE_KEY].reset_index(names="site"))
    sites.alt[carried["site"], carried["column"]] = sites.depth[carried["site"], carried["column"]] = 0
    return sites


def errors_by_site(errors: Sites) -> pd.DataFrame:
    return errors.table.assign(errors=errors.alt_total.sum(axis=1), depth=errors.depth_total.sum(axis=1))


def with_damage(spectrum: pd.DataFrame, errors: Sites) -> pd.DataFrame:
    """Add `fold`, the rate over the run's median, and name the `damage` where one is high beside the library's others.

    Damage strikes all along the target, whereas an early PCR error puts all its reads on one site. So the test leaves
    out each library's worst few sites.
    """
    typical = spectrum.groupby("substitution")["error_rate"].transform("median") * spectrum["depth"]
    damage = spectrum["substitution"].map(DAMAGE)
    others = pd.DataFrame({"seen": spectrum["errors"], "typical": typical}).where(damage.isna(), 0)
    others = others.groupby(spectrum["sample"]).transform("sum") + STEADYING_ERRORS
    expected = typical * (others["seen"] / others["typical"]).clip(lower=1) + STEADYING_ERRORS
    changes, counts = (errors.table["ref"] + ">" + errors.table["alt"]).to_numpy(), errors.alt_total
    worst = pd.DataFrame(
        {change: np.sort(counts[changes == change], axis=0)[-WORST_SITES:].sum(axis=0) for change in DAMAGE},
        errors.samples,
    )
    rows = pd.MultiIndex.from_frame(spectrum[["sample", "substitution"]])
    spread = spectrum["errors"] - worst.stack().reindex(rows).to_numpy()
    is_high = (spread >= DAMAGE_FOLD * expected) & (special.gammainc(spread.clip(lower=0), expected) < DAMAGE_P)
    fold = (spectrum["errors"] + STEADYING_ERRORS) / (typical + STEADYING_ERRORS)
    return spectrum.assign(fold=fold.where(spectrum["depth"] > 0), damage=damage.where(is_high).fillna(""))


def has_converged(fitted: Fitted) -> bool:
    """Whether the learning of every batch converged. A method that does not iterate has nothing to report."""
    return all(learned.attrs.get("converged", True) for learned in fitted.learned().values())


def run_notes(fitted: Fitted, inputs: Inputs) -> list[str]:
    method, said = fitted.context.model.options.method, []
    if has_converged(fitted):
        said += [f"The error model ({method}) converged."]
    else:
        said += [f"The error model ({method}) did not converge, so its qvals and detection limits are less sure."]
    if fitted.saved is None and not fitted.context.samples["control"].any():
        said += ["No control was marked, so a recurrent artefact that looks like a variant would pass as one."]
    said += status_notes(inputs.samples)
    if inputs.molecules is not None:
        said += [findings(inputs.molecules["source"].to_numpy())]
    if not inputs.alignments:
        said += ["The input holds counts and no reads, so realignment and the filters on the reads were skipped."]
    if fitted.counted.store.attrs.get("edited"):
        said += ["The counts were edited before the model was fitted."]
    return said


def sample_quality(fitted: Fitted) -> pd.DataFrame:
    """Coverage, with `error_rate`, the share of bases that are wrong, and the detection limits."""
    table, spectrum = coverage(fitted.counted, fitted.context.samples), error_spectrum(fitted).groupby("sample")
    table["error_rate"] = spectrum["errors"].sum() / (spectrum["depth"].sum() / (len(BASES) - 1))
    return table.join(typical_limits(fitted))


def typical_limits(fitted: Fitted) -> pd.DataFrame:
    """Each sample's `lod`, the median over sites, and the same for each substitution, such as `lod_C>T`.

    A site where nothing could be called counts as the worst. So a sample that is mostly such sites has no limit.
    """
    profile = fitted.profile()
    sites, samples = profile.sites.table, profile.sites.samples
    rows = np.flatnonzero(is_snv(sites)) if profile.sites.complete else sites.index
    # An even step could keep to one of a position's three substitutions.
    rows = np.random.default_rng(0).permutation(rows)[: max(LIMIT_OBSERVATIONS // len(samples), FEWEST_LIMIT_SITES)]
    chosen = profile.take(np.sort(rows))
    limits = pd.DataFrame(detection_limits(chosen, fitted.context), columns=samples).fillna(np.inf)
    changes = chosen.sites.table["ref"] + ">" + chosen.sites.table["alt"]
    medians = {"lod": limits} | {f"lod_{change}": limits[changes == change] for change in SUBSTITUTIONS}
    return pd.DataFrame({name: of_sites.median() for name, of_sites in medians.items()}).replace(np.inf, np.nan)
