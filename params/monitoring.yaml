# Three simulated patients, followed through treatment. Try it with: lowvaf run params/monitoring.yaml
# For your own reads, replace `simulate` with `samples`, `reference` and `targets`, and give the sample sheet the
# columns `patient`, `day` and `tracked_variants`. docs/patients.md has an example.
name: monitoring

simulate:
  seed: 1
  samples: 0
  controls: 6              # healthy donors
  targets: 8
  target_length: 150
  depth: 10000
  snps: 40                 # inherited variants, which tell the people apart

  patients:                # `course` is the mean allele fraction of the tumour's variants on each day
    - name: relapse        # falls under what any one variant shows, and returns with a variant that is not on the list
      variants: 40
      course: {0: 0.03, 30: 0.001, 90: 0, 180: 0.0001, 270: 0.004}
      subclone: {270: 0.003}
    - name: cured          # one variant on its list is of a blood clone, and never goes
      variants: 30
      course: {0: 0.01, 30: 0.0002, 90: 0, 180: 0}
      blood_clone: 0.005
    - name: stable
      variants: 16
      course: {0: 0.002, 60: 0.001, 120: 0.0015}

  contamination:
    - {sample: stable_day60, source: control01, share: 0.02}
