"""The files that each --triple gives, read without running them. test_systems.py runs some."""

import hashlib
import re
import struct
import subprocess

import numpy as np
import pytest

from helpers import GraphBuilder, assert_close, llvm_folder
from test_processors import ON_ARM

# For each triple: the files when it is loaded, and the archive.
ELF, APPLE = (["libm.so"], "libm.a"), (["libm.dylib"], "libm.a")
MSVC = (["m.dll", "m.lib"], "m.lib")
SYSTEMS = {
    **{
        f"{cpu}-linux-{c}": ELF for cpu in ("x86_64", "aarch64") for c in ("gnu", "musl", "android")
    },
    "x86_64-windows-msvc": MSVC,
    "aarch64-windows-msvc": MSVC,
    "x86_64-windows-gnu": (["m.dll", "libm.dll.a"], "libm.a"),
    "arm64-apple-macos": APPLE,
    "x86_64-apple-macos": APPLE,
    "arm64-apple-ios": APPLE,
}
FUNCTIONS = ["Sin", "Cos", "Tanh", "Erf", "Exp", "Log", "Floor", "Ceil", "Round"]
WEIGHTS = np.arange(5000, dtype=np.float32) + 0.5


def llvm(tool, *arguments):
    return subprocess.check_output([llvm_folder() / f"llvm-{tool}", *arguments], text=True)


def every_function(g, x, y):
    return [*(g.op(name, x) for name in FUNCTIONS), g.op("Pow", x, y), g.op("Mod", x, y, fmod=1)]


@pytest.fixture
def model(tools):
    """It has weights, and calls every function that a C library would have given."""
    g = GraphBuilder()
    outputs = [g.op("Add", g.input([len(WEIGHTS)]), g.constant(WEIGHTS))]
    for kind in (np.float32, np.float64):
        outputs += every_function(g, g.input([1], kind), g.input([1], kind))
    return tools.save(g.model(*outputs))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("triple", SYSTEMS)
@pytest.mark.parametrize("static", [False, True], ids=["loaded", "static"])
def test_files_and_symbols(tools, model, triple, static):
    flags = ["--name=m", "--triple", triple, *(["--static"] if static else [])]
    out = tools.compile(model, *flags)
    loaded, archive = SYSTEMS[triple]
    names = [archive] if static else loaded
    first = contents(out)
    assert sorted(first) == sorted([*names, "m.h"])
    assert f'_LIBRARY "{names[0]}"' in first["m.h"].decode()
    assert first[names[0]].count(WEIGHTS.tobytes()) == 1

    library = out / names[0]
    if library.suffix == ".dll":
        listing = llvm("readobj", "--coff-imports", "--coff-exports", library)
        assert re.findall(r"Name: (\S+)", listing) == ["fusec_artifact_m"]
        assert "__imp_fusec_artifact_m" in llvm("nm", out / names[1])
    else:
        visible = ["--dynamic"] if library.suffix == ".so" else []
        symbols = re.findall(r" (\w) _?(\S+)", llvm("nm", "--extern-only", *visible, library))
        # Any linker defines the table.
        assert [s for s in symbols if s[1] != "GLOBAL_OFFSET_TABLE_"] == [("T", "fusec_artifact_m")]
        assert "NEEDED" not in llvm("objdump", "--private-headers", library)

    # It replaces its own files, with the same bytes, and no one else's.
    tools.call("fusec", model, "-o", out, *flags)
    assert contents(out) == first
    (out / names[-1]).write_text("mine")
    refusal = tools.call("fusec", model, "-o", out, *flags, status=1).stderr
    assert f"{names[-1]} exists and was not written by fusec" in refusal


