"""Dense and sparse variables answer alike, and copies among them are found."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import econshrink as es
from econshrink.core.design.duplicates import find_duplicates


def designs(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((60, 8)) * (rng.random((60, 8)) < 0.4)
    X[:, 5], X[:, 6], X[:, 7] = -3 * X[:, 1], 0.0, 1e-9 * X[:, 1]
    y, roles = rng.standard_normal(60), {"always": rng.random(60), "weights": 1 + rng.random(60)}
    return [es.Lasso(y, each, **roles).sample.design for each in (X, csr_array(X))]


@pytest.mark.parametrize("seed", range(3))
def test_every_operation_is_that_of_the_plain_matrix(seed):
    (dense, sparse), rng = designs(seed), np.random.default_rng(seed)
    matrix, basis, picks = dense.values[:], dense.basis, np.array([4, 0, 2])
    coef, counts, rows = rng.standard_normal((3, 9)), rng.poisson(1.0, 60) * 1.0, np.arange(5, 50)
    stacked = np.vstack([matrix, basis])
    for values in dense.values, sparse.values:
        blocks = np.zeros((3, 60))
        for fits, some, block in values.combine_in_blocks(coef, rows):
            blocks[fits, some] = block
        squares, with_basis = values.moments(counts, basis)
        for ours, expected in [
            (values[picks], matrix[picks]),
            (values[2], matrix[2]),
            (values.only(picks)[:], matrix[picks]),
            (values @ counts, matrix @ counts),
            (values.combine(coef), coef @ matrix),
            (blocks[:, rows], coef @ matrix[:, rows]),
            (squares, matrix**2 @ counts),
            (with_basis, basis * counts @ matrix.T),
            (values.cross(counts, basis), stacked * counts @ stacked.T),
            (values.cross(None, basis), stacked @ stacked.T),
            (values.replaced(picks[:1], matrix[:1])[4], matrix[0]),
        ]:
            np.testing.assert_allclose(ours, expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_the_first_of_the_least_penalized_stands_for_its_copies(seed):
    for design in designs(seed):
        found = find_duplicates(design, np.arange(9) > 0)
        assert design.named(found.distinct()) == ["x1", "x2", "x3", "x4", "x5"]
        lighter = np.where(np.arange(9) > 5, 0.5, 1.0)
        assert design.named(found.distinct(lighter)) == ["x1", "x3", "x4", "x5", "x6"]
