"""Problems with several fidelities that nothing was tuned on. Each gives its fine-grid limit for `level=None`."""

import numpy as np

import neptune_uq as uq
from few_runs_problems import noise
from multilevel_problems import LEVELS, about, between


def absorber(x, *, level):
    """Skewed: the light that passes through a random layer, by the midpoint rule."""
    cells = 256 if level is None else 4 << level
    depths, modes = (np.arange(cells) + 0.5) / cells, np.arange(1, 11)[:, None]
    opacity = np.exp(2 * depths + x["modes"] @ (0.5 * np.sin(np.pi * (modes - 0.5) * depths) / modes**1.5))
    return {"y": x["source"] * np.exp(-0.5 * opacity.mean(axis=1))}


def ignition(x, *, level):
    """Jumping: a pulse of heating that may leave a plasma on its hot branch. Euler's method moves the threshold."""
    steps, temperature = 2048 if level is None else 8 << level, 0.0
    for time in np.arange(steps) / steps:
        temperature = temperature + (x["heating"] * np.exp(-2 * time) - x["loss"] * temperature**1.5) / steps
    return {"y": temperature + np.where(temperature > x["threshold"], x["gain"], 0)}


def particles(x, *, level):
    """Noisy: a deposited power whose grid error falls four times a level, and its particle noise twice."""
    width = x["width"] * (1 + 0.1 * x["shape"] @ (1 / np.arange(1, 6)))
    exact = x["power"] / width * np.tanh(2 * width)
    if level is None:
        return {"y": exact}
    scatter = noise((level + np.e) * x["width"], *x["shape"].T)
    return {"y": exact * (1 - 0.12 * 4.0**-level / width**2) + 0.05 * 2.0**-level * scatter}


def decay(x, *, cells, steps):
    """Two axes: what is left of a tracer whose rate of decay varies in space. None gives an axis's limit."""
    places = (np.arange(cells or 256) + 0.5) / (cells or 256)
    rates = x["rate"][:, None] * np.exp(x["tilt"][:, None] * (places - 0.5) + x["bow"][:, None] * places**2)
    return {"y": x["stock"] * ((1 + rates / steps) ** -steps if steps else np.exp(-rates)).mean(axis=1)}


decay.cost = lambda group: sum(own["cells"] * own["steps"] / 8 for own in group)

INPUTS = {
    absorber: uq.Inputs(source=about(1, 0.2), modes=uq.Normal(mean=0, std=1, size=10)),
    ignition: uq.Inputs(
        heating=between(1.5, 3.5), loss=about(1, 0.3), threshold=uq.Normal(mean=0.7, std=0.05), gain=between(0.2, 0.5)
    ),
    particles: uq.Inputs(power=about(1, 0.15), width=between(0.7, 1.6), shape=uq.Uniform(low=-1, high=1, size=5)),
    decay: uq.Inputs(stock=about(1, 0.3), rate=about(1.5, 0.3), tilt=uq.Normal(mean=0, std=1), bow=between(-1, 1)),
}
AXES = {"cells": [2, 4, 8, 16], "steps": [4, 8, 16, 32]}


def ladder(problem, seed):
    """Return four levels, each four times dearer than the last, or the grid of two axes."""
    settings = {"axes": AXES} if problem is decay else {"fidelities": LEVELS[:4]}
    return uq.Ensemble(uq.Model(problem, vectorized=True, **settings), INPUTS[problem], seed=seed)
