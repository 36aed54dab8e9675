"""Figures as a reader should see them."""

import math


def number(value: float, percent: bool = False) -> str:
    if math.isnan(value):
        return "–"
    if percent and not 0 < value < 10:
        return "> 1000%" if value else "0%"
    if percent and value < 1e-7:
        return "< 0.00001%"
    if percent:
        return f"{100 * value:#.3g}".rstrip(".") + "%"
    return f"{value:,}" if isinstance(value, int) else f"{value:.3g}"


def spread(figure: tuple[float, float], percent: bool = False) -> str:
    mean, deviation = figure
    if math.isnan(deviation) or (percent and mean >= 10):
        return number(mean, percent)
    return f"{number(mean, percent)} ± {deviation * (100 if percent else 1):.2g}"


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{float(f'{seconds / size:.3g}'):,g} {unit}"
    return f"{seconds * 1e6:.3g} µs" if seconds else "0 s"
