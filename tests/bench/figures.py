"""How much to measure, and how a measurement is shown."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20


class NotMeasured(Exception):
    """The row has no figure that counts: events were lost, or an input is missing."""


@dataclass
class Plan:
    quick: bool
    sigma: Path

    def size(self, full: int) -> int:
        return max(full // 10, 1) if self.quick else full

    def rounds(self, full: int = 7) -> range:
        return range(1 if self.quick else full)


@dataclass
class Figure:
    measure: str
    result: str
    target: str = ""


def digits(value: float) -> str:
    """Three significant digits, and no exponent."""
    places = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{round(value, places):,.{max(places, 0)}f}"


def figure(
    measure: str,
    samples: Iterable[float],
    unit: str,
    *,
    at_most: float | None = None,
    at_least: float | None = None,
) -> Figure:
    """The median and range of the samples, and whether the median meets its target."""
    values = sorted(samples)
    median = statistics.median(values)
    show = "{:.3f}".format if unit == "×" and median < 2 else digits
    result = show(median) + unit
    if len(values) > 1:
        result += f" ({show(values[0])} to {show(values[-1])})"
    if at_most is not None:
        return Figure(measure, result, f"≤ {at_most:,.10g}{unit}: {verdict(median <= at_most)}")
    if at_least is not None:
        return Figure(measure, result, f"≥ {at_least:,.10g}{unit}: {verdict(median >= at_least)}")
    return Figure(measure, result)


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def print_table(title: str, figures: list[Figure]) -> None:
    if figures:
        print(f"\n### {title}\n\n| measure | median (range) | target |\n|---|--:|---|")
    for row in figures:
        print(f"| {row.measure} | {row.result} | {row.target} |", flush=True)
