reference: genome.fa
targets: panel.bed
# Quote a name that looks like a number, as in "007".
samples:
  plasma: bams/plasma.bam
  cells: bams/cells.bam
  control: bams/control.bam

# Optional: a sample sheet with controls, specimens and normals. It needs no paths.
#sheet: samples.csv

# Optional: more keys of the parameter file for each step. Give their files by absolute paths.
#count:
#  pileup: {primers: /data/primers.bed}
#call:
#  annotation: /data/genes.gff3
#  calling: {sample_vcfs: true}
