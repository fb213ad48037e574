"""PyTorch's and CuPy's arrays on a real GPU."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import einloom
from einloom import einsum
from support import ring, small_integers

pytestmark = pytest.mark.skipif(not einloom.info()["gpus"], reason=einloom.info()["why_no_gpu"])

# About a tenth of a second, in which work that ignored the stream would read its input too early.
DELAY_CYCLES = 200_000_000


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "c8", "c16"])
def test_results_stay_in_the_library_and_on_the_device(rng, torch, cupy, dtype):
    a = small_integers(rng, (33, 33), dtype)
    tensor, array = torch.from_numpy(a).cuda(), cupy.asarray(a)
    result = einsum("ij,jk", tensor.conj(), array)
    assert result.is_cuda
    assert_array_equal(result.cpu(), a.conj() @ a)
    result = einsum("ij,jk", array[::-1], tensor, order="F")
    assert isinstance(result, cupy.ndarray) and result.flags.f_contiguous
    assert_array_equal(result.get(), a[::-1] @ a)
    assert_array_equal(einloom.reduce("ij->j", array).get(), a.sum(0))
    assert_array_equal(einloom.elementwise("ij,ji->ij", array, array, out=array).get(), a + a.T)


def test_torch_work_is_ordered_on_the_current_stream(torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        a = torch.zeros(256, 256, device="cuda")
        einsum("ij,jk,kl", a, a, a)
        torch.cuda._sleep(DELAY_CYCLES)
        a += 1
        result = einsum("ij,jk,kl", a, a, a)
        assert not torch.cuda.current_stream().query()
        assert (result == 256**2).all()


def test_cupy_work_is_ordered_with_its_stream_and_with_torch(torch, cupy):
    with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(torch.cuda.Stream()):
        a, b = cupy.ones((256, 256), "f4"), torch.zeros(256, 256, device="cuda")
        torch.cuda._sleep(DELAY_CYCLES)
        b += 1
        assert (einsum("ij,jk", a, b) == 256).all()


def test_gradients(torch):
    operands = [
        torch.randn(3, 3, dtype=torch.complex128, device="cuda", requires_grad=True)
        for _ in range(3)
    ]
    assert torch.autograd.gradcheck(lambda *x: einsum("ij,jk,kk->i", *x), operands)


def test_a_sliced_plan(rng, cupy):
    equation, operands = ring(rng)
    arrays = [cupy.asarray(operand) for operand in operands]
    plan = einloom.plan(equation, *arrays, memory_limit=20_000)
    assert_array_equal(plan(*arrays).get(), np.einsum(equation, *operands, optimize=True))


def test_two_devices_are_refused(cupy):
    with pytest.raises(ValueError, match="operand 0 is on cuda:0 but operand 1 is on cpu"):
        einsum("i,i", cupy.ones(2), np.ones(2))
