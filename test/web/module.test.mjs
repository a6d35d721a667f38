// The generated module, as a program uses it. test_web_module.py compiles the models.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import { Worker } from "node:worker_threads";

const urlOf = (name, suffix) => new URL(`./${name}/${name}.${suffix}`, import.meta.url);
const load = async (name, options) => (await import(urlOf(name, "mjs"))).load(options);
const floats = (dims, ...values) => ({ data: Float32Array.from(values), dims });
const zeros = (rows, columns) => ({
  data: new Float32Array(rows * columns),
  dims: [rows, columns],
});

const GOOD = { x: floats([1, 2], 1, 10), bias: floats([1, 1], 100) };
const ANSWER = { y: floats([1, 3], 141, 152, 163) };
const ODD_NAMES = ["__proto__", "toString", 'é "\\\n*/ $& /* fusec: outputs */', "0"];

async function assertWorks(model) {
  assert.deepEqual(await model.run(GOOD), ANSWER);
}

test("a model describes itself", async () => {
  const model = await load("affine");
  assert.equal(model.cpu, "relaxed-simd");
  assert.deepEqual(model.inputs, [
    { name: "x", type: "float32", dims: ["N", 2] },
    { name: "bias", type: "float32", dims: ["N", 1] },
  ]);
  assert.deepEqual(model.outputs, [{ name: "y", type: "float32", dims: ["N", 3] }]);
  assert.throws(() => model.inputs[0].dims.pop(), TypeError);
});

test("the code is the fastest that is asked for, compiled and supported", async (t) => {
  assert.equal((await load("affine", { cpu: "simd128" })).cpu, "simd128");
  assert.equal((await load("outer")).cpu, "simd128");
  await assert.rejects(load("outer", { cpu: "relaxed-simd" }), {
    message: "there is no .wasm file for 'relaxed-simd', only for 'simd128'",
  });
  await assert.rejects(load("affine", { cpu: "toString" }), /no .wasm file for 'toString'/);

  // Relaxed SIMD's opcodes are those from 256 up, which no flag turns off in this Node.
  const validate = t.mock.method(WebAssembly, "validate", (bytes) => bytes.at(-2) < 2);
  const model = await load("affine");
  assert.equal(model.cpu, "simd128");
  await assertWorks(model);
  await assert.rejects(load("affine", { cpu: "relaxed-simd" }), /engine lacks 'relaxed-simd'$/);
  validate.mock.mockImplementation(() => false);
  await assert.rejects(load("affine"), /engine lacks 'relaxed-simd', 'simd128'$/);
});

test("the caller can give the bytes", async () => {
  const bytes = await readFile(urlOf("affine", "simd128.wasm"));
  for (const simd128 of [bytes, new Uint8Array(bytes).buffer]) {
    const model = await load("affine", { files: { simd128 } });
    assert.equal(model.cpu, "simd128");
    await assertWorks(model);
  }
  const empty = Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0);
  await assert.rejects(load("affine", { files: { simd128: empty } }), /fusec did not write it/);
  const cut = bytes.subarray(0, 200);
  await assert.rejects(load("affine", { files: { simd128: cut } }), /can't load the given bytes/);
  await assert.rejects(load("affine", { file: bytes }), /no option 'file'/);
});

