import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from buss_workflows.learning import pool_choice
from buss_workflows.learning.disagreement import disagreement
from buss_workflows.learning.pool_choice import most_representative


def nearest(points, labelled):
    return np.sort(cdist(points, labelled), axis=1)[:, :2]


def test_disagreement_is_the_mean_gap():
    np.testing.assert_allclose(disagreement(np.array([[0, 1], [1, 1], [5, 1.0]])), [(1 + 5 + 4) / 3, 0])


@given(st.integers(0, 10**6))
def test_picks_equal_a_greedy_search_that_recomputes_everything(seed):
    rng = np.random.default_rng(seed)
    points, labelled, risk = rng.normal(size=(25, 3)), rng.normal(size=(4, 3)), rng.random(25)

    def cost(picks):
        return risk @ nearest(points, np.vstack([labelled, points[picks]])).sum(axis=1)

    expected = []
    for _ in range(6):
        free = [row for row in range(25) if row not in expected]
        expected.append(max(free, key=lambda row: risk[row] * (cost(expected) - cost([*expected, row]))))
    assert most_representative(points, nearest(points, labelled), risk, 6, rng) == expected


def test_copies_of_labelled_rows_and_of_picks_come_last():
    rng = np.random.default_rng(0)
    labelled, fresh = rng.normal(size=(5, 4)), rng.normal(size=(3, 4))
    points = np.vstack([labelled[:2], fresh, fresh])
    picks = most_representative(
        points, nearest(points, labelled), np.array([9.0, 9, 5, 1, 1, 5, 1, 1]), 20, rng
    )
    assert sorted(picks) == list(range(8))
    assert sorted((row - 2) % 3 for row in picks[:3] if row >= 2) == [0, 1, 2]


def test_a_pool_beyond_the_sample_still_gets_a_pick_in_each_group(monkeypatch):
    monkeypatch.setattr(pool_choice, "SAMPLE", 60)
    monkeypatch.setattr(pool_choice, "ROUND", 3)
    rng = np.random.default_rng(0)
    points = np.repeat(20 * np.eye(4), 200, axis=0) + rng.normal(size=(800, 4))
    picks = most_representative(points, nearest(points, np.zeros((2, 4))), np.ones(800), 8, rng)
    assert len(set(picks)) == 8 and np.bincount(np.array(picks) // 200).tolist() == [2, 2, 2, 2]
