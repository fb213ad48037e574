"""The einloom command, on files that NumPy and the safetensors package write and read."""

import contextlib
import json
import os
import signal
import struct
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from command import COMMAND, needs_command, refusal, run

TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]

pytestmark = needs_command


@pytest.fixture(autouse=True)
def _in_a_folder_with_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", np.arange(6.0).reshape(2, 3))
    np.savez("b.npz", w=np.arange(12.0).reshape(3, 4), bias=np.ones(4))


def test_contracts_files_of_all_three_formats():
    v = np.arange(4, dtype="f4")
    safetensors.numpy.save_file({"layer:0.v": v, "other": v[:1]}, "m.safetensors", {"by": "test"})
    operands = ["ij,jk,k->i", "a.npy", "b.npz:w", "m.safetensors:layer:0.v"]
    expected = np.load("a.npy") @ np.load("b.npz")["w"] @ v
    report = json.loads(run("einsum", *operands, "-o", "c.npy", "--json", "--threads", "1"))
    assert report["output"] == {"dtype": "f64", "shape": [2], "file": "c.npy"}
    np.testing.assert_array_equal(np.load("c.npy"), expected, strict=True)
    assert json.loads(run("einsum", *operands)) == list(expected)
    run("einsum", *operands, "-o", "c.npz:y", "--dtype", "f32", "--precision", "strict")
    np.testing.assert_array_equal(np.load("c.npz")["y"], expected.astype("f4"), strict=True)


@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_in_every_way_numpy_writes_it(dtype):
    array = (np.arange(6).reshape(2, 3) * (1 + 2j if dtype[0] == "c" else 1)).astype(dtype)
    swapped = array.astype(array.dtype.newbyteorder())
    for version, form in enumerate([array, np.asfortranarray(array), swapped], start=1):
        with open("x.npy", "wb") as file:
            np.lib.format.write_array(file, form, (version, 0))
        run("einsum", "ij->ji", "x.npy", "-o", "y.npy")
        np.testing.assert_array_equal(np.load("y.npy"), array.T, strict=True)
    if dtype != "c16":
        safetensors.numpy.save_file({"x": array}, "x.safetensors")
        run("einsum", "ij->ji", "x.safetensors", "-o", "y.safetensors:y")
        loaded = safetensors.numpy.load_file("y.safetensors")["y"]
        np.testing.assert_array_equal(loaded, array.T, strict=True)


