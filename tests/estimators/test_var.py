"""The Bayesian VAR against R's BVAR, statsmodels, and its two limits."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats

import econshrink as es
from tests.support import cases, dataset

MACRO = sm.datasets.macrodata.load_pandas().data
DATA = MACRO[["realgdp", "unemp", "tbilrate"]].assign(realgdp=100 * np.log(MACRO.realgdp))
QUARTERS = pd.period_range("1959Q1", periods=len(DATA), freq="Q")


@cases("bayes.json", lambda case: case["spec"]["method"] == "minnesota_bvar")
def test_bvar(case):
    spec, options, data = case["spec"], case["spec"]["options"], dataset(case["data"])
    data = data[data.date <= "2019-12-01"][["date", *spec["variables"]]]
    data[spec["as_100_times_log"]] = 100 * np.log(data[spec["as_100_times_log"]])
    result = es.BayesianVAR(data, options["lags"], time="date").fit(
        tightness=options["lambda"],
        scales=options["psi"],
        sum_of_coefficients=options.get("soc"),
        single_unit_root=options.get("sur"),
        intercept_variance=1e7,
    )
    expected = case["results"]
    assert result.log_marginal_likelihood == pytest.approx(
        expected["log_marginal_likelihood"], 1e-8
    )
    np.testing.assert_allclose(result.params, pd.DataFrame(expected["posterior_mean"]), 1e-6, 1e-6)
    assert result.forecast(1).mean.index[0] == pd.Timestamp("2020-03-01")


def test_a_flat_prior_gives_statsmodels_var():
    result = es.BayesianVAR(DATA, 3).fit(tightness=1e7, scales=1e-9, intercept_variance=1e20)
    other = sm.tsa.VAR(DATA).fit(3)
    assert list(result.params.index[1:]) == list(other.params.index[1:])
    np.testing.assert_allclose(result.params, other.params, rtol=1e-8)
    np.testing.assert_allclose(result.forecast(6).mean, other.forecast(DATA.values[-3:], 6))
    ratio = np.sqrt(other.df_resid / (other.nobs + 1))
    np.testing.assert_allclose(result.bse, other.stderr * ratio, rtol=1e-6)
    np.testing.assert_allclose(
        result.irf(8).mean.values.reshape(9, 3, 3), other.irf(8).orth_irfs * ratio, 1e-6
    )
    shares = result.fevd(5).mean
    np.testing.assert_allclose(shares["unemp"], other.fevd(5).decomp[1], rtol=1e-6)


def test_a_tight_prior_gives_the_random_walk_or_white_noise():
    result = es.BayesianVAR(DATA, 2).fit(tightness=1e-9, own_lag={"unemp": 0})
    np.testing.assert_allclose(result.params[1:], np.eye(6, 3) * [1, 0, 1], atol=1e-9)
    drift = DATA.realgdp[1:].diff().mean()
    assert result.forecast(4).mean.realgdp.iloc[3] == pytest.approx(
        DATA.realgdp.iloc[-1] + 4 * drift
    )


def test_the_marginal_likelihood_adds_up_one_step_predictions():
    settings = es.BayesianVAR(DATA[:40], 2).fit(sum_of_coefficients=2, single_unit_root=1).settings
    before, after = (es.BayesianVAR(DATA[:n], 2).fit(**settings, draws=40_000) for n in (40, 41))
    coef, roots = before._draws
    mean = before._posterior.data.project(coef, np.zeros((40_000, 1, 3)))[:, 0]
    z = np.linalg.solve(roots.mT, (DATA.values[40] - mean)[:, :, None])
    density = stats.norm.pdf(z).prod(axis=(1, 2)) / np.linalg.det(roots)
    gain = after.log_marginal_likelihood - before.log_marginal_likelihood
    assert abs(density.mean() - np.exp(gain)) < 4 * density.std() / 200
    np.testing.assert_allclose((roots.mT @ roots).mean(axis=0), before.sigma, atol=0.005)
    np.testing.assert_allclose(before._posterior.data.raw(coef).std(axis=0), before.bse, rtol=0.02)


@pytest.mark.parametrize("dummies", [None, "auto"])
def test_auto_maximizes_the_marginal_likelihood(dummies):
    model = es.BayesianVAR(DATA, 4)
    result = model.fit(sum_of_coefficients=dummies, single_unit_root=dummies)
    for name in ["tightness", *["sum_of_coefficients", "single_unit_root"] * bool(dummies)]:
        for factor in 0.1, 0.97, 1.03, 3:
            other = model.fit(**result.settings | {name: result.settings[name] * factor})
            assert other.log_marginal_likelihood < result.log_marginal_likelihood


def test_units_origins_and_order_change_no_forecast():
    scale = np.array([1e-8, 1, 1e8])
    first = es.BayesianVAR(DATA, 4).fit().forecast(8).mean
    second = es.BayesianVAR(((DATA + 1e7) * scale).iloc[:, ::-1], 4).fit().forecast(8).mean
    np.testing.assert_allclose(second.iloc[:, ::-1] / scale - 1e7, first, atol=1e-4)


def test_bands_cover_on_a_known_var():
    rng, inside = np.random.default_rng(0), []
    slopes, root = np.array([[0.7, 0.1], [-0.2, 0.5]]), np.array([[1, 0], [0.5, 0.8]])
    for k in range(200):
        y = np.zeros((154, 2))
        for t in range(1, 154):
            y[t] = slopes @ y[t - 1] + root @ rng.standard_normal(2)
        result = es.BayesianVAR(y[:150], 1).fit(own_lag=0, tightness=1, draws=400, seed=k)
        pairs = (result.forecast(4), y[150:]), (result.irf(1), np.array([root, slopes @ root]))
        for bands, truth in pairs:
            bounds, truth = bands.conf_int(0.1), truth.reshape(len(truth), -1)
            inside.append(((bounds.lower <= truth) & (truth <= bounds.upper)).values[-1].mean())
    assert 0.86 < np.mean(inside[::2]) < 0.94
    assert 0.86 < np.mean(inside[1::2]) < 0.94


@pytest.mark.parametrize(
    ("dates", "following"),
    [
        (QUARTERS, pd.Period("2009Q4")),
        (QUARTERS.astype(str), pd.Period("2009Q4")),
        (pd.DatetimeIndex(QUARTERS.to_timestamp().values), pd.Timestamp("2009-10-01")),
        (QUARTERS.to_timestamp(how="end").strftime("%Y-%m-%d"), pd.Timestamp("2009-12-31")),
        (QUARTERS.to_timestamp() + pd.Timedelta(days=14), pd.Timestamp("2009-10-15")),
        (pd.period_range("1900Q1", periods=203, freq="2Q"), pd.Period("2001Q3", "2Q")),
        (pd.Index(1800 + np.arange(203)), 2003),
        (pd.Index(1959 + np.arange(203) / 4), 2009.75),
    ],
)
def test_forecasts_continue_the_frames_own_dates(dates, following):
    frame, expected = DATA.set_axis(dates), es.BayesianVAR(DATA, 2).fit().forecast(3).mean
    shuffled = frame.rename_axis("t").sample(frac=1, random_state=0)
    forecast = es.BayesianVAR(shuffled, 2, time="t").fit().forecast(3)
    assert forecast.mean.index[0] == following
    np.testing.assert_allclose(forecast.mean, expected)
    assert forecast.plot(name="unemp").get_ylabel() == "unemp"
    with pytest.raises(es.DataError, match="gap between"):
        es.BayesianVAR(frame.drop(dates[50]), 2)


def test_polars_and_pickles():
    frame = pl.from_pandas(DATA.assign(when=QUARTERS.to_timestamp())).cast({"when": pl.Date})
    result = pickle.loads(pickle.dumps(es.BayesianVAR(frame, 2).fit()))
    assert result.forecast(1).mean.index[0] == pd.Timestamp("2009-10-01")
    assert "L2.unemp" in str(result.summary())
    assert (
        result.irf(4).plot(name=("unemp", "realgdp")).get_ylabel() == "Response of unemp to realgdp"
    )


def test_rolling_evaluation_sees_no_future():
    table = es.BayesianVAR(DATA, 2).evaluate(2, initial=198, window=100)
    errors = [
        [
            es.BayesianVAR(past, 2).fit().forecast(2).mean.values[1],
            sm.tsa.VAR(past.values).fit(2).forecast(past.values[-2:], 2)[1],
            past.values[-1],
        ]
        - DATA.values[end + 1]
        for end in range(198, 202)
        for past in [DATA[end - 100 : end]]
    ]
    np.testing.assert_allclose(table.xs(2, level="step").T, np.sqrt(np.square(errors).mean(axis=0)))


def test_refusals():
    for frame, message in [
        (
            DATA.assign(unemp=DATA.unemp.mask(DATA.index == 9)),
            "'unemp' is missing or infinite at 9",
        ),
        (pd.concat([DATA, DATA]), "is repeated"),
        (DATA.assign(trend=DATA.index / 4), "'trend' is constant, or follows"),
        (DATA.assign(note="a"), "'note' is not numbers"),
        (DATA.set_axis(QUARTERS.strftime("%d/%m/%Y")), "not clearly dates"),
        (DATA[::-1], "out of order"),
        (DATA[:5], "need 6 periods"),
    ]:
        with pytest.raises(es.DataError, match=message):
            es.BayesianVAR(frame, 2).fit()


@pytest.mark.parametrize("own", [0, 0.5, 1])
def test_tight_dummies_make_the_own_lags_add_up_to_their_prior_mean(own):
    series = 5 + np.random.default_rng(0).standard_normal((150, 2)).cumsum(axis=0)
    result = es.BayesianVAR(series, lags=3).fit(own_lag=[own, 1], sum_of_coefficients=1e-4)
    sums = result.params.to_numpy()[1:].reshape(3, 2, 2).sum(axis=0)
    np.testing.assert_allclose(sums, np.diag([own, 1]), atol=1e-5)
