"""The runtime on other systems: Windows under Wine, musl, an old glibc, and a link for macOS."""

import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import ziglang

import make_cases
from helpers import ROOT, GraphBuilder, assert_close, llvm_folder, read_tensors, run_onnxruntime
from test_contexts import noisy_ramp
from test_embedding import run
from test_processors import arm, conv_prelu, launching, require, x86_only  # noqa: F401 (a fixture)

ZIG = Path(ziglang.__file__).with_name("zig")
CROSS = ROOT / "build/cross"
FILTER = [ROOT / "test/runtime/filter.c", f"-I{ROOT}/include"]
API = set(re.findall(r"\b(fusec_\w+)\(\s*\w", (ROOT / "include/fusec/runtime.h").read_text()))
MOST_BYTES = 100_000


@pytest.fixture(scope="module")
def llvm():
    return llvm_folder()


def cross(name):
    """The tree that scripts/cross installs."""
    subprocess.run([ROOT / "scripts/cross", name], check=True)
    return CROSS / name


def build_with_toolchain(name, folder, targets, *options):
    """Builds only `targets`, and returns the build's folder."""
    build = CROSS / "objects" / folder
    build.mkdir(parents=True, exist_ok=True)
    options = [
        *("-G", "Ninja", "--toolchain", ROOT / f"cmake/toolchains/{name}.cmake", *options),
        *(
            "-DFUSEC_BUILD_COMPILER=OFF",
            "-DCMAKE_UNITY_BUILD=ON",
            "-DCMAKE_UNITY_BUILD_BATCH_SIZE=0",
        ),
    ]
    # The host's flags are not for this compiler, and pytest's workers take turns.
    locked = ["env", "-uCFLAGS", "-uCXXFLAGS", "-uLDFLAGS", "flock", build]
    run(*locked, "cmake", "-S", ROOT, "-B", build, *options)
    run(*locked, "cmake", "--build", build, "--target", *targets)
    return build


def negation():
    graph = GraphBuilder()
    return graph.model(graph.op("Neg", graph.input([4])))


def run_filter(folder, program, values, *artifact):
    """`program` is filter.c."""
    values.tofile(folder / "in")
    run(program, folder / "in", folder / "out", *artifact)
    return [np.fromfile(folder / "out", np.float32)]


def check_filter(folder, program, *artifact):
    """Its model is conv_prelu."""
    model, inputs = conv_prelu()
    (expected,) = run_onnxruntime(model, inputs)
    assert_close(run_filter(folder, program, *inputs, *artifact), [expected.ravel()])


# --- Windows


@pytest.fixture(scope="module")
def wine():
    """The command that runs a Windows program. Wine starts slowly, so its server lingers."""
    if platform.machine() != "x86_64":
        pytest.skip("needs an x86-64 host")
    prefix = CROSS / "wine"
    prefix.mkdir(parents=True, exist_ok=True)
    variables = ["env", f"WINEPREFIX={prefix}", "WINEDEBUG=-all", "LC_ALL=C.UTF-8"]
    variables += ["WINEDLLOVERRIDES=mscoree,mshtml,winemenubuilder.exe=", "DISPLAY="]
    command = [*variables, require("wine")]
    # What these start outlives them, so it must hold neither the lock nor a test's pipes.
    start = ["sh", "-c", "wineserver -p60; wine cmd /c exit"]
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    subprocess.run(["flock", "--close", prefix, *variables, *start], check=True, **quiet)
    return command


@pytest.fixture(scope="module")
def windows_tree(wine):
    return cross("windows")


@pytest.fixture
def windows(wine, windows_tree, tmp_path):
    """Tools whose fusec-run is the one for Windows."""
    return launching(tmp_path, *wine, windows_tree / "bin/fusec-run.exe")


@pytest.mark.slow
@pytest.mark.parametrize("recipe", make_cases.RECIPES, ids=lambda recipe: recipe.__name__)
def test_case_under_wine(tools, windows, tmp_path, recipe):
    make_cases.write_case(recipe, tmp_path)
    case = tmp_path / recipe.__name__
    expected = read_tensors(case, "output")
    for triple in ["x86_64-windows-msvc", "x86_64-windows-gnu"]:
        artifact = tools.compile(case / "model.onnx", "--triple", triple)
        actual = windows.run(artifact, read_tensors(case, "input"), threads=3)
        assert_close(actual, expected)
        for got, want in zip(actual, expected, strict=True):
            np.testing.assert_allclose(got, want, rtol=make_cases.RTOL, atol=make_cases.ATOL)


