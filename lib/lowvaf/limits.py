"""Sizes past which lowvaf refuses an input, all well above real use. docs/inputs.md states them."""

MAX_SAMPLES = 10_000
MAX_DEPTH = 1_000_000_000
"""Fragments of one sample at one position. Counts are 32-bit."""
MAX_POSITION = 2**31 - 1
"""The longest contig that BAM can hold."""
MAX_INDEL_LENGTH = 10_000
MAX_READ_INDEL_LENGTH = 1_000
"""An indel in a read, with the repeat that it lies in. Longer ones are reported as `overlong_indels`."""
MAX_PRIMER_LENGTH = 100
"""Longer intervals are amplicons, and masking those would hide every variant."""
MAX_INTERVALS = 10_000_000
"""Lines of a BED file."""
MAX_LIST_ROWS = 1_000_000
"""Rows of a list of variants, or of any other table that is read whole."""
MAX_TABLE_CELLS = 100_000_000
"""Samples times positions (or alleles) of a count table or VCF."""
MAX_TEXT_BYTES = 8 * 10**9
"""A table or BED file, once decompressed."""
MAX_PARAMETER_BYTES = 4 * 10**6
MAX_PARAMETER_VALUES = 100_000
"""Values in a parameter file, with its YAML aliases written out."""
