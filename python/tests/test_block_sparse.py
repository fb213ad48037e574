"""Block-sparse einsums give what dense ones do, in the blocks that can be non-zero."""

import copy
import gc
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import einloom
from einloom import BlockSparse
from structured import FLOATS, dense_of, random_equation, random_sparse, stored
from support import WATCHING_MEMORY, awkward_copies, run_python, scattered, small_integers

TWO = [[2, 3], [2, 3]]


def diagonal(count, size=1, dtype="float64"):
    blocks = np.ones((count, size, size), dtype)
    return BlockSparse([[size] * count] * 2, np.arange(count).repeat(2).reshape(-1, 2), blocks)


@pytest.mark.parametrize("seed", range(24))
def test_random_networks(seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        terms, output = random_equation(rng, rng.choice([1, 2, 2, 2, 3, 4, 5]))
        labels = set("".join(terms))
        sizes = [0, 1, 1, 2, 3] if len(labels) > 4 else [0, 1, 1, 2, 3, 5, 9, 9]
        sections = {x: list(rng.choice(sizes, rng.integers(1, 4))) for x in sorted(labels)}
        usual = rng.choice(FLOATS)
        operands, values, masks = [], [], []
        for i, term in enumerate(terms):
            dtype = usual if rng.random() < 0.8 else rng.choice(FLOATS)
            operands.append(random_sparse(rng, [sections[x] for x in term], dtype))
            values.append(dense_of(operands[-1]))
            masks.append(stored(operands[-1], or_muted=False))
            if i > 0 and rng.random() < 0.15:
                operands[-1], masks[-1] = scattered(rng, values[-1]), np.ones_like(masks[-1])
        conj = rng.random(len(terms)) < 0.3
        values = [x.conj() if flag else x for x, flag in zip(values, conj, strict=True)]
        equation = f"{','.join(terms)}->{output}"
        dtype = np.result_type(*values)
        alpha = rng.choice([1, 1, -2, 0]) * (1j if dtype.kind == "c" and rng.random() < 0.3 else 1)
        wanted = alpha * np.einsum(equation, *values, optimize=True, dtype="complex128")
        optimize = [True, True, False, "greedy", "optimal"][rng.integers(5)]
        options = {"conj": conj, "alpha": alpha, "optimize": optimize}
        einloom.set_num_threads(rng.integers(1, 4))

        result = einloom.einsum(equation, *operands, **options)
        assert result.dtype == dtype
        np.testing.assert_array_equal(dense_of(result), wanted, equation)
        reached = np.einsum(equation, *[x.astype(float) for x in masks], optimize=True) > 0
        np.testing.assert_array_equal(stored(result), reached, equation)
        assert result.coordinates.tolist() == sorted(result.coordinates.tolist())

        beta = rng.choice([0, 1, -2])
        out = scattered(rng, np.full(wanted.shape, 1 if beta else np.nan, dtype))
        einloom.einsum(equation, *operands, out=out, beta=beta, **options)
        np.testing.assert_array_equal(out, wanted + beta, equation)

        out = random_sparse(rng, [sections[x] for x in output], dtype.name, plain=True)
        wanted = (wanted + beta * dense_of(out)) * stored(out)
        for block in out.blocks if beta == 0 else ():
            block[...] = np.nan
        assert einloom.einsum(equation, *operands, out=out, beta=beta, **options) is out
        np.testing.assert_array_equal(dense_of(out), wanted, equation)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("equation", ["ik,kj->ij", "ki,jk->ji", "ik,ik->i", "ik,ik->", "ik->ki"])
def test_large_blocks_beside_small_ones(rng, dtype, equation):
    sections = {"i": [1, 430, 7, 33], "j": [290, 2, 1], "k": [700, 1, 3, 64]}
    terms = equation.split("->")[0].split(",")
    operands = [random_sparse(rng, [sections[x] for x in t], dtype, density=0.8) for t in terms]
    wanted = np.einsum(equation, *map(dense_of, operands), optimize=True)
    np.testing.assert_array_equal(dense_of(einloom.einsum(equation, *operands)), wanted)


def test_blocks_are_borrowed_and_results_own_theirs(rng):
    blocks = [np.ones((3, 2)).T, np.ones((3, 2))]
    t = BlockSparse(TWO, np.array([[0, 1], [1, 0]], "u1"), blocks)
    assert (t.shape, t.ndim, t.dtype, t.sections) == ((5, 5), 2, "float64", ((2, 3), (2, 3)))
    assert all(x is y for x, y in zip(t.blocks, blocks, strict=True))
    assert t.factors is None
    blocks[0][...] = 2
    kept = einloom.einsum("ij,jk->ik", t, t).blocks[0]
    del t, blocks
    gc.collect()
    einloom.empty_cache()
    np.testing.assert_array_equal(kept, np.full((2, 2), 6))


@pytest.mark.parametrize("dtype", FLOATS)
def test_to_dense_and_from_dense(rng, dtype):
    for rank in range(5):
        sections = [list(rng.choice([0, 1, 2, 4], 3)) for _ in range(rank)]
        t = random_sparse(rng, sections, dtype)
        dense = dense_of(t)
        np.testing.assert_array_equal(t.to_dense(), dense)
        back = BlockSparse.from_dense(scattered(rng, dense), sections)
        np.testing.assert_array_equal(dense_of(back), dense)
        assert all(block.any() for block in back.blocks)
    assert BlockSparse.from_dense([0.0, np.nan, -0.0], [[1, 1, 1]]).coordinates.tolist() == [[1]]


def test_sums_transposes_and_tensordot(rng):
    sections = [[1, 2, 3], [4, 0, 1], [2, 2]]
    for first, second in zip(FLOATS, rng.permutation(FLOATS), strict=True):
        a, b = random_sparse(rng, sections, first), random_sparse(rng, sections, second)
        x, y = dense_of(a), dense_of(b)
        np.testing.assert_array_equal(dense_of(a + b), x + y, strict=True)
        np.testing.assert_array_equal(dense_of(a - b), x - y)
        np.testing.assert_array_equal(stored(a + b), stored(a) | stored(b))
        np.testing.assert_array_equal(
            dense_of(einloom.transpose(a, (2, 0, 1))), x.transpose(2, 0, 1)
        )
        product = einloom.tensordot(a, b, ([0, 2], [0, 2]))
        np.testing.assert_array_equal(dense_of(product), np.tensordot(x, y, ([0, 2], [0, 2])))
        assert complex(einloom.einsum("abc,abc->", a, b)) == (x * y).sum()


def test_dense_operands_of_any_kind_and_a_dense_out(rng):
    t = random_sparse(rng, TWO, density=0.8)
    x, v = dense_of(t), small_integers(rng, 5)
    for dense in (v.astype(int), v.tolist(), torch.tensor(v), *awkward_copies(v)):
        np.testing.assert_array_equal(dense_of(einloom.einsum("j,ij->i", dense, t)), x @ v)
    np.testing.assert_array_equal(dense_of(einloom.einsum("ij,ij->ij", t, v[None])), x * v)
    out = scattered(rng, np.ones((5, 5)))
    einloom.einsum(t, [0, 1], t, [1, 2], out=out, beta=2)
    np.testing.assert_array_equal(out, x @ x + 2)
    einloom.einsum("i,j->ij", v, v, out=t if t.factors is None else (t := t + t))
    np.testing.assert_array_equal(dense_of(t), np.outer(v, v) * stored(t))


def test_out_may_overlap_the_operands(rng):
    for equation, count in ("ij->ij", 1), ("ij->ji", 1), ("ij,jk->ik", 2), ("ij,jk,kl->li", 3):
        t = random_sparse(rng, [[2, 30, 1]] * 2, plain=True, density=1)
        x = dense_of(t)
        einloom.einsum(equation, *[t] * count, out=t, beta=1)
        np.testing.assert_array_equal(dense_of(t), np.einsum(equation, *[x] * count) + x)
    whole = small_integers(rng, (5, 5))
    views = BlockSparse(
        TWO, [(0, 0), (1, 0), (0, 1)], [whole[:2, :2], whole[2:, :2], whole[:2, 2:]]
    )
    wanted = (dense_of(views) @ whole) * stored(views)
    einloom.einsum("ij,jk->ik", views, whole, out=views)
    np.testing.assert_array_equal(dense_of(views), wanted)


def test_what_is_absent_or_has_a_factor_of_zero_is_not_read():
    infinite = BlockSparse([[1, 1]] * 2, [(0, 0), (1, 1)], [[[np.inf]], [[np.nan]]], factors=[1, 0])
    for equation in "ij,jk->ik", "ij,ij->ij":
        product = einloom.einsum(equation, infinite, diagonal(2))
        np.testing.assert_array_equal(product.to_dense(), [[np.inf, 0], [0, 0]])
        assert len(einloom.einsum(equation, infinite, infinite).blocks) == 1
        assert not einloom.einsum(equation, infinite, diagonal(2), alpha=0).to_dense().any()


def test_no_blocks_and_empty_sections_give_zeros():
    none = BlockSparse(TWO, [], [])
    assert einloom.einsum("ij,jk,kl->il", none, none, np.ones((5, 2))).blocks == ()
    assert float(einloom.einsum("ii->", none)) == 0
    assert not einloom.einsum("ii->", none)
    many = diagonal(20_000)
    assert (
        einloom.einsum("ij,kl,jk->il", many, many, BlockSparse(many.sections, [], [])).blocks == ()
    )
    hollow = BlockSparse([[2], [0, 0]], [(0, 1)], [np.ones((2, 0))])
    np.testing.assert_array_equal(
        einloom.einsum("ik,jk->ij", hollow, hollow).to_dense(), [[0] * 2] * 2
    )
    assert einloom.einsum("ij->ji", BlockSparse([[], [3]], [], [])).shape == (3, 0)


def test_a_long_sum_of_tiny_blocks_keeps_its_digits():
    count = 400_000
    v = BlockSparse.from_dense(np.full(count, 0.1, "float32"), [[1] * count])
    wanted = count * float(np.float32(0.1)) ** 2
    assert float(einloom.einsum("i,i->", v, v)) == pytest.approx(wanted, rel=1e-5)
    assert float(einloom.einsum("i->", v)) == pytest.approx(count / 10, rel=2e-5)
    rows = BlockSparse.from_dense(np.full((5000, 200), 0.1, "float32"), [[1] * 5000, [200]])
    np.testing.assert_allclose(einloom.einsum("ij,ij->j", rows, rows).to_dense(), 50, 3e-6)


def test_dense_arrays_and_an_out_cost_only_the_pairs_that_count():
    n = 20_000
    t, ones = diagonal(n), np.broadcast_to(1.0, (n, n))
    assert float(einloom.einsum("ij,ij->", t, ones)) == n
    assert (
        float(einloom.einsum("ij,kl,ijkl->", t, diagonal(3), np.broadcast_to(1.0, (n, n, 3, 3))))
        == 3 * n
    )
    einloom.einsum("ik,jk->ij", ones[:, :3], ones[:, :3], out=t)
    assert all(block == 3 for block in t.blocks)
    out = np.ones((1000, 1000))
    np.testing.assert_array_equal(
        einloom.einsum("ij,jk", *[diagonal(1000)] * 2, out=out), np.eye(1000)
    )


def test_pytorch_hears_of_writes_and_may_lend_any_float():
    block, weights = torch.ones(2, 2, dtype=torch.float64), torch.ones(2, 2, requires_grad=True)
    loss, t = (weights * block).sum(), BlockSparse([[2], [2]], [(0, 0)], [block])
    einloom.einsum("ij->ij", torch.eye(2, dtype=torch.bfloat16), out=t)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    assert complex(einloom.einsum("ii,i->", t, torch.tensor([1j, 1j]).conj())) == -2j


def test_the_path_follows_the_blocks_and_not_the_shapes(rng):
    n = 40
    wide = [[2] * n] * 2
    full = random_sparse(rng, wide, plain=True, density=1)
    corner = BlockSparse(wide, [(0, 0)], [np.ones((2, 2))])
    for operands, pair in ((full, full, corner), {1, 2}), ((corner, full, full), {0, 1}):
        plan = einloom.plan("ij,jk,kl->il", *operands)
        assert set(plan.path[0]) == pair
        assert plan.flops == 2 * (2 * 2 * 2 * n + 2 * (2 * n) ** 2)
        assert einloom.einsum_path("ij,jk,kl->il", *operands)[0][1:] == plan.path
        wanted = np.linalg.multi_dot([dense_of(x) for x in operands])
        np.testing.assert_array_equal(dense_of(plan(*operands)), wanted)


def test_the_optimal_path_is_no_dearer_than_any_other(rng):
    sections = [[40, 90, 25, 60]] * 2
    paths = [
        [(i, j), (k, m), (0, 1)]
        for j in range(4)
        for i in range(j)
        for m in range(3)
        for k in range(m)
    ]
    for _ in range(5):
        operands = [random_sparse(rng, sections, density=rng.uniform(0.3, 0.7)) for _ in range(4)]
        flops = [
            einloom.plan("ab,bc,cd,de", *operands, optimize=x).flops for x in ("optimal", *paths)
        ]
        assert flops[0] <= 1.3 * min(flops)  # It also weighs traffic.


def test_a_long_chain():
    operands = [x for i in range(300) for x in (diagonal(3), [i, i + 1])]
    np.testing.assert_array_equal(einloom.einsum(*operands).to_dense(), np.eye(3))


def test_plans_and_tensors_pickle_and_run_on_other_blocks(rng):
    a, b = (random_sparse(rng, TWO, "complex128", density=0.9) for _ in range(2))
    plan = einloom.plan("ij,jk,kl->il", a, b, (5, 4), conj=(True, False, False))
    assert isinstance(plan, einloom.Plan)
    assert "pairs" in str(plan)
    assert plan.num_slices == 1
    assert plan.peak_bytes > 0
    c = small_integers(rng, (5, 4))
    plan, a, b = pickle.loads(pickle.dumps((plan, b, copy.deepcopy(a))))
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: plan(a, b, c), range(16)):
            np.testing.assert_array_equal(dense_of(result), dense_of(a).conj() @ dense_of(b) @ c)
    for thing in plan, a:
        with pytest.raises(ValueError, match="has format 2"):
            thing.__setstate__({**thing.__getstate__(), "format": 2})
    with pytest.raises(ValueError, match=r"operand 2 has shape \(5, 3\)"):
        plan(a, b, c[:, :3])
    with pytest.raises(TypeError, match="made for dense operands"):
        einloom.plan("ij->ji", (5, 5))(a)


