"""From a name as people type it, such as R248Q or c.743G>A, back to the changes that have it."""

import re

from lowvaf.errors import DataError
from lowvaf.genes.changes import names_in
from lowvaf.genes.proteins import UNKNOWN, protein_change
from lowvaf.genes.transcripts import ASSUMED_UTR, Change, Transcript, reverse_complement

THREE_LETTERS = "Ala Cys Asp Glu Phe Gly His Ile Lys Leu Met Asn Pro Gln Arg Ser Thr Val Trp Tyr Ter"
ONE_LETTER = dict(zip(THREE_LETTERS.split(), "ACDEFGHIKLMNPQRSTVWY*", strict=True))
PROTEIN_NAME = re.compile(
    r"(?P<first_residue>[A-Z*])(?P<first>[1-9][0-9]*)(?:_(?P<last_residue>[A-Z*])(?P<last>[1-9][0-9]*))?"
    r"(?:(?P<new>[A-Z*=]?)|(?P<kind>DELINS|DEL|DUP|INS)(?P<residues>[A-Z*]*)|[A-Z]?(?P<open>FS|EXT)[*X]?[0-9?]*|\?)"
)
LABEL = r"[-*]?[0-9]+(?:[-+][0-9]+)?"
CODING_NAME = re.compile(
    rf"C\.(?P<first>{LABEL})(?:_(?P<last>{LABEL}))?"
    r"(?P<kind>DEL|DUP|INV|)(?P<old>[ACGT]*)[0-9]*(?:(?:>|INS)(?P<new>[ACGT]+))?"
)
REPEAT_CODONS = 30
"""How far from its name's place an indel is looked for, as it may lie anywhere in a repeat of residues."""


def parse_name(text: str) -> re.Match | None:
    text = re.sub(r"[()]", "", text)
    protein = re.sub("|".join(ONE_LETTER), lambda name: ONE_LETTER[name[0]], re.sub(r"^[pP]\.", "", text))
    return CODING_NAME.fullmatch(text.upper()) or PROTEIN_NAME.fullmatch(protein.upper())


def changes_named(transcript: Transcript, text: str) -> tuple[int, list[Change]]:
    """The position where a named change starts, and the changes of DNA that it stands for, if they can be listed."""
    name = parse_name(text)
    assert name is not None
    if name.re is CODING_NAME:
        change = _coding_change(transcript, name)
        return change.start, [change]
    first, last = int(name["first"]) - 1, int(name["last"] or name["first"])
    for number, typed in ((first + 1, name["first_residue"]), (last, name["last_residue"])):
        if typed and (actual := transcript.protein[number - 1 : number]) != typed.replace("X", "*"):
            raise DataError(f"{transcript.name} has {actual or 'nothing'} at residue {number}, not {typed}.")
    changes = []
    if name["new"] is not None and last == first + 1:
        changes = _substitutions(transcript, first, name["new"].replace("X", "*"))
    elif name["kind"] and first < last:
        codon_of = {residue: codon for codon, residue in transcript.code.items()}
        old = transcript.sequence[3 * first : 3 * last]
        typed = "".join(codon_of.get(residue, "NNN") for residue in name["residues"])
        new = {"DEL": "", "DUP": old * 2, "DELINS": typed, "INS": old[:3] + typed + old[3:]}[name["kind"]]
        # People do not always shift a name 3', or write a duplication as one.
        _, wanted = protein_change(transcript, 3 * first, 3 * last, new)
        indels = _indels(transcript, first, last, len(new) - len(old))
        changes = [change for change in indels if names_in(transcript, change).protein == wanted != UNKNOWN]
    return transcript.position(3 * first), changes


def _coding_change(transcript: Transcript, name: re.Match) -> Change:
    labels = [name["first"], name["last"] or name["first"]]
    start, last = map(transcript.labelled, labels)
    is_insertion = not name["kind"] and not name["old"]
    on_transcript = transcript.exons[0][0] - ASSUMED_UTR <= start <= last < transcript.exons[-1][1] + ASSUMED_UTR
    if not on_transcript or [transcript.label(start), transcript.label(last)] != labels:
        raise DataError(f"{transcript.name} has no such position.")
    old = transcript.bases(start, last + 1)
    if name["old"] not in ("", old):
        raise DataError(f"{transcript.name} has {old[:40]} there, not {name['old']}.")
    new = name["new"] or {"DUP": old * 2, "INV": reverse_complement(old), "DEL": ""}.get(name["kind"], old)
    if (last != start + 1) if is_insertion else (new == old):
        raise DataError("That names no change.")
    return Change(last, last, new) if is_insertion else Change(start, last + 1, new)


def _substitutions(transcript: Transcript, codon: int, residue: str) -> list[Change]:
    """The ways to a residue that change fewest bases. With none given, each SNV that changes the residue."""
    old, own = transcript.sequence[3 * codon : 3 * codon + 3], transcript.protein[codon]
    ways = {
        new: [at for at in range(3) if new[at] != old[at]]
        for new, coded in transcript.code.items()
        if new != old and (coded == residue.replace("=", own) if residue else coded != own)
    }
    fewest, changes = min(map(len, ways.values()), default=0), []
    for new, places in ways.items():
        start, last = (transcript.position(3 * codon + at) for at in (places[0], places[-1]))
        if len(places) == fewest and last - start == places[-1] - places[0]:  # No intron lies between.
            changes.append(Change(start, last + 1, new[places[0] : places[-1] + 1]))
    return changes


def _indels(transcript: Transcript, first: int, last: int, growth: int) -> list[Change]:
    """Each deletion or tandem duplication of a size that starts near some codons."""
    offsets = range(max(3 * (first - REPEAT_CODONS) - abs(growth), 0), 3 * (last + REPEAT_CODONS)) if growth else []
    return [
        Change(start, start - growth, "")
        if growth < 0
        else Change(start, start, transcript.bases(start, start + growth))
        for start in map(transcript.position, offsets)
    ]
