"""Uses each public function and argument once."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import opt_einsum
import torch
from numpy.testing import assert_allclose, assert_array_equal

import einloom


def refuses(error, function, *arguments, **options):
    try:
        function(*arguments, **options)
    except error:
        return True
    return False


a, b, c = np.random.default_rng(0).integers(-3, 4, (3, 12, 12)).astype(float)

# einsum
assert_array_equal(einloom.einsum("ij,jk,kl", a, b, c), a @ b @ c, strict=True)
assert_array_equal(einloom.einsum(a, [0, 70], b, [70, ...], [..., 0]), (a @ b).T)
assert np.shares_memory(einloom.einsum("ii->i", a), a)
assert einloom.einsum("i,i", [1, 2], (3, 4)) == 11
out = np.ones((12, 12), "f4")
assert einloom.einsum("ij,jk", a, b, out=out, alpha=2, beta=3, casting="same_kind") is out
assert_array_equal(out, 2 * a @ b + 3)
narrow = einloom.einsum("ij,jk", a + 0.25, b, dtype="i4", casting="unsafe", order="F")
assert narrow.flags.f_contiguous
assert_array_equal(narrow, (a + 0.25).astype("i4") @ b.astype("i4"), strict=True)
assert_array_equal(einloom.einsum("ij,jk", a.astype(">f8"), b, memory_limit=0), a @ b)
path, text = einloom.einsum_path("ij,jk,kl", a, b, c, optimize="greedy")
assert path[0] == "einsum_path" and isinstance(text, str)
for optimize in (True, False, None, "greedy", "optimal", ("greedy", 10), path, [(0, 1, 2)]):
    assert_array_equal(einloom.einsum("ij,jk,kl", a, b, c, optimize=optimize), a @ b @ c)
for precision in ("standard", "strict", "high", "low"):
    assert_array_equal(einloom.einsum("ij,jk", a, b, precision=precision, memory_limit=1e6), a @ b)
assert refuses(ValueError, einloom.einsum, "ij,jk", a, b[:2])
assert refuses(TypeError, einloom.einsum, "ij,jk", a, b, dtype="f4")

# The other operations
assert_array_equal(einloom.tensordot(a, b), np.tensordot(a, b), strict=True)
assert_array_equal(einloom.tensordot(a=a, b=b, axes=([0], [1])), a.T @ b.T)
assert_array_equal(einloom.transpose(a, axes=(1, 0)), a.T)
assert_array_equal(einloom.reduce("ij->j", a, "max", "abs", 2), 2 * abs(a).max(0))
total = np.ones(12)
assert_array_equal(einloom.reduce("ij->i", a, op="add", beta=1, out=total), a.sum(1) + 1)
options = {"unary": ("tanh", "identity", "neg"), "binary": ("max", "add"), "scale": (2, 3, 1)}
fused = einloom.elementwise("ij,ji,j->ij", a, b, c[0], **options, grouping="left", out=None)
assert_allclose(fused, np.maximum(2 * np.tanh(a), 3 * b.T) - c[0])
assert_array_equal(opt_einsum.contract("ij,jk,kl", a, b, c, backend="einloom"), a @ b @ c)

# Plans
plan = einloom.plan("ij,jk,kl", a, (12, 12), [12, 12], memory_limit=600, search_seconds=0.01)
assert isinstance(plan, einloom.Plan) and plan.num_slices > 1 and plan.peak_bytes <= 600
assert len(plan.path) == 2 and plan.flops >= 4 * 12**3 and "flops" in str(plan)
rest = range(1, plan.num_slices)
assert_array_equal(plan(a, b, c, slices=0) + copy.copy(plan)(a, b, c, slices=rest), a @ b @ c)
with ThreadPoolExecutor(2) as pool:
    again = pickle.loads(pickle.dumps(plan))
    assert_array_equal(again(a, b, c, executor=pool, progress=lambda _: None), a @ b @ c)
typed = einloom.plan("i,i", (3,), (3,), dtype="f4", device="cpu", precision="strict")
assert typed(np.ones(3, "f2"), np.ones(3, "f4"), out=np.zeros(())) == 3

# PyTorch
x = torch.tensor(a, requires_grad=True)
einloom.einsum("ij,jk->", [x, torch.tensor(b)]).backward()
assert_array_equal(x.grad, np.broadcast_to(b.sum(1), a.shape))
assert_array_equal(
    torch.vmap(lambda row: einloom.einsum("i,i", row, row))(x.detach()), (a * a).sum(1)
)
assert einloom.einsum("ij,jk", x.detach(), b).dtype == torch.float64
with torch.no_grad(), torch.device("cpu"):
    assert_array_equal(einloom.reduce("ij->i", x), a.sum(1))
# As an exported program calls it.
product = torch.ops.einloom.contract.default(
    "AB,BC,CD->DA", [x, x, x], torch.float64, 2, "standard", "path", [1, 2, -1, 0, 1, -1], None
)
assert product.requires_grad
assert_array_equal(product.detach(), 2 * (a @ a @ a).T)

# Settings
einloom.set_num_threads(3)
einloom.empty_cache()
facts = einloom.info()
assert (
    einloom.get_num_threads() == facts["threads"] == 3 and facts["version"] == einloom.__version__
)
assert {"isa", "l1_bytes", "l2_bytes", "l3_bytes", "has_sleef", "has_cuda", "gpus"} <= set(facts)
assert {"why_no_gpu", "why_no_cublas", "pool_bytes_in_use", "pool_idle_bytes"} <= set(facts)
