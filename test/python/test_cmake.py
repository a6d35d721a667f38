"""How the CMake package chooses a system, and takes a model that was compiled elsewhere.

The projects here only set the variables that a toolchain would, so they need no SDK.
"""

import platform
import shlex
import shutil
from pathlib import Path

import onnx
import pytest
import ziglang

from helpers import ROOT
from test_embedding import run, scaling

# The toolchain's variables, less CMAKE_; the triple; the loaded and the static library.
ELF, MACHO, MSVC = ("libnet.so", "libnet.a"), ("libnet.dylib", "libnet.a"), ("net.dll", "net.lib")
WINDOWS = "SYSTEM_NAME=Windows SYSTEM_PROCESSOR=AMD64"
MINGW = f"{WINDOWS} MINGW"
MACOS = "SYSTEM_NAME=Darwin APPLE SYSTEM_PROCESSOR=x86_64"
IOS = "SYSTEM_NAME=iOS APPLE OSX_ARCHITECTURES=arm64"
TOOLCHAINS = [
    ("SYSTEM_PROCESSOR=x86_64", "x86_64-linux-gnu", ELF),
    ("SYSTEM_PROCESSOR=arm64", "aarch64-linux-gnu", ELF),
    ("SYSTEM_NAME=Android ANDROID_ARCH_ABI=arm64-v8a", "aarch64-linux-android", ELF),
    ("SYSTEM_NAME=Android ANDROID_ARCH_ABI=x86_64", "x86_64-linux-android", ELF),
    (WINDOWS, "x86_64-windows-msvc", MSVC),
    (f"{WINDOWS} CXX_COMPILER_ARCHITECTURE_ID=ARM64", "aarch64-windows-msvc", MSVC),
    (MINGW, "x86_64-windows-gnu", ("net.dll", "libnet.a")),
    (MACOS, "x86_64-apple-macos", MACHO),
    (f"{MACOS} OSX_ARCHITECTURES=arm64", "arm64-apple-macos", MACHO),
    (IOS, "arm64-apple-ios", MACHO),
]


