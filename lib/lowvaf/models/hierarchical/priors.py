"""All that the model assumes, with the reason for each number.

A *density* is a prior probability for one observation and one unit of log allele fraction.
"""

import numpy as np

# Plain error

SUBSTITUTION_RATE = 1e-4
"""Of a class that the run says nothing of: usual for Illumina reads at base quality 20."""
SHORT_INDEL_RATE, LONG_INDEL_RATE, SLIPPAGE_FACTOR = 5e-6, 1e-6, 2.5
"""The same for one base and for more, outside a repeat. Polymerases slip this much more with each copy of a repeat."""
CLASS_VARIANCES = (16.0, 4.0, 2.0, 0.3, 1.0, 0.3, 0.1)
"""Of the log rate, for each ever finer grouping of `rates._class_layers`. Platforms differ most, and flanks least."""
SITE_VARIANCE, STRAND_SHAPE, TAIL_START = 1.5, 2.0, 3.0
"""Where a run is too small to tell. In public deep panels, sites of one class have a log SD of 0.5 to 2, a site's two
strands differ by a log SD of about 1, and there are more bad sites than a normal curve allows from about 3 SD on."""
LEAST_SITE_VARIANCE = 0.6
"""For one specimen alone, which cannot show that it is as low as the lowest of those panels."""
DISPERSIONS, DISPERSION_SD = np.array([0.1, 0.1, 0.05]), 0.1
"""Clumping, dispersion and strand dispersion where a run is too small to tell, and how far runs differ in them."""
MOLECULE_CLUMPING, DUPLEX_CLUMPING = 0.003, 0.0001
"""Of molecules, unless the run shows more: about one UMI family in some hundreds is split in two. A molecule makes two
duplexes only if both of its strands are split, and by the same error."""
READ_ERROR_SCALE, CONFIRMED_ERROR_SCALE = 0.02, 0.004
"""Error rates grow rarer by a factor e with each such step. A single read can be wrong at several percent of a bad
site's fragments. An error that a mate or a family confirms arose in the tube, where such rates are all but unknown."""
BAD_SITE_SHARE, BAD_SITE_SCALE, BAD_SITE_FAMILY_SCALE = 0.03, 0.004, 0.0008
"""Real panels have sites far beyond that tail, as near primers: mostly under 0.5% of reads, and a fifth of that in UMI
families. They have `evidence.jackpot_density`, with this share and ceiling, until other samples rule them out."""
CLEAN_READ_RATE, CLEAN_CONFIRMED_RATE = 2e-4, 3e-5
"""Of a transition in an undamaged library, where the run has no cleaner one: in one read, and in two or more."""
MAX_CLASS_RATE = 0.1
"""Even the longest repeats slip in fewer fragments than a heterozygote has."""
BOUNDED_SITE = 0.1, 10.0, 16.0
"""The site variance, tail start and strand shape where `slippage` has measured a bound: next to no room above it."""

# Variants

LOG_SPAN = 7.0
"""Carriers' fractions spread over about three orders of magnitude, which is this many units of log fraction."""
VARIANTS_PER_SAMPLE = 1.0
"""The fewest that a panel is expected to hold, so that a run of normals does not learn that there are none."""
MAX_VARIANT_DENSITY = 1e-3
"""The most that a run is granted before any variant is seen, however small its panel."""
MOST_VARIANTS = 0.005
"""The most that it can learn. At this density a tenth of the positions are mutated in every sample: a run with more
outliers than that has errors with a heavy tail."""
LISTED_VARIANT_DENSITY = 1e-5
"""For a VCF or a per-allele table, whose alleles were chosen for standing out, so that counting them says nothing."""
CPG_FACTOR, INDEL_FACTOR, REPEAT_FACTOR = 10.0, 0.1, 2.0
"""Against other substitutions, tumours have ten times the transitions at a CpG and a tenth of the indels, which
double with each copy of a repeat."""
CARRIER_SHARES, RECURRENCE = np.array([0.1, 0.5, 0.9]), np.array([0.5, 0.05, 0.05])
"""The shares of specimens that carry a recurrent variant, and the sites with each for every private variant of a
sample: a panel is built around hotspots, and now and then its samples are chosen for one."""
MAX_RECURRENT_DENSITY = 0.5
"""However many others carry a variant, this sample may be the blank or the remission, and must show it itself."""
REPLICATE_SD = 0.5
"""Of a variant's log fraction between two libraries of a specimen, each made from a few of its molecules."""
CONTROL_FACTOR = 0.1
"""Controls have fewer variants, but not none: healthy blood has clones."""
GERMLINE_FRACTION, GERMLINE_DENSITY = 0.23, 1e-4
"""Above this fraction an allele may be inherited, as about one in ten thousand is."""
ALLELE_IMBALANCE, SHORT_INDEL_IMBALANCE, LONG_INDEL_IMBALANCE = 0.04, 0.3, 1.0
"""Squared relative spread of a real allele's fraction between two equal strands, which come from different amplicons
and fragment lengths. Whether a read shows an indel, of one base or more, also depends on where in the read it falls."""

# Alleles that every sample shows

SHARED_ARTEFACTS = 0.007
"""Sites where something like a variant is in every library, as from a homolog or a reagent, for every private variant
of a sample. At a fraction that errors can reach, the prior alone then decides for neither it nor a shared variant."""
BAD_SITE_RATIO, BAD_SITE_STRAND_SHAPE = 15, 0.5
"""A site at so many times its class's rate is rare among plain errors, and may well have a cause of its own. That need
not lift all kinds of evidence alike: reads that hop in from another library, for one, make no families."""
ALIKE_SD, CARRIER_SD_RATIO = 0.25, 2.0
"""The least spread of an artefact's log fraction between libraries, and how many times as wide that of a variant is
between specimens, at the least. Fractions that are clearly different are therefore carriers, however many."""
UNEVEN_ARTEFACTS = 0.01
"""The share of artefacts that differ between libraries as much as variants do."""

# Bursts and jackpots

BURST_SHARE = 1e-3
"""Of a site's errors, for each unit of log fraction, where a run shows no burst."""
LARGEST_BURST = 0.45
"""The worst of real ones take about half a strand's reads."""
BURST_RECURRENCE = 0.3
"""Bursts come from the sequence, so a site that has one in another library is likely to have more."""
MOLECULE_FRACTIONS = np.geomspace(3e-4, 0.03, 21)
"""The share of the reads that one molecule can have: libraries hold from dozens to thousands of them at a site."""
LARGEST_INFERRED_MOLECULE = 0.004
"""Only wild-type libraries can show that jackpots are larger. So without them, none explains a variant of 1%."""
EARLY_ERROR_SHARES, LEAST_INFERRED_SHARE = np.array([0.003, 0.01, 0.03, 0.1, 0.3, 1.0]), 0.03
"""Of a site's errors, for each unit of log fraction. If errors clump at all, each PCR cycle holds a fair share of them.
Less than that is more likely faint variants, unless wild-type libraries show it."""
LESIONS_PER_ERROR = np.geomspace(3, 1000, 6)
"""Damaged molecules at a site, over its error rate: about the number of molecules, times their share of the errors."""
