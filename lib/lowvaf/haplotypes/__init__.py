"""Alleles that a CIGAR alone cannot count: found in the reads, then counted by realigning them."""
