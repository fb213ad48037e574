"""Each plan opens whole: with its path, and with the slices that it had, in their order."""

import pickle
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

entries = pickle.loads(Path(__file__).with_name("plans.pickle").read_bytes())
assert len(entries) == 7
for entry in entries:
    plan = entry["plan"]
    operands = [np.array(values, entry["dtype"]) for values in entry["operands"]]
    assert plan.path == entry["path"] and plan.flops == entry["flops"]
    assert plan.num_slices == len(entry["slices"])
    assert_array_equal(plan(*operands), np.array(entry["result"], entry["dtype"]), strict=True)
    for number, part in enumerate(entry["slices"]):
        assert_array_equal(plan(*operands, slices=number), part)
    assert pickle.loads(pickle.dumps(plan)).path == entry["path"]
