"""Time and bandwidth against size, as SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape

# Nanoseconds by size in bytes.
Times = dict[int, float]

# Okabe and Ito's colours, which the colour-blind can tell apart.
OURS, PEERS, CLIFF = "#0072b2", ("#e69f00", "#009e73", "#cc79a7", "#56b4e9"), "#d55e00"
WIDTH, HEIGHT, TOP = 860, 270, 30
LEFT, RIGHT, ABOVE, BELOW = 72, 22, 48, 30


@dataclass(frozen=True)
class Chart:
    """One series on one transport."""

    transport: str
    # Ours is the first.
    curves: dict[str, Times]
    floor: Times
    cliffs: Sequence[int]


def size_text(size: int) -> str:
    unit, name = next(pair for pair in [(1 << 20, "MiB"), (1 << 10, "KiB"), (1, "B")] if size >= pair[0])
    return f"{size / unit:g} {name}"


def _scaled(value: float, names: Sequence[str]) -> str:
    """`names` are those of the value's unit and of its multiples by a thousand."""
    step = min(max(int(math.log10(value) + 1e-9) // 3, 0), len(names) - 1)
    return f"{value / 1000**step:g} {names[step]}"


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes and " " + attributes}>{escape(text)}</text>'


def _styles(chart: Chart) -> list[tuple[str, Times, str]]:
    strokes = [f'stroke="{OURS}" stroke-width="2.5"']
    strokes += [f'stroke="{PEERS[index % len(PEERS)]}"' for index in range(len(chart.curves))]
    styled = [(name, times, stroke) for (name, times), stroke in zip(chart.curves.items(), strokes)]
    return [*styled, ("no library", chart.floor, 'stroke="#666" stroke-dasharray="4 3"')]


def _panel(chart: Chart, left: float, value: Callable[[int, float], float], units: Sequence[str]) -> list[str]:
    """Both axes are logarithmic."""
    styled = _styles(chart)
    points = [(size, value(size, ns)) for _, times, _ in styled for size, ns in times.items()]
    first, last = math.floor(math.log2(min(points)[0])), math.ceil(math.log2(max(points)[0]))
    logs = [math.log10(height) for _, height in points]
    low, high = math.floor(min(logs)), math.floor(max(logs)) + 1
    x0, x1, y0, y1 = left + LEFT, left + WIDTH / 2 - RIGHT, HEIGHT - BELOW, ABOVE

    def x(size: float) -> float:
        return x0 + (x1 - x0) * (math.log2(size) - first) / max(last - first, 1)

    def y(height: float) -> float:
        return y0 + (y1 - y0) * (math.log10(height) - low) / (high - low)

    grid, marks = "", []
    for power in range(first, last + 1, (last - first) // 6 + 1):
        grid += f"M{x(2**power):.0f} {y0}V{y1}"
        marks.append(_text(x(2**power), y0 + 16, size_text(2**power), 'text-anchor="middle"'))
    for height in (10.0**power for power in range(low, high + 1)):
        grid += f"M{x0:.0f} {y(height):.0f}H{x1:.0f}"
        marks.append(_text(x0 - 6, y(height) + 4, _scaled(height, units), 'text-anchor="end"'))
    marks.append(f'<path d="{grid}" stroke="#ddd"/><g fill="none" stroke-width="1.5" stroke-linejoin="round">')
    for _, times, stroke in reversed(styled):
        line = " ".join(f"{x(size):.0f},{y(value(size, ns)):.1f}" for size, ns in sorted(times.items()))
        marks.append(f'<polyline points="{line}" {stroke}/>')
    for size in chart.cliffs:
        height = y(value(size, styled[0][1][size]))
        marks.append(f'<circle cx="{x(size):.0f}" cy="{height:.0f}" r="6" stroke="{CLIFF}"/>')
    return [*marks, "</g>"]


def _legend(chart: Chart) -> list[str]:
    marks, x = [], float(LEFT)
    for name, times, stroke in _styles(chart):
        if times:
            marks += [f'<g stroke-width="1.5"><path d="M{x:.0f} 32h20" {stroke}/></g>', _text(x + 25, 36, name)]
            x += 45 + 6.5 * len(name)
    if chart.cliffs:
        marks += [f'<circle cx="{x + 6:.0f}" cy="32" r="6" fill="none" stroke="{CLIFF}"/>', _text(x + 18, 36, "cliff")]
    return marks


def draw(title: str, charts: Sequence[Chart]) -> str:
    height = TOP + HEIGHT * len(charts)
    marks = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" height="{height}"'
        ' font-family="DejaVu Sans,Verdana,sans-serif" font-size="11">',
        f'<title>{escape(title)}</title><rect width="100%" height="100%" fill="#fff"/>',
        _text(WIDTH / 2, 20, title, 'text-anchor="middle" font-size="15"'),
    ]
    for index, chart in enumerate(charts):
        marks += [
            f'<g transform="translate(0 {TOP + index * HEIGHT})">',
            _text(LEFT, 16, f"Time, {chart.transport}", 'font-weight="bold"'),
            _text(WIDTH / 2 + LEFT, 16, f"Bandwidth, {chart.transport}", 'font-weight="bold"'),
            *_legend(chart),
            *_panel(chart, 0, lambda _, ns: ns, ["ns", "µs", "ms", "s"]),
            *_panel(chart, WIDTH / 2, lambda size, ns: size / ns * 1e6, ["kB/s", "MB/s", "GB/s", "TB/s"]),
            "</g>",
        ]
    return "\n".join([*marks, "</svg>\n"])