@pytest.mark.parametrize("levels", ["x86-64-v4", "x86-64,x86-64-v4"])
def test_a_tiles_sums_stay_in_registers(tools, levels):
    g = GraphBuilder()
    x, w = g.input([1, 128, "H", "W"]), g.constant(np.ones((128, 64, 4, 4)))
    model = g.model(g.op("ConvTranspose", x, w, strides=[2, 2], pads=[1] * 4))
    out = tools.compile(model, "--triple", "x86_64-linux-gnu", "--cpu", levels)
    blocks = re.split(r"\tj\w+\t", llvm("objdump", "-d", out / "libmodel.so"))
    products = [block for block in blocks if len(re.findall(r"vfmadd.*zmm", block)) > 16]
    assert products
    assert not any(re.search(r"zmm\d+, \w*\(%rsp\)", block) for block in products)


@pytest.mark.parametrize("triple", ["aarch64-linux-android", "x86_64-linux-android"])
def test_android_has_16_kb_pages(tools, model, triple):
    listing = llvm("readelf", "-ldW", tools.compile(model, "--triple", triple) / "libmodel.so")
    rows = re.findall(r"^ +(LOAD|GNU_RELRO) +(\S+) (\S+) \S+ \S+ (\S+) .* (\S+)$", listing, re.M)
    assert [row[0] for row in rows] == ["LOAD"] * 4 + ["GNU_RELRO"]
    for kind, *numbers in rows:
        offset, address, size, alignment = (int(number, 16) for number in numbers)
        if kind == "LOAD":
            assert alignment >= 16384 and (address - offset) % alignment == 0
        else:
            assert (address + size) % 16384 == 0
    assert "soname: [libmodel.so]" in listing


def unsigned_pages(file):
    """The numbers of the pages of a Mach-O file whose hashes are wrong, and the signed bytes."""
    (count,), at = struct.unpack_from("<I", file, 16), 32
    commands = {}
    for _ in range(count):
        kind, size = struct.unpack_from("<II", file, at)
        commands[kind], at = at, at + size
    code_signature = 0x1D
    start, size = struct.unpack_from("<II", file, commands[code_signature] + 8)
    assert start + size == len(file)
    magic, _, _, slot, offset = struct.unpack_from(">5I", file, start)
    assert (magic, slot) == (0xFADE0CC0, 0)
    directory = file[start + offset :]
    fields = struct.unpack_from(">9I4B", directory)
    magic, _, _, flags, hashes, _, _, pages, limit, width, algorithm, _, page_bits = fields
    ad_hoc, sha256, page = 2, 2, 1 << page_bits
    assert (magic, flags & ad_hoc, algorithm) == (0xFADE0C02, ad_hoc, sha256)
    assert limit == start and pages == -(-limit // page)
    wrong = [
        number
        for number in range(pages)
        if hashlib.sha256(file[:limit][number * page :][:page]).digest()
        != directory[hashes + number * width :][:width]
    ]
    return wrong, file[:limit]


@pytest.mark.parametrize("triple", [name for name in SYSTEMS if "apple" in name])
def test_apples_signature_covers_the_weights(tools, model, triple):
    library = tools.compile(model, "--triple", triple) / "libmodel.dylib"
    file = bytearray(library.read_bytes())
    wrong, signed = unsigned_pages(file)
    assert wrong == []
    last = signed.index(WEIGHTS.tobytes()) + WEIGHTS.nbytes - 1
    file[last] ^= 1
    assert unsigned_pages(file)[0] == [last // 4096]

    listing = llvm("objdump", "--macho", "--private-headers", library)
    assert re.findall(r"^ +name (\S+)", listing, re.M) == [
        "@rpath/libmodel.dylib",
        "/usr/lib/libSystem.B.dylib",
    ]
    system = triple.rpartition("-")[2]
    assert re.search(rf"platform {system}\n", listing) and "sectname __fusec" in listing


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("x86_64-pc-linux-gnu", "x86_64-linux-gnu"),
        ("x86_64-linux", "x86_64-linux-gnu"),
        ("x86_64-redhat-linux", "x86_64-linux-gnu"),
        ("aarch64-alpine-linux-musl", "aarch64-linux-musl"),
        ("aarch64-none-linux-android24", "aarch64-linux-android"),
        ("x86_64-w64-mingw32", "x86_64-windows-gnu"),
        ("arm64-pc-windows-msvc", "aarch64-windows-msvc"),
        ("aarch64-apple-darwin", "arm64-apple-macos"),
        ("wasm32-unknown-unknown", "wasm32"),
    ],
)
def test_other_spellings(tools, spelling, name):
    g = GraphBuilder()
    model = tools.save(g.model(g.op("Relu", g.input([3]))))
    first, second = (tools.compile(model, "--triple", each) for each in (spelling, name))
    assert contents(first) == contents(second)


