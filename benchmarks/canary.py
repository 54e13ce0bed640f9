"""How often, and after how many ratings, the canary's test ends an equal canary and a worse one. By simulation.

The test is asked after each of the canary's ratings. Its peer is a one-sided z-test at 5% that is asked as often.
"""

import argparse

import numpy as np

from txst.ops.workspace.config import CanaryRules
from txst.production.sequential import SECONDS, Rate, Side, decide, surely_exceeds

RULES, SHARE = CanaryRules(), 0.05
REQUESTS = 100_000  # with no errors and the same latency, so that the ratings decide
SLOW = [Rate(0, REQUESTS)] * len(SECONDS)


def trial(rng: np.random.Generator, bad: float, worse_by: float, most: int) -> tuple[str, int, bool, bool]:
    """The decision and its number of ratings; and whether this test, and the z-test, would ever end it if it ran on."""
    ours = np.arange(1, most + 1)
    theirs = (arrivals := rng.geometric(SHARE, most) - 1).cumsum()
    our_bad, their_bad = (rng.random(most) < bad + worse_by).cumsum(), rng.binomial(arrivals, bad).cumsum()
    with np.errstate(all="ignore"):
        gap, error = our_bad / ours - their_bad / theirs, np.sqrt(bad * (1 - bad) * (1 / ours + 1 / theirs))

    def rates(look: int) -> tuple[Rate, Rate]:
        return Rate(int(our_bad[look]), look + 1), Rate(int(their_bad[look]), int(theirs[look]))

    # Nothing is decided within 2.5 standard errors, so those looks are skipped for speed.
    may_end, may_promote = gap > 2.5 * error, RULES.max_rating_drop - gap > 2.5 * error
    risk, action, ratings = 1 - RULES.confidence, "wait", most
    for look in map(int, np.flatnonzero(may_end | may_promote)):
        canary, champion = rates(look)
        if surely_exceeds(canary, champion, 0, risk) or surely_exceeds(champion, canary, -RULES.max_rating_drop, risk):
            sides = (Side(Rate(0, REQUESTS), rate, SLOW) for rate in (canary, champion))
            if (action := decide(*sides, RULES).action) != "wait":
                ratings = look + 1
                break
    ever = action == "end" or any(surely_exceeds(*rates(int(look)), 0, risk) for look in np.flatnonzero(may_end))
    return action, ratings, ever, bool((gap > 1.645 * error).any())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--ratings", type=int, default=10_000, help="of the canary, at most")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    for bad, worse_by in ((0.2, 0), (0.2, 0.1), (0.45, 0), (0.45, 0.1)):
        trials = [trial(rng, bad, worse_by, options.ratings) for _ in range(options.trials)]
        actions, ratings, ever, z_test = map(np.array, zip(*trials, strict=True))
        median, most = np.quantile(ratings, [0.5, 0.95])
        ended, promoted = np.mean(actions == "end"), np.mean(actions == "promote")
        print(
            f"{bad:.0%} bad for the champion and {bad + worse_by:.0%} for the canary: ended {ended:.1%}, "
            f"promoted {promoted:.1%}; half by {median:.0f} of its ratings, and 95% by {most:.0f}. "
            f"If it is never promoted, at most {ever.mean():.1%} are ended, and {z_test.mean():.1%} by the z-test."
        )


if __name__ == "__main__":
    main()
