"""Several results side by side, as in a paper."""

import html
import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from econshrink.arrays import record
from econshrink.errors import check_between, check_count, listing, suggestion

from .gather import Described, by_heading, has_errors, named
from .grid import Figure, Grid, figure, latex, markdown, spreadsheet, wrap


@record
class Table:
    """A table of results. Print it, show it in a notebook, or ask for a format."""

    grid: Grid
    title: str
    notes: Sequence[str]

    def as_text(self) -> str:
        """Return plain text."""
        rule = "=" * self.grid.width
        lines = [*wrap([self.title], max(len(rule), 60)), rule, *self.grid.text(), rule]
        return "\n".join(lines + wrap(self.notes, max(len(rule), 60)))

    def as_latex(self, label: str | None = None) -> str:
        """Return a booktabs tabular with its notes; with a title, inside a table environment.

        That can have a `label` for ``\\ref``.
        """
        if label is not None and not (self.title and re.fullmatch(r"[A-Za-z0-9:._-]+", label)):
            raise ValueError("A label needs a `title`, and takes letters, digits and : . _ - only.")
        notes = " ".join(map(latex, self.notes))
        body = self.grid.latex()
        if notes:
            body += f"\n\\par\\smallskip{{\\footnotesize {notes}\\par}}"
        if not self.title:
            return body
        mark = f"\\label{{{label}}}" if label else ""
        caption = f"\\caption{{{latex(self.title)}}}{mark}\\smallskip"
        return "\n".join([r"\begin{table}[htbp]", r"\centering", caption, body, r"\end{table}"])

    def as_html(self) -> str:
        """Return HTML."""
        notes = [f"<p>{html.escape(note)}</p>" for note in self.notes]
        return "\n".join([self.grid.html(self.title), *notes])

    def as_markdown(self) -> str:
        """Return a pipe table."""
        title = [f"**{markdown(self.title)}**"] if self.title else []
        return "\n\n".join([*title, self.grid.markdown(), *map(markdown, self.notes)])

    def as_csv(self) -> str:
        """Return CSV that is safe to open in a spreadsheet."""
        title = [[self.title]] if self.title else []
        return spreadsheet([*title, *self.grid.rows, *([note] for note in self.notes)])

    __str__ = __repr__ = as_text
    _repr_html_ = as_html


