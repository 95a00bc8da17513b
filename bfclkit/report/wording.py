"""Figures in words, the same in every medium. None of this text is escaped yet."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

Summary = Mapping[str, Any]


def percent(share: float) -> str:
    return f"{share:.2%}"


def span(interval: Sequence[float]) -> str:
    return f"{interval[0] * 100:.1f} to {interval[1] * 100:.1f}"


def signed(delta: float) -> str:
    return f"{round(delta * 100, 2) or 0.0:+.2f}"


def signed_span(interval: Sequence[float]) -> str:
    return f"{interval[0] * 100:+.1f} to {interval[1] * 100:+.1f}"


def p_value(p: float) -> str:
    return "<0.0001" if p < 0.0001 else f"{p:.4f}" if p < 0.1 else f"{p:.2f}"


def with_interval(share: float, interval: Sequence[float]) -> str:
    return f"{percent(share)} (95% interval {span(interval)})"


def verdict(test: Mapping[str, Any]) -> str:
    """Say what a paired test found."""
    if not test["significant"]:
        return "no significant change"
    return "better" if test["delta"] > 0 else "worse"


def change(test: Mapping[str, Any]) -> str:
    p = p_value(test["p_value"])
    return (
        f"{signed(test['delta'])} points (95% interval {signed_span(test['interval'])}), "
        f"p {p.replace('<', '< ') if '<' in p else f'= {p}'}; {len(test['regressions']):,} "
        f"regressed and {len(test['fixes']):,} fixed, of {test['shared_samples']:,} shared samples"
    )
