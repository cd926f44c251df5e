# SPDX-License-Identifier: GPL-2.0
"""Draws the cost of a sample against its valid records, as SVG."""
import math

from brbe.bases import BASE, MAINLINE

from rows import VALID_RECORDS, valid
from table import Figures

WIDTH, HEIGHT = 720, 400
LEFT, RIGHT, TOP, BOTTOM = 70, 570, 70, 345
STEP = 2000
SERIES = {"mainline": (f"Mainline {MAINLINE}", "#b4531a"),
          "ours": (f"This series, {BASE}", "#1f5fa8")}


def _text(x: float, y: float, text: str, anchor: str = "start", more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" {more}>{text}</text>'


def drawable(figures: Figures) -> list[str]:
    """The kernels for which every point was measured."""
    return [kernel for kernel in SERIES
            if all((valid(records).name, kernel) in figures for records in VALID_RECORDS)]


def chart(figures: Figures) -> str:
    costs = {kernel: [figures[valid(records).name, kernel].cost.instructions
                      for records in VALID_RECORDS] for kernel in drawable(figures)}
    top = STEP * math.ceil(max(max(series) for series in costs.values()) / STEP)

    def x(records: int) -> float:
        return LEFT + (RIGHT - LEFT) * records / VALID_RECORDS[-1]

    def y(instructions: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * instructions / top

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
        f'viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="13" fill="#333">',
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="#fff"/>',
        _text(20, 28, "Instructions that a branch stack adds to a sample",
              more='font-size="16" font-weight="bold"'),
        _text(20, 48, "Filter any,u. Counted on an emulator, not timed on silicon."),
        _text((LEFT + RIGHT) / 2, BOTTOM + 42, "Valid records in a buffer of 64", "middle"),
        *(_text(x(records), BOTTOM + 20, str(records), "middle")
          for records in (0, *VALID_RECORDS)),
    ]
    for level in range(0, top + 1, STEP):
        parts += [f'<path d="M{LEFT} {y(level):.0f}H{RIGHT}" stroke="#ddd"/>',
                  _text(LEFT - 8, y(level) + 4, f"{level:,}", "end")]
    for kernel in costs:
        label, colour = SERIES[kernel]
        points = [(round(x(records)), round(y(cost)))
                  for records, cost in zip(VALID_RECORDS, costs[kernel])]
        line = " ".join(f"{across},{down}" for across, down in points)
        parts += [
            f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>',
            *(f'<circle cx="{across}" cy="{down}" r="4" fill="{colour}"/>'
              for across, down in points),
            _text(RIGHT + 12, points[-1][1] - 3, label, more=f'fill="{colour}" font-weight="bold"'),
            _text(RIGHT + 12, points[-1][1] + 13, f"{costs[kernel][-1]:,.0f}",
                  more=f'fill="{colour}"'),
        ]
    return "\n".join([*parts, "</svg>", ""])
