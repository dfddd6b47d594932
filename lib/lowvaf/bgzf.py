"""Blocked gzip, as BAM and indexed VCF files are compressed."""

import struct
from collections.abc import Callable

import deflate

BGZF_HEADER = bytes.fromhex("1f8b08040000000000ff060042430200")
BGZF_PAYLOAD = 0xFF00


def is_bgzf(start: bytes) -> bool:
    return start[:2] == BGZF_HEADER[:2] and start[12:14] == b"BC"


def bgzf(data: bytes | memoryview, compress: Callable[..., bytes | bytearray] = deflate.deflate_compress) -> bytes:
    """The data as BGZF blocks. No data gives the empty block that ends a file."""
    blocks = []
    for start in range(0, max(len(data), 1), BGZF_PAYLOAD):
        piece = data[start : start + BGZF_PAYLOAD]
        packed = compress(piece, 1) if piece else b"\3\0"
        blocks += [BGZF_HEADER, struct.pack("<H", len(packed) + 25), packed]
        blocks.append(struct.pack("<II", deflate.crc32(piece), len(piece)))
    return b"".join(blocks)
