"""Facts about a scikit-learn or statsmodels model: what it is, and what fitting it found."""

import re
import sys
import warnings
from typing import Any

from paladin_nb.adapters.noise import without_addresses
from paladin_nb.adapters.variables import MAX_COLUMNS, exact, is_from

_LEARNED = (
    *("classes_", "intercept_", "coef_", "feature_importances_", "best_params_", "best_score_"),
    *("cluster_centers_", "explained_variance_ratio_", "mean_", "scale_", "categories_"),
)
_MAX_ITEMS = 30
_RUN_TIME = re.compile(
    r"Date: ++(?:\w{3}, \d\d,? \w{3},? \d{4}|\d{4}-\d\d-\d\d \d\d:\d\d)|Time: ++\d\d:\d\d:\d\d"
)
# In a term such as C(city)[T.Oslo].
_CATEGORY = re.compile(r"\[[^\[\]]*+\]")


def model_facts(value: Any, *, samples: bool) -> dict[str, Any] | None:
    """Its "details", one for each line of a description. None if it is not a model."""
    if is_from(value, "sklearn.base", "BaseEstimator"):
        return _estimator(value, samples)
    if is_from(value, "statsmodels.base.model", "Model"):
        kind = f"statsmodels {type(value).__name__} model"
        return {"kind": kind, "state": "no results", "details": _terms(value)}
    is_wrapped = is_from(value, "statsmodels.base.wrapper", "ResultsWrapper")
    if is_wrapped or is_from(value, "statsmodels.base.model", "Results"):
        kind = f"statsmodels {type(value.model).__name__} model"
        return {"kind": kind, "state": "fitted", **_results(value, samples)}
    return None


def _estimator(estimator: Any, samples: bool) -> dict[str, Any]:
    from sklearn import config_context
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    details: dict[str, Any] = {}
    if samples:
        # The defaults are left out, because they differ between versions.
        with config_context(print_changed_only=True):
            text = estimator.__repr__(**_unabridged(estimator))
        details["made as"] = without_addresses(re.sub(r"\n +", " ", text))
    elif is_from(estimator, "sklearn.pipeline", "Pipeline"):
        details["steps"] = [type(step).__name__ for _, step in estimator.steps]
    facts = {"kind": f"scikit-learn {type(estimator).__name__}", "details": details}
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return {**facts, "state": "not fitted"}
    details |= _learned(estimator, samples)
    return {**facts, "state": "fitted"}


def _unabridged(estimator: Any) -> dict[str, int]:
    """A subclass from another library may have a `__repr__` that takes no limit."""
    is_plain = type(estimator).__repr__ is sys.modules["sklearn.base"].BaseEstimator.__repr__
    return {"N_CHAR_MAX": 1500} if is_plain else {}


def _learned(estimator: Any, samples: bool) -> dict[str, Any]:
    """By the code that gets each. A pipeline's last step comes first, as it matters most."""
    found = {}
    names = ("n_features_in_", "feature_names_in_", *(_LEARNED if samples else ()))
    for name in names:
        if (value := getattr(estimator, name, None)) is not None:
            found[name] = _items(value)
    if samples and is_from(estimator, "sklearn.pipeline", "Pipeline"):
        for name, step in reversed(estimator.steps):
            found |= {f"[{name!r}].{key}": v for key, v in _learned(step, samples).items()}
    elif samples and (best := getattr(estimator, "best_estimator_", None)) is not None:
        found |= {f"best_estimator_.{key}": v for key, v in _learned(best, samples).items()}
    return found


def _items(value: Any, limit: int = _MAX_ITEMS) -> Any:
    if isinstance(value, dict):
        return {str(key): _items(item) for key, item in value.items()}
    if not (isinstance(value, list | tuple) or getattr(value, "shape", None)):
        return exact(value[()] if is_from(value, "numpy", "ndarray") else value, 200)
    if is_from(value, "scipy.sparse", "spmatrix", "sparray"):
        return f"sparse, of shape {value.shape}"
    kept = [_items(item, max(limit // len(value), 5)) for item in value[:limit]]
    return kept + [f"and {len(value) - limit} more"] * (len(value) > limit)


def _results(results: Any, samples: bool) -> dict[str, Any]:
    if not samples:
        return {"details": _terms(results.model)}
    try:
        with warnings.catch_warnings(action="ignore"):
            summary = _RUN_TIME.sub("", str(results.summary()))
    except (NotImplementedError, AttributeError):  # A regularized fit has none.
        return {"details": {**_terms(results.model), "params": _items([*results.params])}}
    lines = (re.sub(" {2,}", "  ", line.strip()) for line in summary.splitlines())
    return {"details": {}, "summary": "\n".join(line for line in lines if line.strip("=-"))}


def _terms(model: Any) -> dict[str, Any]:
    terms = {}
    for label, names in (("outcome", model.endog_names), ("terms", model.exog_names)):
        if names:
            listed = [names] if isinstance(names, str) else names
            plain = dict.fromkeys(_CATEGORY.sub("", str(name)) for name in listed)
            terms[label] = _items([*plain], MAX_COLUMNS)
    return terms
