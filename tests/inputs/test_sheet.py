import io
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pysam
import pytest

from lowvaf.errors import DataError, Problems
from lowvaf.inputs.days import elapsed_days
from lowvaf.inputs.sheet import default_sheet, read_sheet, status_notes, with_pairs
from lowvaf.limits import MAX_SAMPLES
from tests.inputs.building import GENOME, gather, rows, starts_of, write, write_reads

CLEAN = """sample,path,control,specimen,normal,batch,input_ng,Ward
007,reads/a.bam,no,p1,Zoë 2,1,12.5,east
Zoë 2,reads/b c.bam,yes,,,2,,west
"""
AWKWARD_NAMES = ["007", "NA", "1e5", "Zoë 2", "<b>x", "=1+1", "$x$", "#3", "TRUE", "1.10"]


def read(path, with_paths=True):
    problems = Problems()
    sheet = read_sheet(path, problems, with_paths=with_paths)
    problems.raise_any()
    return sheet


def workbook(*pages):
    book = openpyxl.Workbook()
    for page in pages:
        sheet = book.create_sheet()
        for row in page:
            sheet.append(row)
        for cell in sheet["A"] + sheet["B"]:
            cell.number_format = "000"
    book.save(content := io.BytesIO())
    return content.getvalue()


def test_the_clean_sheet(tmp_path):
    sheet = read(write(tmp_path / "sheet.csv", CLEAN))
    assert sheet.loc["007"].tolist() == [
        tmp_path / "reads/a.bam",
        None,
        False,
        "p1",
        "Zoë 2",
        "1",
        12.5,
        "",
        "",
        "",
        False,
        "east",
    ]
    assert sheet.loc["Zoë 2", ["control", "specimen", "normal"]].tolist() == [True, "Zoë 2", ""]
    assert np.isnan(sheet.loc["Zoë 2", "input_ng"])
    assert sheet.dtypes.drop("Ward").equals(default_sheet(["a"]).dtypes)