def table(
    results: Sequence[Any] | Mapping[str, Any],
    *,
    keep: Sequence[Hashable] | None = None,
    labels: Mapping[Hashable, str] | None = None,
    title: str = "",
    notes: str | Sequence[str] = (),
    digits: int = 3,
    stars: Sequence[float] = (0.1, 0.05, 0.01),
) -> Table:
    """Set results side by side: ours, and any with statsmodels' `params`, `bse` and `pvalues`.

    Parameters
    ----------
    results : list, or mapping from column heading to result
    keep : list of names, optional
        The coefficients to show, in order. By default, all that are not shrunk to zero.
    labels : mapping, optional
        What to call coefficients, outcomes and fixed effects.
    title, notes : str
        Plain text. Notes may be several, and follow the results' own `cautions`.
    digits : int
        Decimals to show.
    stars : list of float
        The p-values below which each star is earned; empty for none.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> X = np.random.default_rng(0).standard_normal((100, 12))
    >>> result = es.DoubleSelection(X[:, :3].sum(axis=1), X[:, 0], X[:, 2:]).fit()
    >>> "\\\\toprule" in es.table({"Baseline": result}).as_latex()
    True
    """
    check_count("digits", digits, 0)
    for level in stars:
        check_between("stars", level, 0, 1)
    headings, fits = zip(*by_heading(results).items(), strict=True)
    cells = [_cells(fit, digits, stars) for fit in fits]
    names = list(dict.fromkeys(name for column in cells for name in column))
    outcomes = [str(getattr(getattr(fit, "model", None), "endog_names", "")) for fit in fits]
    facts, effects = zip(*map(_footer, fits), strict=True)
    absorbed = list(dict.fromkeys(name for each in effects for name in each or []))
    label = dict(labels or {})
    known = [name for fit in fits for name in named(fit, "params").index]
    if keep is not None:
        names = [keep] if isinstance(keep, str) else list(keep)
        if unknown := [name for name in names if name not in known]:
            raise ValueError(f"No result has {listing(unknown)}.{suggestion(unknown[0], known)}")

    body = []
    for name in names:
        estimates, errors = zip(*(column.get(name, ("", "")) for column in cells), strict=True)
        body.append((label.get(name, str(name)), *estimates))
        if any(errors):
            body.append(("", *errors))
    foot = []
    for name in absorbed:
        answers = ("" if each is None else "Yes" if name in each else "No" for each in effects)
        foot.append((f"Fixed effects: {label.get(name, name)}", *answers))
    for key in "Observations", "Clusters", "Weights", "Candidates", "Selected", "Covariance":
        if any(key in each for each in facts):
            foot.append((key, *(each.get(key, "") for each in facts)))
    if any(each.get("Guard") == "No" for each in facts):  # the default goes without saying
        foot.append(("Guard", *(each.get("Guard", "") for each in facts)))
    outcomes = [label.get(y, y) for y in outcomes]
    header = [("", *headings), ("", *outcomes)] if any(outcomes) else [("", *headings)]
    remarks = []
    columns = zip(headings, fits, cells, strict=True)
    shown = [(h, fit) for h, fit, column in columns if any(error for _, error in column.values())]
    bayesian = [heading for heading, fit in shown if getattr(fit, "_bayesian", False)]
    if len(shown) > len(bayesian):
        levels = enumerate(sorted(stars, reverse=True), 1)
        legend = ", ".join(f"{'*' * count} p<{level:g}" for count, level in levels)
        remarks.append("Standard errors in parentheses." + (f" {legend}." if legend else ""))
    plain = [h for h, fit in shown if h not in bayesian and not hasattr(fit, "pvalues")]
    if plain and stars:
        remarks.append(f"No p-values, and so no stars: {', '.join(plain)}.")
    if bayesian:
        remarks.append(
            f"Posterior standard deviations in parentheses, without stars: {', '.join(bayesian)}."
        )
    remarks += _cautions(headings, fits)
    remarks += [notes] if isinstance(notes, str) else notes
    grid = Grid(header=header, sections=[body, foot], align="l" + "c" * len(fits))
    return Table(grid=grid, title=title, notes=remarks)


def _cautions(headings: Sequence[str], fits: Sequence[Any]) -> list[str]:
    """Each caution once, after the headings of the columns that it concerns."""
    columns: dict[str, list[str]] = {}
    for heading, fit in zip(headings, fits, strict=True):
        for caution in getattr(fit, "cautions", ()):
            columns.setdefault(caution, []).append(heading)
    return [f"{', '.join(those)}: {caution}" for caution, those in columns.items()]


def _cells(fit: Any, digits: int, stars: Sequence[float]) -> dict[Hashable, tuple[str, str]]:
    """Each coefficient, starred, and its standard error."""
    params = named(fit, "params")
    if not has_errors(fit):
        return {name: (_number(b, digits), "") for name, b in params.items() if b != 0}
    if params.isna().all():
        return dict.fromkeys(params.index, ("no estimate", ""))
    pvalues = named(fit, "pvalues") if hasattr(fit, "pvalues") else params * np.nan
    return {
        name: (
            Figure(_number(b, digits) + "*" * sum(p < level for level in stars)),
            Figure(f"({_number(se, digits)})"),
        )
        for name, b, se, p in zip(params.index, params, named(fit, "bse"), pvalues, strict=True)
    }


def _number(value: float, digits: int) -> Figure:
    """Fixed decimals, unless they would all be zero."""
    return Figure(f"{value:.{digits}f}") if abs(value) >= 10.0**-digits else figure(value, digits)


def _footer(fit: Any) -> tuple[dict[str, str], list[str] | None]:
    """A result's facts by label, and its absorbed effects if it says which they are."""
    facts, effects = fit._footer() if isinstance(fit, Described) else ({}, None)
    if hasattr(fit, "nobs"):
        facts["Observations"] = f"{int(fit.nobs):,}"
    if len(clusters := np.atleast_1d(getattr(fit, "n_clusters", getattr(fit, "n_groups", [])))):
        facts["Clusters"] = ", ".join(f"{int(count):,}" for count in clusters)
    if hasattr(fit, "cov_type"):
        facts["Covariance"] = str(fit.cov_type)
    return facts, effects
