// Images, state, cancel and progress. test_web_module.py compiles the models.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { Worker } from "node:worker_threads";

const urlOf = (name) => new URL(`./${name}/${name}.mjs`, import.meta.url);
const load = async (name) => (await import(urlOf(name))).load();
const floats = (dims, ...values) => ({ data: Float32Array.from(values), dims });
const integer = (dims, value) => ({ data: BigInt64Array.of(BigInt(value)), dims });

const ENDLESS = 2 ** 62;

function chunk(step, { rows = 1, at = 0, n = 1 } = {}) {
  const data = Float32Array.from({ length: 2 * rows }, (_, index) => Math.sin(step + index));
  return { x: { data, dims: [rows, 2] }, at: integer([1], at), n: integer([], n) };
}

/** `model` has had the chunks before `start`. */
async function assertGoesOn(model, start, stop, rows = 1) {
  const byHand = await load("unfed");
  let h = { data: new Float32Array(2 * rows), dims: [rows, 2] };
  for (let step = 0; step < stop; ++step) {
    const { y, next } = await byHand.run({ ...chunk(step, { rows }), h });
    if (step >= start) assert.deepEqual(await model.run(chunk(step, { rows })), { y });
    h = next;
  }
}

test("a crop of a canvas goes in, and comes out whole or into another", async () => {
  const model = await load("tint");
  const info = { type: "uint8", dims: ["N", "H", "W", 4], pixelFormat: "rgba" };
  assert.deepEqual([model.inputs, model.states], [[{ name: "x", ...info }], []]);
  const frame = Uint8ClampedArray.from({ length: 5 * 4 * 4 }, (_, index) => 2 * index);
  const dims = [1, 2, 3, 4];
  const x = { data: frame.subarray(4 * (2 * 5 + 2)), dims, pitch: 20 };
  const rows = [0, 20].map((row) =>
    [0, 4, 8].flatMap((column) => {
      const [red, green, blue] = x.data.subarray(row + column);
      return [255 - red, green, blue / 2, 255];
    })
  );
  assert.deepEqual(await model.run({ x }), {
    y: { data: Uint8ClampedArray.from(rows.flat()), dims },
  });

  const canvas = new Uint8Array(2 * 16).fill(7);
  const y = { data: canvas.subarray(4), dims, pitch: 16 };
  assert.equal((await model.run({ x }, { out: { y } })).y, y);
  assert.deepEqual([...canvas], rows.flatMap((row) => [7, 7, 7, 7, ...row]));

  for (
    const [inputs, out, message] of [
      [{ x: { ...x, pitch: 11 } }, {}, /pitch must be a whole number, and at least 12$/],
      [{ x: { ...x, pitch: 20.5 } }, {}, /pitch must be a whole number/],
      [{ x: { ...x, pitch: 21 } }, {}, /spans 33 bytes, but its data has 32$/],
      [{ x: { ...x, pitch: undefined } }, {}, /24 elements, but its data has 32$/],
      [{ x }, { y: { ...y, pitch: 17 } }, /^output 'y' .* spans 29 bytes/],
      [{ x }, { y: { ...y, dims: [1, 2, 2, 4] } }, /its tensor in 'out' is uint8\[1,2,2,4\]$/],
      [{ x }, { z: y }, /no output 'z'/],
    ]
  ) await assert.rejects(model.run(inputs, { out }), { name: "TypeError", message });
  const dense = chunk(0);
  dense.x.pitch = 8;
  await assert.rejects((await load("echo")).run(dense), /not an image, so it takes no pitch$/);
});

