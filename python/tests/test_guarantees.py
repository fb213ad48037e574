"""The guarantees that only Python can put to the test. test_front_ends.py has the others."""

import numpy as np
import opt_einsum.testing
import pytest
from numpy.testing import assert_array_equal

import einloom
from einloom import einsum
from support import ring, run_python, small_integers


def test_an_output_may_overlap_inputs(rng):
    a = np.array([[1.0, 2.0], [3.0, 4.0]])
    assert_array_equal(einsum("ab->ba", a, out=a), [[1, 3], [2, 4]])
    a, b, c = (small_integers(rng, (3, 40, 40)) for _ in range(3))
    expected = a @ b
    assert_array_equal(einsum("bij,bjk->bik", a, b, out=a), expected)
    expected = a @ b @ c
    assert_array_equal(einsum("bij,bjk,bkl->bil", a, b, c, out=c), expected)


def test_negative_zero_and_shifted_strides(rng):
    a, b = small_integers(rng, 4), small_integers(rng, (3, 2, 4))
    out = np.zeros((2, 3)).T[::-1, ::-1]
    assert out.strides == (-8, -24)
    assert_array_equal(einsum("a,bca->bc", a, b, out=out), b @ a)
    row = np.broadcast_to(np.arange(100.0), (1, 100))
    assert einsum("ij,ij", row, np.broadcast_to(2.0, (7, 100))) == 7 * 9900
    source, buffer = small_integers(rng, (3000, 3000), "f4"), np.zeros(3000 * 3000 + 2, "f4")
    assert_array_equal(einsum("ij->ji", source, out=buffer[1:-1].reshape(3000, 3000)), source.T)
    assert buffer[0] == buffer[-1] == 0


def test_a_term_scaled_by_zero_is_not_read():
    a, b, out = np.ones((7, 5)), np.ones((5, 3)), np.full((7, 3), np.nan)
    assert_array_equal(einsum("ij,jk", a, b, out=out), 5)
    assert_array_equal(einsum("ij,jk", a * np.nan, b, out=out, alpha=0, beta=2), 10)


def test_no_cap_on_integer_labels_or_rank():
    step = np.array([[1, 1], [0, 1]])
    chain = [part for i in range(100) for part in (step, [i, i + 1])]
    assert_array_equal(einsum(*chain, [0, 100]), [[1, 100], [0, 1]])
    a, b = (np.broadcast_to(np.float32(1), (2,) * rank) for rank in (28, 24))
    assert_array_equal(einsum(a, range(28), b, range(6, 30)), np.full((2,) * 8, 2.0**22))


def test_integer_scalars_are_exact_or_refused():
    one = np.array([1])
    for alpha in (2**53 + 1, -(2**63)):
        assert einsum("i,i", one, one, alpha=alpha) == alpha
    assert einsum("i,i", one.astype("u8"), one.astype("u8"), alpha=2**64 - 1) == 2**64 - 1
    for alpha in (0.5, 2**64 + 1, -(2**63) - 1, 10**400):
        with pytest.raises(TypeError, match=r"^einsum: alpha is"):
            einsum("i,i", one, one, alpha=alpha)


@pytest.mark.parametrize(
    ("dtype", "held"), [("i8", 0.5), ("f4", 1j), ("f4", 1 + 2.0**-40), ("f4", 1e300), ("?", 5)]
)
def test_beta_adds_all_of_an_out_that_is_wider_than_dtype(dtype, held):
    ones, out = np.ones(3, dtype), np.full(3, held)
    einsum("i,i->i", ones, ones, dtype=dtype, out=out, beta=2)
    assert_array_equal(out, 1 + 2 * held)


def test_a_tensor_of_more_than_2_to_the_31_elements():
    zeros = np.zeros((2**15 + 1, 2**16), "u1")  # Pages that are only read take no memory.
    zeros[-1, -2:] = 3, 4
    assert_array_equal(einsum("ij->j", zeros)[-3:], [0, 3, 4])


def test_the_optimal_search_takes_no_more_flops_than_greedy():
    for seed in range(10):
        equation, shapes = opt_einsum.testing.rand_equation(6 + 3 * seed, 3, seed=seed)
        fewest, greedy = (
            einloom.plan(equation, *shapes, optimize=x) for x in ("optimal", "greedy")
        )
        assert fewest.flops <= greedy.flops


def test_peak_bytes_is_what_a_run_takes(rng):
    equation, operands = ring(rng, 60)
    plan, out = einloom.plan(equation, *operands), np.empty((3, 3))
    einloom.empty_cache()
    plan(*operands, out=out)
    taken = einloom.info()["pool_idle_bytes"]
    assert plan.peak_bytes / 2 < taken <= 1.25 * plan.peak_bytes


def test_distinct_plans_take_flat_memory():
    grown = run_python("""
        import resource, numpy as np, einloom
        a = np.broadcast_to(1.0, (200, 200))
        def resident_kib_after(rows):
            for m in rows:
                for n in range(2, 102):
                    assert einloom.einsum("ij,ij", a[:m, :n], a[:m, :n]) == m * n
                    assert einloom.reduce("ij->", a[:m, :n]) == m * n
            with open("/proc/self/statm") as file:
                return int(file.read().split()[1]) * resource.getpagesize() // 1024
        print(-resident_kib_after(range(2, 32)) + resident_kib_after(range(32, 92)))
    """)
    assert int(grown) < 2000


