"""Two steps of counting on 64 bases at once, as LLVM vectors, which it fits to any processor.

Numba vectorises loops by itself, but a read is so short that their scalar starts and ends took most of the time.
A mask has one bit a base, the first base in the lowest. Addresses are not checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.cpython.unsafe import numbers
from numba.extending import intrinsic

LANES = 64


def _lanes(bits: int, count: int = LANES) -> ir.VectorType:
    return ir.VectorType(ir.IntType(bits), count)


def _load(builder: Any, address: Any, kind: ir.VectorType) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


def _store(builder: Any, address: Any, values: Any) -> None:
    builder.store(values, builder.inttoptr(address, values.type.as_pointer()), align=1)


def _filled(builder: Any, kind: ir.VectorType, value: Any) -> Any:
    first = builder.insert_element(kind(None), builder.trunc(value, kind.element), ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _lanes(32, kind.count)(None))


def _compare_bases(
    _typing: Any, packed: Any, is_odd: Any, quality: Any, min_quality: Any, reference: Any, codes: Any
) -> Any:
    """Masks of the bases that show A, C, G, T or `=` at a good quality, and of those among them that differ.

    `packed` has two bases a byte, from the second half of its first byte if `is_odd`. They are unpacked into `codes`.
    Up to LANES bytes are read or written at each address, wherever the read ends.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        packed, is_odd, quality, min_quality, reference, codes = arguments
        half, pairs, whole, word = _lanes(8, LANES // 2), _lanes(16, LANES // 2), _lanes(8), ir.IntType(64)
        shift = builder.mul(is_odd, word(4))
        even, odd = (
            builder.lshr(builder.zext(_load(builder, address, half), pairs), _filled(builder, pairs, bits))
            for address, bits in ((packed, builder.sub(word(4), shift)), (builder.add(packed, is_odd), shift))
        )
        code = builder.and_(builder.bitcast(builder.or_(even, builder.shl(odd, pairs(8))), whole), whole(15))
        _store(builder, codes, code)
        is_base = builder.icmp_unsigned("==", builder.and_(code, builder.sub(code, whole(1))), whole(0))
        is_good = builder.icmp_unsigned(">=", _load(builder, quality, whole), _filled(builder, whole, min_quality))
        differs = builder.icmp_unsigned("!=", builder.and_(code, _load(builder, reference, whole)), code)
        shown = builder.bitcast(builder.and_(is_base, is_good), word)
        masks = shown, builder.and_(shown, builder.bitcast(differs, word))
        return context.make_tuple(builder, signature.return_type, masks)

    return types.UniTuple(types.int64, 2)(*[types.int64] * 6), generate


def _add_mask(_typing: Any, counts: Any, mask: Any) -> Any:
    """Add each bit to one of the LANES counts of 32 bits at an address."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        counts, mask = arguments
        # A plain cast to one bit a lane would take ARM processors three times as long.
        halves, kind = builder.bitcast(mask, _lanes(32, 2)), _lanes(32)
        spread = builder.shuffle_vector(halves, halves, kind([lane // 32 for lane in range(LANES)]))
        bits = builder.and_(spread, kind([1 << lane % 32 for lane in range(LANES)]))
        ones = builder.zext(builder.icmp_unsigned("!=", bits, kind(0)), kind)
        _store(builder, counts, builder.add(_load(builder, counts, kind), ones))

    return types.void(types.int64, types.int64), generate


compare_bases: Any = intrinsic(_compare_bases)
add_mask: Any = intrinsic(_add_mask)
trailing_zeros: Any = numbers.trailing_zeros
