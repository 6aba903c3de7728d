"""Axis ticks in plain text. Logarithmic labels would otherwise go through a TeX parser, which is slow."""

import math

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullLocator, ScalarFormatter

SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
MOST_TICKS = 6


class DecadeLocator(Locator):
    """Whole decades where the range holds several, and round numbers between them where it does not."""

    def __call__(self) -> list[float]:
        assert self.axis is not None
        return self.tick_values(*self.axis.get_view_interval())

    def tick_values(self, vmin: float, vmax: float) -> list[float]:
        low, high = sorted((max(vmin, 1e-300), max(vmax, 1e-300)))
        first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
        stride = math.ceil(max(last - first - 1, 1) / MOST_TICKS)
        decades = [10.0**power for power in range(first, min(last, 307) + 1) if power % stride == 0]
        for multiples in ((1,), (1, 3), (1, 2, 5)):
            ticks = [m * decade for decade in decades for m in multiples if low <= m * decade <= high]
            if len(ticks) >= 3:
                return ticks
        return [tick for tick in MaxNLocator(4).tick_values(low, high) if low <= tick <= high]


def power_text(value: float, _position: int | None = None) -> str:
    if 1e-3 <= value < 1e5:
        return f"{value:.6g}"
    mantissa, exponent = f"{value:.5e}".split("e")
    power = f"10{str(int(exponent)).translate(SUPERSCRIPTS)}"
    return power if float(mantissa) == 1 else f"{float(mantissa):g}\N{MULTIPLICATION SIGN}{power}"


def set_ticks(axis: Axis, logarithmic: bool, whole_numbers: bool = False) -> None:
    axis.set_minor_locator(NullLocator())
    if logarithmic:
        axis.set_major_locator(DecadeLocator())
        axis.set_major_formatter(FuncFormatter(power_text))
    else:
        axis.set_major_locator(MaxNLocator(MOST_TICKS - 1, steps=[1, 2, 2.5, 5, 10], integer=whole_numbers))
        formatter = ScalarFormatter(useMathText=False)
        formatter.set_powerlimits((-3, 5))
        axis.set_major_formatter(formatter)


def all_whole(values: np.ndarray) -> bool:
    return bool(values.size) and bool(np.all(values == np.round(values)))
