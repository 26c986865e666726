"""Coverage of LocalProjection, and the size of its Granger test, on series with known responses.

Run `python -m replication.coverage_projections [samples]`.
"""

import sys
import warnings
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from scipy.signal import lfilter

import econshrink as es

HORIZONS, BURN = 12, 100


def simulate(rng, A, impact, T, units=1, shocks=None):
    """A VAR(1) whose first series is the shock and second the outcome; and the true responses."""
    noise = rng.standard_normal((T + BURN, units, len(A))) if shocks is None else shocks
    W = noise @ impact.T
    for t in range(1, len(W)):
        W[t] += W[t - 1] @ A.T
    truth = [(np.linalg.matrix_power(A, h) @ impact)[1, 0] for h in range(HORIZONS + 1)]
    return W[BURN:].reshape(-1, len(A)), np.array(truth)


def system(policy, persistence=0.95, K=18):
    """With `policy`, the shock persists and reacts to the past."""
    A, impact = np.diag([0.9 * policy] + [persistence] * (K + 1)), np.eye(K + 2)
    if policy:
        A[0, 1], A[0, 2], A[1, 0], A[1, 2] = 0.05, 0.05, -0.1, 0.1
    impact[1, 0] = 0.5
    return A, impact


def faint_system(on_shock, on_outcome, persistence, feedback=0.0):
    """Eight of 40 series move both, each by less than a lasso can see."""
    A, impact = np.diag([0.5, 0.8] + [persistence] * 40), np.eye(42)
    A[0, 2:10], A[1, 2:10], A[1, 0] = on_shock, on_outcome, -0.1
    impact[1, 0], impact[2:10, 0] = 0.5, feedback
    return A, impact


def series(rng, dynamics, T=200):
    W, truth = simulate(rng, *dynamics, T)
    return es.LocalProjection(W[:, 1], W[:, 0], W[:, 2:]), truth


def idle_walks(rng, T=300):
    """A hundred random walks that have no part in the system."""
    W, truth = simulate(rng, *system(False, K=0), T)
    return es.LocalProjection(W[:, 1], W[:, 0], rng.standard_normal((T, 100)).cumsum(axis=0)), truth


def fleeting(rng):
    """The outcome forgets the shock at once, though all other series persist."""
    A, impact = system(False, K=30)
    A[1, 1], impact[1, 0] = 0.0, 1.0
    return series(rng, (A, impact))


def factors(rng, T=200):
    """Three persistent factors move the shock and the outcome. 120 series measure them, poorly."""
    A, impact = np.diag([0.5, 0.8, 0.8, 0.8, 0.8]), np.eye(5)
    A[0, 2:], A[1, 2:], impact[1, 0], impact[2:, 0] = 0.1, -0.1, 0.5, -0.2
    W, truth = simulate(rng, A, impact, T)
    X = W[:, 2:] @ rng.standard_normal((3, 120)) / 2 + rng.standard_normal((T, 120))
    return es.LocalProjection(W[:, 1], W[:, 0], X), truth


def recursive(rng):
    """The shock reacts at once to six of the series, which also move the outcome."""
    A, impact = faint_system(0.0, 0.1, 0.7)
    impact[0, 2:8] = 0.2
    W, truth = simulate(rng, A, impact, 200)
    slow = [f"x{j}" for j in range(1, 21)]
    return es.LocalProjection(W[:, 1], W[:, 0], W[:, 2:], contemporaneous=slow), truth


def instrumented(rng, noise):
    """The shock reacts at once to the outcome. A noisy measure of its own surprises is known."""
    (A, impact), shocks = system(True), rng.standard_normal((200 + BURN, 1, 20))
    impact[0, 1] = 0.7
    W, truth = simulate(rng, A, impact, 200, shocks=shocks)
    z = shocks[BURN:, 0, 0] + noise * rng.standard_normal(200)
    return es.LocalProjection(W[:, 1], W[:, 0], W[:, 2:], instrument=z), truth


def echo(rng, T=500):
    """The shock returns after six periods, which four lags cannot see."""
    shock = lfilter([1], [1, 0, 0, 0, 0, 0, -0.3], rng.standard_normal(T + BURN))
    y = lfilter([1], [1, -0.8], shock + rng.standard_normal(T + BURN))
    truth = lfilter([1], np.convolve([1, -0.8], [1, 0, 0, 0, 0, 0, -0.3]), np.eye(HORIZONS + 1)[0])
    return es.LocalProjection(y[BURN:], shock[BURN:], rng.standard_normal((T, 10))), truth