test("only one file is fetched, and a failed fetch can be tried again", async (t) => {
  const requests = [];
  const bytes = await readFile(urlOf("affine", "relaxed-simd.wasm"));
  const server = createServer(({ url }, response) => {
    response.statusCode = requests.push(url) === 1 ? 503 : 200;
    response.end(bytes);
  }).listen(0, "127.0.0.1");
  t.after(() => server.close());
  await once(server, "listening");
  const site = `http://127.0.0.1:${server.address().port}`;
  const files = { "simd128": `${site}/slow`, "relaxed-simd": `${site}/fast` };
  await assert.rejects(load("affine", { files }), {
    message: `can't load ${site}/fast: the server answered with status 503`,
  });
  await assertWorks(await load("affine", { files }));
  assert.deepEqual(requests, ["/fast", "/fast"]);
  const simd128 = urlOf("affine", "absent.wasm");
  await assert.rejects(load("affine", { files: { simd128 } }), /can't load .*absent.wasm: ENOENT/);
});

test("it runs in a worker", async () => {
  const code = `const { parentPort, workerData: [url, inputs] } = require("node:worker_threads");
    import(url).then(async ({ load }) => parentPort.postMessage(await (await load()).run(inputs)));`;
  const worker = new Worker(code, { eval: true, workerData: [urlOf("affine", "mjs").href, GOOD] });
  assert.deepEqual(await once(worker, "message"), [ANSWER]);
});

test("results outlive later runs and the growth of memory, which then stops", async (t) => {
  const model = await load("affine");
  const grow = t.mock.method(WebAssembly.Memory.prototype, "grow");
  const first = await model.run(GOOD);
  await model.run({ x: zeros(100_000, 2), bias: zeros(100_000, 1) });
  assert.notEqual(grow.mock.callCount(), 0);
  assert.deepEqual(first, ANSWER);
  assert.equal(first.y.data.buffer.byteLength, 12);

  grow.mock.resetCalls();
  for (let rows = 0; rows <= 100_000; rows += 500) {
    await model.run({ x: zeros(rows, 2), bias: zeros(rows, 1) });
    await assert.rejects(model.run({ x: zeros(rows, 2), bias: zeros(rows + 1, 1) }));
  }
  assert.equal(grow.mock.callCount(), 0);
  await assertWorks(model);
});

test("runs may overlap, and inputs may change as soon as run returns", async () => {
  const model = await load("affine");
  const bias = floats([1, 1], 0);
  const runs = [1, 2, 3].map((value) => {
    bias.data[0] = value;
    return model.run({ ...GOOD, bias });
  });
  assert.deepEqual((await Promise.all(runs)).map(({ y }) => y.data[0]), [42, 43, 44]);
});

test("data may be part of a buffer, shared, or from another realm", async () => {
  const model = await load("affine");
  const shared = new Float32Array(new SharedArrayBuffer(8));
  shared.set([1, 10]);
  const part = Float32Array.of(9, 1, 10, 9).subarray(1, 3);
  for (const data of [part, shared, runInNewContext("Float32Array.of(1, 10)")]) {
    assert.deepEqual(await model.run({ ...GOOD, x: { data, dims: [1, 2] } }), ANSWER);
  }
});

test("bad inputs are refused, and leave the model usable", async () => {
  const model = await load("affine");
  const detached = floats([1, 2], 1, 10);
  detached.data.buffer.transfer();
  const withX = (x) => ({ ...GOOD, x });
  const withDims = (...dims) => withX({ ...GOOD.x, dims });
  for (
    const [inputs, message] of [
      [undefined, /^the inputs must be an object .*; expected 'x', 'bias'$/],
      [[GOOD.x, GOOD.bias], /must be an object/],
      [new Map(Object.entries(GOOD)), /must be an object/],
      [{ x: GOOD.x }, /^input 'bias' is missing; expected 'x', 'bias'$/],
      [{ ...GOOD, z: GOOD.x }, /^the model has no input 'z'; expected 'x', 'bias'$/],
      [{ ...GOOD, ["__proto__"]: GOOD.x }, /no input '__proto__'/],
      [withX(null), /^input 'x' must be { data, dims }/],
      [withX(GOOD.x.data), /must be { data, dims }/],
      [withX({ data: GOOD.x.data }), /must be { data, dims }/],
      [withX({ data: [1, 10], dims: [1, 2] }), /Float32Array, not Array$/],
      [withX({ data: new Int32Array(2), dims: [1, 2] }), /Float32Array, not Int32Array$/],
      [withDims(2), /^input 'x' is float32\[2\], but the model takes float32\[N,2\]$/],
      [withDims(2, 1), /but the model takes/],
      [withDims(3, 2), /^input 'x' is float32\[3,2\], which is 6 elements, but its data has 2$/],
      [withX(detached), /its data has 0$/],
      ...[-1, 0.5, NaN, "1", 1n, undefined].map((n) => [withDims(n, 2), /must be a whole number/]),
      [withDims(2 ** 29, 2), /over the limit of 4 GiB$/],
      [withDims(2 ** 64, 2), /over the limit of 4 GiB$/],
      [withX(zeros(2, 2)), /^dimension 'N' is 2 in input 'x', but 1 in input 'bias'; if they /],
    ]
  ) {
    await assert.rejects(model.run(inputs), { message });
    await assertWorks(model);
  }
});

test("a run that needs too much memory is refused", async (t) => {
  const model = await load("outer");
  const run = (n, m) => model.run({ a: zeros(n, 1), b: zeros(1, m) });
  await assert.rejects(run(2 ** 16, 2 ** 16), {
    name: "RangeError",
    message: "output 'c' would be float32[65536,65536], over the limit of 4 GiB; " +
      "input 'a' is float32[65536,1], 'b' is float32[1,65536]",
  });
  await assert.rejects(run(2 ** 15, 2 ** 14), /out of memory: .* \d+ bytes, over the limit/);
  t.mock.method(WebAssembly.Memory.prototype, "grow", () => assert.fail(), { times: 1 });
  await assert.rejects(run(1000, 1000), /out of memory: a run with these shapes needs \d+ bytes$/);
  assert.deepEqual((await run(1000, 1000)).c.dims, [1000, 1000]);
});

test("an output's size may depend on the data, and a run may fail", async () => {
  const model = await load("select");
  const x = { data: Uint8Array.of(0, 7, 0, 9), dims: [4] };
  const run = (x, index) => model.run({ x, at: { data: BigInt64Array.of(index), dims: [1] } });
  await assert.rejects(run(x, 4n), /Gather/);
  const expected = {
    where: { data: BigInt64Array.of(1n, 3n), dims: [1, 2] },
    value: { data: Uint8Array.of(9), dims: [1] },
  };
  assert.deepEqual(await run(x, 3n), expected);
  assert.deepEqual(await run({ ...x, data: Uint8ClampedArray.from(x.data) }, 3n), expected);
});

const count = (n, dims = [1]) => ({ data: BigInt64Array.of(BigInt(n)), dims });

test("memory grows during a run, and stays for later ones", async (t) => {
  const model = await load("append");
  const grow = t.mock.method(WebAssembly.Memory.prototype, "grow");
  const row = { data: Float32Array.from({ length: 4096 }, (_, index) => index), dims: [1, 4096] };
  const check = async (n) => {
    const { rows } = await model.run({ n: count(n, []), row });
    assert.deepEqual(rows.dims, [n + 1, 4096]);
    assert(rows.data.every((value, index) => value === index % 4096));
  };
  await check(200);
  const growths = grow.mock.callCount();
  assert(growths > 1 && growths < 40, `${growths}`);
  for (const n of [0, 200, 31]) await check(n);
  assert.equal(grow.mock.callCount(), growths);
});

test("data that asks for too much memory is refused", async () => {
  const model = await load("noise");
  await assert.rejects(model.run({ n: count(2 ** 31) }), {
    name: "RangeError",
    message: /no memory .*; it needs 8589934592 bytes$/,
  });
  assert.deepEqual((await model.run({ n: count(0) })).y, floats([0]));
});

test("a seed starts a series of random numbers", async () => {
  const model = await load("noise");
  const draw = async (options) => (await model.run({ n: count(8) }, options)).y.data;
  const [first, second] = [await draw(), await draw({})];
  assert.notDeepEqual(first, second);
  assert.notDeepEqual(await draw({ seed: 2n ** 64n - 1n }), first);
  assert.deepEqual([await draw({ seed: 0 }), await draw()], [first, second]);
  for (const seed of [-1, 0.5, "1", 2n ** 64n, null]) {
    await assert.rejects(draw({ seed }), /^TypeError: the seed must be a whole number/);
  }
  await assert.rejects(draw({ sead: 1 }), /no option 'sead'; expected 'seed', /);
});

test("addresses above 2 GiB are not negative", async (t) => {
  const { instantiate } = WebAssembly;
  t.mock.method(WebAssembly, "instantiate", async (bytes) => {
    const { module, instance } = await instantiate(bytes);
    const __heap_base = new WebAssembly.Global({ value: "i32" }, 3 * 2 ** 30);
    return { module, instance: { exports: { ...instance.exports, __heap_base } } };
  });
  await assertWorks(await load("affine"));
});

test("each type of element has its array", async () => {
  const model = await load("types");
  const arrays = {
    float32: Float32Array.of(-1.5, 3e38),
    float64: Float64Array.of(-1.5, 1e300),
    float16: Uint16Array.of(0x3c00, 0xc000),
    bfloat16: Uint16Array.of(0x3f80, 0xc000),
    int8: Int8Array.of(-128, 127),
    uint8: Uint8Array.of(1, 255),
    int16: Int16Array.of(-32768, 1),
    uint16: Uint16Array.of(1, 65535),
    int32: Int32Array.of(-(2 ** 31), 1),
    uint32: Uint32Array.of(1, 2 ** 32 - 1),
    int64: BigInt64Array.of(-(2n ** 63n), 1n),
    uint64: BigUint64Array.of(1n, 2n ** 64n - 1n),
    bool: Uint8Array.of(1, 0),
  };
  assert.deepEqual(model.inputs.map(({ type }) => type), Object.keys(arrays));
  const tensors = (suffix) =>
    Object.fromEntries(
      Object.entries(arrays).map(([k, data]) => [k + suffix, { data, dims: [2] }]),
    );
  assert.deepEqual(await model.run(tensors("")), tensors(" copy"));
  const float16 = { data: Float16Array.of(1, -2), dims: [2] };
  assert.deepEqual(await model.run({ ...tensors(""), float16 }), tensors(" copy"));
  const bool = { data: Uint8Array.of(0, 2), dims: [2] };
  await assert.rejects(model.run({ ...tensors(""), bool }), /a value other than 0 and 1$/);
});

test("any text is a name", async () => {
  const named = (names) => Object.fromEntries(names.map((name, i) => [name, floats([1], i)]));
  const [inputs, outputs] = [await load("inputs"), await load("outputs")];
  assert.deepEqual(await inputs.run(named(ODD_NAMES)), named(["then", "b", "c", "d"]));
  assert.deepEqual(await outputs.run(named([..."abcd"])), named(ODD_NAMES));
  await assert.rejects(inputs.run({}), /input '__proto__' is missing/);
});
