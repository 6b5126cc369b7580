"""Each solver beside a slow, literal way to the same answer."""

from functools import partial

import lightgbm
import numpy as np
import pytest
import torch

from shoal.nets.rbf import activations
from shoal.nets.trees import Trees
from shoal.solvers import polynomial, trees
from shoal.solvers.examples import Examples
from shoal.solvers.ridge import Penalty, leaving_groups_out, on_kernel

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 3))
Y = np.column_stack([np.sin(2 * X[:, 0]) + X[:, 1], X[:, 2] ** 2]) + RNG.normal(0, 0.1, (600, 2))


def examples(x=X, y=Y):
    return Examples(torch.tensor(x), torch.tensor(y), torch.ones(len(x), dtype=torch.float64), False)


@pytest.mark.parametrize("basis", ["blended", "gaussian"])
def test_the_cholesky_route_gives_the_weights_and_left_out_errors_of_the_eigenvalues(basis):
    kernel = partial(activations, basis=basis, among=torch.tensor(X))
    exact, quick = (on_kernel(examples(), kernel, Penalty(0.05, chosen_on=n), RNG) for n in (600, 50))
    torch.testing.assert_close(quick.weights, exact.weights)
    rows = [np.flatnonzero((row == X).all(axis=1))[0] for row in quick.checked.x.numpy()]
    torch.testing.assert_close(quick.held_out, exact.held_out[rows])


def test_a_group_that_is_left_out_gets_the_answers_of_a_solve_without_it():
    known = examples()
    matrix, groups = activations(known.x, known.x, "matern"), np.array_split(RNG.permutation(600), 4)
    rest = np.concatenate(groups[1:])
    alpha = torch.linalg.solve(matrix[rest][:, rest] + 0.1 * torch.eye(450).double(), (known.y - known.mean)[rest])
    held_out = leaving_groups_out(matrix, known, groups, 0.1).held_out[groups[0]]
    torch.testing.assert_close(held_out, matrix[groups[0]][:, rest] @ alpha + known.mean)


def test_a_quadratic_is_recovered_among_more_inputs_than_are_crossed():
    x = RNG.uniform(-1, 1, (900, 40))
    y = 3 + 2 * x[:, [30]] + x[:, [35]] - 4 * x[:, [30]] ** 2 + x[:, [30]] * x[:, [35]]
    model = polynomial.solved(examples(x[:800], y[:800]), 2, Penalty(), 0)
    np.testing.assert_allclose(model(torch.tensor(x[800:])), y[800:], atol=1e-5)
    assert model(torch.full((1, 40), 1e3).double()).abs() < 4e3


def test_a_line_is_found_from_fewer_rows_than_inputs():
    x = RNG.normal(size=(60, 3)) @ RNG.normal(size=(3, 100)) + 5
    model = polynomial.solved(examples(x[:40], x[:40, :1] - 7), 1, Penalty(), 0)
    np.testing.assert_allclose(model(torch.tensor(x[40:])), x[40:, :1] - 7, atol=1e-3)


@pytest.mark.parametrize(
    ("classes", "y"),
    [(0, Y), (0, np.column_stack([Y[:, 0], np.ones(600)])), (2, Y[:, :1] > 0), (4, np.digitize(Y[:, :1], [-1, 1]))],
    ids=["two targets", "one constant", "two classes", "four classes of which one is absent"],
)
def test_trees_as_tensors_answer_as_lightgbm_does(monkeypatch, capfd, classes, y):
    texts, convert = [], trees._tensors
    monkeypatch.setattr(trees, "_tensors", lambda models, *rest: (texts.append(models), convert(models, *rest))[1])
    halves = trees.Rows(X[:300], y[:300].astype(float)), trees.Rows(X[300:], y[300:].astype(float))
    grown, rounds = trees.boosted([halves, halves[::-1]], classes, {"max_depth": 5, "min_data_in_leaf": 2}, 500, np.inf)
    assert (10 <= rounds < 500, capfd.readouterr().out) == (True, "")
    loaded = Trees(3, classes or 2, 5)
    loaded.load_state_dict(grown[1].state_dict())
    expected = np.column_stack([lightgbm.Booster(model_str=text).predict(X, raw_score=True) for text in texts[1]])
    np.testing.assert_allclose(loaded(torch.tensor(X))[:, int(classes == 2) :], expected, atol=1e-12)


def test_boosting_stops_when_its_time_is_up():
    rows = trees.Rows(X, Y[:, :1])
    assert trees.boosted([(rows, rows)], 0, {"max_depth": 5}, 500, seconds=0.0)[1] == trees.STRIDE
