"""The sparse matrix that the peers solve, assembled with no code of physfeed's."""

from typing import Any

import numpy as np
import scipy.sparse as sparse


def five_point(a: np.ndarray) -> Any:
    """−∇·(a∇u) on the interior nodes of the unit square, with geometric face means."""
    n, root = len(a) - 2, np.sqrt(a) * (len(a) - 1)
    down, right = root[1:, 1:-1] * root[:-1, 1:-1], root[1:-1, 1:] * root[1:-1, :-1]
    centre = (down[1:] + down[:-1] + right[:, 1:] + right[:, :-1]).ravel()
    beside = -np.pad(right[:, 1:-1], ((0, 0), (0, 1))).ravel()[:-1]
    below = -down[1:-1].ravel()
    return sparse.diags([centre, beside, beside, below, below], [0, 1, -1, n, -n], format="csr")
