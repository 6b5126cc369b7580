import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import make_moons
from sklearn.utils.estimator_checks import parametrize_with_checks

from shoal.nets import RBFNetwork
from shoal.nets.rbf import BASES, activations
from shoal.nets.wavelet import WAVELETS, WaveletNetwork
from shoal.sklearn import RBFClassifier, RBFRegressor, WaveletClassifier, WaveletRegressor
from shoal.solvers import rbf as rbf_solver
from shoal.solvers.examples import Examples
from shoal.solvers.ridge import Penalty, on_kernel

RNG = np.random.default_rng(0)
X = RNG.uniform(-2, 2, (150, 2))
Y = np.sin(2 * X[:, 0]) * X[:, 1]


@parametrize_with_checks(
    [RBFRegressor(), RBFClassifier(), WaveletRegressor(max_iter=60, copies=1), WaveletClassifier(max_iter=60, copies=1)]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("basis", BASES)
def test_a_unit_gives_a_half_at_one_spread(basis):
    network = RBFNetwork(2, 1, basis)
    network.spreads *= 3
    assert (network(torch.tensor([[1.0, 4.0]], dtype=torch.float64)) - network.bias).item() == pytest.approx(
        0.5, abs=1e-4
    )


@pytest.mark.parametrize("ridge", [0, "auto"])
def test_the_reference_function_is_fitted_on_its_301_points(ridge):
    x = np.linspace(-1.5, 1.5, 301).repeat(2).reshape(-1, 2)
    y = 20 + (x**2 - 10 * np.cos(2 * np.pi * x)).sum(axis=1)
    assert np.abs(RBFRegressor(spread=1.0, ridge=ridge).fit(x, y).predict(x) - y).max() < 1e-4


@pytest.mark.slow
def test_the_example_finds_a_spread_for_the_reference_surface(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = runpy.run_path(Path(__file__).parents[2] / "examples/reference_function.py")
    assert (results["largest"] < 1e-4, results["rmse"] < 1e-3) == (True, True)
    assert (tmp_path / "reference_function.png").stat().st_size > 10_000


@pytest.mark.parametrize("centres", [30, 12])
def test_leave_one_out_outputs_are_those_of_leaving_one_out(centres):
    x, y, weights = torch.tensor(X[:30]), torch.tensor(Y[:30, None]), torch.tensor(RNG.uniform(0.5, 2, 30))
    examples, design = Examples(x, y, weights, False), rbf_solver.Design("gaussian", centres, Penalty(0.1))

    def solution(rows):
        if centres < 30:
            return rbf_solver._on_some(examples[rows], x[:centres], design, RNG)
        return on_kernel(examples[rows], lambda a, b: activations(a, b, "gaussian"), design.penalty, RNG)

    whole, rest = solution(np.arange(30)), solution(np.arange(29))
    left_out = activations(x[29:], x[: len(rest.weights)], "gaussian") @ rest.weights + rest.bias
    assert whole.held_out[29].item() == pytest.approx(left_out.item(), abs=1e-8 if centres < 30 else 0.01)


def test_growing_picks_the_units_that_matter_and_stops_at_its_goal():
    y = 3 * np.exp(-((0.8326 * np.linalg.norm(X - X[7], axis=1) / 0.5) ** 2)) + 1
    np.testing.assert_allclose(RBFRegressor(0.5, solver="grown", goal=1e-9, ridge=0).fit(X, y).centres_, X[7:8])
    grown = [RBFRegressor(1.0, solver="grown", goal=goal, ridge=0).fit(X, Y) for goal in (1e-2, 1e-5)]
    assert len(grown[0].centres_) < len(grown[1].centres_) < 100
    assert 1e-6 < ((grown[1].predict(X) - Y) ** 2).mean() < 1e-5


def test_each_input_gets_its_own_spread_whatever_its_units():
    x = np.column_stack([1000 * X[:, 0] + 1e6, RNG.normal(size=150)])
    model = RBFRegressor().fit(x[:100], np.sin(2 * X[:100, 0]))
    assert model.spread_[1] > 10 * model.spread_[0] / 1000
    assert model.score(x[100:], np.sin(2 * X[100:, 0])) > 0.999


@pytest.mark.parametrize("wavelet", WAVELETS)
def test_a_wavelet_unit_follows_its_equation_and_learns_its_translation_and_dilation(wavelet):
    network, x = WaveletNetwork(2, 1, 3, 1, wavelet), torch.tensor(X, dtype=torch.float32)
    network.scatter(x)
    layer = network.layers[0]
    z = ((x @ layer.weights[0] - layer.translations) / layer.log_dilations.exp()).detach().numpy()
    bell = np.exp(-(z**2) / 2)
    expected = {"morlet": np.cos(1.75 * z) * bell, "mexican-hat": (1 - z**2) * bell, "logistic": 1 / (1 + np.exp(-z))}
    np.testing.assert_allclose(network.hidden(x)[0].detach(), expected[wavelet], atol=1e-5)
    network(x).sum().backward()
    assert layer.translations.grad.all() and layer.log_dilations.grad.all()


def test_the_fish_swarm_finds_a_small_networks_weights():
    scores = [WaveletRegressor(solver="afsa", max_iter=count).fit(X, Y).score(X, Y) for count in (1, 300)]
    assert scores[1] > max(0.8, scores[0] + 0.1)
    assert WaveletClassifier(solver="afsa", max_iter=100).fit(*make_moons(random_state=0)).score(*make_moons()) > 0.95


@pytest.mark.parametrize(
    "estimator", [RBFRegressor(-1), RBFRegressor(basis="cubic"), RBFRegressor(ridge="big"), WaveletRegressor(depth=0)]
)
def test_a_bad_parameter_is_named(estimator):
    with pytest.raises(ValueError, match=r"spread|basis|ridge|depth"):
        estimator.fit(X, Y)


def test_diamond_units_follow_thresholds_better_than_round_ones():
    x = np.random.default_rng(1).uniform(-1, 1, (800, 4))
    y = (x > 0.2).sum(axis=1)
    scores = {b: RBFRegressor(basis=b).fit(x[:400], y[:400]).score(x[400:], y[400:]) for b in BASES}
    assert scores["diamond"] > scores["blended"] > scores["exponential"] + 0.03


@pytest.mark.parametrize("centres", [2000, 140])
def test_neither_copied_nor_remeasured_rows_make_it_fit_the_noise(centres):
    rng = np.random.default_rng(2)
    own, twice = Y + rng.normal(size=150), np.r_[:150, :60]
    copied = RBFRegressor(max_centres=centres).fit(X[twice], own[twice])
    remeasured = RBFRegressor(max_centres=centres).fit(X[twice], Y[twice] + rng.normal(size=210))
    assert np.abs(copied.predict(X + 0.01) - Y).mean() < 0.45
    assert np.abs(remeasured.predict(X) - Y).mean() < 0.45


@pytest.mark.parametrize(("levels", "noise"), [(3, 0.3), (3, 0), (40, 0.3)])
def test_a_few_settings_that_are_measured_again_and_again_get_their_own_means(levels, noise):
    rng = np.random.default_rng(0)
    settings, means, codes = np.eye(levels), 10 * rng.normal(size=levels), np.arange(20 * levels) % levels
    model = RBFRegressor().fit(settings[codes], means[codes] + noise * rng.normal(size=len(codes)))
    np.testing.assert_allclose(model.predict(settings), means, atol=0.3)
    labels = np.arange(levels) % 3 == 0
    assert RBFClassifier().fit(settings[codes], labels[codes]).predict(settings).tolist() == labels.tolist()
