#!/bin/sh
# Uses each subcommand and flag once. It runs in an empty folder, with `einloom` and a `python` that
# has NumPy on the PATH.
set -eux

python -c '
import numpy as np
np.save("a.npy", np.arange(6.0).reshape(2, 3))
np.savez("b.npz", w=np.ones((3, 4), "f4"), v=np.arange(4))'

json() { python -c "import json, sys; x = json.load(sys.stdin); assert $1, x"; }
status() { "$@" 2>/dev/null && echo 0 || echo $?; }

einloom --version | grep '^einloom '
einloom einsum 'ij,jk,k->i' a.npy b.npz:w b.npz:v | json 'x == [18, 72]'
einloom einsum 'ij,jk->ik' a.npy b.npz:w -o c.npy --json --dtype f32 --precision strict -t 1 |
  json 'x["format_version"] == 1 and x["output"] == {"dtype": "f32", "shape": [2, 4], "file": "c.npy"}'
einloom einsum 'ij->ji' c.npy --output m.safetensors:t --device cpu --threads 2
einloom einsum 'ij->ji' m.safetensors:t -o m.safetensors:t
einloom einsum 'ij->i' m.safetensors -o d.npz
: >empty.npz
einloom einsum 'i->' d.npz:arr_0 -o empty.npz:total
einloom einsum -- '->' empty.npz:total | json 'x == 60'

einloom explain 'ij,jk,kl->il' 100x8 '(8, 900)' 900,4 --json --search-seconds 0.01 |
  json 'x["path"] == [[1, 2], [0, 1]] and x["flops"] == 64000 and x["num_slices"] == 1'
einloom explain 'ij,jk,kl->il' 99X99 '[99,99]' 99x99 --json --memory-limit 16KiB --dtype f32 |
  json 'x["num_slices"] > 1 and x["peak_bytes"] <= 16384 and {"equation", "inputs", "engine"} <= set(x["steps"][0])'
einloom explain 'ij,jk' a.npy b.npz:w --dot | grep '^digraph'
einloom explain 'ij,jk' a.npy 3x5 | grep flops
einloom info | grep '^isa: '
einloom info --json -t 3 | json 'x["threads"] == 3 and "io" in x["components"]'

test "$(status einloom einsum 'ij,jk' a.npy a.npy)" = 1
test "$(status einloom einsum 'ij' a.npy -o b.npz:w)" = 1
test "$(status einloom multiply)" = 2
