import numpy as np
import pytest

import einloom


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _restore_threads():
    threads = einloom.get_num_threads()
    yield
    einloom.set_num_threads(threads)
