#!/bin/sh
# Makes format1.tar.xz, of simulated data, in the working directory. Run it with lowvaf at commit 031c4f6 on the PATH.
set -e
cat > simulated.yaml <<END
simulate:
  samples: 1
  controls: 10
  depth: 600
  targets: 1
  target_length: 120
  layout: paired
  variants:
    - {pos: 2030, ref: C, alt: G, vaf: {sample01: 0.05}}
    - {pos: 2031, ref: A, alt: T, vaf: {control02: 0.5}}
    - {pos: 2080, ref: GACTT, alt: G, vaf: {sample01: 0.1}}
    - {pos: 2105, ref: T, alt: TGCA, vaf: {control03: 0.5}}
END
lowvaf pileup simulated.yaml --out simulated --workers 1
made=$(echo simulated/.lowvaf/simulated-*)
mkdir format1
cp "$made"/reference.fa.gz "$made"/targets.bed "$made"/truth.tsv "$made"/reads/sample01.bam format1
printf 'sim1\t1980\t2003\n' > format1/primers.bed
for pair in "normals $made/reads/control*.bam" "patient format1/sample01.bam"; do
    name=${pair%% *}
    printf '%s\n' "samples: ${pair#* }" "reference: format1/reference.fa.gz" "targets: format1/targets.bed" \
        "pileup: {primers: format1/primers.bed}" > "$name.yaml"
    lowvaf call "$name.yaml" --out "format1/$name" --workers 1
    lowvaf export "format1/$name/counts.zarr" "format1/$name.tsv"
    lowvaf export "format1/$name/counts.zarr" "format1/${name}_indels.tsv" --alleles
done
echo "counts: format1/normals.tsv" > table.yaml
lowvaf call table.yaml --out format1/table --workers 1
rm -r format1/*/.lowvaf
sed -i "s:$PWD:/simulated:" format1/*/run.json
tar --owner=0 --group=0 -cJf format1.tar.xz format1
