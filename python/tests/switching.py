"""Holds a call under the switch against the same call without it."""

import numpy as np
from numpy.testing import assert_array_equal

import einloom


def _outcome(call):
    try:
        return call()
    except Exception as error:
        return error


def assert_same(ours, theirs, operands=()):
    """In class, type, values and layout, and in being a view of an operand."""
    assert type(ours) is type(theirs)
    if isinstance(theirs, Exception):
        assert str(ours) == str(theirs)
        return
    if hasattr(theirs, "requires_grad"):
        assert ours.requires_grad == theirs.requires_grad
        ours, theirs = ours.detach().resolve_conj().numpy(), theirs.detach().resolve_conj().numpy()
    assert_array_equal(ours, theirs, strict=True)
    if np.size(theirs) > 1:
        steps = [np.array(x.strides)[np.array(x.shape) > 1] for x in (ours, theirs)]
        assert_array_equal(*steps)
        assert ours.flags.writeable == theirs.flags.writeable
        for operand in operands:
            assert np.may_share_memory(ours, operand) == np.may_share_memory(theirs, operand)


def is_served(call, operands=()):
    """Checks the first call, which is planned, and a repeat."""
    theirs = _outcome(call)
    with einloom.accelerate() as switch:
        for _ in range(2):
            assert_same(_outcome(call), theirs, operands)
    assert switch.served + switch.handed_back >= 2
    return switch.handed_back == 0
