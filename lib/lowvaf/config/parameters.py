"""The whole parameter file. Its top-level keys are the notebooks' parameters."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from lowvaf.config.calling import CallingOptions
from lowvaf.config.experiment import Experiment
from lowvaf.config.model import ModelOptions
from lowvaf.config.section import InputPath, Section, anchored
from lowvaf.config.simulation import Simulation
from lowvaf.config.umis import checked_umi

LONGEST_NAME_BYTES = 200
TARGET_FILE_SUFFIXES = (".bed", ".gz", ".txt", ".tsv", ".csv", ".interval_list")


class PileupOptions(Section):
    min_base_quality: int = Field(default=20, ge=0, le=93)
    """Bases of lower quality are outside the depth."""
    min_mapping_quality: int = Field(default=20, ge=0, le=255)
    """Reads of lower mapping quality are dropped."""
    mates: Literal["merge", "separate"] = "merge"
    """`merge` counts overlapping mates once; `separate` counts each read, as `samtools mpileup -x` does."""
    primers: InputPath | None = None
    """A BED file of primers, whose bases are masked in the fragments that they start or end."""
    keep_duplicates: bool | None = None
    """Count reads flagged as duplicates. Left out: only when `primers` declares amplicons. With UMIs, always."""
    umi: Annotated[str, AfterValidator(checked_umi)] = "auto"
    """Where the UMIs are: `auto`, `none`, a tag such as `RX`, `name`, or read structures such as `4M+T 4M+T`."""

    @property
    def counts_duplicates(self) -> bool:
        return self.primers is not None if self.keep_duplicates is None else self.keep_duplicates


def _as_json(value: Any) -> Any:
    """For values whose type no field declares: `2` and `true` are not text, and `007` is."""
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    with suppress(ValueError, TypeError):
        return json.loads(str(value).lower() if str(value).lower() in ("true", "false") else value)
    return value


class ClusterOptions(Section):
    queue_system: Literal["slurm", "sge", "lsf", "pbs"]
    """The batch system that starts the workers."""
    jobs: int = Field(4, ge=1)
    """How many jobs to submit."""
    cores: int = Field(4, ge=1)
    """Cores of each job; each runs one worker."""
    memory: str | None = None
    """Memory of each job, such as `16GB`. Left out: 2 GB a core."""
    walltime: str = "04:00:00"
    """Time limit of each job."""
    queue: str | None = None
    """The queue or partition."""
    options: dict[str, Annotated[Any, AfterValidator(_as_json)]] = Field(default_factory=dict)
    """Further arguments of the dask-jobqueue cluster, such as `account` or `interface`."""


class Parameters(Section):
    name: str
    """The run's name: the report's title and the default output folder, `reports/<name>`."""
    samples: InputPath | list[InputPath] | None = None
    """A sample sheet, a folder of BAM or CRAM files, a glob, or a list of paths."""
    reference: InputPath | None = None
    """The FASTA file that the reads were aligned to, plain or bgzip."""
    targets: str | None = None
    """A BED file, or a region such as `17:7572815-7579962`. Left out: wherever reads align."""
    counts: InputPath | Annotated[list[InputPath], Field(min_length=1)] | None = None
    """In place of alignments: a count table, a multi-sample VCF with AD, or one `counts.zarr` or a list of them."""
    simulate: Simulation | None = None
    """In place of alignments: a simulated run with known truth."""
    experiment: Experiment | None = None
    """Reproduce a published analysis."""
    annotation: InputPath | None = None
    """A GFF3 or GTF file, for gene and protein names."""
    pileup: PileupOptions = PileupOptions()
    model: ModelOptions = ModelOptions()
    calling: CallingOptions = CallingOptions()
    cluster: ClusterOptions | None = None
    """Start workers on a batch system."""

    def count_files(self) -> list[Path]:
        return _paths_in(self.counts)

    def input_files(self) -> list[Path]:
        """Every file, folder or glob that any key names."""
        targets = [Path(self.targets)] if self.targets and Path(self.targets).is_absolute() else []
        return [*targets, *_paths_in(self.model_dump())]

    @field_validator("name")
    @classmethod
    def _names_a_folder(cls, name: str) -> str:
        name = name.strip()
        if re.search(r"^\.|[/\\\x00-\x1f\x7f\ud800-\udfff]", name):
            raise ValueError(
                f"{name!r} cannot name a folder of reports/. Leave out slashes and a leading dot; --out sets the folder"
            )
        if len(name.encode()) > LONGEST_NAME_BYTES:
            raise ValueError(f"it names a folder, so keep it under {LONGEST_NAME_BYTES} bytes")
        return name

    @field_validator("targets")
    @classmethod
    def _anchor_a_file(cls, targets: str | None, info: ValidationInfo) -> str | None:
        """A file becomes an absolute path, which is how later stages tell it from a region."""
        if targets is None:
            return None
        targets = targets.strip()
        path = anchored(Path(targets), info)
        named_like_a_file = "/" in targets or "\\" in targets or targets.lower().endswith(TARGET_FILE_SUFFIXES)
        return str(path) if named_like_a_file or os.path.isfile(path) else targets  # noqa: PTH113 (never raises)


def _paths_in(value: Any) -> list[Path]:
    if isinstance(value, dict | list):
        return [path for item in (value.values() if isinstance(value, dict) else value) for path in _paths_in(item)]
    return [value] if isinstance(value, Path) else []
