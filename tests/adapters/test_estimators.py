import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from tests.support.descriptions import text_of

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame({"dose": RANDOM.random(40), "town": ["a", "private"] * 20})
DATA["gain"] = 700 * DATA.dose + RANDOM.random(40)


@pytest.mark.parametrize(
    "fit",
    [
        lambda: smf.ols("gain ~ dose + town", DATA).fit(),
        lambda: smf.glm("gain ~ dose + town", DATA).fit(),
        lambda: smf.ols("gain ~ dose + town", DATA).fit_regularized(),
        lambda: sm.tsa.ARIMA(DATA.gain, DATA[["dose"]]).fit(),
        lambda: sm.tsa.VAR(DATA[["gain", "dose"]]).fit(1),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_statsmodels_fit_has_its_numbers_and_not_the_time_of_day(fit):
    text, schema = text_of(results := fit()), text_of(results, "schema")
    assert "which is fitted" in text
    assert f"{np.ravel(results.params)[1]:.3f}"[:-2] in text
    assert not re.search("Date:|Time:", text)
    assert "dose" in schema
    assert not re.search(r"private|\d\.\d", schema)


def test_a_scikit_learn_fit_has_its_settings_features_and_exact_coefficients():
    model = Ridge(alpha=0.125).fit(DATA[["dose"]], DATA.gain)
    for part in ("which is fitted", "alpha=0.125", "['dose']", f"coef_: {model.coef_.tolist()}"):
        assert part in text_of(model)
    assert not re.search(r"\d\.\d", text_of(model, "schema"))


def test_a_pipeline_and_a_search_have_what_their_parts_learned():
    pipeline = make_pipeline(OneHotEncoder(), LinearRegression()).fit(DATA[["town"]], DATA.gain)
    assert "['linearregression'].coef_" in text_of(pipeline)
    assert "private" in text_of(pipeline)
    assert "private" not in text_of(pipeline, "schema")
    search = GridSearchCV(Ridge(), {"alpha": [0.5, 9]}).fit(DATA[["dose"]], DATA.gain)
    assert "best_params_: {'alpha': 0.5}" in text_of(search)


def test_a_wide_model_counts_what_is_left_out():
    text = text_of(LinearRegression().fit(RANDOM.random((5, 900)), RANDOM.random((5, 50))))
    assert len(text) <= 2500
    assert "and 895 more" in text


@pytest.mark.parametrize(
    "model", [RandomForestClassifier(), make_pipeline(Ridge()), smf.ols("gain ~ dose", DATA)]
)
def test_a_model_that_is_not_fitted_is_said_not_to_be(model):
    assert "which is not fitted" in text_of(model)
