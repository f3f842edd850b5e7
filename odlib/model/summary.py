"""What training took in."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class TrainingSummary:
    read: int = 0
    rejected: dict[str, int] = field(default_factory=dict)  # by cause
    by_class: dict[str, tuple[int, int]] = field(default_factory=dict)  # rows read and rows lost
    warnings: tuple[str, ...] = ()
    empty: tuple[int, ...] = ()  # for each feature, the rows read that had no usable value
