"""The `simulate` section: a run with known truth in place of real reads."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from lowvaf.config.section import Fraction, Section

MAX_LIBRARIES = 2000
MAX_POSITIONS = 10_000_000
MAX_SIMULATED_DEPTH = 5_000_000
MAX_CAPTURE_DEPTH = 500_000
MAX_PLANTED = 1_000_000
MOST_READS_PER_STRAND = 1000
MAX_INDEL = 30
"""An inserted sequence is packed into one 64-bit number."""

Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, le=0.05)]
Spread = Annotated[float, Field(ge=0, le=3)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.+-]{0,63}$")]
Allele = Annotated[str, Field(pattern="^[ACGT]+$", max_length=MAX_INDEL + 1)]


class ErrorOptions(Section):
    transition_rate: Rate = 2e-4
    """Mean share of single reads that show one given transition, at good base quality."""
    transversion_rate: Rate = 4e-5
    """The same for one given transversion."""
    cpg_factor: float = Field(default=1, ge=0, le=100)
    """Multiplies C>T and G>A at CpG."""
    indel_rate: Rate = 3e-6
    """The same for a 1-base insertion or deletion outside homopolymers; 2-base deletions are a tenth as common."""
    homopolymer_factor: float = Field(default=2, ge=1, le=10)
    """Multiplies the indel rate for each further base of a homopolymer."""
    site_spread: Spread = 0.7
    """Log SD of the sites' rates."""
    strand_spread: Spread = 0.6
    """Log SD of each strand's sequencing error around its site's."""
    library_spread: Spread = 0.2
    """Log SD of a library's factor for each kind of change."""
    dispersion: Share = 0.01
    """Variance of a further factor for each library and site: sigma in variance = mean + sigma * mean^2."""
    molecule_share: Share = 0.1
    """Share of errors that are in the molecule, so that both mates show them."""
    oxidised: list[Name] = Field(default_factory=list)
    """Libraries with more G>T and C>A."""
    deaminated: list[Name] = Field(default_factory=list)
    """Libraries with more C>T and G>A."""
    damage_factor: float = Field(default=8, ge=1, le=1000)
    """How many times as many."""
    damage_spread: Spread = 0
    """Log SD of a site's proneness to damage, beyond its error rate. Other libraries do not show it."""
    fold_back_share: float = Field(default=0, ge=0, le=0.2)
    """Mean share of the fragments over a palindrome that fold back on it. Each target then has one."""
    homolog_share: float = Field(default=0, ge=0, le=0.2)
    """Mean share of a target's fragments that come from a homologous sequence."""
    homolog_divergence: float = Field(default=0.04, gt=0, le=0.1)
    """Share of the bases at which a homolog differs."""
    artefact_spread: Spread = 1
    """Log SD of a library's share of fold-backs, and of homologous fragments, at each target."""
    jackpot_chance: float = Field(default=0, ge=0, le=0.2)
    """Chance that a library has an early PCR error at a substitution site of average error rate."""
    jackpot_vaf: Rate = 5e-4
    """The smallest jackpot's allele fraction. One in k is k times as large or more, up to 20 times."""


class UmiOptions(Section):
    length: int = Field(default=12, ge=2, le=30)
    """Random bases in the UMI, which ends the read's name."""
    duplex: bool = False
    """Read both strands of each molecule, with half of the UMI at each end."""
    reads_per_strand: float = Field(default=4, gt=0, le=MOST_READS_PER_STRAND)
    """Mean fragments read from a strand. Some strands get none."""
    error_rate: Rate = 0.003
    """Chance that a base of the UMI is misread."""
    lesion_share: Share = 0.5
    """Of the errors in the molecule, those that all copies of a strand show. The rest arise in a branching PCR."""

    @model_validator(mode="after")
    def _has_halves(self) -> Self:
        if self.duplex and self.length % 2:
            raise ValueError("a duplex UMI has two halves, so its `length` must be even")
        return self


