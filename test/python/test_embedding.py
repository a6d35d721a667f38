"""The installed package, as C and C++ projects outside the checkout use it."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import wave
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import hub
from helpers import ROOT, TIMEOUT_SECONDS, GraphBuilder, assert_close, run_onnxruntime
from test_processors import ARM, arm, x86_only  # noqa: F401 (a fixture)

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic-errors"]


def run(*command, cwd=None, status=0, **variables):
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout if status == 0 else result.stderr


def needed_libraries(path):
    """Those that are not part of the C library."""
    names = re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "-d", path))
    return [name for name in names if not re.match(r"ld-linux|lib(c|m|dl|pthread)\.so", name)]


@pytest.fixture(scope="module")
def prefix(bin_dir, tmp_path_factory):
    """The package, moved from where it was installed."""
    folder = tmp_path_factory.mktemp("package")
    run("cmake", "--install", bin_dir.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "fusec")


def configure(source, build, prefix, *options):
    run("cmake", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", *options)


def build_example(name, folder, prefix, *options):
    if name in ("upscale", "mtcnn") and not Path("/usr/include/stb").is_dir():
        pytest.skip("the examples need stb's headers, which scripts/build installs on Debian")
    source = shutil.copytree(ROOT / "examples" / name, folder / name)
    flags = [f"-DCMAKE_{language}_FLAGS={' '.join(STRICT)}" for language in ("C", "CXX")]
    flags += ["-DCMAKE_C_STANDARD=99", "-DSTB_FOLDER=/usr/include/stb"]
    configure(source, folder / "build", prefix, *flags, *options)
    run("cmake", "--build", folder / "build")
    return folder / "build" / name


def scaling(factors, op_type="Mul", **attributes):
    graph = GraphBuilder()
    x = graph.input(["N", len(factors)])
    return graph.model(graph.op(op_type, x, graph.constant(factors), **attributes))


def test_the_runtime_is_small_and_needs_only_libc(prefix, tmp_path):
    (library,) = prefix.glob("lib*/libfusec_runtime.so")
    run("strip", library, "-o", tmp_path / "stripped.so")
    assert (tmp_path / "stripped.so").stat().st_size < 100_000
    assert needed_libraries(library) == []


def test_the_programs_need_no_llvm(bin_dir, prefix):
    cache = (bin_dir.parent / "CMakeCache.txt").read_text()
    if "FUSEC_STATIC_LLVM:BOOL=ON" not in cache:
        pytest.skip("this build was configured without FUSEC_STATIC_LLVM")
    needed = {name for program in (prefix / "bin").iterdir() for name in needed_libraries(program)}
    assert needed == {"libfusec_runtime.so", "libgcc_s.so.1", "libstdc++.so.6"}


def test_the_programs_suit_manylinux_2_34(bin_dir, prefix, tmp_path):
    """auditwheel's verdict on the files that a wheel would hold, without building them anew."""
    cache = (bin_dir.parent / "CMakeCache.txt").read_text()
    if "FUSEC_STATIC_LLVM:BOOL=ON" not in cache or platform.libc_ver() != ("glibc", "2.36"):
        pytest.skip("the tag is that of Debian 12's static LLVM")
    files = {path.relative_to(prefix): path for path in prefix.glob("bin/*")}
    (runtime,) = prefix.glob("lib*/libfusec_runtime.so")
    (extension,) = bin_dir.parent.glob("python/fusec/_runtime.*.so")
    files |= {runtime.relative_to(prefix): runtime, extension.name: extension}
    wheel = tmp_path / f"fusec-0-cp311-cp311-linux_{platform.machine()}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, path in files.items():
            archive.write(path, name)
        archive.writestr("fusec-0.dist-info/RECORD", "".join(f"{name},,\n" for name in files))
    verdict = json.loads(run(sys.executable, "-m", "auditwheel", "show", "--json", wheel))
    wheel.unlink()
    assert verdict["sym_tag"] == f"manylinux_2_34_{platform.machine()}", verdict


