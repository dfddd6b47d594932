"""HGVS names of changes to a protein, in one-letter code."""

from lowvaf.genes.transcripts import Transcript, shared_ends

UNKNOWN = "p.?"


def protein_change(transcript: Transcript, start: int, end: int, inserted: str) -> tuple[str, str]:
    """The consequence and the name, when the coding bases between two offsets give way to `inserted`."""
    bases, old = transcript.sequence, transcript.protein
    if start < 0 or not transcript.is_readable:
        return ("start_lost", "p.M1?") if transcript.has_start else ("coding_sequence", UNKNOWN)
    first, last = start // 3, -(-end // 3)
    codons = bases[3 * first : start] + inserted + bases[end : 3 * last]
    if first == 0 and transcript.has_start and not (codons + bases[3 * last :]).startswith("ATG"):
        return "start_lost", "p.M1?"
    is_in_frame = len(codons) % 3 == 0
    if is_in_frame:
        past_stop = max(last - len(old), 0)
        residues = transcript.translate(codons)[: max(len(codons) // 3 - past_stop, 0)]
        if residues == old[first:last]:
            return "stop_retained" if residues == "*" else "synonymous", f"p.{_span(old, first, last - past_stop)}="
        if last < len(old) or residues.endswith("*"):
            return _in_frame(old, first, last - past_stop, residues)
    return _read_through(old, first, _up_to_stop(transcript.translate(codons + bases[3 * last :])), is_in_frame)


def _span(protein: str, first: int, last: int) -> str:
    """The residues from `first` up to `last`, counted from 0: R248, or E746_A750."""
    return f"{protein[first]}{first + 1}" + (f"_{protein[last - 1]}{last}" if last > first + 1 else "")


def _up_to_stop(residues: str) -> str:
    return "".join(residues.partition("*")[:2])


def _in_frame(old: str, first: int, last: int, residues: str) -> tuple[str, str]:
    """Residues from `first` up to `last` are replaced, and the stop codon stays."""
    growth = len(residues) - (last - first)
    # Matching the start before the end moves an indel to the last place that it can have in a repeat.
    last = len(old) if growth else last
    new = residues + old[first + len(residues) - growth : last]
    before, after = shared_ends(old[first:last], new)
    first, last, inserted = first + before, last - after, new[before : len(new) - after]
    if first == len(old):
        return "stop_retained", f"p.*{first}="
    if inserted.startswith("*"):
        return "stop_gained", f"p.{_span(old, first, first)}*"
    consequence = "missense" if not growth else "inframe_insertion" if growth > 0 else "inframe_deletion"
    consequence, inserted = "stop_gained" if "*" in inserted else consequence, _up_to_stop(inserted)
    if first == last:
        if old[:first].endswith(inserted):
            return consequence, f"p.{_span(old, first - len(inserted), first)}dup"
        return consequence, f"p.{_span(old, first - 1, first + 1)}ins{inserted}" if first else UNKNOWN
    if len(inserted) == last - first == 1:
        return consequence, f"p.{_span(old, first, last)}{inserted}"
    return consequence, f"p.{_span(old, first, last)}del" + (f"ins{inserted}" if inserted else "")


def _read_through(old: str, first: int, residues: str, is_in_frame: bool) -> tuple[str, str]:
    """The frame or the stop codon is lost: from `first` on, the protein is `residues`."""
    residues = residues.partition("X")[0]  # Past an unknown base, nothing says where the next stop is.
    before, _ = shared_ends(old[first:], residues)
    first, residues, stops = first + before, residues[before:], residues.endswith("*")
    if first == len(old) and stops and not residues:
        return "stop_retained", f"p.*{first}="
    if first == len(old) or not residues:
        return "coding_sequence" if is_in_frame else "frameshift", UNKNOWN
    changed = f"p.{_span(old, first, first)}{residues[0]}"
    if old[first] == "*":
        return "stop_lost", f"{changed}ext*{len(residues) - 1 if stops else '?'}"
    if residues == "*":
        return "stop_gained" if is_in_frame else "stop_gained&frameshift", changed
    if is_in_frame:
        return "stop_lost", f"p.{_span(old, first, len(old))}delins{residues}" if stops else UNKNOWN
    return "frameshift", f"{changed}fs*{len(residues) if stops else '?'}"
