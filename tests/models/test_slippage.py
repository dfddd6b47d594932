"""Common alleles in long homopolymers, against slippage."""

import numpy as np
import pytest

from lowvaf.counts import length_change
from lowvaf.models.sites import sites_from_counts
from tests.models import repeats
from tests.models.test_hierarchical import called


@pytest.mark.parametrize(
    ("samples", "depth", "frequency"), [(24, 100, 0.75), (24, 2000, 0.5), (6, 500, 1), (1, 500, 0.6)]
)
def test_a_deletion_that_most_people_carry_is_called_in_its_carriers_alone(samples, depth, frequency):
    genotypes = -3 * (np.random.default_rng(1).random((samples, 2)) < frequency)
    sites = sites_from_counts(repeats.counts_with_repeats(1, genotypes, depth))
    is_deletion = (sites.table["pos"] == 21) & (length_change(sites.table) == -3)
    assert sites.table["slips"].notna().equals(is_deletion)
    assert called(sites)[is_deletion][0].tolist() == genotypes.any(axis=1).tolist()


@pytest.mark.parametrize("errors", [repeats.pcr, repeats.flows])
@pytest.mark.parametrize(("samples", "depth"), [(1, 30), (4, 30), (24, 5000)])
def test_plain_slippage_is_no_allele_even_if_the_commonest_length_is_not_the_references(errors, samples, depth):
    for seed in range(5):
        counts = repeats.counts_with_repeats(seed, np.zeros((samples, 2), int), depth, errors)
        assert sites_from_counts(counts).table["slips"].isna().all()


def test_a_length_that_a_table_does_not_list_is_not_taken_for_rare():
    counts = repeats.counts_with_repeats(1, np.full((4, 2), -3), 500)
    assert sites_from_counts(counts.isel(allele=[0, 1, 2, 3])).table["slips"].isna().all()
