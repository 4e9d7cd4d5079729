"""Value maps, with k(x, z) ~ sum_s u_s(x) v_s(z) for each scalar kernel, as tables for the core."""

from dataclasses import dataclass, replace

import numpy as np

from hsm_rs import _core
from hsm_rs._features import Features
from hsm_rs._kernel.additive import Exponent, power_mean
from hsm_rs._runtime import serial_blas
from hsm_rs._schema import Saved

#: Tables span these powers of two around the largest training value.
_OCTAVES = (-40, 24)
MAX_COMPONENTS = 256


@dataclass(frozen=True, eq=False)
class ValueMap(Saved):
    """A function from one value to a few numbers, which maps zero to zero.

    `kind` is "identity", "sqrt" or "table". A table has a row for each node: `scale` times the
    numbers from 2^`lowest` upwards that have `bits` bits of mantissa. With an `origin`, of shape
    (N, d), each column's result is less that of the origin.
    """

    kind: str
    table: np.ndarray | None = None
    scale: float = 1.0
    lowest: int = 0
    bits: int = 0
    origin: np.ndarray | None = None

    @property
    def n_components(self) -> int:
        return 1 if self.table is None else self.table.shape[1]

    def core(self) -> _core.Map:
        return _core.Map(self.kind, self.table, self.scale, self.lowest, self.bits, self.origin)

    def relative_to(self, origin: np.ndarray | None) -> ValueMap:
        return replace(self, origin=origin)

    def widened(self, n_components: int) -> ValueMap:
        """Return this map with components of zero appended."""
        if self.table is None or n_components == self.n_components:
            return self
        return replace(
            self, table=np.pad(self.table, [(0, 0), (0, n_components - self.n_components)])
        )


@dataclass(frozen=True)
class Fineness:
    """How closely a fitted map follows its kernel. Each component costs a pass over the data."""

    #: The scalar kernel's relative root-mean-square error.
    tolerance: float
    most_components: int
    #: The training values are counted, and the map is tabulated, at 2^bits points an octave.
    histogram_bits: int
    table_bits: int

    @classmethod
    def for_learning(cls, width: int, bulk: float) -> Fineness:
        """Errors average out over many columns, so narrow features get a finer map.

        So do those whose kernel is `bulk` times too large for the differences between images.
        """
        return cls(min(2e-2, 1e-5 * width) / bulk, 16, 2, 5)

    @classmethod
    def for_export(cls, n_components: int | None) -> Fineness:
        return cls(1e-3, 16, 4 if (n_components or 0) > 8 else 2, 6)

    @classmethod
    def for_affinity(cls, p: Exponent) -> Fineness:
        """The nearer the kernel is to the minimum, the finer the grid that resolves its bend."""
        return cls(1e-8, MAX_COMPONENTS, 2 if (p or 0) > -3 else 3 if (p or 0) > -9 else 5, 8)


def _floats(lowest: int, highest: int, bits: int) -> np.ndarray:
    """The numbers in [2^lowest, 2^highest) that have `bits` bits of mantissa."""
    return np.outer(2.0 ** np.arange(lowest, highest), 1 + np.arange(2**bits) / 2**bits).ravel()


def _tabulate(samples: np.ndarray, scale: float, bits: int) -> ValueMap:
    table = np.ascontiguousarray(samples, np.float32)
    table[0] = 0
    return ValueMap("table", table, scale, _OCTAVES[0], bits)


@dataclass(frozen=True)
class Distribution:
    """The positive training values, on a logarithmic grid, in units of the largest."""

    scale: float
    values: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, run: _core.Job, x: Features, weights: np.ndarray, bits: int = 2) -> Distribution:
        """Count all values, weighted by image, in 2^`bits` bins an octave."""
        scale = x.largest
        if not weights.all():  # an image without weight must leave no trace
            edges = np.flatnonzero(np.diff(weights > 0, prepend=False, append=False)).reshape(-1, 2)
            scale = max(_core.summarise(run, x[slice(*ends)]).maximum for ends in edges)
        scale = scale or 1.0
        counts = _core.value_histogram(run, x, weights, scale, bits)
        values = _floats(_OCTAVES[0], 1, bits)
        counts = counts[(127 + _OCTAVES[0]) << bits :][: len(values)]
        # Neighbouring bins share the weight, so that the grid brackets every value.
        counts = np.convolve(counts if counts.any() else values == 1, [0.1, 0.8, 0.1], "same")
        mass = counts * values
        kept = (counts > 0) & (np.cumsum(mass) > 1e-8 * mass.sum())
        return cls(scale, values[kept], counts[kept] / counts.sum())


def choose_map(
    run: _core.Job,
    x: Features,
    p: Exponent,
    weights: np.ndarray,
    fineness: Fineness,
    n_components: int | None = None,
    method: str = "fitted",
) -> ValueMap:
    """Return the kernel's symmetric map: the exact one of the two that have one, or a table."""
    if p is None:
        return ValueMap("identity")
    if p > -1e-12:
        return ValueMap("sqrt")
    if method == "fourier":
        return fourier_map(x.largest or 1.0, p, n_components)
    data = Distribution.of(run, x, weights, fineness.histogram_bits)
    return _fitted_map(data, p, fineness, n_components)


