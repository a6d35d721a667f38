"""The ES module around a WebAssembly artifact, and its types. The checks are in test/web."""

import os
import shutil
import subprocess

import pytest
from deno import find_deno_bin

from bench.engines.wasm import NODE
from flow_cases import parse
from helpers import ROOT, TIMEOUT_SECONDS, GraphBuilder
from test_streaming_session import ECHO, TINT

TYPES = "float32 float64 float16 bfloat16 int8 uint8 int16 uint16 int32 uint32 int64 uint64 bool"
ODD_NAMES = ["__proto__", "toString", 'é "\\\n*/ $& /* fusec: outputs */', "0"]
GRAPHS = {
    "affine": """g (float[N,2] x, float[N,1] bias) => (y) <float[2,3] w = {1,2,3,4,5,6}> {
        product = MatMul(x, w)  y = Add(product, bias) }""",
    "outer": "g (float[N,1] a, float[1,M] b) => (c, d) { c = Mul(a, b)  d = Add(a, b) }",
    "select": """g (uint8[N] x, int64[1] at) => (where, value) {
        where = NonZero(x)  value = Gather(x, at) }""",
    "noise": """g (int64[1] n) => (y) {
        zeros = ConstantOfShape(n)  y = RandomUniformLike(zeros) }""",
    "append": """g (int64 n, float[1,K] row) => (rows) {
        rows = Loop(n, "", row) <body = b (int64 i, bool go, float[M,K] old) => (on, new) {
            on = Identity(go)  new = Concat <axis = 0> (old, row) }> }""",
    "tint": TINT,
    "echo": ECHO,
    "unfed": ECHO,
    # Its run takes blocks, since the size of `found` depends on the data.
    "tally": """g (float[N] x, float[N] sum) => (found, next) {
        next = Add(sum, x)  found = NonZero(next) }""",
}
FLAGS = {
    "outer": ["--cpu=simd128"],
    "tint": ["--image=x=rgba", "--image=y=rgba"],
    "echo": ["--state=h=next"],
    "tally": ["--state=sum=next"],
}


def copies(inputs, types, outputs):
    """A model whose outputs are its inputs."""
    g = GraphBuilder()
    for source, dtype, result in zip(inputs, types, outputs, strict=True):
        g.input(["N"], dtype)
        g.graph.input[-1].name = source
        g.op("Identity", source)
        g.graph.node[-1].output[0] = result
    return g.model(*outputs)


@pytest.fixture(scope="module")
def folder(bin_dir, tmp_path_factory):
    """The compiled models, each in a folder of its name, beside a copy of test/web."""
    folder = shutil.copytree(ROOT / "test/web", tmp_path_factory.mktemp("web") / "é #1")
    types = TYPES.split()
    models = {name: parse(graph) for name, graph in GRAPHS.items()} | {
        "types": copies(types, types, [f"{name} copy" for name in types]),
        "inputs": copies(ODD_NAMES, ["float32"] * 4, ["then", "b", "c", "d"]),
        "outputs": copies("abcd", ["float32"] * 4, ODD_NAMES),
    }
    for name, model in models.items():
        path = folder / f"{name}.onnx"
        path.write_bytes(model.SerializeToString())
        command = [bin_dir / "fusec", path, "--triple=wasm32", "-o", folder / name, "--quiet"]
        subprocess.run([*command, *FLAGS.get(name, [])], check=True)
    return folder


@pytest.mark.parametrize("subject", ["module", "streaming"])
def test_behaviour(folder, subject):
    subprocess.run([NODE, f"{subject}.test.mjs"], cwd=folder, check=True, timeout=TIMEOUT_SECONDS)


def test_types(folder):
    variables = os.environ | {"DENO_DIR": str(folder / "deno"), "DENO_NO_UPDATE_CHECK": "1"}
    subprocess.run([find_deno_bin(), "check", "types.mts"], cwd=folder, env=variables, check=True)
