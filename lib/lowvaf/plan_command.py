"""`lowvaf plan`: the depth that an allele fraction needs, or the reverse."""

import re
from decimal import ROUND_UP, Context
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option, echo

from lowvaf.errors import ParameterError

if TYPE_CHECKING:
    from lowvaf.planning import Plan


def fraction(text: str | float) -> float:
    """`0.001`, `1e-3` or `0.1%`."""
    text = str(text).strip()
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise BadParameter(f"expected a fraction such as 0.001, 1e-3 or 0.1%, got {text!r}.") from None


def whole_number(text: str | int) -> int:
    """`100000`, `1e5`, `100,000` or `100000x`."""
    digits = str(text).lower().removesuffix("x")
    if not re.fullmatch(r"\d{1,3}(,\d{3}){1,4}|\d{1,15}|\d{1,3}(\.\d+)?e\+?0?\d", digits):
        raise BadParameter(f"expected a whole number such as 20000, 20,000 or 2e4, got {text!r}.")
    return round(float(digits.replace(",", "")))


def _fraction_option(text: str) -> Any:
    return Option(parser=fraction, metavar="FRACTION", help=text)


def _count_option(text: str) -> Any:
    return Option(parser=whole_number, metavar="N", help=text)


def plan(
    vaf: Annotated[float | None, _fraction_option("The allele fraction to find, as 0.001 or 0.1%.")] = None,
    depth: Annotated[int | None, _count_option("Fragments that cover the position in each sample.")] = None,
    error_rate: Annotated[float, _fraction_option("Share of fragments that show the allele by error.")] = 1e-4,
    samples: Annotated[int, _count_option("Samples in the run.")] = 24,
    known: Annotated[bool, Option("--known/--discovery", help="Whether the variant is listed beforehand.")] = False,
    input_ng: Annotated[float | None, Option(help="Nanograms of DNA put into each library.")] = None,
    dispersion: Annotated[float, Option(help="Sigma: how much a site's error rate varies between libraries.")] = 0.01,
    panel_size: Annotated[int, _count_option("Positions searched.")] = 2000,
    method: Annotated[str, Option(help="hierarchical, needlestack, backtrack or aggregate.")] = "hierarchical",
    umi: Annotated[str, Option(help="none, single or duplex. UMIs need --input-ng; depth stays in reads.")] = "none",
    conversion: Annotated[float, _fraction_option("With UMIs: share of the DNA that reaches the library.")] = 0.4,
) -> None:
    """Depth needed for an allele fraction (--vaf), or the reverse (--depth). With both: the chance to find it."""
    if vaf is None and depth is None:
        raise ParameterError("Give --vaf for the depth that it needs, or --depth for the fraction that it finds.")
    from pydantic import ValidationError

    from lowvaf.planning import Plan

    given: dict[str, object] = {"error_rate": error_rate, "samples": samples, "known": known, "input_ng": input_ng}
    given |= {"umi": umi, "conversion": conversion}
    try:
        design = Plan.model_validate(given | {"dispersion": dispersion, "panel_size": panel_size, "method": method})
    except ValidationError as error:
        wrong = (f"--{str(one['loc'][0]).replace('_', '-')} {one['input']}: {one['msg']}." for one in error.errors())
        raise ParameterError("\n".join(wrong)) from None
    echo(_answer(design, vaf, depth))
    purpose = "a known variant" if design.known else "discovery"
    dna = f"{input_ng:g} ng of DNA" if input_ng else "unlimited DNA (see --input-ng)"
    dna += f", {umi} UMIs, {_percent(conversion)} conversion" * (umi != "none")
    echo(f"Simulated for {purpose} by {design.method}: {samples:,} samples, error rate {error_rate:g}, {dna}.")


def _answer(design: "Plan", vaf: float | None, depth: int | None) -> str:
    from lowvaf.config.simulation import MAX_SIMULATED_DEPTH

    if vaf is not None and depth is not None:
        found = design.detection_curve(depth)(vaf)
        chance = "over 99%" if found > 0.99 else f"{found:.0%}"
        return f"Chance of finding {_percent(vaf)} at {depth:,}x: {chance}. {_expected(design, vaf, depth)}"
    if depth is not None:
        if (limit := design.detection_limit(depth)) is None:
            return f"No allele fraction is found 95% of the time at {depth:,}x."
        vaf = _two_digits(limit)
        return f"Detection limit at {depth:,}x: {_percent(vaf)}, found 95% of the time. {_expected(design, vaf, depth)}"
    assert vaf is not None
    if (needed := design.depth_needed(vaf)) is not None:
        needed = round(_two_digits(needed))
        return f"Depth needed to find {_percent(vaf)} 95% of the time: {needed:,}x. {_expected(design, vaf, needed)}"
    refusal = f"No depth up to {MAX_SIMULATED_DEPTH:,}x finds {_percent(vaf)} 95% of the time."
    if vaf < design.molecule_limit:
        return (
            f"{refusal} This much DNA often holds no such molecule under {_percent(design.molecule_limit)}: use more."
        )
    floor = design.detection_limit(MAX_SIMULATED_DEPTH)
    cure = "Lower the error rate, or use more DNA." if design.input_ng else "Lower the error rate."
    return f"{refusal} The limit there is {_percent(_two_digits(floor))}. {cure}" if floor else f"{refusal} {cure}"


def _expected(design: "Plan", vaf: float, depth: int) -> str:
    if design.umi != "none":
        by_support = design.molecules(depth)
        found, duplexes = by_support.sum(), f", {by_support[-1]:,.0f} as duplexes" * (design.umi == "duplex")
        return f"Expect {found:,.0f} of {design.genomes:,.0f} molecules{duplexes}; {vaf * found:,.1f} have the variant."
    return f"Expect {vaf * depth:,.1f} variant fragments beside {design.error_rate * depth:,.1f} errors."


def _two_digits(value: float) -> float:
    """Rounded up, so that the promise still holds."""
    return float(Context(prec=2, rounding=ROUND_UP).create_decimal(f"{value:.10g}"))


def _percent(value: float) -> str:
    return f"{Context(prec=3).create_decimal_from_float(100 * value).normalize():f}%"