@pytest.mark.slow
def test_blocks_and_random_numbers_under_wine(tools, windows):
    model, inputs, expected = noisy_ramp(tools)
    for triple in ["x86_64-windows-msvc", "x86_64-windows-gnu"]:
        artifact = tools.compile(model, "--triple", triple)
        assert_close(windows.run(artifact, inputs, threads=3), expected)


@pytest.mark.slow
def test_the_runtimes_own_tests_under_wine(wine, windows_tree, tmp_path):
    # Unoptimized, to be quick. They then get the DLL that users get.
    options = ["-DFUSEC_BUILD_TESTS=ON", "-DCMAKE_BUILD_TYPE=None"]
    build = build_with_toolchain("windows", "windows-tests", ["fusec-runtime-test"], *options)
    shutil.copy(windows_tree / "bin/libfusec_runtime.dll", tmp_path)
    report = run(*wine, shutil.copy(build / "bin/fusec-runtime-test.exe", tmp_path))
    assert int(re.search(r"PASSED  \] (\d+) tests", report)[1]) > 50
    assert "SKIPPED" not in report


@pytest.mark.slow
def test_any_folder_name_under_wine(tools, windows, tmp_path):
    model, inputs = conv_prelu()
    folder = tmp_path / "modèle 模型 😀"
    folder.mkdir()
    tools.compile(model, "--triple=x86_64-windows-msvc").rename(folder / "é")
    np.save(folder / "入=力.npy", inputs[0])
    flags = ["-i", folder / "入=力.npy", "--save", folder / "出力", "--trace", folder / "ü.json"]
    windows.call("fusec-run", "Z:" + str(folder / "é").replace("/", "\\"), *flags, "--threads=3")
    assert_close([np.load(folder / "出力/output_0.npy")], run_onnxruntime(model, inputs))
    assert "traceEvents" in (folder / "ü.json").read_text()
    assert "模型 😀/ñ: No such file" in windows.call("fusec-run", folder / "ñ", status=1).stderr


@pytest.mark.slow
def test_refusals_under_wine(tools, windows):
    for flags, phrase in [
        (["--triple=x86_64-linux-gnu"], "is for Linux or Android, but this machine runs Windows"),
        (["--triple=aarch64-windows-msvc"], "is for AArch64, but this machine is x86-64"),
        (["--triple=x86_64-windows-gnu", "--target=cuda"], "no NVIDIA driver: nvcuda.dll: "),
    ]:
        artifact = tools.compile(negation(), *flags)
        assert phrase in windows.call("fusec-run", artifact, "--bench", status=1).stderr


@pytest.mark.slow
def test_the_dll_is_small_and_needs_only_windows(windows_tree, llvm):
    library = windows_tree / "bin/libfusec_runtime.dll"
    assert library.stat().st_size < MOST_BYTES
    system = {"KERNEL32.dll", "msvcrt.dll", "api-ms-win-core-synch-l1-2-0.dll"}
    for file in (library, windows_tree / "bin/fusec-run.exe"):
        needed = set(re.findall(r"DLL Name: (.*)", run(llvm / "llvm-objdump", "-p", file)))
        assert needed - system == {library.name} - {file.name}
    exports = run(llvm / "llvm-readobj", "--coff-exports", library)
    assert set(re.findall(r"Name: (.*)", exports)) == API


# --- macOS


@pytest.mark.slow
def test_the_runtime_and_fusec_run_link_for_macos(llvm):
    tree = cross("macos")
    library, program = tree / "lib/libfusec_runtime.dylib", tree / "bin/fusec-run"
    assert library.stat().st_size < MOST_BYTES
    own = {"@rpath/libfusec_runtime.dylib", "/usr/lib/libSystem.B.dylib"}
    for file in (library, program):
        commands = run(llvm / "llvm-objdump", "--macho", "--private-headers", file)
        assert set(re.findall(r"name (\S+\.dylib)", commands)) == own
        assert all(part in commands for part in ["ARM64", "minos 11.0", "LC_CODE_SIGNATURE"])
    assert "path @loader_path/../lib " in commands
    exports = run(
        llvm / "llvm-nm", "--extern-only", "--defined-only", "--format=just-symbols", library
    )
    assert {name[1:] for name in exports.split() if "fusec" in name} == API


@pytest.mark.slow
def test_the_runtime_configures_where_programs_are_bundles(tmp_path):
    """As they are for iOS."""
    toolchain = ["--toolchain", ROOT / "cmake/toolchains/macos.cmake", f"-DFUSEC_ZIG={ZIG}"]
    options = ["-GNinja", "-DFUSEC_BUILD_COMPILER=OFF", "-DCMAKE_MACOSX_BUNDLE=ON"]
    run("cmake", "-S", ROOT, "-B", tmp_path, *toolchain, *options)
    assert "fusec-run.app" not in (tmp_path / "build.ninja").read_text()


