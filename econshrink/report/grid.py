"""A table of text, rendered so that what users wrote stays text in every format."""

import csv
import html
import io
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence

from econshrink.arrays import record

_LATEX = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
}
_LONGEST = 1e7  # a larger number is written with an exponent
_NUMBER = re.compile(r"(-?)([\d.]+(?:e[+-]\d+)?)(\**)")


class Figure(str):
    """A cell that we formatted from a number, as opposed to text from a user."""


def figure(value: float, digits: int = 4) -> Figure:
    """Format a number with `digits` decimals, or in a form that keeps a very small or large one."""
    if value != value:
        return Figure("")
    plain = value == 0 or 10.0 ** (1 - digits) <= abs(value) < _LONGEST
    return Figure(f"{value + 0.0:.{digits}f}" if plain else f"{value:.{max(digits - 1, 1)}e}")


def one_line(text: str) -> str:
    return text if text.isprintable() else re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029]+", " ", text)


def latex(text: str) -> str:
    """Escape text for LaTeX. Our own figures get a real minus sign and raised stars."""
    if isinstance(text, Figure) and (number := _NUMBER.fullmatch(text)):
        sign, digits, stars = number.groups()
        return ("$-$" if sign else "") + digits + (f"$^{{{stars}}}$" if stars else "")
    escaped = "".join(_LATEX.get(char, char) for char in one_line(text))
    risky = text.lstrip().startswith(("[", "*"))  # the \\ that ends the last row would read it
    return "{}" + escaped if risky else escaped


def markdown(text: str) -> str:
    """Escape text for Markdown, which also passes HTML through."""
    return html.escape(re.sub(r"([\\`*_\[\]|~$#!])", r"\\\1", one_line(text)), quote=False)


def spreadsheet(rows: Iterable[Sequence[str]]) -> str:
    """Write CSV in which no text can be taken for a formula."""

    def cell(text: str) -> str:
        text = text if isinstance(text, Figure) else one_line(text)
        risky = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
        number = isinstance(text, Figure) and not text.endswith("*")
        return "'" + text if risky and not number else text

    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(map(cell, row) for row in rows)
    return out.getvalue()


def wrap(notes: Iterable[str], width: int) -> list[str]:
    wrapper = textwrap.TextWrapper(width, subsequent_indent="  ", break_on_hyphens=False)
    glued = (one_line(note).replace("* ", "*\0") for note in notes)  # stars stay with their level
    return [line.replace("*\0", "* ") for note in glued for line in wrapper.wrap(note)]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return len(text) + wide - sum(unicodedata.combining(char) > 0 for char in text)


@record
class Grid:
    """Header rows, then sections of body rows with a rule between them."""

    header: Sequence[Sequence[str]]
    sections: Sequence[Sequence[Sequence[str]]]
    align: str  # "l", "c" or "r" for each column

    @property
    def rows(self) -> list[Sequence[str]]:
        return [*self.header, *(row for section in self.sections for row in section)]

    def _widths(self) -> list[int]:
        return [max(_width(one_line(row[c])) for row in self.rows) for c in range(len(self.align))]

    @property
    def width(self) -> int:
        return sum(self._widths()) + 2 * (len(self.align) - 1)

    def text(self, width: int = 0) -> list[str]:
        """Lines of at least `width`, without the outer rules."""
        widths, width = self._widths(), max(width, self.width)
        stretch = [c for c, side in enumerate(self.align) if side != "l"] or [0]
        for i in range(width - self.width):
            widths[stretch[i % len(stretch)]] += 1

        def line(row: Sequence[str]) -> str:
            cells = []
            for text, size, side in zip(map(one_line, row), widths, self.align, strict=True):
                room = size - _width(text)
                left = {"l": 0, "c": room // 2, "r": room}[side]
                cells.append(" " * left + text + " " * (room - left))
            return "  ".join(cells).rstrip()

        parts = [part for part in (self.header, *self.sections) if part]
        return [text for part in parts for text in ("-" * width, *map(line, part))][1:]

    def html(self, caption: str = "") -> str:
        def line(row: Sequence[str], tag: str) -> str:
            sides = ({"l": "left", "c": "center", "r": "right"}[side] for side in self.align)
            cells = zip(row, sides, strict=True)
            tagged = (f'<{tag} style="text-align:{s}">{html.escape(t)}</{tag}>' for t, s in cells)
            return f"<tr>{''.join(tagged)}</tr>"

        lines = ['<table class="simpletable">']
        lines += [f"<caption>{html.escape(caption)}</caption>"] if caption else []
        if self.header:
            lines += ["<thead>", *(line(row, "th") for row in self.header), "</thead>"]
        for section in filter(None, self.sections):
            body = (line(row, "td") for row in section)
            lines += ['<tbody style="border-top:1px solid">', *body, "</tbody>"]
        return "\n".join([*lines, "</table>"])

    def latex(self) -> str:
        """A booktabs tabular."""

        def line(row: Sequence[str]) -> str:
            return " & ".join(map(latex, row)) + r" \\"

        parts = ("\n".join(map(line, part)) for part in (self.header, *self.sections) if part)
        body = "\n\\midrule\n".join(parts)
        begin = rf"\begin{{tabular}}{{{self.align}}}"
        return "\n".join([begin, r"\toprule", body, r"\bottomrule", r"\end{tabular}"])

    def markdown(self) -> str:
        lines = ["| " + " | ".join(map(markdown, row)) + " |" for row in self.rows]
        rule = "|".join({"l": ":---", "c": ":---:", "r": "---:"}[side] for side in self.align)
        return "\n".join([lines[0], f"|{rule}|", *lines[1:]])


def simple_grid(header: Sequence[str], rows: Sequence[Sequence[str]], align: str) -> Grid:
    """A grid with one header row and one section."""
    return Grid(header=[header], sections=[rows], align=align)
