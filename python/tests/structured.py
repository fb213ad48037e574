"""Random block-sparse and symmetric tensors, with their dense values worked out by NumPy alone."""

import itertools

import numpy as np

import einloom
from support import scattered, small_integers

FLOATS = ["float32", "float64", "complex64", "complex128"]


def random_equation(rng, operands, labels="abcdefg"):
    """With diagonals, batches, outer products and labels that one operand sums alone."""
    labels = list(labels[: rng.integers(1, len(labels) + 1)])
    terms = []
    for _ in range(operands):
        repeats = rng.random() < 0.15
        rank = rng.integers(0, min(4, len(labels)) + 1)
        terms.append("".join(rng.choice(labels, rank, replace=repeats)))
    kept = [x for x in sorted(set("".join(terms))) if rng.random() < 0.55]
    return terms, "".join(rng.permutation(kept))


def places(sections, coordinates):
    """The index of one block in the dense array."""
    pairs = zip(sections, coordinates, strict=True)
    return (*(slice(sum(mode[:at]), sum(mode[: at + 1])) for mode, at in pairs), ...)


def dense_of(tensor):
    dense = np.zeros(tensor.shape, tensor.dtype)
    factors = np.ones(len(tensor.blocks)) if tensor.factors is None else tensor.factors
    for at, block, factor in zip(tensor.coordinates, tensor.blocks, factors, strict=True):
        dense[places(tensor.sections, at)] = block * factor
    return dense


def stored(tensor, or_muted=True):
    """True wherever it has a block; without `or_muted`, one whose factor is not 0."""
    mask = np.zeros(tensor.shape, bool)
    for i, at in enumerate(tensor.coordinates):
        mask[places(tensor.sections, at)] = (
            or_muted or tensor.factors is None or tensor.factors[i] != 0
        )
    return mask


def random_sparse(rng, sections, dtype="float64", plain=False, density=None):
    """Its blocks are random, or follow a conservation law."""
    every = list(itertools.product(*(range(len(mode)) for mode in sections)))
    if density is None and rng.random() < 0.4:
        coordinates = [at for at in every if sum(at) % 2 == 0]
    else:
        density = density or rng.choice([0.2, 0.5, 0.9, 1.0])
        coordinates = [at for at in every if rng.random() < density]
    coordinates = [coordinates[i] for i in rng.permutation(len(coordinates))]
    shapes = [[mode[i] for mode, i in zip(sections, at, strict=True)] for at in coordinates]
    blocks = [small_integers(rng, shape, dtype) for shape in shapes]
    if rng.random() < 0.4:
        blocks = [scattered(rng, block) for block in blocks]
    factors = None
    if not plain and rng.random() < 0.3:
        choices = [1, -1, 2, 0, *([1j] if "complex" in dtype else [])]
        factors = rng.choice(choices, len(blocks))
    return einloom.BlockSparse(sections, coordinates, blocks, factors=factors, dtype=dtype)


def closure(even, odd, rank):
    """Each permutation with each sign that it has."""
    generators = [(p, 1) for p in even] + [(p, -1) for p in odd]
    group, open_ = set(), [(tuple(range(rank)), 1)]
    while open_:
        if (each := open_.pop()) not in group:
            group.add(each)
            open_ += [(tuple(each[0][i] for i in p), each[1] * sign) for p, sign in generators]
    return group


def symmetrised(array, even=(), odd=()):
    terms = [sign * array.transpose(p) for p, sign in sorted(closure(even, odd, array.ndim))]
    return np.asarray(sum(terms), array.dtype)
