"""InferenceSession's compile cache, and sessions in other processes."""

import os
import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import fusec
from fusec import _cache, _compiler
from test_embedding import scaling


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FUSEC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiles(cache, monkeypatch):
    """Grows by one for each compile."""
    calls, original = [], _compiler._run_compiler

    def record(arguments, source):
        printed = original(arguments, source)
        if "-o" in arguments:
            calls.append(arguments)
        return printed

    monkeypatch.setattr(_compiler, "_run_compiler", record)
    return calls


def factors_of(session):
    (tensor,) = session.get_inputs()
    return session.run(None, {"x0": np.ones((1, tensor.shape[1]), np.float32)})[0][0].tolist()


@pytest.mark.parametrize("cached", [True, False])
def test_a_percent_sign_in_the_cache_or_tmpdir(tools, tmp_path, cached):
    (folder := tmp_path / "50%").mkdir()
    script = (
        "import sys, fusec.ops; fusec.InferenceSession(sys.argv[1]); fusec.ops.prelu([-2.0], 0.5)"
    )
    settings = {"TMPDIR": str(folder), "FUSEC_CACHE_DIR": str(folder) if cached else ""}
    command = [sys.executable, "-c", script, tools.save(scaling([1, 2]))]
    subprocess.run(command, env=os.environ | settings, check=True)
    assert any(folder.rglob("*.so")) == cached


def test_compiles_once_for_the_same_bytes_and_options(tools, compiles):
    model = scaling([1, 2])
    for source in (tools.save(model), tools.save(model), model.SerializeToString()):
        assert factors_of(fusec.InferenceSession(source)) == [1, 2]
    assert len(compiles) == 1
    fixed = fusec.InferenceSession(tools.save(model), shapes={"x0": (1, 2)})
    assert (fixed.get_inputs()[0].shape, len(compiles)) == ([1, 2], 2)


def test_machines_with_different_extensions_have_their_own_entries(tools, compiles, monkeypatch):
    model = tools.save(scaling([1, 2]))
    for host in ["x86-64-v3", "x86-64-v3+avxvnni"] * 2:
        monkeypatch.setattr(_compiler, "_host", lambda host=host: host)
        fusec.InferenceSession(model)
    assert len(compiles) == 2