ONES = [np.ones((2, 2)), np.ones((3, 3))]


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ((TWO, [(0, 0), (0, 0)], [ONES[0]] * 2), ValueError, r"\(0, 0\) are repeated"),
        ((TWO, [(0, 0), (1, 2)], ONES), ValueError, r"block 1 .* out of range: mode 1 has 2"),
        ((TWO, [(0, 0), (-1, 1)], ONES), ValueError, "out of range"),
        ((TWO, [(0, 0), (1, 0)], ONES), ValueError, r"block 1 has shape \(3, 3\) .* \(3, 2\)"),
        ((TWO, [(0, 0)], [np.ones(4)]), ValueError, r"block 0 has shape \(4\)"),
        ((TWO, [(0, 0)], ONES), ValueError, "a row for each of 2 blocks"),
        ((TWO, [(0, 0), (1,)], ONES), ValueError, "differ in length"),
        ((TWO, [(0.0, 0), (1, 1)], ONES), TypeError, "not integers"),
        ((TWO, [(0, 0), (1, 1)], [ONES[0], ONES[1].astype("f4")]), TypeError, "block 1 is f32"),
        ((TWO, [(0, 0)], [ONES[0].astype(int)]), TypeError, "block 0 is i64"),
        ((TWO, [(0, 0)], [ONES[0].astype(object)]), TypeError, "block 0"),
        ((TWO, [(0, 0)], [ONES[0].astype(">f8")]), TypeError, "block 0 is byte-swapped"),
        ((TWO, [(0, 0)], [torch.ones(2, 2, requires_grad=True)]), TypeError, "autograd"),
        (([[2, -1]], [], []), ValueError, "section of mode 0 is -1"),
        ((TWO, [], None), TypeError, "blocks is None"),
        (([2, 3], [], []), TypeError, "sections of mode 0"),
    ],
)
def test_bad_tensors_are_refused(arguments, error, words):
    with pytest.raises(error, match=words):
        BlockSparse(*arguments)


