"""Draws how many times faster Gangway is than each peer, on a logarithmic scale."""

from html import escape
from math import log10

WIDTH, LABELS, ROW = 980, 560, 22
LOWEST, DECADES = 0.3, 3.5
TICKS = (0.5, 1, 2, 10, 100)


def position(speedup: float) -> float:
    return LABELS + max(0, log10(speedup / LOWEST)) / DECADES * (WIDTH - LABELS - 50)


def svg(speedups: dict[str, float]) -> str:
    bottom, level = ROW * (len(speedups) + 1.5), position(1)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + ROW}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{level:.0f}" y="18" font-weight="bold">Times as fast as the peer</text>',
    ]
    for tick in TICKS:
        x = f"{position(tick):.0f}"
        parts.append(f'<path d="M{x} {ROW + 4}V{bottom}" stroke="#ddd"/>')
        parts.append(f'<text x="{x}" y="{bottom + 14}" text-anchor="middle">{tick:g}x</text>')
    for row, (label, speedup) in enumerate(speedups.items(), start=2):
        y, end = row * ROW, position(speedup)
        colour = "#2b6cb0" if speedup >= 1 else "#c05621"
        parts += [
            f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(label)}</text>',
            f'<path d="M{level:.0f} {y - 4}H{end:.0f}" stroke="{colour}" stroke-width="14"/>',
            f'<text x="{max(end, level) + 5:.0f}" y="{y}">{speedup:.3g}x</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