def test_compressed_and_zip64_archives_scalars_and_empty_arrays(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    np.savez_compressed("z.npz", s=2.0, ones=np.ones(10**6), zeros=np.zeros(10**7), e=np.ones(0))
    assert run("einsum", ",i,j->", "z.npz:s", "z.npz:ones", "z.npz:ones") == "2e+12\n"
    assert run("einsum", "i->", "z.npz:zeros") == "0\n"
    run("einsum", "i,->i", "z.npz:e", "z.npz:s", "-o", "e.npz")
    assert np.load("e.npz")["arr_0"].shape == (0,)


def test_a_memory_limit_slices_and_keeps_the_result():
    x = np.random.default_rng(0).integers(-2, 3, (40, 40)).astype(float)
    np.save("x.npy", x)
    clique = ["ab,ac,ad,bc,bd,cd->", *["x.npy"] * 6]
    report = json.loads(
        run("einsum", *clique, "--memory-limit", "100 KiB", "-o", "c.npy", "--json")
    )
    assert report["num_slices"] > 1 and report["peak_bytes"] <= 102400
    assert np.load("c.npy") == np.einsum(clique[0], *[x] * 6)


@pytest.mark.parametrize("shape", ["3x4", "3X4", "3,4", "(3, 4)", "[3,4]", "3 x 4", "b.npz:w"])
def test_shapes_as_people_type_them(shape):
    report = json.loads(run("explain", "ij,j,->i", shape, "(4,)", "()", "--json"))
    assert [operand["shape"] for operand in report["operands"]] == [[3, 4], [4], []]


def test_explain_and_info():
    chain = ["explain", "ij,jk,kl->il", "100x8", "8x900", "900x4"]
    report = json.loads(run(*chain, "--json"))
    assert report["path"] == [[1, 2], [0, 1]] and report["flops"] == 2 * (8 * 900 * 4 + 100 * 8 * 4)
    assert report["steps"][0]["equation"] in run(*chain)
    assert run(*chain, "--dot").count(" -> t") == 4
    assert json.loads(run("info", "--json", "-t", "3"))["threads"] == 3
    assert "components: io" in run("info")
    assert "einloom einsum 'ij,jk->ik'" in run("einsum", "--help")


def test_names_stay_text():
    name = '../"];x[\\N&lt;\x1b[2J\n'
    np.savez("odd.npz", **{name: np.ones(2)})
    operand = f"odd.npz:{name}"
    assert json.loads(run("explain", "i", operand, "--json"))["operands"][0]["source"] == operand
    assert r"../\"];x[\\N&amp;lt;\\x1b[2J\\x0a" in run("explain", "i", operand, "--dot")
    assert r"\x1b[2J\x0a" in refusal("einsum", "i", "odd.npz:other")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ij,jk", "a.npy", "a.npy"], "label 'j'"),
        (["ij", "none.npy"], "'none.npy': cannot open"),
        (["ij", "b.npz:v"], "it holds 'w', 'bias'"),
        (["ij", "cut.npy"], "'cut.npy': it is truncated"),
        (["i", "objects.npy"], "'objects.npy': it holds pickled"),
        (["i", "text.npy"], "'<U1' is unknown"),
        (["i", "claims.npz"], "claims 4000000000 bytes"),
        (["ij", "a.npy", "--memory-limit", "2GiBs"], "'2GiBs' is not a size"),
        (["ij", "a.npy", "--precision", "best"], "standard, strict"),
        (["ij", "a.npy", "--device", "cuda:99"], "GPU"),
        (["ij", "a.npy", "--threads", "0"], "threads"),
        (["ij", "a.npy", "--dtype", "bf16"], "use .safetensors"),
        (["ij", "a.npy", "--what"], "--help"),
        (["ij", "a.npy", "--a\n\x1b[2J"], r"--a\x0a\x1b[2J"),
        (["ij", "a.npy", "--threads", "1\n2"], r"1\x0a2"),
        (["ij->z", "a.npy"], "label 'z'"),
        (["ij", "a.npy", "--dtype", "i32"], "is f64 but the output is i32"),
        (["ij", "pointer.safetensors"], "it opens with 'version https://git-lfs"),
        (["ij", "as-text.npy"], "line ends were converted"),
    ],
)
def test_bad_input_gives_one_line_and_keeps_the_old_output(arguments, cause):
    Path("cut.npy").write_bytes(Path("a.npy").read_bytes()[:-1])
    Path("as-text.npy").write_bytes(Path("a.npy").read_bytes().replace(b"\n", b"\r\n"))
    Path("pointer.safetensors").write_text("version https://git-lfs.example/spec/v1\n")
    np.save("objects.npy", np.array([{}]))
    np.save("text.npy", np.array(["a"]))
    np.savez_compressed("claims.npz", np.ones(3))
    archive = bytearray(Path("claims.npz").read_bytes())
    struct.pack_into("<I", archive, archive.index(b"PK\1\2") + 24, 4_000_000_000)
    Path("claims.npz").write_bytes(archive)
    Path("old.npy").write_text("old")
    before = set(os.listdir())
    assert cause in refusal("einsum", *arguments, "-o", "old.npy")
    assert Path("old.npy").read_text() == "old" and set(os.listdir()) == before


def test_outputs_that_cannot_be_written():
    assert "'no/c.npy': cannot write" in refusal("einsum", "ij", "a.npy", "-o", "no/c.npy")
    assert "drop its member 'bias'" in refusal("einsum", "ij", "a.npy", "-o", "b.npz:w")
    assert set(np.load("b.npz")) == {"w", "bias"}


def safetensors_with(header, data=b""):
    return struct.pack("<Q", len(header)) + header + data


def test_a_container_that_cannot_be_listed_is_left_alone():
    whole = safetensors.numpy.save({"keep": np.ones(4), "other": np.ones(4)})
    unreadable = b'{"keep":{"dtype":"F4","shape":[-1],"data_offsets":[0,0]}}'
    for name, content in [
        ("m.safetensors", whole[:-1]),
        ("m.safetensors", safetensors_with(unreadable)),
        ("M.SAFETENSORS", whole),
        ("m.npz", Path("b.npz").read_bytes()[:-30]),
        ("m.npz", Path("a.npy").read_bytes()),
        ("m.npz", b"version https://git-lfs"),
    ]:
        Path(name).write_bytes(content)
        for output in (name, f"{name}:new"):
            assert "drop" in refusal("einsum", "ij", "a.npy", "-o", output)
            assert Path(name).read_bytes() == content


