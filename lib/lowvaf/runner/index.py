"""How to know a folder that holds several runs. The command asks before it has imported anything slow."""

from pathlib import Path

INDEX = "index.html"
MARKER = '<meta name="lowvaf" content="index of runs">'
HEAD_BYTES = 1024


def holds_batch(folder: Path) -> bool:
    if not (folder / INDEX).is_file():
        return False
    with (folder / INDEX).open("rb") as page:
        return MARKER.encode() in page.read(HEAD_BYTES)
