"""Twelve problems, with 2 to 100 inputs, that no setting of the estimators or of the surrogate was tuned on."""

import numpy as np

import neptune_uq as uq
from multilevel_problems import about, between

PROBLEMS = {}


def problem(name, **inputs):
    def add(function):
        PROBLEMS[name] = uq.Inputs(**inputs), function

    return add


def noise(*values):
    """Numbers of unit variance that no fit can tell from random ones."""
    return np.sqrt(2) * np.sin(3e5 * sum(values))


@problem(
    "smooth: sheath, 4", density=about(1, 0.25), electrons=between(5, 40), ratio=between(1, 3), emission=between(0, 0.6)
)
def sheath(density, electrons, ratio, emission):
    transmission = 2.5 * ratio + 2 / (1 - emission) - np.log(0.0017 * (1 + ratio) / (1 - emission) ** 2) / 2
    return transmission * density * electrons * np.sqrt(electrons * (1 + ratio))


@problem("smooth: mast, 9", walls=uq.Uniform(low=0.7, high=1.3, size=8), modulus=uq.Normal(mean=200, std=10))
def mast(walls, modulus):
    heights = (np.arange(8) + 0.5) / 8
    return np.sqrt(modulus / (walls**-3 @ (1 - heights) ** 2) / (0.5 + walls @ heights**4))


@problem("smooth: antenna, 18", phases=uq.Normal(mean=0, std=0.35, size=18))
def antenna(phases):
    straps = np.arange(18)
    return np.abs(np.exp(1j * (phases + 0.2 * straps)) @ 0.85**straps) ** 2


@problem(
    "kinked: flux limit, 5",
    upstream=between(40, 160),
    target=between(2, 30),
    length=uq.Normal(mean=30, std=3),
    density=about(2, 0.25),
    limiter=between(0.1, 0.3),
)
def flux_limit(upstream, target, length, density, limiter):
    return np.minimum(570 * (upstream**3.5 - target**3.5) / length, 6.7e5 * limiter * density * upstream**1.5) / 1e8


@problem("kinked: hot tile, 24", steps=uq.Uniform(low=-1, high=1, size=24))
def hot_tile(steps):
    loads = np.exp(-np.abs(np.arange(23) - 6) / 4)
    return (loads * (1 + 0.3 * np.maximum(np.diff(steps, axis=1), 0))).max(axis=1)


@problem("jumping: trip, 3", pressure=between(1, 4), current=between(0.8, 1.4), shaping=uq.Normal(mean=1, std=0.1))
def trip(pressure, current, shaping):
    return np.where(pressure < 2.8 * current * shaping, pressure**2 / 4, 0.3 * current)


@problem("jumping: detachment, 9", power=between(2, 6), density=about(3, 0.2), seeds=uq.Uniform(low=0, high=1, size=7))
def detachment(power, density, seeds):
    radiated = 0.25 * seeds @ 0.6 ** np.arange(7)
    return power * (1 - radiated) * np.where(density**2 > 4 * power * (1 - radiated), 0.4, 1)


@problem("noisy: shield, 6", layers=uq.Uniform(low=0.5, high=1.5, size=5), source=uq.Normal(mean=1, std=0.1))
def shield(layers, source):
    dose = source * np.exp(-layers @ np.array([0.9, 0.6, 0.4, 0.2, 0.1]))
    return dose + 0.02 * np.sqrt(np.abs(dose)) * noise(source, *layers.T)


@problem("noisy: transport, 40", x=uq.Uniform(low=-1, high=1, size=40))
def transport(x):
    gradient = x @ np.arange(1, 41) ** -1.2
    return np.logaddexp(0, 1 + 1.5 * gradient) + 0.12 * noise(*x.T)


@problem("skewed: creep, 2", stress=about(100, 0.2), temperature=uq.Normal(mean=800, std=20))
def creep(stress, temperature):
    return 0.2 + (stress / 100) ** 3 * np.exp(15 - 12_000 / temperature)


@problem("skewed: retention, 12", traps=uq.Gamma(shape=2, scale=0.5, size=6), depths=uq.Normal(mean=0, std=1, size=6))
def retention(traps, depths):
    return (traps * np.exp(0.45 * depths)) @ 0.55 ** np.arange(6)


@problem("skewed: permeation, 100", x=uq.Normal(mean=0, std=1, size=100))
def permeation(x):
    modes = np.arange(1, 101)[:, None]
    return np.exp(x @ (0.8 * np.sin(np.pi * (modes - 0.5) * np.linspace(0.1, 1, 16)) / modes**1.1)).mean(axis=1)