def two_states(rng, T=300):
    """The impact is 0.5 or 1, in regimes that last about ten periods."""
    state, W = (rng.random(T + BURN) < 0.1).cumsum() % 2, rng.standard_normal((T + BURN, 20))
    W[:, 1] += (0.5 + 0.5 * state) * W[:, 0]
    for t in range(1, len(W)):
        W[t, 1:] += 0.9 * W[t - 1, 1:]
    model = es.LocalProjection(W[BURN:, 1], W[BURN:, 0], W[BURN:, 2:], state=state[BURN:])
    return model, np.outer(0.9 ** np.arange(HORIZONS + 1), [0.5, 1.0]).ravel()


def panel(rng, units, T, common):
    """`common` is the share of every shock's variance that all units have in common."""
    own, shared = (rng.standard_normal((T + BURN, n, 8)) for n in (units, 1))
    shocks = (1 - common) ** 0.5 * own + common**0.5 * shared
    W, truth = simulate(rng, *system(True, 0.8, 6), T, units, shocks)
    time, unit = np.divmod(np.arange(len(W)), units)
    W += rng.standard_normal((units, 8))[unit]
    return es.LocalProjection(W[:, 1], W[:, 0], W[:, 2:], lags=2, unit=unit, time=time), truth


DESIGNS = {
    "An exogenous shock, 18 persistent series": partial(series, dynamics=system(False)),
    "A policy rule, 18 persistent series": partial(series, dynamics=system(True)),
    "Random walks": partial(series, dynamics=system(False, 1.0)),
    "Faint confounders": partial(series, dynamics=faint_system(0.08, -0.12, 0.7)),
    "Faint and persistent": partial(series, dynamics=faint_system(0.05, -0.08, 0.9)),
    "Faint, and moved by the shock": partial(series, dynamics=faint_system(0.08, 0.08, 0.7, -0.3)),
    "120 series that share three factors": factors,
    "100 random walks that do not matter": idle_walks,
    "A fleeting response, 30 persistent series": fleeting,
    "Contemporaneous confounders": recursive,
    "A shock with an echo beyond the lags": echo,
    "A strong instrument": partial(instrumented, noise=0.5),
    "A weak instrument": partial(instrumented, noise=4.0),
    "Two states, 300 periods": two_states,
    "17 countries, 100 years, common shocks": partial(panel, units=17, T=100, common=0.5),
    "50 units, 40 years": partial(panel, units=50, T=40, common=0.0),
}


def no_cause(rng, dynamics):
    """The first series has no effect on the second, nor on any other that has."""
    A, impact = dynamics
    A = A.copy()
    A[1, 0] = 0.0
    return series(rng, (A, impact))[0]


NULLS = {
    "Persistent series": system(True),
    "Random walks": (np.eye(20), system(False)[1]),
    "Faint confounders": faint_system(0.08, -0.12, 0.7),
    "Faint and persistent": faint_system(0.05, -0.08, 0.9),
    "Clear confounders": faint_system(0.3, 0.3, 0.5),
}


def covered(name, k):
    warnings.simplefilter("ignore", es.EconshrinkWarning)
    model, truth = DESIGNS[name](np.random.default_rng([k, 20]))
    default, plain = model.fit(HORIZONS), model.fit(HORIZONS, guard=False, bias_correction=False)
    bounds = default.conf_int(), plain.conf_int(), default.conf_int(simultaneous=True, reps=2000)
    inside = [(each[0] <= truth) & (truth <= each[1]) for each in bounds]
    widths = [np.diff(each)[:, 0] for each in bounds[:2]]
    return [*inside, *widths]


def rejected(name, k):
    model = no_cause(np.random.default_rng([k, 21]), NULLS[name])
    return [model.granger_test(guard=guard).pvalue < 0.05 for guard in (True, False)]


def study(samples):
    print("| Design | Least | Mean | Whole path | Least, plain | Width over plain |")
    for name in DESIGNS:
        found = np.array(Parallel(-1)(delayed(covered)(name, k) for k in range(samples)), float)
        default, plain = found[:, :2].mean(axis=0)
        cells = default.min(), default.mean(), found[:, 2].all(axis=1).mean(), plain.min()
        width = np.mean(np.divide(*np.median(found[:, 3:], axis=0)))
        print(
            f"| {name} | " + " | ".join(f"{v:.3f}" for v in cells) + f" | {width:.2f} |", flush=True
        )
    print("| Granger test | Default | Without the guard |")
    for name in NULLS:
        sizes = np.mean(Parallel(-1)(delayed(rejected)(name, k) for k in range(samples)), axis=0)
        print(f"| {name} | {sizes[0]:.3f} | {sizes[1]:.3f} |", flush=True)


if __name__ == "__main__":
    study(int(sys.argv[1]) if sys.argv[1:] else 1000)
