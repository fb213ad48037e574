"""Plans: paths, slices, pickles and progress."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import opt_einsum.testing
import pytest
from hypothesis import given
from numpy.testing import assert_array_equal

import einloom
from strategies import SEEDS, einsums, examples
from support import ring, scattered, small_integers


@examples(200)
@given(einsums(most_operands=6), SEEDS)
def test_a_plan_from_shapes_runs_on_any_strides_and_after_pickling(case, seed):
    equation, shapes = case
    rng = np.random.default_rng(seed)
    operands = [small_integers(rng, shape) for shape in shapes]
    expected = np.einsum(equation, *operands)
    plan = einloom.plan(equation, *shapes)
    for each in (plan, plan, pickle.loads(pickle.dumps(plan))):
        assert_array_equal(each(*(scattered(rng, x) for x in operands)), expected, strict=True)


def test_path_flops_and_description():
    equation, shapes = "ij,jk,kl->il", [(100, 8), (8, 900), (900, 4)]
    plan = einloom.plan(equation, *shapes)
    assert plan.path == [(1, 2), (0, 1)]
    assert (
        plan.flops
        == opt_einsum.contract_path(equation, *shapes, shapes=True, optimize=plan.path)[1].opt_cost
    )
    assert plan.num_slices == 1
    assert plan.peak_bytes >= 8 * 4 * 8
    assert "jk,kl" in str(plan) and "3 operands" in repr(plan)
    assert einloom.plan(equation, *shapes, optimize=[(0, 1), (0, 1)]).path == [(0, 1), (0, 1)]
    assert einloom.plan(equation, *shapes, search_seconds=0.01).flops == plan.flops


def test_types():
    a = np.ones((2, 2), "f4")
    assert einloom.plan("ij,jk", a, (2, 2))(a, a).dtype == "f4"
    assert einloom.plan("ij,jk", (2, 2), [2, 2])(a, a).dtype == "f8"
    assert einloom.plan(a, [0, 1], a, [1, 2], dtype="c8", device="cpu")(a, a).dtype == "c8"
    half = np.full(300, 20, "f2")
    assert einloom.plan("i,i", half, half)(half, half, out=np.zeros((), "f4")) == 120_000


def test_slices_add_up(rng):
    equation, operands = ring(rng)
    expected = np.einsum(equation, *operands, optimize=True)
    plan = einloom.plan(equation, *operands, memory_limit=20_000)
    count = plan.num_slices
    assert count > 3 and plan.peak_bytes <= 20_000
    assert_array_equal(plan(*operands), expected)
    assert_array_equal(einloom.einsum(equation, *operands, memory_limit=2e4), expected)
    clone = copy.deepcopy(plan)
    for first, second in [
        (0, range(1, count)),
        (np.array(0), range(1, count)),
        (slice(None, None, 2), slice(1, None, 2)),
        ([2, 0], np.array([1, *range(3, count)])),
        ([], range(count)[::-1]),
    ]:
        assert_array_equal(
            plan(*operands, slices=first) + clone(*operands, slices=second), expected
        )
    for slices in [count, [-1], range(count + 1), [1, 1]]:
        with pytest.raises(ValueError, match=r"^plan: .*slice"):
            plan(*operands, slices=slices)


def test_one_plan_runs_from_many_threads_on_different_strides(rng):
    plan = einloom.plan("ij,jk,kl", *[(40, 40)] * 3)
    arrays = [scattered(rng, small_integers(rng, (40, 40))) for _ in range(100)]
    with ThreadPoolExecutor(8) as pool:
        for a, result in zip(arrays, pool.map(lambda a: plan(a, a, a), arrays), strict=True):
            assert_array_equal(result, a @ a @ a)


def test_operands_that_do_not_match_are_refused():
    plan, a = einloom.plan("ij,jk", (2, 2), (2, 2)), np.ones((2, 2))
    with pytest.raises(ValueError, match="takes 2 operands, not 1"):
        plan(a)
    with pytest.raises(ValueError, match=r"operand 1 has shape \(2, 1\) but the plan is for"):
        plan(a, a[:, :1])
    with pytest.raises(TypeError, match="operand 0 cannot be cast from complex128 to float64"):
        plan(a * 1j, a)
    with pytest.raises(TypeError, match="no submit"):
        plan(a, a, executor=4)


def test_a_plan_beyond_the_machine_can_be_inspected_but_not_run():
    size = 2**24
    plan = einloom.plan("i,j,ij->", (size,), (size,), (size, size), optimize=[(0, 1), (0, 1)])
    assert plan.peak_bytes >= 8 * size**2
    with pytest.raises(MemoryError, match="memory_limit"):
        plan(*(np.broadcast_to(1.0, shape) for shape in [(size,), (size,), (size, size)]))


def test_bad_plans_are_refused(rng):
    equation, operands = ring(rng)
    for options, message in [
        ({"memory_limit": 1}, "memory_limit"),
        ({"search_seconds": -1}, "search_seconds"),
        ({"device": "tpu"}, "'tpu'"),
        ({"device": "cuda"}, "the arrays are on cpu"),
    ]:
        with pytest.raises(ValueError, match=message):
            einloom.plan(equation, *operands, **options)
    with pytest.raises(ValueError, match="negative"):
        einloom.plan("i", (-1,))


def test_a_pickle_of_another_format_is_refused():
    state = einloom.plan("i,i", (2,), (2,)).__getstate__()
    with pytest.raises(ValueError, match="format 99"):
        einloom.Plan.__new__(einloom.Plan).__setstate__({**state, "format": 99})


def test_a_damaged_pickle_is_a_value_error_or_a_plan_that_works(rng):
    equation, operands = ring(rng, 6)
    state = einloom.plan(equation, *operands, memory_limit=1000).__getstate__()
    expected = np.einsum(equation, *operands)
    junk = [
        None,
        -1,
        2**70,
        1.5,
        "x",
        "\ud800",
        b"x",
        [],
        (),
        {},
        [None],
        [[2**40, 0]],
        [(0, -3)],
        ((), ()),
    ]
    junk += [(("a",),) * 4, [list(shape) for shape in state["shapes"]], np.ones(3)]
    damaged = [{**state, field: value} for field in state for value in junk]
    damaged += [{k: v for k, v in state.items() if k != field} for field in state]
    refused = 0
    for each in damaged + junk:
        plan = einloom.Plan.__new__(einloom.Plan)
        try:
            plan.__setstate__(each)
        except ValueError as error:
            assert str(error).startswith("plan: this pickle")
            refused += 1
        else:
            assert "flops" in str(plan)
            assert_array_equal(plan(*operands), expected)
    assert refused > 0.9 * len(damaged)


def test_a_search_shows_a_bar(capsys):
    equation, shapes = opt_einsum.testing.rand_equation(150, 4, seed=0)
    einloom.plan(equation, *shapes, search_seconds=0.5, progress=True)
    assert "searching [" in (text := capsys.readouterr().err) and "100%" in text


def test_a_listener_hears_a_run_and_can_stop_it():
    class StopError(Exception):
        pass

    def listener(fraction):
        assert 0 <= fraction < 1
        raise StopError

    ones = np.broadcast_to(1.0, (100_000, 100_000))
    plan = einloom.plan("ij,jk,ki->", ones, ones, ones, memory_limit=100_000)
    with pytest.raises(StopError):
        plan(ones, ones, ones, progress=listener)
