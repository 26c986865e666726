"""The last step of every estimator: least squares for a few coefficients, and its refusals."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from econshrink.arrays import Flags, Floats, Ints, record
from econshrink.core.design.design import OUTCOME, Design
from econshrink.core.design.rank import NEGLIGIBLE, VANISHED, Span, net, orthonormal, squares
from econshrink.core.design.resample import Resample
from econshrink.errors import NoFreedom, Reproduced, listing


@record
class Regression:
    """A fit of the outcome on some targets, in the design's units.

    Row i moves the coefficients by ``directions[:, i] * residual[i]``, plus any `extra`. Its
    leverage comes from `bases` and the design's unpenalized part.
    """

    source: Design
    targets: Ints
    coef: Floats
    directions: Floats
    residual: Floats
    spans: tuple[Floats | Span, ...]  # orthonormal bases that span the controls and the targets
    extra: Floats | float = 0.0  # influence that does not pass through the residual
    regressors: Floats | None = None  # what coef multiplies, unless `directions` are its OLS dual
    noise: float | None = None  # the residual's variance, if a likelihood fixes it
    # The rest describe a fit that is not least squares on the variables themselves.
    adjusted_for: Ints | None = None  # the controls behind its residuals
    orthogonal: bool = True  # whether `directions` are orthogonal to the controls in `bases`
    on_residuals: bool = False  # then neither they nor the unpenalized part are in `bases`
    in_sample: Ints | None = None  # those of them that were fitted with these same rows
    spent: int = 0  # how many parameters that took
    representer: Floats | None = None  # how it weighs the outcome's noise, if not by `directions`
    instrument: int | None = None  # a variable that identifies the effect in the target's place

    @cached_property
    def design(self) -> Design:
        """The design whose unpenalized part is in this regression."""
        if not self.on_residuals:
            return self.source
        return replace(self.source, basis=self.source.basis[:0], effects=None)

    @property
    def bases(self) -> tuple[Floats, ...]:
        return tuple(each.basis if isinstance(each, Span) else each for each in self.spans)

    @property
    def on_noise(self) -> Floats:
        """The weight that each coefficient gives each row's noise."""
        return self.directions if self.representer is None else self.representer

    @property
    def moved(self) -> Floats:
        """How far the residual falls as each coefficient rises by one."""
        return _dual(self.directions) if self.regressors is None else self.regressors

    @property
    def stand_in(self) -> Regression:
        """The least-squares fit that weighs the noise as this one does, for its leverage.

        A regression on residuals has lost sight of the columns that were fitted before it.
        """
        return self._refitted if self.on_residuals else self

    @cached_property
    def _refitted(self) -> Regression:
        design, count = self.source, len(self.targets)
        given = design.cleared(np.vstack([self.residual, _dual(self.on_noise), self.moved]))
        basis = orthonormal(
            design.values[self.targets[:0] if self.in_sample is None else self.in_sample]
        )[0]
        left = net(given, basis)
        own = left[: 1 + count]
        if not identified(own @ own.T / design.n, squares(given[: 1 + count]) / design.n):
            left, basis = given, basis[:0]
        own = orthonormal(left[1 : 1 + count].copy())[0]
        return Regression(
            source=design,
            targets=self.targets,
            coef=self.coef,
            directions=_dual(left[1 : 1 + count]),
            residual=net(left[0], own),
            spans=(basis, own),
            regressors=left[1 + count :],
        )

    @property
    def rank(self) -> int:
        return sum(map(len, self.spans))

    @property
    def df(self) -> int:
        return self.source.n - self.design.absorbed - self.rank - self.spent

    @property
    def units(self) -> Floats:
        """What converts coef to the data's units."""
        return np.asarray(self.source.scale[OUTCOME] / self.source.scale[self.targets])

    @property
    def params(self) -> Floats:
        return self.coef * self.units

    @property
    def influence(self) -> Floats:
        """Each row's first-order effect on each of `params`."""
        return self.scores * self.units[:, None]

    @property
    def scores(self) -> Floats:
        """The same for `coef`."""
        return self.directions * self.residual + self.extra


def _dual(rows: Floats) -> Floats:
    """Turn regressors into the weights that OLS gives the outcome, or those back again."""
    return np.asarray(np.linalg.solve(rows @ rows.T, rows), float)


def regress(sample: Resample, targets: Ints, chosen: Ints | Flags) -> Regression:
    """OLS of the outcome on the targets and the chosen controls (Frisch, Waugh and Lovell)."""
    controls = np.arange(len(sample.design.scale))[chosen]
    span = sample.span(controls)
    left = span.net(sample.values(np.concatenate([[OUTCOME], targets])))
    fit = _least_squares(sample, targets, left, controls, len(span))
    return replace(fit, spans=(span, *fit.spans))


