"""Draw the benchmark's speed-ups as SVG: python3 -m bench.chart < OUTPUT > CHART."""

import math
import re
import sys
from dataclasses import dataclass
from xml.etree import ElementTree

LINE = re.compile(r"^\| (\S+) .*\| ([\d.]+)x \(([\d.]+)-([\d.]+)\) .*\| ([\d.]+)x.*: (met|MISSED)",
                  re.M)
WIDTH, LEFT, RIGHT, TOP, PITCH = 720, 160, 650, 48, 22
INK, GRID, MET, MISSED = "#24292f", "#d0d7de", "#79b8e8", "#f0a35e"


@dataclass(frozen=True)
class Bar:
    name: str
    median: float
    least: float
    most: float
    target: float
    met: bool


def read_bars(output: str) -> list[Bar]:
    return [Bar(name, float(median), float(least), float(most), float(target), verdict == "met")
            for name, median, least, most, target, verdict in LINE.findall(output)]


def draw(bars: list[Bar]) -> ElementTree.Element:
    """The axis is logarithmic, so that twice as fast and twice as slow are equally long."""
    low = math.floor(math.log2(min(1, *(min(bar.least, bar.target) for bar in bars))))
    high = math.ceil(math.log2(max(2, *(max(bar.most, bar.target) for bar in bars))))
    bottom = TOP + PITCH * len(bars)
    chart = ElementTree.Element("svg", {
        "xmlns": "http://www.w3.org/2000/svg", "viewBox": f"0 0 {WIDTH} {bottom + 28}",
        "width": str(WIDTH), "font-family": "sans-serif", "font-size": "12", "fill": INK})

    def place(ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log2(ratio) - low) / (high - low)

    def line(x1: float, y1: float, x2: float, y2: float, colour: str, width: int = 1) -> None:
        ElementTree.SubElement(chart, "path", {
            "d": f"M{x1:.1f} {y1}L{x2:.1f} {y2}", "stroke": colour, "stroke-width": str(width)})

    def label(x: float, y: float, anchor: str, text: str) -> None:
        ElementTree.SubElement(
            chart, "text", {"x": f"{x:.1f}", "y": str(y + 4), "text-anchor": anchor}).text = text

    ElementTree.SubElement(chart, "rect", width="100%", height="100%", fill="white")
    label(WIDTH / 2, 20, "middle", "Speed-up over the fastest peer. "
          "Thin line: spread. Upright mark: target. Orange: missed.")
    for ratio in (2.0**power for power in range(low, high + 1)):
        line(place(ratio), TOP - 4, place(ratio), bottom, INK if ratio == 1 else GRID)
        label(place(ratio), bottom + 12, "middle", f"{ratio:g}×")
    for index, bar in enumerate(bars):
        y = TOP + PITCH * index + PITCH // 2
        label(LEFT - 12, y, "end", bar.name)
        line(place(1), y, place(bar.median), y, MET if bar.met else MISSED, 14)
        line(place(bar.least), y, place(bar.most), y, INK)
        line(place(bar.target), y - 9, place(bar.target), y + 9, INK, 2)
        label(WIDTH - 12, y, "end", f"{bar.median:.2f}×")
    ElementTree.indent(chart)
    return chart


def main() -> None:
    bars = read_bars(sys.stdin.read())
    if not bars:
        sys.exit("chart: standard input has no row of the benchmark's table")
    sys.stdout.buffer.write(ElementTree.tostring(draw(bars)) + b"\n")


if __name__ == "__main__":
    main()
