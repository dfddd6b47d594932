"""The parameter `samples`: a sheet, or the files of a folder, a glob or a list."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from lowvaf.errors import DataError, Problems
from lowvaf.inputs import files
from lowvaf.inputs.alignments import SUFFIXES, sample_tags
from lowvaf.inputs.contigs import some
from lowvaf.inputs.delimited import canonical, read_lines
from lowvaf.inputs.fastq import FASTQ_NAME
from lowvaf.inputs.sheet import check_count, default_sheet, located, read_sheet

_STARTS_WITH_A_PATH = re.compile(
    rb"(\xef\xbb\xbf)?(\s*#.*\n)*\s*[^,;\t\r\n]+\.(bam|cram|sam)[ \t]*([\r\n]|$)", re.IGNORECASE
)


def sheet_of_reads(samples: Path | list[Path], problems: Problems) -> pd.DataFrame:
    """The samples of the parameter `samples`, each with the path of its reads."""
    if isinstance(samples, Path) and samples.is_file() and not _is_named_as_reads(samples):
        if not _STARTS_WITH_A_PATH.match(files.read_bytes(samples, "sample sheet", 4096)):
            return read_sheet(samples, problems, with_paths=True)
        # A list of files, as needlestack and `samtools mpileup -b` take it.
        samples = [located(line, samples) for _, line in read_lines(samples, "list of files") if line[0] != "#"]
    paths: list[Path] = []
    for entry in samples if isinstance(samples, list) else [samples]:
        with problems.collecting():
            paths += _files_of(entry)
    paths = list(dict.fromkeys(paths))
    check_count(len(paths))  # Before any is opened.
    tags = [sample_tags(path) for path in paths]
    for path, found in zip(paths, tags, strict=True):
        if len(found) > 1:
            problems.add(
                f"{path} holds {len(found)} samples, by the SM tags of its read groups: {some(found)}. Split it with "
                "`samtools split`, or list it in a sample sheet if its reads are all of one sample."
            )
    uses = Counter(tag for found in tags for tag in found)
    names = [
        canonical(found[0] if len(found) == 1 and uses[found[0]] == 1 else path.stem)
        for path, found in zip(paths, tags, strict=True)
    ]
    for name, count in Counter(names).items():
        if count > 1:
            clashing = some(path for path, other in zip(paths, names, strict=True) if other == name)
            problems.add(f"{clashing} would all be the sample {name!r}. Name them in a sample sheet.")
    return default_sheet(names).assign(path=np.array(paths, object))


def _is_named_as_reads(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES or FASTQ_NAME.search(path.name) is not None


def _files_of(entry: Path) -> list[Path]:
    if entry.is_file():
        if FASTQ_NAME.search(entry.name):
            raise DataError(f"{entry}: FASTQ files go in a sample sheet, as `path` and `path2`, which pairs them.")
        return [entry]
    # The folders that exist are taken literally, whatever brackets their names hold.
    root = next(folder for folder in (entry, *entry.parents) if folder.is_dir())
    pattern = "*" if root == entry else re.sub(r"\*\*(?!/)", "*", str(entry.relative_to(root)))
    if not re.search(r"[*?[]", pattern):
        raise DataError(f"The samples' path {entry} does not exist. Check the path.")
    # Hidden files include the ._ twins that macOS leaves on shared drives.
    found = [path for path in root.glob(pattern) if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")]
    if not found:
        raise DataError(f"{entry} holds no BAM or CRAM file. FASTQ files go in a sample sheet.")
    return sorted(found)
