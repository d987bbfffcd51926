"""Elo and the sequential test, from pairs of games.

The two games of an opening are not independent, so a pair counts as one trial with five outcomes: 0 to 2 points.
Logistic Elo measures the mean score. Normalised Elo measures its lead over ½ in standard deviations, so that a test
takes about as many games whatever the share of draws.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

SCORES = (0.0, 0.25, 0.5, 0.75, 1.0)  # a game's average, in each outcome
Z_95 = 1.959964
ERROR_RATE = 0.05  # of the SPRT, in each direction
LLR_BOUND = math.log((1 - ERROR_RATE) / ERROR_RATE)
NORMALISED_PER_DEVIATION = 800 / math.log(10) / math.sqrt(2)  # a pair's average varies √2 times less than a game
LARGEST_NORMALISED = 100  # bound of an SPRT; far beyond it, the fit below has no solution
UNSEEN = 0.001  # the count of an outcome that has not come up, as in fastchess


class Estimate(NamedTuple):
    """Logistic Elo with its 95% interval. An end is infinite where a clean sweep cannot be ruled out."""

    elo: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"Elo {self.elo:+.1f} (95%: {self.low:+.1f} to {self.high:+.1f})"


def estimate(pairs: Sequence[int]) -> Estimate:
    """Return the Elo difference. `pairs` counts the five outcomes."""
    mean, variance = _moments(pairs)
    margin = Z_95 * math.sqrt(variance / sum(pairs))
    return Estimate(_elo(mean), _elo(mean - margin), _elo(mean + margin))


def log_likelihood_ratio(pairs: Sequence[int], elo0: float, elo1: float) -> float:
    """Return the log of how much likelier a difference of `elo1` is than one of `elo0`, in the normal approximation."""
    mean, variance = _moments(pairs)
    low, high = (1 / (1 + 10 ** (-elo / 400)) for elo in (elo0, elo1))
    return sum(pairs) * (high - low) * (2 * mean - low - high) / (2 * variance)


def normalised_elo(pairs: Sequence[int]) -> float:
    """Return the difference in normalised Elo."""
    mean, variance = _moments(pairs)
    return NORMALISED_PER_DEVIATION * (mean - 0.5) / math.sqrt(variance)


def normalised_log_likelihood_ratio(pairs: Sequence[int], elo0: float, elo1: float) -> float:
    """Return the log of how much likelier `elo1` is than `elo0`, in normalised Elo. This is no approximation."""
    counts = [count or UNSEEN for count in pairs]
    shares = [count / sum(counts) for count in counts]
    null, alternative = (_likeliest(shares, elo / NORMALISED_PER_DEVIATION) for elo in (elo0, elo1))
    return sum(count * math.log(p1 / p0) for count, p0, p1 in zip(counts, null, alternative, strict=True))


def _likeliest(shares: Sequence[float], lead: float) -> list[float]:
    """Return the outcomes' chances that best explain their `shares`, with a mean `lead` standard deviations above ½.

    Each round makes that condition linear about the last answer, as Σ chance·slope = 0, and solves it.
    """
    chances = [1 / len(SCORES)] * len(SCORES)
    for _ in range(10):
        mean = sum(chance * score for chance, score in zip(chances, SCORES, strict=True))
        spread = math.sqrt(sum(chance * (score - mean) ** 2 for chance, score in zip(chances, SCORES, strict=True)))
        slopes = [score - 0.5 - lead * (spread + (score - mean) ** 2 / spread) / 2 for score in SCORES]
        before, chances = chances, _tilted(shares, slopes)
        if max(abs(new - old) for new, old in zip(chances, before, strict=True)) < 1e-4:
            break
    return chances


def _tilted(shares: Sequence[float], slopes: Sequence[float]) -> list[float]:
    """Return the likeliest chances with Σ chance·slope = 0. Their Lagrange multiplier is found by bisection."""
    low, high = -1 / max(slopes), -1 / min(slopes)
    for _ in range(50):
        multiplier = (low + high) / 2
        chances = [share / (1 + multiplier * slope) for share, slope in zip(shares, slopes, strict=True)]
        excess = sum(chance * slope for chance, slope in zip(chances, slopes, strict=True))
        low, high = (multiplier, high) if excess > 0 else (low, multiplier)
    return chances


def _moments(pairs: Sequence[int]) -> tuple[float, float]:
    """Return the mean and the variance of a pair's score.

    The variance includes half a lost pair and half a won one, so that a few equal results do not look certain.
    """
    mean = sum(count * score for count, score in zip(pairs, SCORES, strict=True)) / sum(pairs)
    padded = [pairs[0] + 0.5, *pairs[1:4], pairs[4] + 0.5]
    return mean, sum(count * (score - mean) ** 2 for count, score in zip(padded, SCORES, strict=True)) / sum(padded)


def _elo(score: float) -> float:
    return 400 * math.log10(score / (1 - score)) if 0 < score < 1 else math.copysign(math.inf, score - 0.5)