@pytest.mark.parametrize(
    "triple",
    [
        *["x86_64-linux-gnux32", "x86_64-linux-muls", "armv7-linux-androideabi", "x86_64"],
        *["i686-windows-msvc", "arm64ec-windows-msvc", "x86_64-pc-cygwin", "x86_64-freebsd"],
        *["arm64e-apple-macos", "arm64-apple-ios-simulator", "arm64-apple-tvos"],
        *["wasm32-wasi", "wasm32-unknown-emscripten", "wasm32-web", "wasm64"],
    ],
)
def test_an_unsupported_triple_is_refused(tools, tmp_path, triple):
    message = tools.call("fusec", "m.onnx", "-o", tmp_path, "--triple", triple, status=2).stderr
    assert f"not '{triple}'" in message and "aarch64-linux-android" in message


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--triple=wasm32 --static", "--static does not go with wasm32"),
        ("--triple=wasm32 --target=cuda", "wasm32, which has no CUDA"),
        ("--triple=arm64-apple-macos --target=cpu,cuda", "arm64-apple-macos, which has no CUDA"),
        ("--triple=wasm32 --cpu=x86-64", "x86-64 is not a processor of wasm32"),
    ],
)
def test_what_a_system_lacks_is_refused(tools, tmp_path, flags, expected):
    assert (
        expected in tools.call("fusec", "m.onnx", "-o", tmp_path, *flags.split(), status=2).stderr
    )


def test_another_system_does_not_get_this_machines_level(tools, model, tmp_path):
    summary = tools.call("fusec", model, "-o", tmp_path, "--triple=x86_64-windows-msvc").stderr
    assert re.findall(r"(\S+): \d+ nodes", summary) == ["x86-64-v3", "x86-64"]


def test_verify_checks_another_systems_kernels_here(tools, model):
    triple = "arm64-apple-macos" if ON_ARM else "x86_64-apple-macos"
    assert (
        "the largest error is" in tools.call("fusec", model, "--triple", triple, "--verify").stderr
    )


@pytest.mark.parametrize("flags", [[], ["--cpu=armv8-a" if ON_ARM else "--cpu=x86-64"]], ids=str)
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_math_is_accurate_on_large_arguments(tools, kind, flags):
    g, rng = GraphBuilder(), np.random.default_rng(0)
    x, y = g.input(["N"], kind), g.input(["N"], kind)
    names = ["Sin", "Cos", "Floor", "Ceil", "Round"]
    model = g.model(*(g.op(name, x) for name in names), g.op("Mod", x, y, fmod=1))
    largest = np.finfo(kind).maxexp - 1
    exponents = np.concatenate([rng.uniform(-3, 24, 500), rng.uniform(24, largest, 500)])
    a = np.concatenate([rng.choice([-1, 1], 1000) * 2**exponents, [0.5, 1.5, -2.5]]).astype(kind)
    b = rng.uniform(0.1, 9, len(a)).astype(kind)
    sine, cosine, *exact = tools.run(tools.compile(model, *flags), [a, b])
    for got, function in [(sine, np.sin), (cosine, np.cos)]:
        np.testing.assert_array_max_ulp(got, function(a.astype(np.longdouble)).astype(kind), 1)
    assert_close(exact, [np.floor(a), np.ceil(a), np.round(a), np.fmod(a, b)], tolerance=0)
