import subprocess
import sys
from pathlib import Path

import pytest

from lowvaf.config.loading import load_parameters, parameters_from
from lowvaf.errors import ParameterError
from lowvaf.limits import MAX_PARAMETER_BYTES

CLEAN = """name: 007
samples: reads/é {1}.csv
reference: ../hg19.fa
targets: panel.bed
pileup:
  min_base_quality: 25
  keep_duplicates: no
model:
calling:
  power_min_vaf: 1e-4
"""


def load(folder, content):
    (folder / "run.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_parameters(folder / "run.yaml")


def test_values_get_their_fields_types_and_paths_start_at_the_file(tmp_path):
    parameters = load(tmp_path, CLEAN)
    assert parameters.name == "007"
    assert (parameters.samples, parameters.reference) == (tmp_path / "reads/é {1}.csv", tmp_path / "../hg19.fa")
    assert parameters.targets == str(tmp_path / "panel.bed")
    assert (parameters.pileup.min_base_quality, parameters.pileup.keep_duplicates) == (25, False)
    assert (parameters.calling.power_min_vaf, parameters.model.method) == (1e-4, "hierarchical")


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        f"---\n{CLEAN}---\n",
        CLEAN.replace("/", "\\"),
        CLEAN.replace("25", "'25'").replace("no\n", "FALSE\n").replace("1e-4", "0.0001  # faint"),
        CLEAN.replace("model:", "model:\n  method: Hierarchical\n  saved: ''"),
        CLEAN.replace("  min_base_quality: 25", "  <<: {min_base_quality: 25, keep_duplicates: yes}"),
    ],
    ids=range(7),
)
def test_a_file_as_people_save_it_equals_the_clean_one(tmp_path, content):
    assert load(tmp_path, content) == load(tmp_path, CLEAN)


@pytest.mark.parametrize("name", ["1e5", "1.10", "no", "2024-01-02", "12:30", "Zoë 2", "0x1F"])
def test_a_name_stays_as_typed(tmp_path, name):
    assert load(tmp_path, f"name: {name}\ncounts: a.tsv").name == name


@pytest.mark.parametrize("name", ["..", "../x", "/x", "a/b", "a\\b", ".hidden", "a\nb", "x" * 201, " "])
def test_a_name_cannot_leave_the_reports_folder(name):
    with pytest.raises(ParameterError, match="name: "):
        parameters_from({"name": name, "counts": "a.tsv"})


@pytest.mark.parametrize("region", ["17:7572815-7579962", "17:30", "17", "chrX:1,000-2,000"])
def test_a_region_is_not_taken_for_a_file_or_a_number(tmp_path, region):
    assert load(tmp_path, f"counts: a.tsv\ntargets: {region}").targets == region


def test_defaults_of_the_name_and_of_an_empty_simulation(tmp_path):
    parameters = load(tmp_path, "simulate:\n")
    assert (parameters.name, parameters.simulate.seed) == ("run", 1)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "samples: [a.bam, 007]\nreference: a\ncluster: {queue_system: slurm, options: {account: 007, n: 2, x: true}}",
        "simulate: {depth: 1e6, samples: [007, 1e5], variants: [{pos: 2050, ref: A, alt: T, vaf: {007: 1e-4}}]}",
    ],
)
def test_resolved_parameters_load_again_unchanged_from_anywhere(tmp_path, content):
    parameters = load(tmp_path, content)
    assert parameters_from(parameters.model_dump(mode="json")) == parameters
    if parameters.cluster:
        assert parameters.cluster.options == {"account": "007", "n": 2, "x": True}
    if parameters.simulate:
        assert (parameters.simulate.depth, parameters.simulate.variants[0].vaf) == (1_000_000, {"007": 1e-4})


def test_through_papermill_paths_start_at_the_working_directory_and_a_numeric_name_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = {"name": "a", "counts": "a.tsv", "targets": Path("panel"), "calling": {"power_min_vaf": "1e-4"}}
    parameters = parameters_from({**given, "simulate": None})
    assert (parameters.counts, parameters.targets) == (tmp_path / "a.tsv", str(tmp_path / "panel"))
    assert parameters.calling.power_min_vaf == 1e-4
    with pytest.raises(ParameterError, match=r"name: expected text, got 7\. Put it in quotes"):
        parameters_from({**given, "name": 7})


def test_all_mistakes_come_in_one_message(tmp_path):
    content = "samples: a\nsamples: b\nmethod: x\npileup: {min_base_qual: 3, mates: both}\ncalling: {min_qval: high}"
    with pytest.raises(ParameterError) as raised:
        load(tmp_path, content)
    assert sorted(str(raised.value).split("\n  ")) == [
        f"{tmp_path / 'run.yaml'}:",
        "calling.min_qval: should be a valid number; got 'high'.",
        "method: unknown key. It belongs under `model:`, indented.",
        "pileup.mates: should be 'merge' or 'separate'; got 'both'.",
        "pileup.min_base_qual: unknown key. Did you mean `min_base_quality`?",
        "reference: missing. Give the FASTA file that the reads were aligned to.",
        "samples: given a second time on line 2. Keep one.",
    ]


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "expected lines of `key: value`"),
        ("name: a", "samples: missing"),
        ("samples: a\nrefrence: b", "Did you mean `reference`.$"),
        ("counts: a\nsimulate:", "Remove either `counts` or `simulate`"),
        ("counts: a\nsamples: [a.bam]", "can only be a sample sheet"),
        ("counts: a\npileup: {primers: b}", "`counts` has none"),
        ("counts: a\nannotation: b", "`annotation` needs the FASTA"),
        ("counts: a\nmodel: backtrack", "model: expected a section"),
        ("counts: {a: b}", "counts: expected a path"),
        ("counts: a\ncalling: {min_qval: nan}", "finite"),
        ("counts: a\npileup: {min_base_quality: 20.5}", "min_base_quality: should be a valid integer"),
        ("simulate: {samples: -1}", "simulate.samples: should be greater than or equal to 0; got '-1'.$"),
        ("counts: a\nmodel:\n\tmethod: x", "line 3: not valid YAML.*not tabs"),
        ("samples: *.bam", "single quotes"),
        ("counts: a\n---\ncounts: b", "several YAML documents"),
        ("name: Zoë".encode("cp1252"), "UTF-8"),
        ("#" * (MAX_PARAMETER_BYTES + 1), "the limit for a parameter file"),
        (ALIASES, "100,000 values"),
        ("a: &a [*a]", "nests too deeply"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_wrong_file_names_the_cause(tmp_path, content, cause):
    with pytest.raises(ParameterError, match=cause):
        load(tmp_path, content)


def test_a_missing_file(tmp_path):
    with pytest.raises(ParameterError, match=r"absent\.yaml: No such file"):
        load_parameters(tmp_path / "absent.yaml")


def test_checking_parameters_imports_nothing_heavy():
    code = "import sys, lowvaf.config.loading; print({'numpy', 'pandas', 'pysam'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
