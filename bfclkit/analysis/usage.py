"""What a run's requests cost, and how long they took."""

from __future__ import annotations

import math
from collections.abc import Sequence

from bfclkit.core.errors import InputError

Prices = Sequence[float]
"""US dollars per million input tokens, and per million output tokens."""


def checked_prices(input_price: float | None, output_price: float | None) -> Prices | None:
    if input_price is None and output_price is None:
        return None
    if input_price is None or output_price is None:
        raise InputError("Give both --input-price and --output-price, in $ per million tokens.")
    if not (0 <= input_price < math.inf and 0 <= output_price < math.inf):
        raise InputError("--input-price and --output-price must be 0 or more.")
    return [input_price, output_price]


def cost_of(input_tokens: float, output_tokens: float, prices: Prices | None) -> float | None:
    if not prices or not (input_tokens or output_tokens):
        return None
    return (input_tokens * prices[0] + output_tokens * prices[1]) / 1e6


def quantile(ordered: Sequence[float], share: float) -> float | None:
    """Interpolate between the two nearest of sorted values, as numpy does."""
    if not ordered:
        return None
    below, fraction = divmod(share * (len(ordered) - 1), 1)
    low, high = ordered[int(below)], ordered[min(int(below) + 1, len(ordered) - 1)]
    return low + (high - low) * fraction