HEADER, FIRST, SECOND = (line.split(",") for line in CLEAN.splitlines())
AS_SAVED = {
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": "sep=;\n" + CLEAN.replace(",", ";").replace("12.5", "12,5"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "Excel's CSV on Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "CR": CLEAN.replace("\n", "\r"),
    "other headings": CLEAN.replace("sample,path,control", "Sample ID,BAM,CONTROL").replace("input_ng", "Input (ng)"),
    "accents apart and no-break spaces": CLEAN.replace("p1,Zoë 2", "p1,Zoe\u0308\u00a02"),
    "stray spaces": CLEAN.replace(",", " ,\u00a0 "),
    "empty rows and columns": "\n,,\n" + CLEAN.replace("\n", ",,\n\n,,,,,,,\n"),
    "title and comments": "Samples\n# each sample has a path\n" + CLEAN + "# checked, twice\n#end",
    "in a Markdown fence": f"```csv\n{CLEAN.rstrip()}\n```\n",
    "quotes": "\n".join(",".join(f'"{cell}"' for cell in row) for row in (HEADER, FIRST, SECOND)),
    "TRUE and 0": CLEAN.replace("yes", "TRUE").replace(",no,", ",0,"),
    "R's NA": CLEAN.replace(",,,2,,", ",NA,NA,2,NA,"),
    "pandas's index": "".join(f"{index},{line}\n" for index, line in zip(["", 0, 1], CLEAN.splitlines(), strict=True)),
    "backslashes and units": CLEAN.replace("/", "\\").replace("12.5", "12.5 ng"),
    "normal filled down": CLEAN.replace("yes,,,", "yes,,Zoë 2,"),
    "joined with cat": "\n".join(",".join(row) for row in (HEADER, FIRST, HEADER, SECOND)),
    "xlsx": workbook(
        [["Notes"]], [["Samples"], [], [None, *HEADER], [None, 7, *FIRST[1:5], 1, 12.5, "east"], [None, *SECOND]]
    ),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_sheet_as_people_save_it_equals_the_clean_one(tmp_path, form):
    clean = read(write(tmp_path / "clean.csv", CLEAN))
    pd.testing.assert_frame_equal(read(write(tmp_path / "saved", AS_SAVED[form])), clean)


@pytest.mark.parametrize("names", [AWKWARD_NAMES, ["007", "008"], ["1e5", "1.10"], ["TRUE", "false"]])
def test_names_stay_text(tmp_path, names):
    path = write(tmp_path / "sheet.csv", "Samples\nsample,control\n" + "".join(f"{name},no\n" for name in names))
    assert read(path, with_paths=False).index.tolist() == names


@pytest.mark.parametrize("name", ["Zoë", "ÉÈÀ", "€", "37°C", "½ ± ²", "Иван", "王伟"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_no_name_is_taken_for_another_encodings(tmp_path, name, encoding):
    content = f"sample,path\na,a.bam\n{name},b{name}".encode(encoding, "replace")
    expected = name.encode(encoding, "replace").decode(encoding)
    assert read(write(tmp_path / "sheet.csv", content)).index.tolist() == ["a", expected]


def test_a_letter_that_the_head_of_a_file_cuts_in_two_is_still_utf8(tmp_path, monkeypatch):
    monkeypatch.setattr("lowvaf.inputs.files.HEAD_BYTES", CLEAN.encode().index("ë".encode()) + 1)
    assert read(write(tmp_path / "sheet.csv", CLEAN)).index.tolist() == ["007", "Zoë 2"]


def test_na_as_a_normal_is_a_sample_if_one_has_that_name(tmp_path):
    sheet = read(write(tmp_path / "sheet.csv", "sample,normal\nT,NA\nNA,\n"), with_paths=False)
    assert sheet["normal"].tolist() == ["NA", ""]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,a.bam\n", "needs a header row with the columns sample, path"),
        (CLEAN.encode("utf-16-le"), "Save it as UTF-8"),
        ((CLEAN + "\0" * 100).encode("utf-16"), "does not hold text"),
        (CLEAN + "\0" * 100, "does not hold text"),
        ("sample,lane,path\na,1,a.bam\na,1,b.bam\n", "line 3.*An earlier row"),
        ("sample,lane,path,control\na,1,a.bam,no\na,2,b.bam,yes\n", "line 3.*first lane of that sample"),
        ("sample,path,patient,status\na,a,p,0\nb,b,p,0\nc,c,p,1\n", "line 3.*another normal"),
        ("sample,path,day\na,a,0\nb,b,Monday\n", "line 3: `day` is 'Monday'. Expected a number"),
        ("sample,path,day\na,a,2024-02-30\n", "Expected a number"),
        ("sample,path,day\na,a,1.234\n", "Expected a number"),
        ("sample,path,day\na,a,inf\n", "Expected a number"),
        ("sample,path,day\na,a,01/02/2024\n", "'01/02/2024'.*ambiguous"),
        ("sample,path,day\na,a,13/02/2024\nb,b,02/13/2024\n", "line 3.*2024-03-01"),
        ("sample,path,patient,day\na,a,p,3\nb,b,p,2024-03-01\n", "line 3.*mix numbers and dates"),
        ("sample,path,patient\na,a,P1\nb,b,p1\n", "line 3.*another case"),
        ("sample,path,patient\na,a,P1\nb,b,P1.\n", "line 3.*in one way"),
        ("sample,path,tracked_variants\na,a,x.vcf\n", "in a column `patient`"),
        ("sample,path,patient,tracked_variants\na,a,NA,x.vcf\n", "line 2.*NA and its like mean nobody"),
        (
            "sample,path,patient,tracked_variants\na,a,p,x.vcf\nb,b,p,y.vcf\n",
            "'y.vcf'.*'p' has a different list.*'x.vcf'",
        ),
        ("sample,path\n", "lists no sample"),
        ("sample,path,Path\na,b,c\n", "path twice"),
        ("sample,path\na,a.bam\n\na,b.bam\n", "line 4: `sample` is 'a'. An earlier row"),
        ("sample,path\na,a.bam\nb,./a.bam\n", "line 3.*lists that file twice"),
        ("sample,path\n,a.bam\n", "line 2: `sample` is empty"),
        ("sample,path\na\n", "line 2: `path` is empty"),
        ("sample,path\na,x,y.bam\n", "line 2: the row has more cells"),
        ("sample,path\na,b\nc" + ",d" * 20, "line 3: a row has more cells"),
        ('sample,path\n"a,a.bam\n', "never closed"),
        ("sample,path,control\na,a.bam,case\n", "'case'. Write yes or no"),
        ("sample,path,contol\na,a.bam,yes\n", "'contol' would be ignored, but looks like `control`"),
        ("sample,path,normal\na,a.bam,b\n", "`normal` is 'b'"),
        ("sample,path,normal\na,a.bam,a\n", "its own normal"),
        ("sample,path,input_ng\na,a.bam,0\n", "above 0"),
        ("sample;path;input_ng\na;a.bam;1.250\n", "thousands"),
        ("sample\tpath\tinput_ng\na\ta.bam\t1,250\n", "thousands"),
        (b"\xd0\xcf\x11\xe0 and so on", "old or password-protected Excel"),
        (workbook([HEADER, FIRST])[:-300], "not a readable .xlsx"),
        (workbook([HEADER, FIRST], [HEADER, SECOND]), "could each be"),
        ("sample,path\n" + "".join(f"s{n},{n}\n" for n in range(MAX_SAMPLES + 1)), "over the limit"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "binary",
)
def test_a_wrong_or_ambiguous_sheet_names_the_cause(tmp_path, content, cause):
    with pytest.raises(DataError, match=cause):
        read(write(tmp_path / "sheet.csv", content))


def test_without_a_sheet_a_unique_sm_names_the_sample_and_otherwise_the_file_does(tmp_path):
    folder = tmp_path / "run [2] {é}"
    tags = {"a": ["007", "007"], "b": [], "c": ["same"], "d": ["same"], "e.sorted": []}
    paths = [write_reads(folder / f"{name}.bam", tags=found) for name, found in tags.items()]
    write(folder / "._a.bam", "left by macOS")
    for samples in (folder, folder / "*.bam", folder / "*", tmp_path / "**/*.bam", paths):
        sheet = gather(tmp_path, samples=samples).samples
        assert sheet.index.tolist() == ["007", "b", "c", "d", "e.sorted"]
        assert sheet["path"].tolist() == paths


def test_two_people_in_one_file_are_pooled_only_if_a_sheet_says_so(tmp_path):
    path = write_reads(tmp_path / "merged.bam", tags=["patient_x", "patient_y"])
    with pytest.raises(DataError, match=r"merged\.bam holds 2 samples.*patient_x, patient_y"):
        gather(tmp_path, samples=path)
    sheet = write(tmp_path / "sheet.csv", "sample,path\nboth,merged.bam\n")
    assert gather(tmp_path, samples=sheet).samples.index.tolist() == ["both"]


def test_two_files_that_would_get_one_name_clash(tmp_path):
    paths = [write_reads(tmp_path / folder / "reads.bam") for folder in "ab"]
    with pytest.raises(DataError, match=r"a/reads\.bam, .*b/reads\.bam would all be the sample 'reads'"):
        gather(tmp_path, samples=paths)


@pytest.mark.parametrize(("samples", "cause"), [("sheet.csv", "does not exist"), ("*.bam", "no BAM"), (".", "no BAM")])
def test_no_samples_found(tmp_path, samples, cause):
    with pytest.raises(DataError, match=cause):
        gather(tmp_path, samples=tmp_path / samples)


def test_a_tumor_normal_file_fills_the_normal_column(tmp_path):
    pairs = write(tmp_path / "pairs.txt", "NORMAL\tTUMOR\n007\tT1\n007\tT2\nNA\tT3\nN4\tNA\n")
    sheet = with_pairs(default_sheet(["T1", "T2", "T3", "007", "N4"]), pairs)
    assert sheet["normal"].tolist() == ["007", "007", "", "", "N4"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("T X", "`normal` is 'X'"),
        ("T T", "its own normal"),
        ("T NA", "no row with both"),
        ("T N\nT M", "different normal"),
        ("U N", "different"),
    ],
)
def test_wrong_pairs(tmp_path, lines, cause):
    sheet = default_sheet(["T", "U", "N", "M"]).assign(normal=["", "M", "", ""])
    with pytest.raises(DataError, match=cause):
        with_pairs(sheet, write(tmp_path / "pairs.txt", f"TUMOR NORMAL\n{lines}\n"))


@pytest.mark.parametrize(
    ("typed", "days", "elapsed"),
    [
        (["-7", "14.0", "0,5"], ["-7", "14", "0.5"], [-7, 14, 0.5]),
        (["2024-03-01", "2024/2/1", "20240131"], ["2024-03-01", "2024-02-01", "2024-01-31"], [30, 1, 0]),
        (["01.03.2024", "1 Feb 2024", "31/01/2024"], ["2024-03-01", "2024-02-01", "2024-01-31"], [30, 1, 0]),
        (["3/1/2024", "NA", "1/31/2024"], ["2024-03-01", "", "2024-01-31"], [30, np.nan, 0]),
        ([datetime(2024, 3, 1), datetime(2024, 2, 1, 9, 30), None], ["2024-03-01", "2024-02-01", ""], [29, 0, np.nan]),
    ],
)
def test_days_are_numbers_or_dates(tmp_path, typed, days, elapsed):
    page = [["sample", "patient", "Day"], *([f"s{n}", "p", day] for n, day in enumerate(typed)), ["other", "q", 5]]
    sheet = read(write(tmp_path / "sheet.xlsx", workbook(page)), with_paths=False)
    assert sheet["day"].tolist() == [*days, "5"]
    np.testing.assert_array_equal(elapsed_days(sheet), [*elapsed, 5])


def test_a_patients_list_serves_all_their_samples(tmp_path):
    for name in ("a", "b", "c", "d"):
        write_reads(tmp_path / f"{name}.bam")
    for name in ("lists/p.tsv", "copy.tsv"):
        write(tmp_path / name, "chrom pos ref alt vaf\n17 108 T A 0.3\n")
    text = "sample,path,patient,tracked_variants\na,a.bam,p,\nb,b.bam,p,lists/p.tsv\nc,c.bam,p,copy.tsv\nd,d.bam,,\n"
    inputs = gather(tmp_path, samples=write(tmp_path / "sheet.csv", text))
    assert inputs.samples["tracked_variants"].tolist() == ["lists/p.tsv"] * 3 + [""]
    assert {name: rows(found.variants) for name, found in inputs.tracked.items()} == {
        "p": [("17", 108, "T", "A", "", 0.3)]
    }


def test_sareks_status_pairs_the_samples_of_a_patient(tmp_path):
    text = "patient,status,sample\np,1,T1\np,0.0,N\np,1,T2\nq,1,lone tumour\nr,0,lone normal\n"
    sheet = read(write(tmp_path / "sheet.csv", text), with_paths=False)
    assert sheet["normal"].tolist() == ["N", "", "N", "", "lone normal"]
    assert not status_notes(sheet)
    with pytest.raises(DataError, match=r"line 7: `status` is 'relapse'.*rename the column"):
        read(write(tmp_path / "sheet.csv", text + "r,relapse,x\n"), with_paths=False)


def test_a_status_in_other_words_makes_no_pairs_and_says_so(tmp_path):
    sheet = read(write(tmp_path / "sheet.csv", "patient,Status,sample\np,T,a\np,N,b\n"), with_paths=False)
    assert set(sheet["normal"]) == {""}
    assert "`status` gave no pairs" in status_notes(sheet)[0]


def test_a_date_that_lost_its_format_in_excel_is_a_date(tmp_path):
    text = "sample,patient,day\na,p,45352\nb,p,2024-03-15\nc,p,45383.5\nd,q,3650\n"
    sheet = read(write(tmp_path / "sheet.csv", text), with_paths=False)
    assert sheet["day"].tolist() == ["2024-03-01", "2024-03-15", "2024-04-01", "3650"]


def test_lanes_are_one_sample_whose_read_names_do_not_collide(tmp_path):
    write_reads(tmp_path / "1.bam", [100, 300], tags=["a"])
    write_reads(tmp_path / "2.bam", [400, 200], tags=["a"], index=False, order="unsorted")
    write_reads(tmp_path / "b.bam", [500])
    sheet = write(tmp_path / "sheet.csv", "sample,Lane,bam\na,L1,1.bam\nb,L1,b.bam\na,L2,2.bam\n")
    inputs = gather(tmp_path, samples=sheet)
    assert inputs.samples["Lane"].to_dict() == {"a": "L1, L2", "b": "L1"}
    assert list(map(starts_of, inputs.alignments)) == [[100, 200, 300, 400], [500]]
    with pysam.AlignmentFile(inputs.alignments[0].path) as merged:
        assert len({(read.get_tag("RG"), read.query_name) for read in merged}) == 4
    options = ["-C", "-T", str(tmp_path / "genome.fa"), "-o", str(tmp_path / "1.cram"), str(tmp_path / "1.bam")]
    pysam.view(*options, catch_stdout=False)
    with_cram = write(tmp_path / "cram.csv", sheet.read_text().replace("1.bam", "1.cram"))
    with pysam.AlignmentFile(gather(tmp_path, samples=with_cram).alignments[0].path) as merged:
        assert [read.query_sequence for read in merged] == [GENOME["17"][at : at + 50] for at in (100, 200, 300, 400)]
    write_reads(tmp_path / "2.bam", lengths={"chr17": 2000})
    with pytest.raises(DataError, match="list different contigs"):
        gather(tmp_path, samples=sheet)


def test_a_file_that_lists_bam_files(tmp_path):
    paths = [write_reads(tmp_path / "my reads" / f"{name}.bam") for name in "ba"]
    listing = write(tmp_path / "bams.txt", f"\ufeffmy reads/b.bam\r\n\r\n{paths[1]}\r\n")
    assert gather(tmp_path, samples=listing).samples["path"].to_dict() == {"b": paths[0], "a": paths[1]}
