"""The rows of the benchmark's one table."""

from typing import NamedTuple


class Row(NamedTuple):
    measure: str
    result: str
    target: str = ""
    is_met: bool = True

    def __str__(self):
        return f"| {self.measure} | {self.result} | {self.target}{'' if self.is_met else ', MISSED'} |"


HEAD = "| Measure | Result | Target |\n|---|---|---|"
LINEAR = 12  # at most, for each tenfold size


def timed(measure, seconds, limit, ratio):
    return Row(measure, f"{seconds:.2f} s, {ratio}", f"under {limit} s", seconds < limit)


def growth(measure, values):
    ratios = [larger / smaller for smaller, larger in zip(values, values[1:])]
    return Row(measure, ", ".join(f"{ratio:.1f}x" for ratio in ratios), f"at most {LINEAR}x", max(ratios) <= LINEAR)