def test_the_cache_tells_strides_types_and_options_apart(rng):
    a = small_integers(rng, (6, 6))
    for _ in range(2):
        for b in (a, a.T, a[::-1], a.astype("i8"), a.astype("f4"), np.broadcast_to(a[0], (6, 6))):
            assert_array_equal(einsum("ij,jk", b, b), b @ b, strict=True)
            assert_array_equal(einsum("ij,jk", b, b, alpha=2, order="F"), 2 * b @ b)


A, B = np.ones((2, 3)), np.ones((4, 2))
HUGE = np.broadcast_to(1.0, (2**40,))
SELF_OVERLAPPING = np.lib.stride_tricks.as_strided(np.zeros(3), (2, 2), (8, 8))


@pytest.mark.parametrize(
    ("error", "message", "arguments", "options"),
    [
        (ValueError, r"'j' has extent 3 in operand 0 \(2x3\) but 4", ("ij,jk->ik", A, B), {}),
        (ValueError, "'z'", ("ij->z", A), {}),
        (ValueError, "position 2", ("ij$", A), {}),
        (ValueError, "2 operands but 1", ("ij,jk", A), {}),
        (ValueError, "at least one operand", ("ij",), {}),
        (ValueError, "label of operand 0 is -1", (A, [0, -1]), {}),
        (TypeError, "label of operand 0 is 'a'", (A, [0, "a"]), {}),
        (TypeError, "operand 1.*object", ("ij,ij", A, A.astype(object)), {}),
        (TypeError, "operand 0.*object", ("ij", A.astype(object)), {}),
        (TypeError, "operand 0.*long double", ("ij->", A.astype(np.longdouble)), {}),
        (TypeError, "operand 0.*str", ("->", "text"), {}),
        (TypeError, "dtype.*object", ("ij->", A), {"dtype": object}),
        (TypeError, "operand 0.*float64 to float32.*'safe'", ("ij->", A), {"dtype": "f4"}),
        (TypeError, "out cannot be a list", ("ij->i", A), {"out": [0, 0]}),
        (TypeError, "alpha.*not a number", ("ij->", A), {"alpha": "2"}),
        (TypeError, "label of operand 0 is array", (None, A), {}),
        (TypeError, "optimize", ("ij->", A), {"optimize": 2.5}),
        (ValueError, "read-only", ("ij->i", A), {"out": np.frombuffer(bytes(16))}),
        (ValueError, "overlaps itself", ("ij,kj->ik", A, A), {"out": SELF_OVERLAPPING}),
        (ValueError, "no out", ("ij->", A), {"beta": 1}),
        (ValueError, "no out", ("ij", A), {"beta": 1}),
        (ValueError, "order is 'Z'", ("ij->", A), {"order": "Z"}),
        (ValueError, "casting is 'wild'", ("ij->", A), {"casting": "wild"}),
        (ValueError, "casting is 'wild'", ("i->i", [1.0]), {"casting": "wild"}),
        (ValueError, "precision 'top'", ("i->i", [1.0]), {"precision": "top"}),
        (ValueError, "under '...'", ("...j->j", A), {"optimize": False}),
        (ValueError, "precision 'top'", ("ij->", A), {"precision": "top"}),
        (ValueError, "optimize is 'best'", ("ij->", A), {"optimize": "best"}),
        (ValueError, "step 0", ("ij,ij", A, A), {"optimize": [(0, 5)]}),
        (ValueError, "memory_limit is -1", ("ij->", A), {"memory_limit": -1}),
    ],
)
def test_bad_input_is_refused_by_name(error, message, arguments, options):
    with pytest.raises(error, match=f"^einsum: .*{message}"):
        einsum(*arguments, **options)


def test_a_refusal_leaves_out_untouched():
    for out, options in [(np.full(3, 7.0), {}), (np.full(2, 7.0), {"alpha": 1j})]:
        with pytest.raises((TypeError, ValueError), match=r"^einsum: "):
            einsum("ij->i", A, out=out, **options)
        assert_array_equal(out, 7)


def test_sizes_beyond_the_machine_are_refused():
    with pytest.raises(ValueError, match="1099511627776x1099511627776"):
        einsum("i,j", HUGE, HUGE)
    with pytest.raises(MemoryError):
        einsum("i,j", HUGE, HUGE[:100_000])


def test_bad_axes_are_refused():
    for axes in [3, (0, 0), ([0, 0], [1, 1]), (5, 0), (0, 1, 2)]:
        with pytest.raises(ValueError, match=r"^tensordot: "):
            einloom.tensordot(A, B, axes)
    for axes in [(0,), (0, 0), (0, 2)]:
        with pytest.raises(ValueError, match=r"^transpose: "):
            einloom.transpose(A, axes)


@pytest.mark.parametrize("label", ["\x85", "\x9b", "\u202e", "\u200f"])
def test_labels_are_escaped_wherever_they_are_printed(label):
    sliced = einloom.plan(
        f"i{label},{label}k,kl->", (2, 900), (900, 900), (900, 2), memory_limit=500, optimize=False
    )
    texts = [str(sliced), einloom.einsum_path(f"i{label}->i", A)[1]]
    for call in (
        lambda: einloom.elementwise(f"i{label}->i", A),
        lambda: einsum(f"i{label},{label}k", A, B),
        lambda: einsum(f"ij->{label}", A),
    ):
        with pytest.raises(ValueError) as error:
            call()
        texts.append(str(error.value))
    assert all(label not in text and "\\x" in text for text in texts)
