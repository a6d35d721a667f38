// The other end of wasm.py, in Node: `node wasm.mjs NAME.mjs CPU`. Each line in and out is JSON.
import { Buffer } from "node:buffer";
import { argv, stdin } from "node:process";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

/** @typedef {{ array: "Uint8Array", base64: string, dims: number[] }} Encoded Or another array. */

const { load } = await import(pathToFileURL(argv[2]).href);
/** @type {import("../../runtime/web/model.d.mts").Model} */
const model = await load({ cpu: argv[3] });
let inputs = {};

/** @type {Record<string, (argument: never) => unknown>} */
const commands = {
  /** @param {Encoded[]} tensors In the model's order. */
  feed(tensors) {
    inputs = Object.fromEntries(tensors.map(({ array, base64, dims }, index) => {
      const { buffer } = new Uint8Array(Buffer.from(base64, "base64"));
      return [model.inputs[index].name, { data: new globalThis[array](buffer), dims }];
    }));
  },

  async run() {
    /** @type {Record<string, import("../../runtime/web/model.d.mts").Tensor>} */
    const outputs = await model.run(inputs);
    return model.outputs.map(({ name, type }) => {
      const { data, dims } = outputs[name];
      return { type, dims, base64: Buffer.from(data.buffer).toString("base64") };
    });
  },

  /** @param {number} seconds */
  async burst(seconds) {
    const stamps = [performance.now() / 1e3];
    while (stamps[stamps.length - 1] - stamps[0] < seconds) {
      await model.run(inputs);
      stamps.push(performance.now() / 1e3);
    }
    return stamps;
  },
};

for await (const line of createInterface(stdin)) {
  const [command, argument] = /** @type {[string, never]} */ (JSON.parse(line));
  try {
    console.log(JSON.stringify({ result: await commands[command](argument) }));
  } catch (error) {
    console.log(JSON.stringify({ error: String(error) }));
  }
}
