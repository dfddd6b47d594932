"""The default method: errors learnt from the whole run, and a posterior probability for each allele.

An observation is one library i at one site s. Of each kind of evidence e it has n[e] fragments, y[e] with the allele.
The counts come about as follows. `priors.py` holds every number that is assumed; all else is learnt from the run.

Plain error (`rates`, `dispersion`, `likelihood`)
    errors[e] = n[e] * class rate[e] * library factor[i, e] * exp(level[s]) * strand factor[s, e]
    level[s]             ~ normal, with an exponential tail; error rates of several percent are rarer still
    strand factor[s, e]  ~ gamma
    y[e]                 ~ Poisson(errors[e] * g * h[e] + n[e] * extra[e])
    g, h[e]              ~ gamma with mean 1. Their variances belong to the library: that of g is
                           dispersion + clumping / sum(errors), and that of h is the strand dispersion.

Most observations have no `extra`. Each of the others has one of three (`evidence`):
    a variant   the same fraction on every kind of evidence, log-uniform in size;
    a burst     a fraction on one strand only, the rarer the larger;
    a jackpot   like a variant, but no larger than a few of the library's molecules (`jackpots`).

Who carries a variant (`carriers`, `site_fit`, `shared`)
    Each site has a share of carriers: almost none, a tenth, half, or nearly all. Each specimen is a carrier with
    that chance, and its libraries go together. Marked controls are seldom carriers, whatever the share.
"""

from lowvaf.models.hierarchical.model import Hierarchical

__all__ = ["Hierarchical"]
