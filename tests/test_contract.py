"""What every regression model does with data as it really comes."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import econshrink as es
from tests.support import controls_of, panel

TREATMENT_MODELS = [es.DoubleSelection, es.PartiallingOut, es.CrossFit, es.SampleSplit]
RANDOM = es.CrossFit, es.SampleSplit  # their parts follow the order of the rows
PENALIZED_MODELS = [
    es.Lasso,
    es.SqrtLasso,
    es.Ridge,
    es.ElasticNet,
    es.AdaptiveLasso,
    es.GroupLasso,
    es.FusedLasso,
]
PANEL = {"absorb": "unit + year", "cluster": "unit", "weights": "w", "always": "z"}


@pytest.fixture(
    params=[*TREATMENT_MODELS, *PENALIZED_MODELS, es.DebiasedLasso],
    ids=lambda model: model.__name__,
)
def model(request):
    return request.param


@pytest.fixture(params=[{}, PANEL], ids=["plain", "panel"])
def roles(request):
    return request.param


@pytest.fixture
def data():
    return panel(p=12)


pytestmark = pytest.mark.filterwarnings("ignore:The chosen lam")


def fit(model):
    """Fit by a rule that has no random folds. Fusion is tied to units and order, so it is off."""
    if isinstance(model, RANDOM):
        return model.fit(splits=1)
    if isinstance(model, es.DebiasedLasso):
        return model.fit()
    if isinstance(model, es.FusedLasso):
        return model.fit(lam="ebic", lam_fused=0)
    return model.fit(
        lam="plugin" if isinstance(model, (*TREATMENT_MODELS, es.Lasso, es.SqrtLasso)) else "ebic"
    )


def build(model, data, controls=None, **roles):
    controls = controls or " + ".join(f"x{j}" for j in range(12))
    if model in TREATMENT_MODELS:
        return model.from_formula("y ~ d", data, controls=controls, **roles)
    return model.from_formula(f"y ~ {controls}", data, **roles)


def from_arrays(model, y, d, X, **roles):
    return model(y, d, X, **roles) if model in TREATMENT_MODELS else model(y, X, **roles)


def answer(model):
    """What units, origins and order must not change: t statistics, or standardized fits."""
    result = fit(model)
    if hasattr(result, "tvalues"):
        return np.sort(np.abs(result.tvalues.to_numpy()))
    fitted = np.asarray(result.predict())
    return np.sort(np.abs(fitted - fitted.mean())) / model.sample.outcome.std()


def same(first, second, tolerance=1e-7):
    np.testing.assert_allclose(answer(first), answer(second), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("seed", range(4))
def test_units_origins_and_order_change_nothing(model, roles, seed):
    data, rng = panel(seed, p=12), np.random.default_rng(seed)
    changed = (data if model in RANDOM else data.sample(frac=1, random_state=seed)).assign(
        w=lambda f: f.w * 1e-9
    )
    for name in ["y", "d", "z", *controls_of(data)]:
        scale = rng.choice([-1, 1]) * 10 ** rng.uniform(-12, 12)
        changed[name] = (changed[name] + rng.normal(0, 1e4)) * scale
    changed.index = np.zeros(len(data), int)
    shuffled = " + ".join(rng.permutation(controls_of(data)))
    same(build(model, changed, shuffled, **roles), build(model, data, **roles))


def test_an_origin_of_a_trillion(model, roles, data):
    names = ["y", "d", "z", *controls_of(data)]
    data[names] = (data[names] * 64).round() / 64  # so that the shift loses no digit
    shifted = data.assign(**{name: data[name] + 1e12 for name in names})
    same(
        build(model, shifted, **roles),
        build(model, data, **roles),
        1e-3 if model in PENALIZED_MODELS else 1e-7,
    )


@pytest.mark.parametrize(
    "dtype",
    [
        "int8",
        "int16",
        "int32",
        "float32",
        "Int8",
        "Float32",
        "int8[pyarrow]",
        "double[pyarrow]",
        object,
    ],
)
@pytest.mark.parametrize(
    "controls", ["(x0 + x1 + x2 + x3)**2", "x0 * x1 * x2 + I(x3**2) + x4", None]
)
def test_dtypes_change_nothing(model, data, dtype, controls):
    names = ["y", "d", *controls_of(data)]
    data[names] = (data[names] * 12).round().clip(-120, 120)
    narrow = data.astype(dict.fromkeys(names, int)).astype(dict.fromkeys(names, dtype))
    same(build(model, narrow, controls), build(model, data, controls))


def test_booleans_count_as_zero_and_one(model, data):
    flags = data.assign(d=data.d > 0, x1=data.x1 > 0, x2=(data.x2 > 0).astype("boolean"))
    same(
        build(model, flags, "x1 * x2 + I(x1 + x2) + x3"),
        build(model, flags.astype(float), "x1 * x2 + I(x1 + x2) + x3"),
    )


def test_every_container_gives_the_same_answer(model, data):
    X, clean = data[controls_of(data)], build(model, data, **PANEL)
    same(build(model, pl.from_pandas(data), **PANEL), clean)
    frozen = np.ascontiguousarray(X)
    frozen.flags.writeable = False
    for convert, matrix in [
        (lambda column: column, X),
        (np.asarray, np.asfortranarray(X)),
        (np.asarray, frozen),
        (np.asarray, np.repeat(frozen, 2, axis=1)[:, ::2]),
        (list, frozen.tolist()),
        (pl.from_pandas, pl.from_pandas(X)),
    ]:
        y, d, unit, year, w, z = (
            convert(data[name]) for name in ["y", "d", "unit", "year", "w", "z"]
        )
        same(
            from_arrays(
                model, y, d, matrix, absorb=[unit, year], cluster=unit, weights=w, always=z
            ),
            clean,
        )


def test_a_stata_file(model, data):
    file = io.BytesIO()
    labelled = data.assign(
        unit=pd.Categorical("s" + data.unit.astype(str)), year=data.year.astype("int16")
    )
    labelled.to_stata(file, write_index=False)
    same(
        build(model, pd.read_stata(io.BytesIO(file.getvalue())), **PANEL),
        build(model, data, **PANEL),
    )


def test_large_identifiers_stay_exact(model, data):
    large = data.assign(unit=data.unit + 2**60)
    same(build(model, large, **PANEL), build(model, data, **PANEL))
    same(build(model, large, always="C(unit)"), build(model, data, always="C(unit)"))
    gap = pl.from_pandas(large).with_columns(unit=pl.when(pl.int_range(pl.len()) > 0).then("unit"))
    same(build(model, gap, **PANEL), build(model, data[1:], **PANEL))


def test_names_with_spaces_and_accents(model, data):
    renamed = data.rename(
        columns={"x1": "año fiscal", "x2": "durée", "unit": "unit id", "w": "poids (kg)"}
    )
    roles = {
        "cluster": "unit id",
        "absorb": "`unit id` + year",
        "weights": "poids (kg)",
        "always": "z",
    }
    fitted = build(model, renamed, "`año fiscal` * durée + np.abs(`año fiscal`)", **roles)
    same(fitted, build(model, data, "x1 * x2 + np.abs(x1)", **PANEL))
    assert "año fiscal" in fit(fitted).selected


def test_constant_and_duplicate_columns_are_dropped_and_reported(model, roles, data):
    more = data.assign(one=0.1, copy=5 - 3 * data.x1, single=data.x2.astype("float32"))
    fitted = build(model, more, " + ".join([*controls_of(data), "one", "copy", "single"]), **roles)
    same(fitted, build(model, data, **roles))
    result = fit(fitted)
    assert result.dropped == {
        "one": "constant",
        "copy": "duplicate of 'x1'",
        "single": "duplicate of 'x2'",
    }
    assert result.n_candidates == 12
    assert "'copy'" in str(result.summary())


def test_full_dummy_sets_and_one_row_dummies(model, data):
    dummies = pd.get_dummies(data.year).add_prefix("year")
    X = data[controls_of(data)]
    same(
        from_arrays(model, data.y, data.d, X, always=dummies),
        from_arrays(model, data.y, data.d, X, always=dummies.iloc[:, 1:]),
    )
    X = X.join(dummies).assign(one_row=data.index == 3)
    y = data.y + 3 * dummies.to_numpy() @ np.arange(8) + 40 * X.one_row
    same(from_arrays(model, y, data.d, X), from_arrays(model, y, data.d, X.iloc[:, ::-1]))
    assert np.isfinite(answer(from_arrays(model, y, data.d, X))).all()


@pytest.mark.parametrize("p", [0, 1, 600])
def test_no_control_one_or_more_than_rows(model, data, p):
    if p == 0 and model is es.DebiasedLasso:
        with pytest.raises(es.DataError, match="no column"):
            fit(model(data.y, data[[]]))
        return
    X = np.c_[data.x1, np.random.default_rng(0).standard_normal((len(data), 599))][:, :p]
    result = fit(from_arrays(model, data.y, data.d, X))
    assert result.selected[:1] == ["x1"][:p]
    assert np.isfinite(result.params).all()
    assert np.isfinite(result.bootstrap(4).bse).all()
    assert str(result.summary())


def test_zero_weights_are_absent_rows(model, data):
    gone = (data.unit == 3) | (data.index < 5)
    fitted = build(model, data.assign(w=data.w.mask(gone, 0)), **PANEL)
    same(fitted, build(model, data[~gone], **PANEL))
    assert fitted.nobs == (~gone).sum()


@pytest.mark.parametrize("name", ["y", "d", "x3", "z", "w", "unit", "year"])
@pytest.mark.parametrize("dtype", [float, "Float64", object, "double[pyarrow]"])
def test_missing_values_leave_one_sample(model, data, name, dtype):
    if name == "d" and model not in TREATMENT_MODELS:
        name = "x0"
    holed = data.astype({name: dtype})
    holed.loc[:3, name] = None
    fitted = build(model, holed, **PANEL)
    same(fitted, build(model, data[4:], **PANEL))
    assert f"missing values: 4 (in '{name}')" in str(fit(fitted).summary())


def test_blank_labels_masks_and_undefined_transforms_are_missing(model, data):
    clean, first = build(model, data[4:], cluster="unit"), data.index < 4
    same(
        build(model, data.assign(unit=data.unit.astype(str).mask(first, "")), cluster="unit"), clean
    )
    X = data[controls_of(data)].to_numpy()
    same(
        from_arrays(
            model, np.ma.array(data.y.to_numpy(), mask=first), data.d, X, cluster=data.unit
        ),
        clean,
    )
    data["v"] = np.where(first, -1, np.exp(data.x2))
    same(build(model, data, "x1 + np.log(v)"), build(model, data[4:], "x1 + x2"))


def test_a_large_loss_warns_and_names_the_columns(model, data):
    with pytest.warns(es.EconshrinkWarning, match="rows were dropped.*'x5'") as caught:
        build(model, data.assign(x5=data.x5.mask(data.index % 3 == 0)))
    assert caught[0].filename == __file__


def spoil(column, value):
    return column.astype(object).mask(column.index == 2, value)


REFUSALS = {
    r"'x1' has infinite values.*log\(0\)": lambda f: f.assign(x1=f.x1.mask(f.index == 2, -np.inf)),
    "'w' has infinite": lambda f: f.assign(w=f.w.mask(f.index == 2, np.inf)),
    "'x1' holds numbers stored as text.*,": lambda f: f.assign(
        x1=f.x1.astype(str).str.replace(".", ",")
    ),
    r"'x2' holds numbers stored as text, such as '\.'": lambda f: f.assign(
        x2=spoil(f.x2.astype(str), ".")
    ),
    "'x3' holds numbers stored as text, such as 'n/a'": lambda f: f.assign(x3=spoil(f.x3, "n/a")),
    "'y' holds numbers stored as text": lambda f: f.assign(y=f.y.astype(str)),
    "'x1' is a partly labelled number": lambda f: f.assign(
        x1=pd.Categorical(spoil(f.year, "refused"))
    ),
    "'x1' holds datetime": lambda f: f.assign(x1=pd.to_datetime(f.year, format="%Y")),
    "`y` must be one column of numbers": lambda f: f.assign(y=np.where(f.y > 0, "high", "low")),
    "'w' are negative": lambda f: f.assign(w=f.w - 1),
    "'x4' is a copy of the outcome 'y'": lambda f: f.assign(x4=(100 - f.y / 3).astype("float32")),
    "outcome 'y' is a copy of 'z'": lambda f: f.assign(z=f.y * 2),
    "outcome 'y' is constant": lambda f: f.assign(y=0.1),
    "outcome 'y' is absorbed": lambda f: f.assign(y=f.unit + 0.1 * f.year),
    "'unit' has only one cluster": lambda f: f.assign(unit=7),
    "'unit' has labels that differ only": lambda f: f.assign(unit=spoil(f.unit, str(f.unit[2]))),
    "Too few rows.*singletons": lambda f: f.assign(year=f.index),
    "Too few rows.*'x1'": lambda f: f.assign(x1=np.nan),
    "'x10', not found.*Did you mean 'X10'": lambda f: f.rename(columns={"x10": "X10"}),
    "`absorb` names 'year'.*Did you mean 'years'": lambda f: f.rename(columns={"year": "years"}),
    "More than one column is called 'x1'": lambda f: pd.concat([f, f.x1], axis=1),
}


@pytest.mark.parametrize("message", REFUSALS)
@pytest.mark.parametrize("through_formulaic", [False, True])
def test_ambiguous_data_is_refused_by_name(model, data, message, through_formulaic):
    controls = " + ".join(controls_of(data)) + " + np.abs(x0)" * through_formulaic
    with pytest.raises(es.DataError, match=message):
        build(model, REFUSALS[message](data), controls, **PANEL).fit()


def test_rows_that_may_not_match_are_refused(model, data):
    X = data[controls_of(data)]
    with pytest.raises(es.DataError, match="index of `X` differs"):
        from_arrays(model, data.y, data.d, X[::-1])
    with pytest.raises(es.DataError, match="index of `cluster` differs"):
        build(model, data, cluster=data.unit.sort_values())
    with pytest.raises(es.DataError, match="Wrong length: `weights`"):
        from_arrays(model, data.y, data.d, X, weights=np.ones(5))
    with pytest.raises(es.DataError, match="No degrees of freedom"):
        build(model, data[:4], always="x1 + x2 + x3 + z")


def test_a_dictionary_too_large_for_memory_is_refused_before_it_is_built(model):
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.standard_normal((2000, 300))).add_prefix("x").assign(y=1.0, d=2.0)
    labelled = wide[["y", "d"]].assign(**{name: rng.permutation(2000) for name in "abc"})
    for data, controls in (wide, "(.)**5"), (labelled, "C(a):C(b):C(c)"):
        with pytest.raises(es.DataError, match=r"[\d,]+ columns of 2,000 rows: [\d,.]+ GB"):
            build(model, data, controls)


def test_unknown_options_and_bad_values(model, data):
    with pytest.raises(TypeError, match="clusters"):
        build(model, data, clusters="unit")
    if model not in (*PENALIZED_MODELS, es.DoubleSelection):
        with pytest.raises(TypeError, match="family"):
            build(model, data, family="binomial")
    with pytest.raises(TypeError, match="lamda"):
        build(model, data).fit(lamda=1)
    for roles in {"hac": -1}, {"hac": 2, "cluster": "unit"}, {"absorb": "unit", "intercept": False}:
        with pytest.raises(ValueError, match=next(iter(roles))):
            build(model, data, **roles)


def test_inputs_are_never_modified_nor_kept(model, roles, data):
    before = data.copy(deep=True)
    fit(build(model, data, **roles)).bootstrap(3)
    pd.testing.assert_frame_equal(data, before)
    arrays = [np.array(data[name]) for name in ("y", "d", controls_of(data), "w")]
    fitted = from_arrays(model, *arrays[:3], weights=arrays[3])
    expected = answer(fitted)
    np.testing.assert_array_equal(arrays[2], data[controls_of(data)])
    for array in arrays:
        array[:] = 1
    np.testing.assert_array_equal(answer(fitted), expected)


def test_results_are_immutable_and_pickle(model, roles, data):
    result = fit(build(model, data, "x1 * x2 + np.exp(x3) + C(x4 > 0)", **roles))
    boot, params = result.bootstrap(5), result.params
    params[:] = 0
    assert (result.params != 0).any()
    with pytest.raises(AttributeError):
        result.nobs = 1
    copy, boot_copy = pickle.loads(pickle.dumps((result, boot)))
    assert str(copy.summary()) == str(result.summary())
    assert str(boot_copy.summary()) == str(boot.summary())
    assert copy.bootstrap(5).draws.equals(boot.draws)
    assert len(repr(result)) < 100
