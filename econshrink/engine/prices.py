"""What the guard would pay for all of an equation's candidates, to see if it takes them."""

from math import inf

from .equations import Equations
from .jit import each, helper, numbered, sqrt, summed
from .loadings import score_variance
from .vectors import dot, span_dot
from .working_set import dense_column, fetch, residual
from .workspace import IN_ONE_CLUSTER, VANISHED, Data, View, multiply

_SURELY = 0.99  # so that rounding cannot decide


@helper
def total_price(data: Data, view: View, eq: Equations, e: int) -> float:
    """Bound the sum of the R-squared that each would have with the post-lasso residual by chance.

    The columns are dense, and rows are independent or in one way of clusters.
    """
    size, total, count = view.size[0], 0.0, 0
    noise, lift, rows, root = eq.noise[e, : size["width"]], view.lift, view.rows, view.root
    residual(data, view, e, eq.post[e, : size["loaded"]], noise)
    whole = dot(noise, noise)
    for i in each(len(noise)):
        noise[i] *= lift[i]
    for j in range(len(data.fourth)):
        view.picks[count] = j
        count += eq.weight[e, j] < inf
    if len(data.groups):
        for j in view.picks[:count]:
            x, unit = dense_column(data, view, fetch(data, view, j))
            total += score_variance(data, view, x, noise, True) * unit**2
            for g in numbered(size["clusters"]):
                low, high = view.starts[g], view.starts[g + 1]
                share = span_dot(x, x, low, high, 0) * (unit * lift[low]) ** 2 / size["count"]
                if summed(share > IN_ONE_CLUSTER * _SURELY):
                    return inf
    else:
        leak, squares = 0.0, view.vectors[2]
        for q in range(size["rank"]):
            leak += score_variance(data, view, view.basis[q, : len(noise)], noise, False)
        for i in each(size["rows"]):
            squares[rows[i]] = (noise[i] * root[i]) ** 2
        multiply(data, view.picks[:count], view.vectors[:4], 4, eq.swept)
        for j in view.picks[:count]:
            total += (sqrt(eq.swept[2, j]) / view.scale[j] + sqrt(leak) * view.offset[j]) ** 2
    return float(total / whole / size["count"]) if whole > VANISHED else inf
