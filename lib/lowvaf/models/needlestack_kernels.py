"""Robust negative binomial regression through the origin (Delhomme et al. 2020, after Aeberhard et al. 2014).

Sample i shows y_i errors at depth n_i, with mean mu_i = e n_i and variance V_i = mu_i + sigma mu_i^2. With the
residual r_i = (y_i - mu_i) / sqrt(V_i), Tukey's weight w_c and expectations E under that distribution,

    e     solves  sum_i [w_5(r_i) r_i      - E w_5(R) R     ] mu_i / sqrt(V_i) = 0,
    sigma solves  sum_i [w_3(r_i) s_i(y_i) - E w_3(R) s_i(Y)]                  = 0,

where s_i(y) = digamma(y + 1/sigma) - digamma(1/sigma) - log(1 + sigma mu_i) - (y - mu_i) / (mu_i + 1/sigma).
"""

import math

import numpy as np

from lowvaf.compiled import kernel
from lowvaf.models.tails import STIRLING_FROM, nb_log_pmf

RATE_CUTOFF, SIGMA_CUTOFF = 5.0, 3.0
"""Residuals beyond these have no weight."""
MIN_SIGMA, MAX_SIGMA = 1e-3, 10.0
MAX_ROUNDS = 30
LEAST_ERRORS = 0.5
"""In all samples together. Where none shows an error the root is 0, and any two stray reads would be a call."""
LOG_RATE_TOLERANCE, LOG_SIGMA_TOLERANCE = 1e-3, 1e-2
MAX_TERMS = 200
"""A longer sum is taken as an integral."""
NODES, NODE_WEIGHTS = np.polynomial.legendre.leggauss(16)
DEPTH_STEP = 0.1
"""Spacing, in log depth, of the grid on which expectations are taken."""


@kernel
def fit_sites(alt: np.ndarray, depth: np.ndarray, rate: np.ndarray, sigma: np.ndarray) -> None:
    """Fill in `rate`, which holds the starting values, and `sigma`. Each row is sorted by depth; 0 is left out."""
    grid, weights = np.empty(depth.shape[1]), np.empty(depth.shape[1])
    for site in range(len(alt)):
        first = 0
        while depth[site, first] == 0:
            first += 1
        y, n = alt[site, first:], depth[site, first:]
        nodes = _depth_grid(n, grid, weights)
        rate[site], sigma[site] = _fit_site((y, n, grid[:nodes], weights[:nodes]), rate[site])


@kernel
def _depth_grid(depth: np.ndarray, grid: np.ndarray, weights: np.ndarray) -> int:
    """Depths and weights that stand in for the samples in a sum of expectations; returns how many.

    An expectation is a smooth function of log depth, so many samples are spread over a few grid points by
    quadratic interpolation. A fit then costs little more for a thousand samples than for thirty.
    """
    nodes = int(math.log(depth[-1] / depth[0]) / DEPTH_STEP + 0.5) + 3
    if nodes >= len(depth):
        for i in range(len(depth)):
            grid[i], weights[i] = depth[i], 1.0
        return len(depth)
    for node in range(nodes):
        grid[node], weights[node] = depth[0] * math.exp((node - 1) * DEPTH_STEP), 0.0
    for n in depth:
        place = math.log(n / depth[0]) / DEPTH_STEP
        node = int(place + 0.5)
        offset = place - node
        weights[node] += offset * (offset - 1) / 2
        weights[node + 1] += 1 - offset * offset
        weights[node + 2] += offset * (offset + 1) / 2
    return nodes


@kernel
def _fit_site(data: tuple, rate: float) -> tuple[float, float]:
    pooled = 0.0
    for n in data[1]:
        pooled += n
    least = LEAST_ERRORS / pooled
    sigma = MIN_SIGMA
    for _ in range(MAX_ROUNDS):
        sigma = _solve_sigma(data, rate)
        before = rate
        for _ in range(MAX_ROUNDS):
            score, information = _equation(data, rate, sigma, False)
            step = max(-1.0, min(1.0, score / information))
            rate = max(least, min(1.0, rate * math.exp(step)))
            if abs(step) < LOG_RATE_TOLERANCE or rate == least:
                break
        if abs(math.log(rate / before)) < LOG_RATE_TOLERANCE:
            break
    return rate, sigma


