import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import ElasticNet, LassoCV, Ridge

from buss_workflows.learning.bootstrap import bootstrap_committee, single_lasso
from buss_workflows.learning.lasso_path import lasso_path
from buss_workflows.learning.regressors import ELASTIC_RIDGES, LASSO_GRID, RIDGE_GRID, cross_validated_fit


def sparse_problem(rows, columns, seed=0, noise=0.05):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    truth = rng.normal(size=columns) / np.arange(1, columns + 1) ** 2
    return x, 3 + x @ truth + noise * rng.normal(size=rows), truth


@given(st.integers(2, 30), st.integers(1, 40), st.integers(0, 1000))
def test_the_path_is_optimal_despite_ties_and_repeated_columns(rows, columns, seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(-1, 2, (rows, columns)).astype(float)
    x[:, -1] = x[:, 0]
    gram, moments = x.T @ x, x.T @ rng.integers(-3, 4, rows)
    penalties = np.abs(moments).max() * LASSO_GRID
    for penalty, weights in zip(penalties, lasso_path(gram, moments, penalties), strict=True):
        gradient, used = moments - gram @ weights, np.abs(weights) > 1e-9
        assert np.abs(gradient).max() <= penalty + 1e-6
        assert gradient[used] == pytest.approx(penalty * np.sign(weights[used]), abs=1e-6)


@pytest.mark.parametrize("rows", [12, 33, 200])
def test_the_lasso_is_that_of_scikit_learn(rows):
    x, y, _ = sparse_problem(rows, 25)
    ours, theirs = cross_validated_fit(x, y), LassoCV(cv=5, tol=1e-12, max_iter=10**6).fit(x, y)
    assert ours.weights == pytest.approx(theirs.coef_, abs=1e-6)
    assert ours.intercept == pytest.approx(theirs.intercept_, abs=1e-6)


def test_ridge_has_the_penalty_of_least_error_by_brute_force():
    x, y, _ = sparse_problem(20, 15)
    penalties = x.var(axis=0).mean() * RIDGE_GRID

    def error(penalty):
        folds = np.arange(20).reshape(5, 4)
        fits = [Ridge(16 * penalty).fit(np.delete(x, f, axis=0), np.delete(y, f)) for f in folds]
        return sum(((fit.predict(x[f]) - y[f]) ** 2).sum() for fit, f in zip(fits, folds, strict=True))

    expected = Ridge(20 * min(penalties, key=error)).fit(x, y)
    assert cross_validated_fit(x, y, "ridge").weights == pytest.approx(expected.coef_, abs=1e-8)


def test_the_elastic_net_is_one_of_scikit_learn():
    x, y, _ = sparse_problem(30, 10)
    weights = cross_validated_fit(x, y, "elastic_net").weights
    top, variance = np.abs((x - x.mean(axis=0)).T @ y).max() / 30, x.var(axis=0).mean()
    grid = [(l1, variance * l2) for l1 in top * LASSO_GRID for l2 in ELASTIC_RIDGES]
    fits = (ElasticNet(l1 + l2, l1_ratio=l1 / (l1 + l2), tol=1e-12).fit(x, y).coef_ for l1, l2 in grid)
    assert any(np.allclose(fit, weights, atol=1e-7) for fit in fits)


@pytest.mark.parametrize("regressor", ["lasso", "elastic_net", "ridge", "ard"])
def test_a_committee_finds_the_truth_and_scores_itself_out_of_bag(regressor):
    x, y, truth = sparse_problem(150, 10)
    features = np.column_stack([np.ones(150), x])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        committee = bootstrap_committee(features, y, np.array([1]), np.random.default_rng(0), 30, regressor)
    assert committee.members.mean(axis=0) == pytest.approx([3, *truth], abs=0.02)
    assert committee.cv_error == pytest.approx(0.05, rel=0.2)
    assert committee.members[:, 1].std() == pytest.approx(0.05 / np.sqrt(150), rel=0.5)


def test_the_baseline_is_one_lasso_tuned_by_leave_one_out():
    x, y, _ = sparse_problem(25, 12)
    committee = single_lasso(np.column_stack([np.ones(25), x]), y, np.zeros(0, int), np.random.default_rng(0))
    expected = LassoCV(cv=25, tol=1e-12, max_iter=10**6).fit(x, y)
    assert committee.members.mean(axis=0) == pytest.approx([expected.intercept_, *expected.coef_], abs=1e-6)
    assert committee.cv_error**2 == pytest.approx(expected.mse_path_.mean(axis=1).min())
