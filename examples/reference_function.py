"""Fits F = 20 + x1^2 - 10 cos(2 pi x1) + x2^2 - 10 cos(2 pi x2) with exact RBF networks, and plots the surfaces."""

import numpy as np
from matplotlib.figure import Figure

import shoal
from shoal.sklearn import RBFRegressor


def reference(x):
    return 20 + (x**2 - 10 * np.cos(2 * np.pi * x)).sum(axis=1)


def exact(spread, x):
    return RBFRegressor(spread, ridge=0).fit(x, reference(x))


def error(network, x):
    return float(np.sqrt(np.mean((network.predict(x) - reference(x)) ** 2)))


line = np.linspace(-1.5, 1.5, 301).repeat(2).reshape(-1, 2)
largest = np.abs(exact(1.0, line).predict(line) - reference(line)).max()
print(f"Largest error on the 301 points x1 = x2: {largest:.1e}")

# The fish swarm judges a spread on 150 of the 900 points, after fitting the others.
points, test = np.split(np.random.default_rng(0).uniform(-1.5, 1.5, (10_900, 2)), [900])
found = shoal.minimize(
    lambda spread: error(exact(spread[0], points[150:]), points[:150]),
    [shoal.Real(0.05, 3.0, log=True)],
    swarm="afsa",
    population=6,
    max_evals=40,
    seed=0,
)
network = exact(found.x[0], points)
rmse = error(network, test)
print(f"From 900 random points, with spread {found.x[0]:.2f}: test RMSE {rmse:.1e}")

x1, x2 = np.meshgrid(*[np.linspace(-1.5, 1.5, 91)] * 2)
grid = np.column_stack([x1.ravel(), x2.ravel()])
figure = Figure(figsize=(10, 4.5), layout="constrained")
for place, (title, values) in enumerate({"True": reference(grid), "Fitted": network.predict(grid)}.items(), start=1):
    axes = figure.add_subplot(1, 2, place, projection="3d", title=title, xlabel="x1", ylabel="x2")
    axes.plot_surface(x1, x2, values.reshape(x1.shape), cmap="viridis", rcount=91, ccount=91)
figure.savefig("reference_function.png", dpi=110)
print("Wrote reference_function.png")
