"""What a group declares: measurements, and rows that compare them with a target."""

from collections.abc import Callable
from dataclasses import dataclass, field

from .lab import Lab


@dataclass(frozen=True)
class Measurement:
    """One figure, taken once in each round however many rows use it."""

    name: str
    unit: str
    take: Callable[[Lab], float] = field(compare=False)
    size: int | None = None  # Of a message, in bytes.

    @property
    def label(self) -> str:
        return self.name if self.size is None else f"{self.name}, {size_text(self.size)}"


@dataclass(frozen=True)
class Target:
    low: float | None = None
    high: float | None = None

    def met_by(self, value: float) -> bool:
        return (self.low is None or value >= self.low) and (self.high is None or value <= self.high)

    def __str__(self) -> str:
        if self.low is not None and self.high is not None:
            return f"{self.low:g} to {self.high:g}"
        return f">= {self.low:g}" if self.high is None else f"<= {self.high:g}"


def at_most(limit: float) -> Target:
    return Target(high=limit)


def at_least(limit: float) -> Target:
    return Target(low=limit)


@dataclass(frozen=True)
class Row:
    """The target is for the ratio of `subject` to `peer`, or for `subject` if there is no peer."""

    subject: Measurement
    peer: Measurement | None = None
    target: Target | None = None


KIB = 1024
MIB = 1024 * KIB


def size_text(size: int) -> str:
    for unit, name in (MIB, "MiB"), (KIB, "KiB"):
        if size >= unit and size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"