class RandomVariants(Section):
    count: int = Field(ge=0, le=100_000)
    """How many sites."""
    kind: Literal["snv", "insertion", "deletion"] = "snv"
    """What kind of change."""
    vaf: Fraction | tuple[Fraction, Fraction]
    """The allele fraction, or a range from which each carrier's is drawn, evenly on a log scale."""
    carriers: int = Field(default=1, ge=1)
    """Samples that carry each one. Controls carry none."""
    length: int = Field(default=1, ge=1, le=MAX_INDEL)
    """Bases that an indel inserts or deletes."""
    homopolymer: int | None = Field(default=None, ge=2, le=MAX_INDEL)
    """Put each indel in a homopolymer of this length. Left out: outside any repeat."""

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.kind == "snv" and (self.length > 1 or self.homopolymer):
            raise ValueError("`length` and `homopolymer` describe indels: set `kind` to insertion or deletion")
        if self.kind == "deletion" and self.homopolymer and self.length > self.homopolymer:
            raise ValueError(f"a deletion of {self.length} bases does not fit in a homopolymer of {self.homopolymer}")
        return self


class ListedVariant(Section):
    chrom: Name | None = None
    """Left out: the first contig."""
    pos: int = Field(ge=1)
    """1-based, inside a target."""
    ref: Allele
    """Written into the generated sequence."""
    alt: Allele
    """With `ref`, an SNV or a left-aligned indel as VCF writes it."""
    vaf: Share | dict[Name, Share]
    """The allele fraction in every sample but the controls, or in each sample named."""

    @model_validator(mode="after")
    def _is_normalised(self) -> Self:
        short, long = sorted((self.ref, self.alt), key=len)
        if len(short) > 1 or short == long[-1] or (len(long) > 1 and short != long[0]):
            raise ValueError(f"{self.ref}>{self.alt} is neither an SNV nor a left-aligned indel, such as AC>A or A>AC")
        return self


class SimulatedPatient(Section):
    name: Name
    """Its samples are named NAME_day0, NAME_day30, ..."""
    variants: int = Field(default=20, ge=1, le=100_000)
    """How many SNVs its tumour has. They are its `tracked_variants`."""
    course: dict[Annotated[int, Field(ge=0)], Share] = Field(min_length=1)
    """Their mean allele fraction on each day."""
    blood_clone: Share = 0
    """The allele fraction, on every day, of one more listed variant, which is not the tumour's."""
    subclone: dict[int, Share] = Field(default_factory=dict)
    """The allele fraction, by day, of a variant that is not on the list."""

    def sample_on(self, day: int) -> str:
        return f"{self.name}_day{day}"


class Contamination(Section):
    sample: Name
    source: Name
    share: Fraction
    """Of the sample's DNA."""


