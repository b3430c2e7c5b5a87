"""Formats the cells of a benchmark's table."""

import statistics


def format_target(target: str, *, is_met: bool) -> str:
    return f"{target}: {'met' if is_met else '**missed**'}"


def format_rates(rates: list[float]) -> str:
    return f"{statistics.median(rates):.0f} ({min(rates):.0f} to {max(rates):.0f})"
