"""Hypothesis strategies for einsums."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

SEEDS = st.integers(0, 2**32 - 1)


def examples(count):
    """The same examples on every run, with no limit on the time for each."""
    return settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


@st.composite
def einsums(draw, extents=(2, 3, 1, 5, 0), most_operands=4):
    """An equation and its shapes, with diagonals, broadcasts, ellipses and implicit outputs."""
    extent = {label: draw(st.sampled_from(extents)) for label in "abcAB"}
    batch = draw(st.lists(st.sampled_from([2, 3]), max_size=2))
    terms, shapes = [], []
    for _ in range(draw(st.integers(1, most_operands))):
        labels = draw(st.lists(st.sampled_from(list(extent)), max_size=3))
        broadcast = draw(st.sampled_from([None] * 8 + labels))
        parts = [(label, [1 if label == broadcast else extent[label]]) for label in labels]
        if batch and draw(st.booleans()):
            own = [draw(st.sampled_from([n, n, 1])) for n in batch[draw(st.integers(0, 1)) :]]
            parts.insert(draw(st.integers(0, len(parts))), ("...", own))
        terms.append("".join(text for text, _ in parts))
        shapes.append(tuple(n for _, some in parts for n in some))
    equation = ",".join(terms)
    if draw(st.integers(0, 4)):
        kept = [label for label in extent if label in equation and draw(st.booleans())]
        equation += "->" + "".join(draw(st.permutations(kept + ["..."] * ("..." in equation))))
    return equation, shapes
