"""Draws who waits for whom, as SVG."""

from html import escape
from pathlib import Path
from unicodedata import east_asian_width

from muster._analysis.chains import Row
from muster._analysis.findings import Finding

_LETTER, _LINE, _BOX, _INDENT, _MARGIN = 8.5, 36, 26, 44, 16
_ARROW = (
    '<marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="8" markerHeight="8" '
    'orient="auto"><path d="M0 0L8 4L0 8z"/></marker>'
)


class _Canvas:
    def __init__(self) -> None:
        self.shapes: list[str] = []
        self.width = 0.0
        self.y = _MARGIN

    def line(self, text: str, x: int = _MARGIN, fill: str = "none", weight: str = "normal") -> None:
        width = _LETTER * (2 + sum(1 + (east_asian_width(c) in "WF") for c in text))
        self.shapes += [
            f'<rect x="{x}" y="{self.y}" width="{width}" height="{_BOX}" rx="4" fill="{fill}"/>',
            f'<text x="{x + _LETTER}" y="{self.y + 18}" font-weight="{weight}">'
            f"{escape(text)}</text>",
        ]
        self.width = max(self.width, x + width + _MARGIN)
        self.y += _LINE

    def tree(self, rows: list[Row]) -> None:
        bottoms: dict[int, int] = {}
        for depth, text in rows:
            x = _MARGIN + _INDENT * depth
            if depth:
                self.shapes.append(
                    f'<path d="M{x} {self.y + _BOX // 2}h{-_INDENT // 2}V{bottoms[depth - 1]}" '
                    'fill="none" stroke="black" marker-end="url(#arrow)"/>'
                )
            bottoms[depth] = self.y + _BOX
            self.line(text, x, fill="#dbe7f5" if depth else "#f8c9c0")


def write_picture(path: Path, sections: list[tuple[str, list[Finding]]]) -> None:
    """Each section is a title and its findings. Their text is already printable."""
    canvas = _Canvas()
    canvas.line("An arrow leads from ranks that wait to those they wait for.")
    for title, findings in sections:
        canvas.line(title, weight="bold")
        for finding in findings:
            canvas.line(finding.headline)
            canvas.tree(finding.drawing)
    path.write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{canvas.width}" height="{canvas.y}" '
        f'font-family="monospace" font-size="14">\n<defs>{_ARROW}</defs>\n'
        '<rect width="100%" height="100%" fill="white"/>\n'
        + "\n".join(canvas.shapes)
        + "\n</svg>\n",
        encoding="utf-8",
    )