def _fitted_map(
    data: Distribution, p: float, fineness: Fineness, n_components: int | None
) -> ValueMap:
    """Return the leading eigenfunctions of the kernel under `data`, by Nystrom's formula.

    Without `n_components`, take the fewest that are fine enough, and at least two.
    """
    roots = np.sqrt(data.weights)
    operator = roots[:, None] * power_mean(data.values[:, None], data.values, p) * roots
    columns = power_mean(_floats(*_OCTAVES, fineness.table_bits)[:, None], data.values, p)
    with serial_blas():
        eigenvalues, vectors = np.linalg.eigh(operator)
        usable = eigenvalues > 1e-11 * eigenvalues[-1]
        eigenvalues, vectors = eigenvalues[usable][::-1], vectors[:, usable][:, ::-1]
        if n_components is None:
            tails = np.cumsum(eigenvalues[::-1] ** 2)[::-1]
            needed = np.sum(tails > fineness.tolerance**2 * tails[0])
            n_components = int(np.clip(needed, 2, fineness.most_components))
        eigenvalues, vectors = eigenvalues[:n_components], vectors[:, :n_components]
        # An eigenvector's sign is arbitrary; fix it so that equal data give equal tables.
        vectors = vectors * np.copysign(1, vectors[-1])
        samples = columns @ (roots[:, None] * vectors * np.sqrt(data.scale / eigenvalues))
    return _tabulate(samples, data.scale, fineness.table_bits).widened(n_components)


def fourier_map(scale: float, p: float, n_components: int | None) -> ValueMap:
    """Return Vedaldi and Zisserman's map: samples of the spectrum of k(e^(t/2), e^(-t/2))."""
    n_components = n_components or 3
    if n_components % 2 == 0:
        raise ValueError(f"The Fourier map needs an odd n_components; got {n_components}.")
    t = np.linspace(0, 24, 1201)
    signature = power_mean(np.exp(t / 2), np.exp(-t / 2), p)
    orders = np.arange(n_components // 2 + 1)

    def sample(spacing: float) -> tuple[float, float, np.ndarray]:
        waves = np.cos(spacing * orders[:, None] * t)
        spectrum = np.maximum(np.trapezoid(signature * waves, t), 0) / np.pi
        amplitudes = spacing * spectrum * np.where(orders, 2, 1)
        # Values of similar size matter most.
        error = np.exp(-t) * (signature - np.einsum("s,st->t", amplitudes, waves)) ** 2
        return float(error.sum()), spacing, amplitudes

    _, spacing, amplitudes = min(map(sample, np.geomspace(0.13, 3, 48)), key=lambda s: s[0])
    bits = 6
    x = _floats(*_OCTAVES, bits)[:, None] * scale
    order = (np.arange(n_components) + 1) // 2
    phases = np.where((np.arange(n_components) % 2 == 0) & (order > 0), np.pi / 2, 0)
    samples = np.sqrt(x * amplitudes[order]) * np.cos(spacing * order * np.log(x / scale) - phases)
    return _tabulate(samples, scale, bits)


def regression_maps(
    run: _core.Job, x: Features, p: float, weights: np.ndarray, degree: int
) -> tuple[ValueMap, ValueMap]:
    """Return u and v of Algorithm 3: k(., z) interpolated by a polynomial in log(x + offset).

    The paper's powers times its inverse Vandermonde matrix are the Lagrange basis, which is u here
    because it is better conditioned in float32. v is then the kernel at the nodes.
    """
    data = Distribution.of(run, x, weights)
    mass = np.cumsum(data.weights * data.values)
    levels = np.linspace(0.1, 0.9, degree + 1) if degree else np.array([0.5])
    offset, *quantiles = np.exp(np.interp([0.5, *levels], mass / mass[-1], np.log(data.values)))
    # With few distinct values the quantiles coincide; keep the nodes apart.
    spread = 1.1 ** np.arange(degree + 1)
    nodes = np.maximum.accumulate(np.array(quantiles) / spread) * spread
    bits = 5
    grid = _floats(*_OCTAVES, bits)[:, None]
    # A polynomial runs away past the training values, where the kernel levels off.
    position = np.log(np.minimum(grid, 1) + offset)
    knots = np.log(nodes + offset)
    others = [np.delete(knots, s) for s in range(degree + 1)]
    basis = [
        np.prod((position - rest) / (knot - rest), axis=1)
        for knot, rest in zip(knots, others, strict=True)
    ]
    u = np.transpose(basis)
    v = power_mean(grid, nodes, p)
    root = np.sqrt(data.scale)
    return _tabulate(u * root, data.scale, bits), _tabulate(v * root, data.scale, bits)