def test_bad_calls_are_refused_before_anything_is_written():
    def make(sections=TWO, dtype="float64", **options):
        blocks = [np.ones((n, n), dtype) for n in sections[0]]
        return BlockSparse(sections, [(0, 0), (1, 1)], blocks, **options)

    t, frozen, shared = make(), make(), np.ones((3, 3))
    frozen = BlockSparse(TWO, t.coordinates, [np.broadcast_to(x, x.shape) for x in frozen.blocks])
    other = make([[3, 2]] * 2)
    for operands, out, options, error, words in [
        ((t, other), make(), {}, ValueError, r"label 'j' has the sections \(2, 3\) in operand 0"),
        ((t, t), other, {}, ValueError, r"label 'i' .* \(3, 2\) in out"),
        ((t, t), make([[2, 2]] * 2), {}, ValueError, "out has 4x4"),
        ((t, t), make(dtype="float32"), {}, TypeError, "cannot be cast"),
        ((t, t), make(factors=[1, -1]), {}, ValueError, "out has factors"),
        ((t, t), frozen, {}, ValueError, "read-only"),
        (
            (t, t),
            BlockSparse(TWO, t.coordinates, [shared[1:, 1:], shared]),
            {},
            ValueError,
            "itself",
        ),
        ((t, t), make(), {"alpha": 1j}, TypeError, "alpha"),
        ((t, t), make(), {"optimize": [(0, 2)]}, ValueError, "position 2"),
    ]:
        with pytest.raises(error, match=words):
            einloom.einsum("ij,jk->ik", *operands, out=out, **options)
        assert all((block == 1).all() for block in out.blocks)
    with pytest.raises(ValueError, match="cannot be sliced"):
        einloom.einsum("ij,jk,kl->il", t, t, t, memory_limit=8)
    with pytest.raises(ValueError, match="only on the CPU"):
        einloom.plan("ij->ji", t, device="cuda")
    with pytest.raises(ValueError, match="different sections in mode 0"):
        t + other
    with pytest.raises(TypeError, match="factor of block 1 is complex"):
        make(factors=[1, 1j])
    with pytest.raises(TypeError, match="to_dense"):
        einloom.reduce("ij->i", t)


def test_too_many_pairs_are_refused_without_listing_them():
    v = BlockSparse.from_dense(np.ones(100_000), [[1] * 100_000])
    began = time.process_time()
    for equation, count in ("i,j->ij", 2), ("i,j,k->ijk", 3):
        with pytest.raises(
            ValueError, match="10000000000 pairs of blocks, above the limit of 100000000"
        ):
            einloom.einsum(equation, *[v] * count)
    assert time.process_time() - began < 20  # Listing them would take many minutes.


def test_memory_follows_the_blocks_and_not_the_dense_size():
    program = """
        n = 20_000
        places = np.arange(n).repeat(4).reshape(-1, 4)
        t = einloom.BlockSparse([[2] * n] * 4, places, np.ones((n, 2, 2, 2, 2)))
        def work():
            r = einloom.einsum("abcd,cdef,efgh->hgba", t, t, t)
            assert r.shape == (2 * n,) * 4 and (r.blocks[-1] == 16).all()
        print(peak_of(work) // n)
    """
    assert int(run_python(WATCHING_MEMORY + program)) < 3000
