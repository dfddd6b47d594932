"""The `calling` section: from scores to calls."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from lowvaf.config.section import Fraction, InputPath, Section

CANDIDATE_QVAL = 3.0
"""Near misses are reported down to here."""


class Filters(Section):
    """Which checks fail a call. One that is switched off is still recorded, under `flags`."""

    strand_bias: bool = True
    """The allele is much, and significantly, commoner on one strand, and the other does not bear it out."""
    nearby_variant: bool = True
    """Misaligned reads of a much stronger indel within 5 bases would show the allele."""
    read_end: bool = True
    """The allele lies near the reads' ends, and the reference does not."""
    near_clip: bool = True
    """The allele lies near soft clips, and the reference does not."""
    fold_back: bool = True
    """The allele lies beside clipped bases of the other strand."""
    base_quality: bool = True
    """The allele's base quality is far under the reference's."""
    mapping_quality: bool = True
    """The allele's mapping quality is far under the reference's."""
    many_mismatches: bool = True
    """The allele comes with other rare mismatches, as on a homolog's reads or on poor ones."""
    one_molecule: bool = True
    """The allele's fragments have the same two ends, in a sheared library."""
    orientation_bias: bool = True
    """The allele looks like oxidation or deamination of one original strand."""
    discordant_replicates: bool = True
    """Another library of the specimen had the power to show the allele and does not."""
    blocklist: bool = True
    """The allele is in `calling.blocklist`."""
    overloaded_library: bool = False
    """The library has many times the faint calls of a typical one."""
    contamination: bool = True
    """The sample holds another person's DNA, which accounts for the allele."""
    likely_germline: bool = False
    """The allele is in half of the fragments or in nearly all, and the sample has no normal."""


class TrackFile(Section):
    """A VCF or BED file to annotate with. Its path alone will do."""

    file: InputPath
    field: str | None = None
    """The INFO field of a VCF. Left out: AF if the file has it, else the ID."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_path(cls, given: Any) -> Any:
        return given if isinstance(given, dict | TrackFile) else {"file": given}


class CallingOptions(Section):
    min_qval: float | None = Field(default=None, ge=CANDIDATE_QVAL, le=1000)
    """The least qval of a call. Left out: the method's own threshold."""
    known_variants: InputPath | None = None
    """A VCF or table of variants to report in every sample."""
    pairs: InputPath | None = None
    """A two-column TUMOR/NORMAL file, in place of the sample sheet's `normal`."""
    power_min_vaf: Fraction | None = None
    """The allele fraction that a `0/0` must have had the power to show, except in a normal. Left out: germline."""
    all_sites: bool = False
    """Write every site to the VCF, called or not."""
    sample_vcfs: bool = False
    """Also write a VCF for each sample, with its own calls only."""
    annotate: dict[Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")], TrackFile] = Field(default_factory=dict)
    """Columns to add to the calls, each with its VCF or BED file."""
    blocklist: InputPath | None = None
    """A VCF of alleles, or a BED file of regions, whose calls fail."""
    nearby_rule: Literal["indel", "paper"] = "indel"
    """`paper`: as in Delhomme et al., `nearby_variant` fails a call beside any much stronger variant."""
    filters: Filters = Filters()
