"""The traits of the fragments at a site, by which artefacts of the reads give themselves away."""
