"""The passing calls in the Mutation Annotation Format, as maftools and cBioPortal read it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from lowvaf.counts import SITE_KEY, length_change
from lowvaf.inputs.contigs import plain_name

HUMAN_CONTIGS = [*map(str, range(1, 23)), "X", "Y"]
BUILDS = {
    "GRCh37": (
        *(249250621, 243199373, 198022430, 191154276, 180915260, 171115067, 159138663, 146364022),
        *(141213431, 135534747, 135006516, 133851895, 115169878, 107349540, 102531392, 90354753),
        *(81195210, 78077248, 59128983, 63025520, 48129895, 51304566, 155270560, 59373566),
    ),
    "GRCh38": (
        *(248956422, 242193529, 198295559, 190214555, 181538259, 170805979, 159345973, 145138636),
        *(138394717, 133797422, 135086622, 133275309, 114364328, 107043718, 101991189, 90338345),
        *(83257441, 80373285, 58617616, 64444167, 46709983, 50818468, 156040895, 57227415),
    ),
}
"""The lengths of HUMAN_CONTIGS."""
CLASSES = {
    "splice_acceptor": "Splice_Site",
    "splice_donor": "Splice_Site",
    "frameshift": "Frame_Shift_{}",
    "stop_gained": "Nonsense_Mutation",
    "stop_lost": "Nonstop_Mutation",
    "start_lost": "Translation_Start_Site",
    "inframe": "In_Frame_{}",
    "missense": "Missense_Mutation",
    "synonymous": "Silent",
    "retained": "Silent",
    "splice_region": "Splice_Region",
    "5_prime_utr": "5'UTR",
    "3_prime_utr": "3'UTR",
    "intron": "Intron",
    "non_coding": "RNA",
}
"""The class of a consequence that has this word, the gravest first."""
ORIGINS = {"SOMATIC": "Somatic", "GERMLINE": "Germline"}


def maf_table(
    calls: pd.DataFrame, pairs: pd.DataFrame | None, contigs: Mapping[str, int | None], annotated: bool
) -> pd.DataFrame:
    """A row for each call. An indel loses the base before it, and has a dash for its empty side."""
    change, ref, alt = length_change(calls), calls["ref"], calls["alt"]
    has_anchor = (change != 0) & (ref.str[:1] == alt.str[:1])
    ref, alt = (allele.mask(has_anchor, allele.str[1:]) for allele in (ref, alt))
    start, length = calls["pos"] + (has_anchor & (ref != "")), ref.str.len().to_numpy()
    gene, consequence, protein, transcript, hgvs_c = (
        calls[name].str.replace(r",.*", "", regex=True)
        for name in ("gene", "consequence", "protein", "transcript", "hgvs_c")
    )
    classes = np.select(
        [consequence.str.contains(word).to_numpy(bool) for word in CLASSES],
        [np.where(change > 0, name.format("Ins"), name.format("Del")) for name in CLASSES.values()],
        np.where((gene == "") & annotated, "IGR", "Targeted_Region"),
    )
    key = ["sample", *SITE_KEY]
    of_normal = ["normal", "normal_depth", "normal_alt_count"]
    normal = calls[key].reindex(columns=[*key, *of_normal])
    if pairs is not None:
        paired = pairs[pairs["normal"] != ""].rename(columns={"tumor": "sample"})
        normal = calls[key].merge(paired[[*key, *of_normal]], on=key, how="left").set_axis(calls.index)
    normal_depth, normal_count = (normal[name].astype("Int64") for name in of_normal[1:])
    return pd.DataFrame(
        {
            "Hugo_Symbol": gene.replace("", "Unknown"),
            "NCBI_Build": build_of(contigs),
            "Chromosome": calls["chrom"],
            "Start_Position": start,
            "End_Position": start + np.where(length, length - 1, 1),
            "Strand": "+",
            "Variant_Classification": classes,
            "Variant_Type": np.select(
                [change > 0, change < 0, length == 1, length == 2, length == 3],
                ["INS", "DEL", "SNP", "DNP", "TNP"],
                "ONP",
            ),
            "Reference_Allele": ref.replace("", "-"),
            "Tumor_Seq_Allele1": ref.mask(calls["genotype"] == "1/1", alt).replace("", "-"),
            "Tumor_Seq_Allele2": alt.replace("", "-"),
            "Tumor_Sample_Barcode": calls["sample"],
            "Matched_Norm_Sample_Barcode": normal["normal"],
            "Mutation_Status": np.select(
                [calls["status"].str.startswith(word).to_numpy(bool) for word in ORIGINS],
                list(ORIGINS.values()),
                "Unknown",
            ),
            "HGVSc": hgvs_c,
            "HGVSp_Short": protein,
            "Transcript_ID": transcript,
            # Both programs work the fraction out from these two counts, so other alleles go with the reference.
            "t_depth": calls["depth"],
            "t_ref_count": calls["depth"] - calls["alt_count"],
            "t_alt_count": calls["alt_count"],
            "n_depth": normal_depth,
            "n_ref_count": normal_depth - normal_count,
            "n_alt_count": normal_count,
            "t_vaf": calls["vaf"],
            "qval": calls["qval"],
        }
    )


def build_of(contigs: Mapping[str, int | None]) -> str:
    """The human genome build that has contigs of these lengths; empty if none has.

    >>> build_of({"chr17": 81195210}), build_of({"17": 83257441, "decoy": 5}), build_of({"17": None})
    ('GRCh37', 'GRCh38', '')
    """
    given = {(plain_name(name), length) for name, length in contigs.items()}
    return next((name for name, lengths in BUILDS.items() if given & {*zip(HUMAN_CONTIGS, lengths, strict=True)}), "")
