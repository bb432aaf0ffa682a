"""Array types, and the grouping that estimators share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]


def codes(labels: NDArray[Any]) -> Ints:
    """Each label's place among the sorted distinct labels."""
    return np.unique(labels, return_inverse=True)[1]


def summing(group: Ints, groups: int | None = None) -> sparse.csr_array:
    """The matrix that adds up the rows of each group."""
    rows = len(group)
    shape = (int(group.max(initial=-1)) + 1 if groups is None else groups, rows)
    return sparse.csr_array((np.ones(rows), (group, np.arange(rows))), shape=shape)