def check_upscaler(folder, command, *model):
    original = Image.open(ROOT / "examples/upscale/astronaut.png").convert("RGB")
    original = original.crop((90, 30, 360, 240))
    small = original.resize((90, 70), Image.Resampling.BICUBIC)
    small.save(folder / "small.png")
    run(*command, folder / "small.png", folder / "large.png", *model)

    def squared_error(picture):
        return np.mean((np.asarray(picture, float) - np.asarray(original)) ** 2)

    bicubic = small.resize(original.size, Image.Resampling.BICUBIC)
    assert squared_error(Image.open(folder / "large.png")) < 0.8 * squared_error(bicubic)
    assert "missing.png" in run(*command, "missing.png", folder / "x.png", *model, status=1)

    def filtered(frames):
        arguments = [*command, "--raw", "90x70", *model]
        return subprocess.run(arguments, input=frames, capture_output=True, timeout=TIMEOUT_SECONDS)

    # A text stream on Windows would stop at the first frame's first byte.
    frames = bytes([26, 13, 10]) * (90 * 70) + small.tobytes()
    whole, cut = filtered(frames), filtered(frames + b"12345")
    assert whole.returncode == 0, whole.stderr
    assert whole.stdout[9 * len(frames) // 2 :] == Image.open(folder / "large.png").tobytes()
    assert (cut.returncode, cut.stdout) == (1, whole.stdout)
    assert b"frame 3 ends after 5 of its 18900 bytes" in cut.stderr
    assert "written like 640x360" in run(*command, "--raw", "90", *model, status=1)


def test_the_upscaler_in_c(prefix, tmp_path):
    program = build_example("upscale", tmp_path, prefix)
    assert needed_libraries(program) == []
    check_upscaler(tmp_path, [program])


def test_the_upscaler_ships_with_a_loaded_model(prefix, tmp_path):
    build = build_example("upscale", tmp_path, prefix, "-DUPSCALE_LOADED=ON").parent
    shipped = tmp_path / "shipped"
    run("cmake", "--install", build, "--prefix", shipped)
    assert f"{shipped}/libfusec_runtime.so" in run("ldd", shipped / "upscale")
    check_upscaler(tmp_path, [shipped / "upscale"], shipped / "model")


def test_mtcnn_in_cpp(prefix, tmp_path):
    models = os.environ.get("FUSEC_MODELS")
    options = [f"-DMTCNN_MODELS={Path(models).resolve()}"] if models else []
    program = build_example("mtcnn", tmp_path, prefix, *options)
    assert "pnet: No such file" in run(program, tmp_path, "a.png", "b.png", status=1)
    if not models:
        pytest.skip("the example builds, but running it needs the nets in FUSEC_MODELS")

    def detect(picture):
        report = run(program, program.parent / "models", picture, tmp_path / "boxes.png")
        return [list(map(int, box)) for box in re.findall(r"\((\d+),(\d+)\)-\((\d+),(\d+)", report)]

    (face,) = detect(Path(models) / "astronaut.png")
    np.testing.assert_allclose(face, [167, 74, 279, 186], atol=16)
    assert Image.open(tmp_path / "boxes.png").getpixel(tuple(face[:2])) == (0, 255, 0)
    Image.new("RGB", (90, 40), "grey").save(tmp_path / "blank.png")
    assert detect(tmp_path / "blank.png") == []


@pytest.mark.slow
def test_piper_speaks_in_c(prefix, tmp_path):
    voice, settings = hub.download("piper"), hub.download("piper settings")
    table = json.loads(settings.read_text())["phoneme_id_map"]
    ids = [table[character][0] for character in "_".join("^həlˈəʊ wˈɜːld.$")]  # noqa: RUF001
    sentence = " ".join(map(str, ids))
    assert f"echo {sentence} |" in (ROOT / "examples/speak/README.md").read_text()
    program = build_example("speak", tmp_path, prefix, f"-DSPEAK_VOICE={voice}")
    assert needed_libraries(program) == []

    def speak(text, *arguments, status=0):
        script = f'echo {text} | "$@"'
        return run("sh", "-c", script, "-", program, *arguments, cwd=tmp_path, status=status)

    def samples(*variation):
        speak(sentence, "out.wav", *variation)
        with wave.open(str(tmp_path / "out.wav")) as file:
            assert file.getparams()[:3] == (1, 2, 22050)
            return np.frombuffer(file.readframes(file.getnframes()), "<i2") / np.float32(32767)

    inputs = [np.int64([ids]), np.int64([len(ids)]), np.float32([0, 1, 0])]
    (expected,) = run_onnxruntime(str(voice), inputs)
    plain, varied = samples(0), samples()
    assert_close([plain], [expected.ravel()], 1e-2)
    assert 0.7 < varied.size / plain.size < 1.4
    assert 0.5 < varied.std() / plain.std() < 2
    assert np.array_equal(varied, samples())
    assert not np.array_equal(varied, plain)
    assert "whole numbers" in speak("1 two", "out.wav", status=1)
    assert "out of range" in speak("1 9999", "out.wav", status=1)
    assert "can't write" in speak(sentence, "missing/out.wav", status=1)


def test_getting_started(prefix, tmp_path):
    follow = [sys.executable, Path(__file__).with_name("getting_started.py"), sys.executable]
    output = run(*follow, cwd=tmp_path, PATH=f"{prefix}/bin:{os.environ['PATH']}")
    assert len(output.splitlines()) == 2


SEVERAL_MODELS = """
#include <fusec/runtime.h>
#include <stdio.h>
#include "model.h"
#include "MODEL.h"
#include "model_from.h"

static void show(const FusecArtifact *artifact) {
  const float x[] = {2, 3};
  const int64_t dims[] = {1, 2};
  const FusecTensor input = {FUSEC_FLOAT32, 2, dims, x};
  FusecOutput y = {0};
  FusecModel *model;
  FusecContext *context;
  if (!fusec_model_from_artifact(artifact, &model, NULL) &&
      !fusec_context_create(model, NULL, &context, NULL) &&
      !fusec_run(context, &input, 1, &y, 1, NULL))
    printf("%g ", ((const float *)y.tensor.data)[1]);
}

int main(void) {
  show(fusec_artifact_model());
  show(fusec_artifact_MODEL());
  show(fusec_artifact_model_from());
  return 0;
}
"""


@pytest.mark.parametrize("package", ["fusec", "fusec-static"])
def test_models_link_into_one_program(tools, prefix, tmp_path, package):
    out = tmp_path / "out"
    # Their names are close to each other's and to the runtime's. Mod needs the C library's math.
    for name, model, flags in [
        ("model", scaling([1, 10]), []),
        ("MODEL", scaling([1, 100]), ["--target=cpu,cuda"]),
        ("model_from", scaling([1, 1.25], "Mod", fmod=1), []),
    ]:
        tools.call("fusec", tools.save(model), "-o", out, "--static", "--name", name, *flags)
    (tmp_path / "main.c").write_text(SEVERAL_MODELS)
    (folder,) = prefix.glob("lib*/pkgconfig")
    flags = run("pkg-config", "--cflags", "--libs", package, PKG_CONFIG_PATH=folder).split()
    run("cc", "-std=c99", *STRICT, "-Iout", "main.c", *out.glob("*.a"), *flags, cwd=tmp_path)
    assert run(tmp_path / "a.out", CUDA_VISIBLE_DEVICES="") == "30 300 0.5 "
    shared = ["libfusec_runtime.so"] if package == "fusec" else []
    assert needed_libraries(tmp_path / "a.out") == shared


def test_an_archive_is_repeatable_and_replaces_only_its_own(tools, tmp_path):
    model, archive = tools.save(scaling([1, 2])), tmp_path / "libmodel.a"
    versions = set()
    for _ in range(2):
        tools.call("fusec", model, "-o", tmp_path, "--static")
        versions.add(archive.read_bytes())
    assert len(versions) == 1
    archive.write_bytes(b"!<arch>\n")
    refusal = tools.call("fusec", model, "-o", tmp_path, "--static", status=1).stderr
    assert "libmodel.a exists and was not written by fusec" in refusal


@pytest.mark.parametrize("compiler", [["cc", "-std=c99"], ["c++", "-std=c++11"]], ids=["C", "C++"])
def test_the_header_holds_any_name_as_text(tools, tmp_path, compiler):
    name = 'a"b\\ */ ??/ %s\n权'
    graph = GraphBuilder()
    graph.input([2, 3]), graph.input([])
    graph.graph.input[0].name = name
    artifact = tools.compile(graph.model(graph.op("Add", name, "x1")), "--name=int", "--static")
    (tmp_path / "main.c").write_text(
        '#include "int.h"\n#include "fusec/abi.h"\n#include <stdio.h>\n'
        "static const int64_t dims[FUSEC_int_INPUT_0_RANK] = FUSEC_int_INPUT_0_DIMS;\n"
        'int main(void) { printf("%s|%s|%d %d %d", FUSEC_int_INPUT_0_NAME,\n'
        "  fusec_artifact_int()->inputs[0]->name, (int)dims[1],\n"
        "  FUSEC_int_OUTPUT_0_ELEMENTS, FUSEC_int_INPUT_1_ELEMENTS); return 0; }\n"
    )
    flags = [*STRICT, f"-I{artifact}", f"-I{ROOT}/include"]
    run(*compiler, *flags, "main.c", artifact / "libint.a", cwd=tmp_path)
    assert run(tmp_path / "a.out") == f"{name}|{name}|3 6 1"


PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(app C)
{get_fusec}
fusec_add_model(my-net MODEL "my net.onnx" OPTIONS --dim N=1)
add_executable(app main.c)
target_link_libraries(app PRIVATE my-net)
"""
FIRST_FACTOR = """
#include "my_net.h"
#include <fusec/runtime.h>
#include <stdio.h>
int main(void) {
  const float x[FUSEC_my_net_INPUT_0_ELEMENTS] = {1};
  const FusecTensor input = {FUSEC_FLOAT32, 2, (int64_t[])FUSEC_my_net_INPUT_0_DIMS, x};
  FusecOutput y = {0};
  FusecModel *model;
  FusecContext *context;
  if (!fusec_model_from_artifact(fusec_artifact_my_net(), &model, NULL) &&
      !fusec_context_create(model, NULL, &context, NULL) &&
      !fusec_run(context, &input, 1, &y, 1, NULL))
    printf("%g of %d", *(const float *)y.tensor.data, FUSEC_my_net_OUTPUT_0_ELEMENTS);
}
"""


def write_project(folder, get_fusec="find_package(fusec 0.1 REQUIRED)"):
    (folder / "CMakeLists.txt").write_text(PROJECT.format(get_fusec=get_fusec))
    (folder / "main.c").write_text(FIRST_FACTOR)


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_add_model_follows_the_model_and_its_data(prefix, tmp_path, generator):
    source, build = tmp_path / "my app", tmp_path / "my build"
    source.mkdir()
    write_project(source)
    external = {"save_as_external_data": True, "location": "my data", "size_threshold": 0}
    onnx.save(scaling([5, 6, 7]), source / "my net.onnx", **external)
    configure(source, build, prefix, "-G", generator)

    def rebuild():
        return "Compiling the model" in run("cmake", "--build", build), run(build / "app")

    assert rebuild() == (True, "5 of 3")
    assert rebuild() == (False, "5 of 3")
    np.float32([8, 6, 7]).tofile(source / "my data")
    assert rebuild() == (True, "8 of 3")
    onnx.save(scaling([9, 6]), source / "my net.onnx")
    (source / "my data").unlink()
    assert rebuild() == (True, "9 of 2")


@pytest.mark.slow
@x86_only
@pytest.mark.usefixtures("arm")  # It builds the runtime alone, for AArch64.
def test_cross_compiles(bin_dir, tmp_path):
    build = bin_dir.parent / ARM
    run("flock", build, "cmake", "--install", build, "--prefix", tmp_path / "arm")
    write_project(tmp_path)
    onnx.save(scaling([5, 6, 7]), tmp_path / "my net.onnx")
    cross = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64"]
    cross += [f"-DCMAKE_C_COMPILER={ARM}-gcc", f"-DFUSEC_COMPILER={bin_dir}/fusec"]
    configure(tmp_path, tmp_path / "build", tmp_path / "arm", *cross)
    run("cmake", "--build", tmp_path / "build")
    assert run("qemu-aarch64", "-L", f"/usr/{ARM}", tmp_path / "build/app") == "5 of 3"