def test_extensions_in_any_case_and_members_with_their_suffix():
    Path("b.npz").rename("B.NPZ")
    assert json.loads(run("einsum", "i,i", "B.NPZ:bias", "B.NPZ:bias.npy")) == 4
    run("einsum", "i", "B.NPZ:bias", "-o", "C.Npz:x.npy")
    run("einsum", "i", "C.Npz:x.npy", "-o", "D.NPY")
    np.testing.assert_array_equal(np.load("D.NPY"), np.ones(4))


def test_a_container_is_opened_once_and_many_need_few_descriptors():
    count = 300
    members = {f"t{i}": np.eye(2) for i in range(count)}
    np.savez("m.npz", **members)
    for name in members:
        np.savez(f"{name}.npz", np.eye(2))
    equation = ",".join(chr(0x4E00 + i) + chr(0x4E01 + i) for i in range(count))

    def bytes_read(operand):
        # The shell's count includes that of a child which it has waited for.
        script = 'ulimit -n 200 && "$@" && grep rchar /proc/$$/io'
        command = ["sh", "-c", script, "sh", COMMAND, "einsum", equation]
        output = subprocess.check_output([*command, *map(operand.format, members)], text=True)
        values, _, read = output.partition("rchar:")
        assert json.loads(values) == [[1, 0], [0, 1]]
        return int(read)

    assert bytes_read("m.npz:{}") < 3 * bytes_read("{}.npz") + 10 * os.path.getsize("m.npz")


@pytest.mark.parametrize(
    ("opening", "unit", "ending"),
    [
        (b"{", b'"":{},', b'"":{}}'),
        (b"{", b'"":{"shape":[' + b"0," * 32 + b"0]},", b'"":{}}'),
        (b"{", b'"":{"dtype":"","shape":[0],"data_offsets":[0,0]},', b'"":{}}'),
        (b"{", b"\n", b"!"),
        (b'{"', b"a", b"\n"),
    ],
    ids=["bare names", "long shapes", "whole entries", "line ends", "one name"],
)
def test_the_largest_header_takes_under_a_gibibyte(opening, unit, ending):
    Path("m.safetensors").write_bytes(
        safetensors_with(opening + unit * (99_000_000 // len(unit)) + ending)
    )
    within = ("sh", "-c", 'ulimit -v 1048576 && exec "$@"', "sh")
    assert "'m.safetensors'" in refusal("einsum", "i", "m.safetensors:w", launcher=within)
    Path("m.safetensors").unlink()


@pytest.mark.parametrize("output", ["c.npy", "c.npz", "c.safetensors"])
def test_a_full_disk_leaves_the_old_file(output):
    np.save("v.npy", np.ones(100))
    run("einsum", "ij", "a.npy", "-o", output)
    old, before = Path(output).read_bytes(), set(os.listdir())
    small_disk = ("sh", "-c", 'ulimit -f 8 && exec "$@"', "sh")
    message = refusal("einsum", "i,j", "v.npy", "v.npy", "-o", output, launcher=small_disk)
    assert f"'{output}': cannot write it" in message and "File too large" in message
    assert Path(output).read_bytes() == old and set(os.listdir()) == before


@pytest.mark.parametrize(
    ("number", "disposition"),
    [
        (signal.SIGINT, "--default-signal"),
        (signal.SIGTERM, "--default-signal"),
        (signal.SIGHUP, "--default-signal"),
        (signal.SIGHUP, "--ignore-signal"),
    ],
)
def test_a_signal_during_the_write_leaves_a_whole_file_and_no_draft(number, disposition):
    np.save("v.npy", np.ones(2000))
    command = ["env", disposition, COMMAND, "einsum", "i,j", "v.npy", "v.npy", "-o", "a.npy"]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not is_writing():
            pass
        process.send_signal(number)
    assert process.returncode in ((0,) if "ignore" in disposition else (0, -number))
    assert (np.load("a.npy") == np.ones((2000, 2000))).all()
    assert set(os.listdir()) == {"a.npy", "b.npz", "v.npy"}


def is_writing():
    with contextlib.suppress(FileNotFoundError):
        return any(draft.stat().st_size for draft in Path().glob(".*"))


@pytest.mark.parametrize("shape", ["3x", "x", "3.5x4", "3xx4", "(3,-4)", "(3", "", "9" * 20])
def test_bad_shapes(shape):
    assert "is not an extent" in refusal("explain", "ij", shape)