@pytest.fixture
def configure(bin_dir, tmp_path):
    """Configures a project of `commands`. Returns its error, on one line, if it must fail."""
    onnx.save(scaling([5, 6, 7]), tmp_path / "net.onnx")

    def configure(toolchain, *commands, status=0):
        settings = [word.split("=") for word in toolchain.split()]
        lines = [
            "cmake_minimum_required(VERSION 3.21)",
            "project(app NONE)",
            "set(CMAKE_CROSSCOMPILING ON)",
            *(f"set(CMAKE_{s[0]} {s[1]})" if s[1:] else f"set({s[0]} ON)" for s in settings),
            "add_library(fusec::runtime INTERFACE IMPORTED)",
            "add_library(fusec::runtime_static INTERFACE IMPORTED)",
            f'include("{ROOT}/cmake/package/AddModel.cmake")',
            *commands,
            "file(GENERATE OUTPUT library CONTENT $<TARGET_PROPERTY:net,FUSEC_LIBRARY>)",
        ]
        (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
        options = ["-G", "Ninja", f"-DFUSEC_COMPILER={bin_dir}/fusec"]
        output = run("cmake", "-S", tmp_path, "-B", tmp_path / "build", *options, status=status)
        return (
            " ".join(output.split()) if status else Path((tmp_path / "build/library").read_text())
        )

    return configure


@pytest.mark.parametrize("kind", ["SHARED", ""])
@pytest.mark.parametrize(
    ("toolchain", "triple", "files"), TOOLCHAINS, ids=[t[1] for t in TOOLCHAINS]
)
def test_compiles_and_imports_for_the_toolchain(
    configure, tmp_path, toolchain, triple, files, kind
):
    library = configure(toolchain, f"fusec_add_model(net MODEL net.onnx {kind})")
    assert f"--triple {triple}" in run("cmake", "--build", tmp_path / "build", "--verbose")
    assert library.name == files[kind != "SHARED"]
    assert library.is_file()

    folder = library.parent.rename(tmp_path / "modèle 模型")
    command = f'fusec_import_model(net DIRECTORY "{folder.name}" {kind})'
    assert configure(toolchain, command) == folder / library.name


def test_tells_musl_from_glibc_by_its_headers(configure, tmp_path):
    headers = Path(ziglang.__file__).parent / "lib/libc/include"
    folders = [headers / f"{platform.machine()}-linux-musl", headers / "generic-musl"]
    musl = f'set(CMAKE_C_FLAGS "-nostdinc -I{folders[0]} -I{folders[1]}")'
    for library, flags in [("gnu", ""), ("musl", musl)]:
        configure("", "enable_language(C)", flags, "fusec_add_model(net MODEL net.onnx)")
        assert f"-linux-{library}" in run("cmake", "--build", tmp_path / "build", "--verbose")
        shutil.rmtree(tmp_path / "build")


@pytest.mark.parametrize("option", ["--triple arm64-apple-macos", "--triple=arm64-apple-macos"])
def test_the_users_triple_wins(configure, tmp_path, option):
    command = f"fusec_add_model(net MODEL net.onnx SHARED OPTIONS {option} --dim N=1)"
    library = configure("SYSTEM_NAME=FreeBSD", command)
    run("cmake", "--build", tmp_path / "build")
    assert library.name == "libnet.dylib"
    assert library.is_file()


@pytest.mark.parametrize(
    ("toolchain", "name"),
    [
        ("SYSTEM_NAME=FreeBSD SYSTEM_PROCESSOR=amd64", "x86_64-freebsd"),
        ("SYSTEM_PROCESSOR=riscv64", "riscv64-linux-gnu"),
        ("SYSTEM_PROCESSOR=x86_64 SIZEOF_VOID_P=4", "x86_64-linux-gnu with 32-bit pointers"),
        ("SYSTEM_NAME=Android ANDROID_ARCH_ABI=armeabi-v7a", "armeabi-v7a-linux-android"),
        (f"{WINDOWS} C_COMPILER_ARCHITECTURE_ID=X86", "x86-windows-msvc"),
        (f"{MACOS} OSX_ARCHITECTURES=arm64;x86_64", "arm64+x86_64-apple-macos"),
        (f"{IOS} OSX_SYSROOT=iphonesimulator", "arm64-apple-ios-simulator"),
    ],
)
def test_refuses_another_system_by_name(configure, toolchain, name):
    for command in ("fusec_add_model(net MODEL net.onnx)", "fusec_import_model(net DIRECTORY .)"):
        assert f"This build is for {name}, but" in configure(toolchain, command, status=1)


def test_refuses_to_link_webassembly(configure):
    command = "fusec_add_model(net MODEL net.onnx SHARED OPTIONS --triple wasm32)"
    assert "writes a JavaScript module" in configure("", command, status=1)


@pytest.mark.parametrize(
    ("options", "toolchain", "problem"),
    [
        (None, WINDOWS, "does not exist"),
        ("--name=other", WINDOWS, "has no net.h"),
        ("--triple=x86_64-windows-msvc", WINDOWS, "holds net.dll, not net.lib"),
        ("--static --triple=x86_64-windows-gnu", WINDOWS, "holds libnet.a, not net.lib"),
        ("--static --triple=aarch64-windows-msvc", WINDOWS, "holds a net.lib for aarch64-windows"),
        ("--static --triple=x86_64-linux-gnu", MINGW, "holds a libnet.a for x86_64-linux"),
        ("--static --triple=arm64-apple-macos", MACOS, "holds a libnet.a for arm64-apple-macos"),
        ("--static --triple=arm64-apple-macos", IOS, "holds a libnet.a for arm64-apple-macos"),
    ],
)
def test_says_how_to_compile_the_folder(configure, tools, tmp_path, options, toolchain, problem):
    model, folder = tmp_path / "net.onnx", tmp_path / "out"
    if options:
        tools.call("fusec", model, "-o", folder, *options.split())
    command = "fusec_import_model(net DIRECTORY out)"
    message = configure(toolchain, command, status=1)
    assert f"The folder {folder} {problem}." in message

    advice = message.partition("fusec MODEL.onnx -o FOLDER")[2].partition("Call Stack")[0]
    tools.call("fusec", model, "-o", tmp_path / "again", *shlex.split(advice))
    assert configure(toolchain, "fusec_import_model(net DIRECTORY again)").is_file()


def test_notices_a_library_that_is_missing_or_was_not_fetched(configure, tools, tmp_path):
    tools.call("fusec", tmp_path / "net.onnx", "-o", tmp_path, "--triple=x86_64-windows-msvc")
    command = "fusec_import_model(net DIRECTORY . SHARED)"
    (tmp_path / "net.dll").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "holds a net.dll for an unknown system" in configure(WINDOWS, command, status=1)
    (tmp_path / "net.dll").unlink()
    assert "has no net.dll" in configure(WINDOWS, command, status=1)
