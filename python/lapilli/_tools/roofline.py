"""Draws launches under a device's roofline, as an image that any page keeps."""

import base64
import html
import math
from typing import NamedTuple

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 560, 300, 62, 14, 14, 42
# These are readable on white and on black.
_GREY, _BLUE, _ORANGE = "#85898f", "#3b82e6", "#d97a1e"
_LEAST_INTENSITY = 1 / 32


class Point(NamedTuple):
    label: str
    bytes_per_second: float
    operations_per_second: float


def si(value: float, unit: str = "") -> str:
    """Three digits and a prefix, as in 4.16 TB/s."""
    value = float(f"{value:.3g}")
    power = min(5, max(0, int(math.log10(max(value, 1))) // 3))
    return f"{value / 1000**power:.3g} {' kMGTP'[power].strip()}{unit}".strip()


def _text(x: float, y: float, text: str, anchor: str = "middle", colour: str = _GREY, more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}" {more}>{html.escape(text)}</text>'


def _line(points: list[tuple[float, float]], style: str) -> str:
    return f'<polyline points="{" ".join(f"{x:.1f},{y:.1f}" for x, y in points)}" fill="none" {style}/>'


def roofline(points: list[Point], bandwidth: float, peaks: dict[str, float]) -> str:
    """An `img` element. A launch with little or no arithmetic lies at the left, as far below the roof as it is slow."""
    intensities = [max(point.operations_per_second / point.bytes_per_second, _LEAST_INTENSITY) for point in points]
    rates = [intensity * point.bytes_per_second for intensity, point in zip(intensities, points, strict=True)]
    left, right = _LEAST_INTENSITY / 2, 8 * max(*intensities, max(peaks.values()) / bandwidth)
    low, high = min(*rates, left * bandwidth) / 2, 3 * max(*rates, *peaks.values())

    def at(intensity: float, rate: float) -> tuple[float, float]:
        across, up = math.log(intensity / left, right / left), math.log(rate / low, high / low)
        return _LEFT + across * (_WIDTH - _LEFT - _RIGHT), _HEIGHT - _BOTTOM - up * (_HEIGHT - _TOP - _BOTTOM)

    def decades(start: float, end: float) -> list[float]:
        return [10.0**power for power in range(math.ceil(math.log10(start)), math.floor(math.log10(end)) + 1)]

    grid, shapes = f'stroke="{_GREY}" stroke-opacity="0.3"', []
    for intensity in decades(left, right):
        x, y = at(intensity, low)
        shapes += [_line([(x, y), at(intensity, high)], grid), _text(x, y + 16, f"{intensity:g}")]
    for rate in decades(low, high):
        x, y = at(left, rate)
        shapes += [_line([(x, y), at(right, rate)], grid), _text(x - 6, y + 4, si(rate), "end")]
    for name, peak in peaks.items():
        roof = [at(left, left * bandwidth), at(max(left, peak / bandwidth), peak), at(right, peak)]
        label = _text(
            roof[2][0] - 4,
            roof[2][1] + (-6 if name == "float32" else 15),
            f"{name}, {si(peak, 'FLOP/s')}",
            "end",
            _BLUE,
        )
        shapes += [_line(roof, f'stroke="{_BLUE}" stroke-width="2"'), label]
    x, y = at(min(1, max(peaks.values()) / bandwidth / 2), min(bandwidth, max(peaks.values()) / 2))
    shapes.append(_text(x - 8, y - 6, si(bandwidth, "B/s"), "end", _BLUE))
    taken: list[tuple[float, float]] = []
    for point, intensity, rate in zip(points, intensities, rates, strict=True):
        x, y = at(intensity, rate)
        fill = _ORANGE if intensity > _LEAST_INTENSITY else "none"
        shapes.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4.5" fill="{fill}" stroke="{_ORANGE}" stroke-width="2"/>')
        while any(abs(x - other_x) < 120 and abs(y - other_y) < 13 for other_x, other_y in taken):
            y += 13
        taken.append((x, y))
        is_left = x < 0.7 * _WIDTH
        shapes.append(_text(x + (10 if is_left else -10), y + 8, point.label, "start" if is_left else "end", _ORANGE))
    shapes += [
        _text((_LEFT + _WIDTH) / 2, _HEIGHT - 6, "float operations for each byte"),
        _text(-_HEIGHT / 2 + 14, 12, "FLOP/s", more='transform="rotate(-90)"'),
    ]
    picture = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" width="{_WIDTH}" height="{_HEIGHT}" '
        f'font-family="sans-serif" font-size="12">{"".join(shapes)}</svg>'
    )
    source = f"data:image/svg+xml;base64,{base64.b64encode(picture.encode()).decode()}"
    return f'<img alt="A roofline plot of the launches" src="{source}" style="max-width:100%">'