def regress_residuals(
    sample: Resample,
    targets: Ints,
    residuals: Floats,
    controls: Flags,
    in_sample: Flags,
    rank: int | None = None,
) -> Regression:
    """Regress the outcome's residual, the first row, on the targets' (Robinson, 1988).

    They are weighted by any counts, as `sample.values` are, and net of some
    `controls`. Those `in_sample` were fitted with these same rows: none, out of fold. Give their
    `rank` if it may be less than their number.
    """
    used, own = np.flatnonzero(controls), np.flatnonzero(in_sample)
    spent = len(own) if rank is None else rank
    fit = _least_squares(sample, targets, residuals, used, spent)
    spent += sample.design.absorbed
    return replace(fit, adjusted_for=used, on_residuals=True, in_sample=own, spent=spent)


def _least_squares(
    sample: Resample, targets: Ints, residuals: Floats, controls: Ints, spent: int
) -> Regression:
    """The one routine behind every coefficient, and so behind its error too."""
    require_identified(sample, targets, residuals, controls, spent)
    y, basis = residuals[0], orthonormal(residuals[1:].copy())[0]
    directions = np.linalg.inv(basis @ residuals[1:].T) @ basis
    return Regression(
        source=sample.design,
        targets=targets,
        coef=directions @ y,
        directions=directions,
        residual=net(y, basis),
        spans=(basis,),
    )


def ratio_of_means(
    sample: Resample, target: int, numerator: Floats, denominator: Floats
) -> Regression:
    """An effect on the outcome that is a ratio of weighted means, given in the data's units."""
    design = sample.design
    root = np.sqrt(design.weights * sample.times)
    directions = root[None] / (root**2 @ denominator)
    top = root * numerator * (design.scale[target] / design.scale[OUTCOME])
    coef = directions @ top
    return Regression(
        source=design,
        targets=np.array([target]),
        coef=coef,
        directions=directions,
        residual=top - coef * root * denominator,
        spans=(root[None] / np.linalg.norm(root),),
        regressors=(root * denominator)[None],
        on_residuals=True,
    )


def identified(products: Floats, before: Floats) -> Flags:
    """Whether something is left of the outcome, and of each target net of the others.

    `products` are the mean products of their residuals, the outcome's first, and `before` their
    mean squares to begin with. Both may have leading axes.
    """
    size = np.sqrt(np.where(before > VANISHED, before, np.inf))
    shares = products / (size[..., None, :] * size[..., None])
    own = shares[..., 1:, 1:]
    least = own[..., 0, 0] if own.shape[-1] == 1 else np.linalg.eigvalsh(own).min(-1, initial=1)
    return np.asarray(np.minimum(shares[..., 0, 0], least) > NEGLIGIBLE)


def require_noise(sample: Resample, residual: Floats, controls: Flags, spent: int) -> None:
    """Refuse an outcome of which the controls leave nothing."""
    require_identified(sample, np.empty(0, int), residual[None], np.flatnonzero(controls), spent)


def require_identified(
    sample: Resample, targets: Ints, residuals: Floats, controls: Ints, spent: int
) -> None:
    """Say why the outcome's residual cannot be regressed on the targets', if it cannot."""
    design, variables = sample.design, np.concatenate([[OUTCOME], targets])
    if sample.counts is None:
        n, others, before = design.n, design.absorbed, np.sign(design.scale[variables])
    else:  # the effects that stay absorbed come and go with the rows
        n, others = len(sample.rows), len(design.basis)
        before = squares(sample.values(variables)) / design.n
    if n <= spent + others + len(targets):
        raise NoFreedom(
            f"No degrees of freedom are left: {n:,} rows, {len(controls):,} selected controls and "
            f"{others + len(targets):,} other parameters. Raise the penalty, or use fewer "
            "candidates."
        )
    products = residuals @ residuals.T / design.n
    if identified(products, before):
        return
    for j, left, whole in zip(variables, products.diagonal(), before, strict=True):
        if left <= NEGLIGIBLE * whole or whole <= VANISHED:
            coef = np.linalg.lstsq(design.values[controls].T, design.values[j])[0]
            culprits = design.named(controls[coef**2 > NEGLIGIBLE])
            raise Reproduced(
                f"The {'treatment' if j else 'outcome'} {design.names[j]!r} is reproduced by the "
                f"selected controls ({listing(culprits) or 'none'}), so no effect can be "
                "estimated. Remove them from the candidates."
            )
    leading = range(2, len(variables) + 1)
    last = next(variables[k - 1] for k in leading if not identified(products[:k, :k], before[:k]))
    raise Reproduced(
        f"The treatment {design.names[last]!r} is reproduced by the selected controls and the "
        "other treatments, so their effects cannot be told apart. Drop one of them."
    )
