"""Whole runs on real reads."""

import pandas as pd
import pytest

from tests.calling.cohort import METHODS, run
from tests.outputs.reading import bcftools, carriers, records, table

KEY = ["sample", "pos", "ref", "alt"]
DELETION = "CCCCCAGCCCTCCAGGT"


@pytest.fixture(scope="module")
def ceu(shared, tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("ceu"), shared / "data"
    (folder / "known.tsv").write_text(
        "chrom\tpos\tref\talt\tname\n"
        "chr17\t7577580\tT\tC\tTP53 Y234C; a=b\n"
        f"chr17\t7579643\t{DELETION}\tC\t\n"
        "chr17\t7578210\tTC\tT\tabsent deletion\n"
        "chr17\t7577530\tTGGGC\tCC\tcomplex\n"
        "chr17\t7572100\tA\tG\toff target\n"
    )
    keys = {"samples": data / "ceu_tp53/bams", "reference": data / "chr17_tp53.fa.gz", "annotation": data / "tp53.gff3"}
    calling = {"known_variants": folder / "known.tsv"}
    return run(folder / "out", **keys, targets=str(data / "ceu_tp53/TP53_all.bed"), calling=calling)


def test_the_vcf_is_clean_and_says_what_the_table_says(ceu, shared):
    viewed, warnings = bcftools("view", ceu / "calls.vcf.gz")
    normalised, said = bcftools(
        "norm", "--check-ref", "e", "-f", shared / "data/chr17_tp53.fa.gz", ceu / "calls.vcf.gz"
    )
    assert (warnings, normalised) == ("", viewed)
    assert len(said.splitlines()) == 1, "only its count of lines"
    assert len(bcftools("view", "-r", "17:7579472", ceu / "calls.vcf.gz")[0]) == 1
    calls, genotypes = table(ceu, "calls").set_index(KEY), carriers(ceu)
    assert set(genotypes) == set(calls.index)
    for key, fields in genotypes.items():
        row = calls.loc[key]
        assert (fields["DP"], fields["AD"][1], fields["FT"]) == (row["depth"], row["alt_count"], "PASS")
        assert (fields["QVAL"][0], fields["AF"][0]) == pytest.approx((row["qval"], row["vaf"]), rel=1e-3)


def test_the_deletion_passes_with_its_real_neighbour_but_not_its_misaligned_reads(ceu, shared):
    calls, candidates = table(ceu, "calls"), table(ceu, "candidates")
    assert (calls["ref"] == DELETION).sum() >= 0.9 * 93
    assert not calls["pos"].isin([7579658, 7579659]).any()
    second_opinion = pd.read_csv(shared / "data/ceu_tp53/bcftools_genotypes.tsv", sep="\t")
    assert set(candidates.merge(second_opinion, on=KEY)["filter"]) <= {"PASS", "low_qval"}
    assert (calls["pos"] == 7579619).sum() >= 7


def test_protein_names(ceu):
    named = table(ceu, "calls").groupby("pos")[["gene", "protein"]].first()
    assert named.loc[[7579472, 7578210, 7577120], "protein"].tolist() == ["p.P72R", "p.R213=", "p.R273H"]
    assert set(named["gene"]) == {"TP53"}
    assert next(record for record in records(ceu) if record.pos == 7579472).info["PROTEIN"] == ("p.P72R",)


def test_no_known_variant_vanishes(ceu):
    known = table(ceu, "known")
    assert known.groupby("pos").size().tolist() == [93] * 5
    by_pos = dict(list(known.groupby("pos")))
    assert set(by_pos[7572100]["status"]) == {"no_coverage"}
    assert (by_pos[7577530]["status"] == "not_detected").mean() > 0.9
    assert not by_pos[7577530]["alt_count"].any()
    assert set(by_pos[7577580]["protein"]) == {"p.Y234C"}
    assert (by_pos[7579643]["status"] == "detected").all()
    assert (by_pos[7578210]["status"] == "not_detected").mean() > 0.9
    assert known.query("status == 'not_detected'")["lod"].between(0, 1).all()
    assert next(record for record in records(ceu) if record.pos == 7577580).info["KNOWN"] == (
        "TP53%20Y234C%3B%20a%3Db",
    )


def test_needlestack_gives_the_originals_sites_and_carriers(shared, tmp_path):
    run(tmp_path, counts=shared / "data/ceu_tp53/needlestack_input.tsv.gz", model={"method": "needlestack"})
    lines = (shared / "data/ceu_tp53/needlestack.vcf").read_text().splitlines()
    head, *rows = [line.split("\t") for line in lines if not line.startswith("##")]
    original = {
        (sample, int(row[1]), row[3], row[4]): cell[:3]
        for row in rows
        for sample, cell in zip(head[9:], row[9:], strict=True)
    }
    ours = {
        (sample, record.pos, record.ref, record.alts[0]): "/".join(map(str, fields["GT"])).replace("None", ".")
        for record in records(tmp_path)
        for sample, fields in record.samples.items()
    }
    assert set(ours) == set(original)
    assert set(table(tmp_path, "calls").set_index(KEY).index) == {key for key in original if "1" in original[key]}
    # Power, and so every 0/0 and ./., is the same wherever both fits find no overdispersion.
    alike = {int(row[1]) for row in rows if "SIG=0.001;" in row[7]}
    alike &= {record.pos for record in records(tmp_path) if record.info["SIG"][0] < 0.0011}
    assert len(alike) >= 8
    assert [key for key in original if key[1] in alike and ours[key] != original[key]] == []


@pytest.fixture(scope="module")
def jak2_folder(tmp_path_factory):
    """One folder for every method, so that the reads are counted once."""
    return tmp_path_factory.mktemp("jak2")


@pytest.mark.parametrize("method", METHODS)
def test_v617f_passes_in_its_three_cases_and_errors_of_one_library_do_not(shared, jak2_folder, method):
    data = shared / "data/jak2_smmip"
    keys = {"samples": data / "samples.csv", "reference": data / "chr9_jak2.fa.gz", "targets": str(data / "target.bed")}
    out = run(jak2_folder, **keys, pileup={"primers": data / "primers.bed"}, model={"method": method})
    called = table(out, "specimen_calls")
    # aggregate, which pools unlike sites, also passes 0.2% of the allele in some controls; they have no replicate.
    passing = called.query("filter == 'PASS'" + " and libraries == 2" * (method == "aggregate"))
    v617f = passing.query("pos == 5073770 and alt == 'T'")
    assert v617f[["specimen", "called", "replicates"]].to_numpy().tolist() == [
        [f"case{number}", 2, "confirmed"] for number in (1, 2, 3)
    ]
    others = passing.drop(v617f.index).query("libraries == 2 and replicates != 'confirmed'")
    assert (others["vaf"] < 0.001).all(), "only errors too faint for a replicate to refute"
    if method == "hierarchical":
        assert others.empty
    else:
        assert (called["filter"] == "discordant_replicates").sum() >= 10
    specimens = table(out, "specimens").set_index("specimen")
    assert len(specimens) == 26
    assert specimens["calls"].sum() == (called["filter"] == "PASS").sum()
    assert specimens.loc["case3", ["libraries", "calls"]].tolist() == [2, 1]