def test_the_key_has_every_extension_that_the_compiler_may_choose(tools, bin_dir):
    refusal = subprocess.run([bin_dir / "fusec", "--cpu=none"], capture_output=True, text=True)
    assert set(re.findall(r"\+(\w+)", refusal.stderr)) == set(_compiler._EXTENSIONS)
    product = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 17]>
        product (uint8[4, 8] a, int8[8, 4] b) => (int32[4, 4] y) { y = MatMulInteger(a, b) }"""
    )
    chosen = fusec.InferenceSession(tools.save(product)).placement.processor
    assert set(chosen.split("+")) <= set(_compiler._host().split("+"))


def test_sees_a_change_that_keeps_size_and_time(tmp_path, compiles):
    path, data = tmp_path / "model.onnx", tmp_path / ("long name " * 14)
    external = {"save_as_external_data": True, "location": data.name, "size_threshold": 0}
    onnx.save(scaling([1, 2]), path, **external)
    assert factors_of(fusec.InferenceSession(path)) == [1, 2]

    def overwrite(file, contents):
        status = file.stat()
        file.write_bytes(contents)
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))

    overwrite(data, np.float32([3, 4]).tobytes())
    assert factors_of(fusec.InferenceSession(path)) == [3, 4]
    overwrite(path, path.read_bytes().replace(b"Mul", b"Add"))
    assert factors_of(fusec.InferenceSession(path)) == [4, 5]
    with pytest.raises(fusec.CompileError, match="by its path, not its bytes"):
        fusec.InferenceSession(path.read_bytes())
    data.unlink()
    with pytest.raises(fusec.CompileError, match="no such file"):
        fusec.InferenceSession(path)


def with_data(folder, factors):
    folder.mkdir(exist_ok=True)
    external = {"save_as_external_data": True, "location": "a $b#\\ c", "size_threshold": 0}
    onnx.save(scaling(factors), folder / "model.onnx", **external)
    return folder / "model.onnx", folder / external["location"]


def test_one_model_with_different_data(tmp_path, cache, compiles):
    first, second, copy = (
        with_data(tmp_path / name, [1, factor])[0]
        for name, factor in zip("abc", (2, 3, 2), strict=True)
    )
    for path, factor in [(first, 2), (second, 3), (copy, 2), (second, 3)]:
        assert factors_of(fusec.InferenceSession(path)) == [1, factor]
    assert len(compiles) == 2
    (listing,) = cache.glob("*.files")
    for damage in (b"", b"model.onnx"):
        listing.write_bytes(damage)
        assert factors_of(fusec.InferenceSession(second)) == [1, 3]


def test_a_line_break_in_the_path(tmp_path, cache):
    path, data = with_data(tmp_path / "a\nb", [1, 2])
    assert factors_of(fusec.InferenceSession(path)) == [1, 2]
    data.write_bytes(np.float32([3, 4]).tobytes())
    assert factors_of(fusec.InferenceSession(path)) == [3, 4]


@pytest.mark.parametrize("seen_before", [False, True])
def test_data_that_changes_during_a_compile(tmp_path, cache, monkeypatch, seen_before):
    path, data = with_data(tmp_path, [1, 2])
    if seen_before:
        fusec.InferenceSession(path)
        data.write_bytes(np.float32([3, 4]).tobytes())
    original = _compiler._run_compiler

    def compile_then_write(*arguments):
        printed = original(*arguments)
        data.write_bytes(np.float32([5, 6]).tobytes())
        return printed

    with monkeypatch.context() as patch:
        patch.setattr(_compiler, "_run_compiler", compile_then_write)
        with pytest.raises(fusec.Error, match="changed during the compile"):
            fusec.InferenceSession(path)
    assert factors_of(fusec.InferenceSession(path)) == [5, 6]


def test_mends_a_damaged_entry(tools, cache, compiles):
    model = tools.save(scaling([1, 2]))
    fusec.InferenceSession(model)
    (entry,) = cache.iterdir()
    start = entry.read_bytes()[:5000]
    entry.unlink()
    entry.write_bytes(start)
    for _ in range(2):
        assert factors_of(fusec.InferenceSession(model)) == [1, 2]
    assert len(compiles) == 2


def test_a_refusal_leaves_nothing(cache):
    with pytest.raises(fusec.CompileError, match="not an ONNX model"):
        fusec.InferenceSession(b"not a model")
    assert not list(cache.iterdir())


def test_works_without_its_folder(tools, cache):
    cache.write_text("a file is in the way")
    with pytest.warns(RuntimeWarning, match="compiling without a cache"):
        assert factors_of(fusec.InferenceSession(tools.save(scaling([1, 2])))) == [1, 2]


def test_drops_the_least_recently_used_and_only_its_own(tools, cache, compiles, monkeypatch):
    first, second, third = (tools.save(scaling([1, factor])) for factor in (2, 3, 4))
    fusec.InferenceSession(first)
    monkeypatch.setattr(_cache, "_MAX_BYTES", 2.5 * next(cache.iterdir()).stat().st_size)
    mine, abandoned = cache / "mine.so", cache / f"{'0' * 64}.part-x"
    mine.touch()
    abandoned.mkdir()
    for path in (mine, abandoned):
        os.utime(path, (0, 0))
    evicted = fusec.InferenceSession(second)
    for model in (first, third, first):
        fusec.InferenceSession(model)
    assert (len(compiles), len(list(cache.iterdir())), mine.exists()) == (3, 3, True)
    assert factors_of(pickle.loads(pickle.dumps(evicted))) == [1, 3]


OPEN_AND_RUN = """
import sys, fusec, fusec._compiler as compiler
original = compiler._run_compiler
def record(arguments, source):
    if "-o" in arguments:
        print("compiled")
    return original(arguments, source)
compiler._run_compiler = record
print("ready", flush=True)
sys.stdin.read()
print(fusec.InferenceSession(sys.argv[1]).run(None, {"x0": [[1, 1]]})[0])
"""


def test_concurrent_processes_compile_once(tools, cache):
    command = [sys.executable, "-c", OPEN_AND_RUN, tools.save(scaling([1, 2]))]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen(command, **pipes) for _ in range(4)]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 4
    for process in processes:
        process.stdin.close()
    output = "".join(process.stdout.read() for process in processes)
    assert [process.wait() for process in processes] == [0] * 4
    assert (output.count("compiled"), output.count("[[1. 2.]]")) == (1, 4)
    assert len(list(cache.iterdir())) == 1


@pytest.mark.parametrize("form", ["path", "bytes", "folder"])
def test_a_pickle_needs_no_file(tools, tmp_path, cache, form):
    path = tools.save(scaling([1, 2]))
    source = {"path": path, "bytes": path.read_bytes(), "folder": tools.compile(path)}[form]
    session = fusec.InferenceSession(source, threads=2)
    for folder in tmp_path.iterdir():
        shutil.rmtree(folder)
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).run(None, {'x0': [[2, 2]]}))"
    output = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(session))
    assert b"[[2., 4.]]" in output
