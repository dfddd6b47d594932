"""What each status means, to be said wherever it appears. Its tone sets its colour."""

from collections.abc import Iterable, Mapping

from lowvaf.calling.filters import PASS, REASONS

TONES = {
    **dict.fromkeys(("pass", PASS, "confirmed", "finished"), "good"),
    **dict.fromkeys(("detected", "SOMATIC", "new", "rising"), "found"),
    **dict.fromkeys(("undetermined", "untested", "no_coverage", "underpowered", "UNKNOWN", "pending"), "unsure"),
    **dict.fromkeys(("failed", "missed", "discordant", "POSSIBLE_CONTAMINATION", "contaminated"), "bad"),
}
MEANINGS = {
    # Samples
    "pass": "Some of the target is deep enough to genotype",
    "failed": "No position is 20 deep, so an absent call means nothing",
    # Known variants
    "detected": "More than errors explain, at p < 0.01: up to one test in a hundred does this by chance",
    "not_detected": "Errors explain the count. A variant under the detection limit is not ruled out",
    "undetermined": "The allele is there, but could be error, as where every sample shows it alike; the note says why",
    "no_coverage": "It could not be tested here, so it is not ruled out",
    "untested": "The list gives no allele that can be tested; the note says why",
    # Replicates
    "confirmed": "Every other library of the specimen shows the allele",
    "underpowered": "Another library does not show it, but was too shallow to tell",
    "discordant": "Another library had the power to show it, and does not",
    # Tumours and normals
    "SOMATIC": "Called in the tumour. The normal had the power to show it, and does not",
    "SHARED_LOW_VAF": "The normal has it too, under 20%: a blood clone, or tumour in the normal",
    "POSSIBLE_CONTAMINATION": "It looks somatic, but is germline in another specimen of the run",
    "UNKNOWN": "Called in the tumour, but it has no normal, or the normal lacked the power to tell",
    "GERMLINE_CONFIRMED": "In both the tumour and the normal",
    "GERMLINE_UNCONFIRMED": "Called in the normal. The tumour had the power to show it, and does not",
    "GERMLINE_UNCONFIRMABLE": "Called in the normal, but the tumour lacked the power to tell",
    # Candidates
    PASS: "A call: it reaches the threshold and fails no filter",
    **REASONS,
    "not_called": "It is no candidate. A variant under the detection limit is not ruled out",
    "missed": "It was planted, and is not even a candidate",
}


def explained(statuses: Iterable[str], meanings: Mapping[str, str] | None = None) -> list[dict[str, str]]:
    """The tone and meaning of each. `meanings` are a table's own, where they differ from the usual."""
    known, present = MEANINGS | dict(meanings or {}), set(statuses) - {""}
    ordered = [status for status in known if status in present] + sorted(present - set(known))
    return [
        {"status": status, "tone": TONES.get(status, ""), "meaning": known.get(status, "Set in this run's notebooks")}
        for status in ordered
    ]
