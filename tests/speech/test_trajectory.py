import warnings

import numpy as np
import pytest

import gmmrs
import oracle


def test_only_a_diagonal_model_is_warned_of():
    source = np.zeros((5, 2))
    with pytest.warns(UserWarning, match="diagonal model.* only chooses the component"):
        gmmrs.convert_trajectory(oracle.random_gmm(0, 2, 4), source)
    with warnings.catch_warnings(action="error"):
        gmmrs.convert_trajectory(oracle.random_gmm(0, 2, 4, "full"), source)