class Simulation(Section):
    seed: int = Field(default=1, ge=0)
    """The same seed and options give the same run."""
    samples: Annotated[int, Field(ge=0, le=MAX_LIBRARIES)] | list[Name] = 24
    """Specimens that may carry variants: their number (sample01, sample02, ...) or their names."""
    controls: int = Field(default=0, ge=0, le=MAX_LIBRARIES)
    """Further specimens, marked as wild type: control01, control02, ..."""
    replicates: int = Field(default=1, ge=1, le=10)
    """Libraries of each specimen. Several are named sample01_1, sample01_2, ..."""
    depth: int = Field(default=10_000, ge=1, le=MAX_SIMULATED_DEPTH)
    """Mean number of fragments that cover a position."""
    depth_spread: float = Field(default=0.2, ge=0, le=1)
    """Log SD of the libraries' depths, and of the targets'."""
    design: Literal["amplicon", "capture"] = "amplicon"
    """Fragments are a target with its two primers, or are sheared at random."""
    layout: Literal["merged", "paired"] = "merged"
    """One read of the whole fragment, on either strand, or a mate from each end."""
    read_length: int = Field(default=150, ge=30, le=1000)
    """Length of a mate."""
    fragment_length: int = Field(default=200, ge=60, le=1000)
    """Mean length of a captured fragment."""
    targets: int = Field(default=4, ge=1, le=100_000)
    """How many targets."""
    target_length: int = Field(default=150, ge=20, le=2000)
    """Length of each, without primers."""
    contigs: Annotated[int, Field(ge=1, le=1000)] | Annotated[list[Name], Field(min_length=1)] = 1
    """The contigs that share the targets: their number (sim1, sim2, ...) or their names."""
    start: int = Field(default=2001, ge=2001, le=250_000_000)
    """The first position of each contig's first target."""
    errors: ErrorOptions = ErrorOptions()
    umi: UmiOptions | None = None
    """Make libraries with UMIs. `depth` then counts molecules."""
    random_variants: list[RandomVariants] = Field(default_factory=list)
    """Groups of variants at random places."""
    variants: list[ListedVariant] = Field(default_factory=list)
    """Variants at given places."""
    patients: list[SimulatedPatient] = Field(default_factory=list)
    """Patients who are followed through time. Their samples come after the `samples`."""
    snps: int = Field(default=0, ge=0, le=100_000)
    """Common inherited SNVs, at which each person has a genotype of their own."""
    contamination: list[Contamination] = Field(default_factory=list)
    """Specimens that hold some DNA of another."""
    fastq: bool = False
    """List unaligned reads in the sample sheet, in place of the BAM files."""

    @property
    def sample_names(self) -> list[str]:
        names = _numbered("sample", self.samples) if isinstance(self.samples, int) else self.samples
        return names + [patient.sample_on(day) for patient in self.patients for day in patient.course]

    @property
    def copies(self) -> float:
        """Mean fragments read for each unit of `depth`."""
        return self.umi.reads_per_strand * (1 + self.umi.duplex) if self.umi else 1

    @property
    def specimens(self) -> list[str]:
        return self.sample_names + _numbered("control", self.controls)

    @property
    def libraries(self) -> dict[str, str]:
        """Each library's specimen."""
        suffixes = [f"_{number + 1}" for number in range(self.replicates)] if self.replicates > 1 else [""]
        return {specimen + suffix: specimen for specimen in self.specimens for suffix in suffixes}

    @property
    def contig_names(self) -> list[str]:
        return [f"sim{number + 1}" for number in range(self.contigs)] if isinstance(self.contigs, int) else self.contigs

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        specimens, contigs = self.specimens, self.contig_names
        if not 1 <= len(specimens) * self.replicates <= MAX_LIBRARIES:
            raise ValueError(f"(samples + controls) x replicates must be between 1 and {MAX_LIBRARIES:,}")
        if self.targets * self.target_length > MAX_POSITIONS:
            raise ValueError(f"targets x target_length must be at most {MAX_POSITIONS:,}")
        if self.design == "capture" and self.depth > MAX_CAPTURE_DEPTH:
            raise ValueError(f"the `depth` of a capture design must be at most {MAX_CAPTURE_DEPTH:,}")
        if self.umi and self.depth * self.copies > MAX_CAPTURE_DEPTH:
            raise ValueError(f"with `umi`, depth x the reads of a molecule must be at most {MAX_CAPTURE_DEPTH:,}")
        if sum(group.count * group.carriers for group in self.random_variants) * self.replicates > MAX_PLANTED:
            raise ValueError(f"count x carriers x replicates must add up to at most {MAX_PLANTED:,}")
        if self.targets < len(contigs):
            raise ValueError(f"{len(contigs)} contigs need at least as many `targets`")
        for key, names in (("samples", specimens), ("contigs", contigs)):
            # The samples' names become file names, and some file systems ignore case.
            if len({name.lower() for name in names}) < len(names):
                raise ValueError(f"the names of `{key}` must differ")
        if any(group.carriers > len(self.sample_names) for group in self.random_variants):
            raise ValueError("`carriers` must be at most the number of `samples`")
        carriers = [name for variant in self.variants if isinstance(variant.vaf, dict) for name in variant.vaf]
        carriers += [name for mixture in self.contamination for name in (mixture.sample, mixture.source)]
        carriers += [patient.sample_on(day) for patient in self.patients for day in patient.subclone]
        _require_known("sample", carriers, specimens)
        _require_known("library", self.errors.oxidised + self.errors.deaminated, list(self.libraries))
        _require_known("contig", [variant.chrom for variant in self.variants if variant.chrom], contigs)
        return self


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number + 1:0{max(2, len(str(count)))}}" for number in range(count)]


def _require_known(what: str, names: list[str], known: list[str]) -> None:
    if unknown := sorted(set(names) - set(known)):
        raise ValueError(f"no simulated {what} is named {unknown[0]}; the names run from {known[0]} to {known[-1]}")
