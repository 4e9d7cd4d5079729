"""What training costs in each store, in processor cycles.

The constants are fitted to `benches/stores.py` on a core with AVX2. They need only be right within
a factor of two, since the stores differ by more wherever the choice matters.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hsm_rs._features import Features

CYCLES_A_SECOND = 3e9
#: What solving roughly from a warm start costs, as for a fold, beside solving.
ROUGH_SHARE = 0.4


class Cost(NamedTuple):
    building: float
    solving: float

    def total(self, solves: float) -> float:
        return self.building + solves * self.solving


@dataclass(frozen=True)
class Workload:
    x: Features
    #: Of the value map.
    components: int
    #: One matrix, or one for each problem.
    R: np.ndarray
    problems: int

    @property
    def _dimension(self) -> int:
        return self.x.width * self.components

    @property
    def _matrices(self) -> int:
        return len(self.R) if self.R.ndim == 3 else 1

    def gram(self, is_symmetric: bool) -> Cost:
        n = len(self.x)
        # Dense rows go faster for each value. The rest is the matrix's own memory.
        per_pair = min(0.05 * self.x.density, 0.04) * self._dimension * (2 - is_symmetric) + 40
        # More images than dimensions take more passes.
        descent = 1.2 * self.problems * (1 + n / (15 * self.x.width))
        return Cost(n * n * self._matrices * per_pair, n * n * descent)

    def stream(self, padded_components: int) -> Cost:
        n, regions = self.x.shape[:2]
        mixes = np.count_nonzero(self.R) > self.R.size // regions
        vectors_a_step = 1 + mixes * math.ceil(regions * padded_components / 16)
        passes = 1 + 0.6 * (1 - self.x.density) * math.log2(1 + n / (4 * self.x.width))
        # Problems share the reading of a row.
        values = self.x.nonzeros * self.problems**0.8 * (35 + 20 * vectors_a_step)
        visits = 4000 * n * self.problems * (1 + n / (60 * self.x.width))
        return Cost(0, passes * values + visits)

    def primal(self) -> Cost:
        n = len(self.x)
        together = self.problems / self._matrices
        steps = 28 + (1 - self.x.density) * (8 + 15 * min(self._dimension / n, 4))
        row = min(0.9 * self._dimension, self.x.nonzeros / n * (3 + 3 * self.components))
        # The more classes there are, the fewer of them an image is near.
        step = n * row * together**0.6 + 500 * self._dimension * together
        covariance = 3e8 + 1e5 * self._dimension
        return Cost(self._matrices * covariance, self._matrices * steps * step)
