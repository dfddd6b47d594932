"""What a change of the genome does to a gene, and its HGVS names."""