# --- Linux


@pytest.mark.slow
@x86_only
def test_musl(tools, tmp_path):
    require("/lib/ld-musl-x86_64.so.1")
    # Not scripts/cross, whose fusec-run would have Zig build a C++ library for a minute or two.
    targets = ["fusec_runtime", "fusec_runtime_static"]
    options = [f"-DFUSEC_ZIG={ZIG}", "-DCMAKE_SHARED_LINKER_FLAGS=-s"]
    build = build_with_toolchain("musl", "musl-runtime", targets, *options)
    assert (build / "lib/libfusec_runtime.so").stat().st_size < MOST_BYTES
    model, program = conv_prelu()[0], tmp_path / "filter"
    cc = [ZIG, "cc", "-target", "x86_64-linux-musl", "-O2", "-s", *FILTER, "-o", program]
    run(*cc, "-dynamic", build / "lib/libfusec_runtime.so", f"-Wl,-rpath,{build}/lib")
    assert b"/lib/ld-musl-x86_64.so.1" in program.read_bytes()
    for system in ["musl", "android"]:
        check_filter(tmp_path, program, tools.compile(model, f"--triple=x86_64-linux-{system}"))
    ramp, inputs, expected = noisy_ramp(tools)
    artifact = tools.compile(ramp, "--triple=x86_64-linux-musl")
    assert_close(run_filter(tmp_path, program, *inputs, artifact), expected)

    archive = tools.compile(model, "--triple=x86_64-linux-musl", "--static") / "libmodel.a"
    run(*cc, "-DLINKED", "-static", archive, build / "lib/libfusec_runtime.a")
    check_filter(tmp_path, program)


@pytest.mark.slow
def test_the_toolchain_for_an_old_glibc(tools, tmp_path):
    options = [f"-DFUSEC_ZIG={ZIG}", "-DCMAKE_SHARED_LINKER_FLAGS=-s"]
    build = build_with_toolchain("linux", "linux-runtime", ["fusec_runtime"], *options)
    library = build / "lib/libfusec_runtime.so"
    assert library.stat().st_size < MOST_BYTES
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", run("readelf", "-V", library)))) <= 28
    run("cc", *FILTER, library, f"-Wl,-rpath,{library.parent}", "-o", tmp_path / "filter")
    check_filter(tmp_path, tmp_path / "filter", tools.compile(conv_prelu()[0]))


@pytest.mark.slow
@pytest.mark.parametrize("system", ["android", "musl"])
def test_arm_artifact_under_qemu(tools, arm, system):  # noqa: F811
    model, inputs = conv_prelu()
    artifact = tools.compile(model, f"--triple=aarch64-linux-{system}")
    assert_close(arm.run(artifact, inputs, threads=3), run_onnxruntime(model, inputs))
    model, inputs, expected = noisy_ramp(tools)
    artifact = tools.compile(model, f"--triple=aarch64-linux-{system}")
    assert_close(arm.run(artifact, inputs, threads=3), expected)


def test_the_ordinary_runtime_needs_only_glibc_2_28(tools, bin_dir, tmp_path):
    shared, static = (bin_dir.parent / f"lib/libfusec_runtime.{kind}" for kind in ("so", "a"))
    table = run("readelf", "--wide", "--dyn-syms", "--dynamic", shared)
    assert max(map(int, re.findall(r"@GLIBC_2\.(\d+)", table))) <= 28
    assert {"libdl.so.2", "libpthread.so.0"} <= set(re.findall(r"NEEDED.*\[(.*)\]", table))
    assert "PATH)" not in table
    # Zig links against that version's list of symbols.
    target = f"{platform.machine()}-linux-gnu.2.28"
    run(ZIG, "cc", "-target", target, "-O2", "-s", *FILTER, static, "-o", tmp_path / "filter")
    check_filter(tmp_path, tmp_path / "filter", tools.compile(conv_prelu()[0]))


PLUG_IN_HOST = """
import ctypes, sys
plug_ins = [ctypes.CDLL(f"./{name}.so", ctypes.RTLD_GLOBAL) for name in sys.argv[1:]]
for name, plug_in in zip(sys.argv[1:], plug_ins):
    assert plug_in.main(3, (ctypes.c_char_p * 4)(b"", b"in", name.encode())) == 0
"""