test("state is fed back, and outlives a run that fails", async () => {
  const model = await load("echo");
  assert.deepEqual(model.states, [{ name: "h", type: "float32", dims: ["N", 2] }]);
  await assert.rejects(model.run(chunk(0, { rows: 3, at: 2 })), /Gather/);
  await assertGoesOn(model, 0, 51);
  await assert.rejects(model.run(chunk(0, { at: 2 })), /Gather/);
  await assert.rejects(model.run(chunk(0), { out: { y: floats([2, 1], 0, 0) } }), /'out'/);
  await assert.rejects(model.run(chunk(0, { rows: 2 })), {
    message: "state 'h' is float32[1,2], but these inputs need float32[2,2]; " +
      "call resetState() to start a new stream",
  });
  await assertGoesOn(model, 51, 53);
});

test("state is reset, saved and restored", async () => {
  const [model, other] = [await load("echo"), await load("echo")];
  const fresh = model.saveState();
  await assertGoesOn(model, 0, 3);
  const saved = structuredClone(model.saveState());
  await assertGoesOn(model, 3, 4);
  model.resetState();
  await assertGoesOn(model, 0, 3, 100_000);
  for (const each of [model, other]) {
    each.restoreState(saved);
    assert.throws(() => each.restoreState({ h: floats([1], 0) }), /state 'h' is float32\[1\], but/);
    assert.throws(() => each.restoreState(undefined), /must be an object/);
    await assertGoesOn(each, 3, 5);
  }
  model.restoreState(fresh);
  await assertGoesOn(model, 0, 2, 2);
});

test("state goes with sizes that depend on the data", async () => {
  const model = await load("tally");
  const found = async (...x) => [...(await model.run({ x: floats([3], ...x) })).found.data];
  assert.deepEqual(await found(1, 0, 0), [0n]);
  assert.deepEqual(await found(0, 0, 2), [0n, 2n]);
  assert.deepEqual(await found(-1, 0, 0), [2n]);
  assert.deepEqual(model.saveState(), { sum: floats([3], 0, 0, 2) });
});

test("progress rises to 1", async () => {
  const [model, fractions] = [await load("echo"), []];
  await model.run(chunk(0, { n: 2e6 }), { onProgress: (fraction) => fractions.push(fraction) });
  assert.deepEqual(fractions, fractions.toSorted((a, b) => a - b));
  assert(fractions.at(-2) > 0 && fractions.at(-2) < 1 && fractions.at(-1) === 1, `${fractions}`);
  await assert.rejects(model.run(chunk(0), { onProgress: 1 }), /must be a function, not Number$/);
});

test("onProgress stops a run, midway or at its end, and leaves the state", async () => {
  const model = await load("echo");
  await assertGoesOn(model, 0, 2);
  for (const n of [1, ENDLESS]) {
    const run = (options) => model.run(chunk(9, { n }), options);
    await assert.rejects(run({ onProgress: () => assert.fail("mine") }), { message: "mine" });
    await assert.rejects(run({ onProgress: () => model.resetState() }), /the model is running/);
    await assert.rejects(run({ signal: AbortSignal.abort() }), { name: "AbortError" });

    const controller = new AbortController();
    let inner;
    const onProgress = () => {
      inner = assert.rejects(model.run(chunk(0)), /the model is running/);
      controller.abort();
    };
    await assert.rejects(run({ onProgress, signal: controller.signal }), { name: "AbortError" });
    await inner;
  }
  await assertGoesOn(model, 2, 4);
});

test("a shared flag stops a worker's run", async () => {
  const code =
    `const { parentPort, workerData: [url, inputs, flag] } = require("node:worker_threads");
    function onProgress() {
      if (Atomics.load(flag, 0)) throw new Error("stopped");
      parentPort.postMessage("running");
    }
    import(url).then(async ({ load }) => (await load()).run(inputs, { onProgress }));`;
  const flag = new Int32Array(new SharedArrayBuffer(4));
  const workerData = [urlOf("echo").href, chunk(0, { n: ENDLESS }), flag];
  const worker = new Worker(code, { eval: true, workerData });
  await once(worker, "message");
  Atomics.store(flag, 0, 1);
  assert.equal((await once(worker, "error"))[0].message, "stopped");
});