@kernel
def _solve_sigma(data: tuple, rate: float) -> float:
    """The root between the two limits, by the Illinois method on log sigma; the lower limit if they bracket none."""
    old, new = math.log(MAX_SIGMA), math.log(MIN_SIGMA)
    at_old = _equation(data, rate, MAX_SIGMA, True)[0]
    at_new = _equation(data, rate, MIN_SIGMA, True)[0]
    if not at_old * at_new < 0:
        return MIN_SIGMA
    while abs(new - old) > LOG_SIGMA_TOLERANCE and at_new != 0:
        trial = new - at_new * (new - old) / (at_new - at_old)
        at_trial = _equation(data, rate, math.exp(trial), True)[0]
        if at_trial * at_new < 0:
            old, at_old = new, at_new
        else:
            at_old /= 2
        new, at_new = trial, at_trial
    return math.exp(new)


@kernel
def _equation(data: tuple, rate: float, sigma: float, for_sigma: bool) -> tuple[float, float]:
    """The left side of the equation for sigma or for e, and for e its expected slope in -log e.

    That for sigma is divided by sigma, which keeps its root and makes it nearer a straight line.
    """
    alt, depth, grid, weights = data
    size = 1 / sigma
    cutoff = SIGMA_CUTOFF if for_sigma else RATE_CUTOFF
    digamma_size = _digamma(size)
    total, information = 0.0, 0.0
    for i in range(len(alt)):
        mean = rate * depth[i]
        spread = math.sqrt(mean + sigma * mean * mean)
        residual = (alt[i] - mean) / spread
        if abs(residual) >= cutoff:
            continue
        if for_sigma:
            gained = _digamma(alt[i] + size) - digamma_size if alt[i] else 0.0
            total += _tukey(residual / cutoff) * (gained - math.log1p(sigma * mean) - (alt[i] - mean) / (mean + size))
        else:
            total += _tukey(residual / cutoff) * residual * mean / spread
    for node in range(len(grid)):
        mean = rate * grid[node]
        variance = mean + sigma * mean * mean
        weight, first, second, gained = _weighted_moments(mean, size, cutoff * math.sqrt(variance), digamma_size)
        if for_sigma:
            total -= weights[node] * (gained - weight * math.log1p(sigma * mean) - first / (mean + size))
        else:
            total -= weights[node] * first * mean / variance
            information += weights[node] * second * (mean / variance) ** 2
    return total * size if for_sigma else total, information


@kernel
def _weighted_moments(mean: float, size: float, reach: float, digamma_size: float) -> tuple[float, float, float, float]:
    """E of w, w (Y - mean), w (Y - mean)^2 and w (digamma(Y + size) - digamma(size)); w ends at mean +- reach."""
    low, high = max(0.0, math.ceil(mean - reach)), mean + reach
    # The terms near 0 change too fast for an integral.
    summed_to = high if high - low <= MAX_TERMS else STIRLING_FROM
    weight = first = second = gained = 0.0
    y = low
    if y <= summed_to:
        probability = math.exp(nb_log_pmf(y, size, mean) if y else -size * math.log1p(mean / size))
        gain = _digamma(y + size) - digamma_size if y else 0.0
        ratio, scale = mean / (mean + size), 1 / reach
        while y <= summed_to:
            term = probability * _tukey((y - mean) * scale)
            weight += term
            first += term * (y - mean)
            second += term * (y - mean) ** 2
            gained += term * gain
            gain += 1 / (y + size)
            probability *= ratio * (y + size) / (y + 1)
            y += 1
    if summed_to < high:
        # Gauss-Legendre in sqrt(y), which suits both a bell and the steep start of a very dispersed distribution.
        start = math.sqrt(y - 0.5)
        half = (math.sqrt(high) - start) / 2
        for node in range(len(NODES)):
            root = start + half * (1 + NODES[node])
            y = root * root
            term = 2 * root * half * NODE_WEIGHTS[node] * math.exp(nb_log_pmf(y, size, mean))
            term *= _tukey((y - mean) / reach)
            weight += term
            first += term * (y - mean)
            second += term * (y - mean) ** 2
            gained += term * (_digamma(y + size) - digamma_size)
    return weight, first, second, gained


@kernel
def _tukey(scaled: float) -> float:
    return (1 - scaled * scaled) ** 2


@kernel
def _digamma(x: float) -> float:
    shift = 0.0
    while x < 8:
        shift -= 1 / x
        x += 1
    square = 1 / (x * x)
    return shift + math.log(x) - 0.5 / x - square * (1 / 12 - square * (1 / 120 - square * (1 / 252 - square / 240)))