def test_two_plug_ins_keep_their_own_runtime_and_model(tools, bin_dir, tmp_path):
    runtime = [bin_dir.parent / "lib/libfusec_runtime.a", "-ldl", "-pthread"]
    for name in ["Neg", "Relu"]:
        graph = GraphBuilder()
        archive = tools.compile(graph.model(graph.op(name, graph.input([2]))), "--static")
        plug_in = tmp_path / f"{name}.so"
        run(
            "cc",
            "-shared",
            "-fPIC",
            "-DLINKED",
            *FILTER,
            archive / "libmodel.a",
            *runtime,
            "-o",
            plug_in,
        )
        assert not API & set(run("nm", "--dynamic", plug_in).split())
    np.float32([-1, 2]).tofile(tmp_path / "in")
    run(sys.executable, "-c", PLUG_IN_HOST, "Neg", "Relu", cwd=tmp_path)
    assert np.fromfile(tmp_path / "Neg", np.float32).tolist() == [1, -2]
    assert np.fromfile(tmp_path / "Relu", np.float32).tolist() == [0, 2]


# --- Another system's files


OTHERS = {
    "x86_64-windows-msvc": ("model.dll", "Windows"),
    "arm64-apple-macos": ("libmodel.dylib", "macOS or iOS"),
}


def refusal(tools, path):
    return tools.call("fusec-run", path, status=1).stderr


@pytest.mark.parametrize("triple", OTHERS)
def test_another_systems_artifact_is_named(tools, triple):
    name, system = OTHERS[triple]
    folder = tools.compile(negation(), "--triple", triple)
    library = folder / name
    for path in (folder, library):
        assert f"{name}: the artifact is for {system}, but this machine runs Linux" in refusal(
            tools, path
        )

    whole = library.read_bytes()
    for size in [*range(0, 400, 37), *range(400, len(whole), 1009), len(whole) - 1]:
        library.write_bytes(whole[:size])
        assert f"truncated, at {size} bytes" in refusal(tools, folder)
    library.write_bytes(whole.replace(b"fusec\0", b"other\0"))
    assert "not a fusec artifact" in refusal(tools, library)
    assert "holds no artifact" in refusal(tools, folder)

    library.write_bytes(whole)
    shutil.copy(tools.compile(negation()) / "libmodel.so", folder)
    assert tools.run(folder, [np.float32([1, 2, 3, 4])])[0].tolist() == [-1, -2, -3, -4]


def test_a_universal_library_is_read(tools, llvm, tmp_path):
    triples = ["arm64-apple-macos", "x86_64-apple-macos"]
    slices = [
        tools.compile(negation(), "--triple", triple) / "libmodel.dylib" for triple in triples
    ]
    universal = tmp_path / "libmodel.dylib"
    run(llvm / "llvm-lipo", "-create", *slices, "-output", universal)
    assert "is for macOS or iOS" in refusal(tools, universal)
    universal.write_bytes(universal.read_bytes()[:5000])
    assert "truncated" in refusal(tools, universal)


# --- What MSVC accepts. It is not here to ask, so these rule out what it is known to lack.


PORTABLE = [
    path
    for pattern in ["runtime/*.*", "tools/fusec-run/*", "tools/*", "runtime/system/System.h"]
    for path in ROOT.glob(pattern)
    if path.suffix in (".cpp", ".h")
]


def test_only_the_system_layer_knows_the_system():
    standard = r"#include <[a-z_]+>"
    foreign = r"#\s*(?:if|ifdef|elif)\b.*|#ifndef (?!FUSEC_\w+_H\n).*|#include <.*|\b__(?!VA_)\w+"
    assert len(PORTABLE) > 40
    for path in [*PORTABLE, ROOT / "include/fusec/runtime.hpp"]:
        text = re.sub(f"{standard}|#ifndef FUSEC_RUNTIME_HPP", "", path.read_text())
        assert not re.findall(foreign + r"|\basm\b|\bgnu::|\bssize_t\b", text), path


def test_the_sources_are_standard_cpp(llvm, tmp_path):
    sources = [path for path in PORTABLE if path.suffix == ".cpp"]
    includes = [f'#include "{path}"\n' for path in [*sources, "fusec/runtime.hpp"]]
    (tmp_path / "all.cpp").write_text("".join(includes))
    flags = ["-fsyntax-only", "-pedantic-errors", f"-I{ROOT}", f"-I{ROOT}/include"]
    run(require(llvm / "clang++"), "-std=c++20", *flags, '-DFUSEC_VERSION=""', tmp_path / "all.cpp")
    for target in ["x86_64-pc-windows-msvc", "aarch64-pc-windows-msvc"]:
        compiler = [llvm / "clang", f"--target={target}", "-ffreestanding", "-xc", "-std=c99"]
        run(*compiler, *flags, ROOT / "include/fusec/runtime.h")
