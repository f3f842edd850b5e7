"""How novelty feeds the default method's score, so that it also ranks kinds that training never saw."""

from dataclasses import dataclass

import numpy as np

from odlib.detectors.novelty import UNPRECEDENTED
from odlib.kernels.lanes import kernel

_NEVER = 100.0  # no row is this novel
_UNSEEN_SHARE = 0.2  # of future outliers, those taken to be of a new kind
_NUISANCE = 0.15  # the cost of a false alarm that outranks no outlier, against that of a missed outlier
_MOST_INTRUDERS = 0.25  # normal rows lifted, for each outlier
_FALSE_ALARMS = 0.01  # how many normal rows novelty alone may flag, for each outlier
_LOWEST_LIFT, _LOWEST_ALARM = 2.125, 4.0


@dataclass(frozen=True)
class NoveltyRule:
    """With labels, score = max(vote + lift, floor), and the threshold is 0.

    The vote is the detector's log-odds, bent to lie between -1 and 1: far from its training rows, its certainty means
    little. The lift lets a novel row outrank a certain one, and ranks such rows mainly by their novelty. The floor
    flags a row that is novel enough, whatever the detector says, but ranks it low among the alerts. Without labels
    the detector's score only gets the floor.
    """

    cut: float  # the threshold on the detector's own score
    alarm: float  # the novelty above which a row is flagged
    lifted: float | None = None  # the novelty that earns the full lift; None without labelled outliers
    strangest: float = UNPRECEDENTED  # no labelled kind is known to be more novel
    softness: float = 4.0  # the log-odds past the threshold at which the detector's vote is half of its most
    lift: float = 2.0  # enough to outrank any vote
    ramp: float = 0.125  # the rise in novelty over which the lift is added
    further: float = 2.0  # past that, novelty adds itself up to this much, to rank the lifted rows
    doubt: float = 1.0  # the share of its vote that a row loses by the lift, and regains as novelty goes further
    slope_above: float = 0.05  # of the floor, above the alarm
    slope_below: float = 1.0

    @classmethod
    def fit(cls, cut: float, novelty: np.ndarray, is_outlier: np.ndarray, weights: np.ndarray) -> NoveltyRule:
        """From the held-out rows that have labels."""
        if not is_outlier.any():
            return cls(cut, UNPRECEDENTED)
        share = np.average(is_outlier, weights=weights)
        outliers = novelty[is_outlier]
        alarm = float(np.clip(-np.log10(_FALSE_ALARMS * share), _LOWEST_ALARM, UNPRECEDENTED))
        lifted = _worth_lifting(outliers, novelty[~is_outlier], share)
        return cls(cut, alarm, lifted, max(UNPRECEDENTED, float(outliers.max()) + 0.5))

    @property
    def threshold(self) -> float:
        return self.cut if self.lifted is None else 0.0

    def __call__(self, score: np.ndarray, novelty: np.ndarray) -> np.ndarray:
        if self.lifted is None:
            past = novelty - np.float64(self.alarm)
            return np.where(past > 0, np.maximum(score, self.cut + past), score)
        return _blend(
            score,
            novelty,
            self.cut,
            self.softness,
            (self.lifted, self.lift, self.ramp, self.further, self.doubt),
            (self.alarm, self.slope_above, self.slope_below),
        )

    def is_unknown(self, score: np.ndarray, novelty: np.ndarray) -> np.ndarray:
        """Whether a row, if flagged, is so for its novelty rather than for its likeness to a labelled kind."""
        floor_starts = self.alarm - 1 / self.slope_below
        lift_starts = np.inf if self.lifted is None else self.lifted - self.ramp
        tipped = novelty > min(floor_starts, lift_starts)
        return tipped & ((score <= np.float64(self.cut)) | (novelty > self.strangest))


def _worth_lifting(outliers: np.ndarray, normal: np.ndarray, share: float) -> float:
    """The lowest novelty from which lifting rows to the top should gain more average precision than it loses.

    The normal rows above a level are lifted too, past every outlier below it: that is cheap only where outliers are
    common and novel. The share of the labelled outliers above the level counts twice in the gain: as the chance that
    new kinds show in this table's novelty at all, and as the share of their rows that is then lifted.
    """
    levels = np.arange(_LOWEST_LIFT, UNPRECEDENTED, 0.125)

    def above(side: np.ndarray) -> np.ndarray:
        return len(side) - np.searchsorted(np.sort(side), levels, "right")

    # The added counts err on the side of no lift where rows are few.
    caught = above(outliers) / (len(outliers) + 20)
    intruders = np.maximum((above(normal) + 3) / (len(normal) + 3), 10**-levels) / share
    loss = intruders * (np.log((1 + intruders) / (caught + intruders)) + _NUISANCE)
    gain = _UNSEEN_SHARE * caught**2
    is_worth_it = (gain > loss) & (intruders <= _MOST_INTRUDERS)
    return float(levels[is_worth_it].min(initial=_NEVER))


@kernel
def _blend(
    score: np.ndarray,
    novelty: np.ndarray,
    cut: float,
    softness: float,
    lifting: tuple[float, float, float, float, float],
    flooring: tuple[float, float, float],
) -> np.ndarray:
    lifted, full_lift, ramp, further, doubt = lifting
    alarm, slope_above, slope_below = flooring
    per_ramp = 1 / ramp
    per_further = 1 / further
    out = np.empty(len(score))
    for row in range(len(score)):
        log_odds = score[row] - cut
        vote = log_odds / (softness + abs(log_odds))
        past_lifted = novelty[row] - lifted
        up_the_ramp = min(max(past_lifted * per_ramp + 1, 0.0), 1.0)
        beyond = min(max(past_lifted, 0.0), further)
        lift = full_lift * up_the_ramp + beyond
        vote *= 1 - doubt * (up_the_ramp - beyond * per_further)
        past_alarm = novelty[row] - alarm
        floor = min(slope_above * past_alarm, slope_below * past_alarm)
        out[row] = max(vote + lift, floor)
    return out
