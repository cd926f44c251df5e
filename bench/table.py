# SPDX-License-Identifier: GPL-2.0
"""Writes the figures as a Markdown table."""
from collections.abc import Mapping, Sequence

from rows import Figure, Row

# By the names of a row and of a kernel.
Figures = Mapping[tuple[str, str], Figure]


def _cell(figure: Figure | None) -> str:
    if not figure:
        return ""
    cost = figure.cost
    fill = "" if figure.fill is None else f" {figure.fill:.1f}%"
    accesses = "/".join(f"{round(count):,}" for count in (cost.reads, cost.writes, cost.isbs))
    return f"{round(cost.instructions):,} ({accesses}){fill}"


def _verdict(row: Row, figures: Figures) -> tuple[str, str]:
    if not row.target:
        return "none", ""
    ours = figures.get((row.name, "ours"))
    other = figures.get((row.target.row, "ours") if row.target.row else (row.name, row.peer))
    if not ours or not other:
        return row.target.text, "not run"
    return row.target.text, "yes" if row.target.holds(ours, other) else "**no**"


def table(rows: Sequence[Row], figures: Figures) -> str:
    kernels = dict.fromkeys(kernel for _, kernel in figures)
    lines = [("Row", "Cost of", *map(str.title, kernels), "Target", "Holds"), *(
        (f"`{row.name}`", row.title,
         *(_cell(figures.get((row.name, kernel))) for kernel in kernels),
         *_verdict(row, figures)) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    lines.insert(1, tuple("-" * width for width in widths))
    return "".join("| " + " | ".join(map(str.ljust, line, widths)) + " |\n" for line in lines)
