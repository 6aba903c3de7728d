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
    "smooth: fin, 5",
    length=between(0.02, 0.08),
    thickness=between(0.001, 0.004),
    film=about(80, 0.3),
    conductivity=uq.Normal(mean=200, std=15),
    excess=between(40, 90),
)
def fin(length, thickness, film, conductivity, excess):
    decay = np.sqrt(2 * film / (conductivity * thickness))
    return conductivity * thickness * decay * excess * np.tanh(decay * length)


@problem(
    "smooth: filter, 8", resistors=uq.Uniform(low=0.7, high=1.3, size=4), caps=uq.Uniform(low=0.6, high=1.4, size=4)
)
def ladder_filter(resistors, caps):
    voltage, current = 1.0, 0.0
    for resistor, cap in zip(resistors.T, caps.T):
        current = current + 0.4j * cap * voltage
        voltage = voltage + resistor * current
    return 1 / np.abs(voltage)


@problem("smooth: orbit, 20", kicks=uq.Normal(mean=0, std=1, size=20))
def orbit(kicks):
    angle, speed = 1.0, 0.0
    for step, kick in enumerate(kicks.T):
        speed = speed + 0.25 * 0.75**step * kick - 0.15 * np.sin(angle)
        angle = angle + 0.15 * speed
    return angle


@problem(
    "kinked: supply, 4", wind=uq.Weibull(shape=2, scale=8), sun=between(0, 1), load=between(3, 6), tie=between(1, 2)
)
def supply(wind, sun, load, tie):
    spare = 5 * np.clip((wind - 3) / 9, 0, 1) + 2 * sun - load
    return np.minimum(spare, tie + 0.1 * spare)


@problem("kinked: wear, 16", loads=uq.Uniform(low=0, high=2, size=16))
def wear(loads):
    return np.maximum(loads - 0.8, 0) @ 0.75 ** np.arange(16) * (1 + 0.3 * np.abs(loads[:, 0] - loads[:, 1]))


@problem("jumping: boiling, 3", flux=between(2, 12), flow=between(4, 10), fouling=uq.Beta(alpha=2, beta=4))
def boiling(flux, flow, fouling):
    film = np.where(flux > 3.4 * np.sqrt(flow), 0.4, 1) * flow**0.8
    return flux * (1 / film + 0.1 * fouling)


@problem("jumping: locking, 10", errors=uq.Normal(mean=0, std=1, size=8), torque=between(1, 3), power=about(1, 0.15))
def locking(errors, torque, power):
    field = 1.5 + 0.5 * errors @ 0.5 ** np.arange(8)
    return power * (1 + 0.1 * torque) * np.where(field > torque, 0.6, 1 - 0.03 * field**2)


@problem("noisy: breeding, 7", shares=uq.Uniform(low=0.2, high=1, size=7))
def breeding(shares):
    caught = 1 - np.exp(-shares[:, :4] @ np.array([1.2, 0.7, 0.4, 0.2]))
    return caught * (1 + 0.3 * shares[:, 4] - 0.1 * shares[:, 5] * shares[:, 6]) + 0.025 * noise(*shares.T)


@problem("noisy: blobs, 36", x=uq.Normal(mean=0, std=1, size=36))
def blobs(x):
    size = np.exp(0.3 * x @ (1 / np.arange(1, 37)))
    return np.sqrt(size) / (1 + (size / 3) ** 2.5) + 0.03 * noise(*x.T)


@problem("skewed: sputtering, 2", energy=about(60, 0.35), flux=uq.Gamma(shape=3, scale=1))
def sputtering(energy, flux):
    return flux * (0.05 + (energy / 60) ** 2.5 / (1 + energy / 200)) - 0.3


@problem("skewed: activation, 14", traces=uq.LogNormal(median=1, log_std=0.6, size=13), time=between(0.5, 3))
def activation(traces, time):
    kinds = np.arange(13)
    return (traces * np.exp(-time[:, None] / (1 + kinds % 4)) / (1 + kinds) ** 1.3).sum(axis=1)


@problem("skewed: pile-up, 100", x=uq.Normal(mean=0, std=1, size=100))
def pile_up(x):
    modes = np.arange(1, 101)
    first, second = x @ modes**-1.0, x @ ((-1.0) ** modes * modes**-0.9)
    return np.exp(0.4 * first) + 0.15 * second**2
