"""Applications for other systems, built in each way that docs/linking.md shows."""

import re
import shutil

import onnx
import pytest

from helpers import ROOT
from test_embedding import (
    build_example,
    check_upscaler,
    configure,
    run,
    scaling,
    write_project,
)
from test_processors import require
from test_systems import ZIG, cross, llvm, windows_tree, wine  # noqa: F401 (fixtures)

pytestmark = pytest.mark.slow
FOLDER = "mon modèle 模型"
either_way = pytest.mark.parametrize("loaded", [False, True], ids=["static", "loaded"])


def toolchain(name):
    return ["--toolchain", ROOT / f"cmake/toolchains/{name}.cmake", f"-DFUSEC_ZIG={ZIG}"]


def ship_upscaler(tools, tree, loaded, triple=None):
    """Builds and installs the example. With `triple`, its model is compiled before CMake runs."""
    folder = tools.work_dir / FOLDER
    options = [*toolchain(tree.name), f"-DUPSCALE_LOADED={loaded}"]
    if triple:
        flags = ["-o", folder / "compiled", "--triple", triple, *([] if loaded else ["--static"])]
        flags += ["--name=upscaler", "--image=small=rgb", "--image=large=rgb"]
        tools.call("fusec", ROOT / "examples/upscale/upscaler_rgb.onnx", *flags)
        options += [f"-DUPSCALE_COMPILED={folder}/compiled", "-DFUSEC_COMPILER=/bin/false"]
    else:
        options += [f"-DFUSEC_COMPILER={tools.bin_dir}/fusec"]
    build_example("upscale", folder, tree, *options)
    run("cmake", "--install", folder / "build", "--prefix", folder / "shipped")
    shutil.rmtree(folder / "build")
    return folder / "shipped"


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@either_way
@pytest.mark.parametrize("triple", [None, "x86_64-windows-gnu"], ids=["added", "imported"])
def test_the_upscaler_under_wine(tools, wine, windows_tree, loaded, triple):  # noqa: F811
    shipped = ship_upscaler(tools, windows_tree, loaded, triple)
    libraries = {"libfusec_runtime.dll", "model/upscaler.dll"} if loaded else set()
    assert files_in(shipped) == {"upscale.exe", *libraries}
    model = [shipped / "model"] if loaded else []
    check_upscaler(shipped, [*wine, shipped / "upscale.exe"], *model)


@either_way
def test_the_upscaler_links_for_macos(tools, llvm, loaded):  # noqa: F811
    shipped = ship_upscaler(tools, cross("macos"), loaded, "arm64-apple-macos" if loaded else None)
    libraries = {"libfusec_runtime.dylib", "model/libupscaler.dylib"} if loaded else set()
    assert files_in(shipped) == {"upscale", *libraries}
    commands = run(llvm / "llvm-objdump", "--macho", "--private-headers", shipped / "upscale")
    runtime = {"@rpath/libfusec_runtime.dylib"} if loaded else set()
    assert set(re.findall(r"name (\S+\.dylib)", commands)) == {
        "/usr/lib/libSystem.B.dylib",
        *runtime,
    }
    assert ("path @loader_path " in commands) == loaded
    assert ("_fusec_artifact_upscaler" in run(llvm / "llvm-nm", shipped / "upscale")) != loaded


def test_mtcnn_builds_for_windows(wine, windows_tree, tmp_path):  # noqa: F811
    program = build_example("mtcnn", tmp_path, windows_tree, *toolchain("windows"))
    shutil.copy(windows_tree / "bin/libfusec_runtime.dll", program.parent)
    assert "pnet: No such file" in run(*wine, f"{program}.exe", tmp_path, "a", "b", status=1)


@pytest.mark.parametrize("package", ["fusec", "fusec-static"])
def test_pkg_config_for_windows(tools, wine, windows_tree, tmp_path, package):  # noqa: F811
    write_project(tmp_path)
    flags = ["--name=my_net", "--dim=N=1", "--static", "--triple=x86_64-windows-gnu"]
    out = tools.compile(scaling([5, 6, 7]), *flags)
    where = {"PKG_CONFIG_PATH": windows_tree / "lib/pkgconfig"}
    flags = run("pkg-config", "--cflags", "--libs", package, **where).split()
    run("x86_64-w64-mingw32-gcc", f"-I{out}", "main.c", out / "libmy_net.a", *flags, cwd=tmp_path)
    if package == "fusec":
        shutil.copy(windows_tree / "bin/libfusec_runtime.dll", tmp_path)
    assert run(*wine, tmp_path / "a.exe") == "5 of 3"


def test_a_c_project_builds_the_runtime_itself(bin_dir, wine, tmp_path):  # noqa: F811
    page = (ROOT / "docs/linking.md").read_text()
    (lines,) = re.findall(r"```cmake\n(set\(FUSEC_BUILD_COMPILER.*?)```", page, re.DOTALL)
    write_project(tmp_path, lines.replace("FUSEC-CHECKOUT", f'"{ROOT}"'))
    onnx.save(scaling([5, 6, 7]), tmp_path / "my net.onnx")
    configure(tmp_path, tmp_path / "build", bin_dir, *toolchain("windows"))
    run("cmake", "--build", tmp_path / "build")
    assert run(*wine, tmp_path / "build/app.exe") == "5 of 3"


def test_no_two_files_collide_under_msvc(llvm, tmp_path):  # noqa: F811
    """Without Microsoft's headers the runtime can't be compiled, but its build can be planned."""
    compiler = require(llvm / "clang-cl")
    options = [f"-DCMAKE_{language}_COMPILER={compiler}" for language in ("C", "CXX")]
    options += ["-DCMAKE_SYSTEM_NAME=Windows", "-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY"]
    run("cmake", "-G", "Ninja", "-S", ROOT, "-B", tmp_path, "-DFUSEC_BUILD_COMPILER=OFF", *options)
    script = (tmp_path / "cmake_install.cmake").read_text()
    files = re.findall(r'PREFIX}/(\w+)" TYPE \w+_LIBRARY .*/(.*)"', script)
    assert sorted(map("/".join, files)) == [
        "bin/fusec_runtime.dll",
        "lib/fusec_runtime.lib",
        "lib/fusec_runtime_static.lib",
    ]
    assert "/fusec_runtime_static.lib " in (tmp_path / "package/fusec-static.pc").read_text()
