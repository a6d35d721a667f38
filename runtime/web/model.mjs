// Loads and runs a model that fusec compiled to WebAssembly. The .d.mts file describes the API.

/** @typedef {string | URL | BufferSource} Source */
/** @typedef {ArrayBufferView & ArrayLike<number | bigint>} Elements */
/** @typedef {{ new (bytes: ArrayBuffer): Elements, BYTES_PER_ELEMENT: number }} ArrayClass */
/** @typedef {{ name: string, type: string, dims: readonly (number | string)[] }} Info */
/** @typedef {{ name: string, type: string, dims: number[] }} Shaped */
/** @typedef {{ data: Elements, dims: number[] }} Tensor */

/** @type {Record<string, Source>} */
const files = {/* fusec: files */};

/** Each kind of code, the fastest first, and the opcode of a vector instruction that it adds. */
const CPUS = {
  "relaxed-simd": [0x81, 0x02], // i32x4.relaxed_trunc_f32x4_s
  "simd128": [0xe0, 0x01], // f32x4.abs
};

/**
 * Each FusecType, the array that holds it, and another that an input may use.
 * @type {Record<string, { code: number, Array: ArrayClass, also?: string }>}
 */
const TYPES = {
  float32: { code: 1, Array: Float32Array },
  uint8: { code: 2, Array: Uint8Array, also: "Uint8ClampedArray" },
  int8: { code: 3, Array: Int8Array },
  uint16: { code: 4, Array: Uint16Array },
  int16: { code: 5, Array: Int16Array },
  int32: { code: 6, Array: Int32Array },
  int64: { code: 7, Array: BigInt64Array },
  bool: { code: 9, Array: Uint8Array },
  float16: { code: 10, Array: Uint16Array, also: "Float16Array" },
  float64: { code: 11, Array: Float64Array },
  uint32: { code: 12, Array: Uint32Array },
  uint64: { code: 13, Array: BigUint64Array },
  bfloat16: { code: 16, Array: Uint16Array },
};

// From fusec/abi.h, with the offsets of fields in wasm32. A list's pointer follows its count.
const FORMAT_VERSION = 2;
const ALIGNMENT = 64;
const ARTIFACT = { formatVersion: 0, symbols: 24, inputs: 40, outputs: 56, variants: 72 };
const TENSOR_INFO = { name: 8, type: 16, rank: 24, dims: 32, dimNames: 36 };
const VARIANT = {
  structSize: 0,
  prepare: 12,
  run: 16,
  pack: 84,
  packedSize: 88,
  scratchSize: 96,
  blockCount: 104,
};
const CALL = {
  symbols: 8,
  inputs: 12,
  outputs: 16,
  workspace: 20,
  threads: 24,
  outputDims: 60,
  allocate: 72,
  seed: 80,
};
const CALL_SIZE = 88;

/** Added to the seed for each run, as in runtime/Context.cpp. */
const SEED_STEP = 0xd1b54a32d192ed03n;

const WASM_HEADER = [0, 97, 115, 109, 1, 0, 0, 0];
const PAGE_BYTES = 2 ** 16;
const MOST_BYTES = 2 ** 32;

/** @param {{ cpu?: string, files?: Record<string, Source> }} options */
export async function load({ cpu, files: sources = files, ...others } = {}) {
  refuseOptions(others, ["cpu", "files"]);
  const offered = Object.entries(CPUS).filter(([name]) => sources[name]);
  const wanted = offered.filter(([name]) => name === (cpu ?? name));
  if (!wanted.length) {
    throw new TypeError(
      `there is no .wasm file for ${quote(cpu ? [cpu] : Object.keys(CPUS))}` +
        (offered.length ? `, only for ${quote(offered.map(([name]) => name))}` : ""),
    );
  }
  const [chosen] = wanted.find(([, opcode]) => engineHas(opcode)) ?? [];
  if (!chosen) {
    throw new Error(`this WebAssembly engine lacks ${quote(wanted.map(([name]) => name))}`);
  }

  const source = sources[chosen];
  const isUrl = typeof source === "string" || source instanceof URL;
  try {
    const { module, instance } = await WebAssembly.instantiate(isUrl ? await read(source) : source);
    return new Model(chosen, module, instance.exports);
  } catch (cause) {
    const reason = /** @type {Error} */ (cause).message;
    throw new Error(`can't load ${isUrl ? source : "the given bytes"}: ${reason}`, { cause });
  }
}

/** @param {number[]} opcode Two bytes, for an instruction from one vector to another. */
function engineHas(opcode) {
  const oneFunction = [1, 6, 1, 96, 1, 123, 1, 123, 3, 2, 1, 0]; // From v128 to v128.
  const itsCode = [10, 9, 1, 7, 0, 32, 0, 253, ...opcode, 11];
  return WebAssembly.validate(Uint8Array.of(...WASM_HEADER, ...oneFunction, ...itsCode));
}

/**
 * Gives `allocate` an address. A table takes only a module's exports, so it passes through a
 * module that imports it and exports it again.
 * @param {WebAssembly.Table} table
 * @param {(allocator: number, block: bigint, bytes: bigint) => number} allocate
 */
function addressOf(table, allocate) {
  const itsType = [1, 8, 1, 96, 3, 127, 126, 126, 1, 127]; // From i32, i64 and i64 to i32.
  const passOn = [2, 7, 1, 1, 97, 1, 98, 0, 0, 7, 5, 1, 1, 99, 0, 0]; // From a.b to c.
  const module = new WebAssembly.Module(Uint8Array.of(...WASM_HEADER, ...itsType, ...passOn));
  const address = table.grow(1);
  table.set(address, new WebAssembly.Instance(module, { a: { b: allocate } }).exports.c);
  return address;
}

/**
 * @param {string | URL} url
 * @returns {Promise<BufferSource>}
 */
async function read(url) {
  if ("process" in globalThis && String(url).startsWith("file:")) {
    // Node's fetch reads no files. The variable and the comments hide this import from bundlers.
    const name = "node:fs/promises";
    const { readFile } = await import(/* webpackIgnore: true */ /* @vite-ignore */ name);
    return readFile(new URL(url));
  }
  const response = await fetch(url);
  if (!response.ok) throw new Error(`the server answered with status ${response.status}`);
  return response.arrayBuffer();
}

/** An instance's memory, handed out like a stack. No view of it outlives a call of `grow`. */
class Memory {
  #memory;

  /**
   * @param {WebAssembly.Memory} memory
   * @param {number} top The first free address.
   */
  constructor(memory, top) {
    this.#memory = memory;
    this.top = top;
  }

  get buffer() {
    return this.#memory.buffer;
  }

  /** @param {number} bytes They exist after the next `grow`. */
  take(bytes) {
    const address = Math.ceil(this.top / ALIGNMENT) * ALIGNMENT;
    this.top = address + bytes;
    return address;
  }

  /** @param {string} purpose */
  grow(purpose) {
    const pages = Math.ceil((this.top - this.buffer.byteLength) / PAGE_BYTES);
    const problem = `out of memory: ${purpose} needs ${this.top} bytes`;
    if (this.top > MOST_BYTES) throw new RangeError(`${problem}, over the limit of 4 GiB`);
    try {
      if (pages > 0) this.#memory.grow(pages);
    } catch (cause) {
      throw new RangeError(problem, { cause });
    }
  }

  /** @param {number} address */
  integer(address) {
    return Number(new BigInt64Array(this.buffer, address)[0]);
  }

  /** @param {number} address */
  pointer(address) {
    return new Uint32Array(this.buffer, address)[0];
  }

  /** @param {number} address Of a count, which a pointer to that many pointers follows. */
  list(address) {
    return [...new Uint32Array(this.buffer, this.pointer(address + 8), this.integer(address))];
  }

  /** @param {number} address */
  text(address) {
    const bytes = new Uint8Array(this.buffer, address >>> 0);
    const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
    return decoder.decode(bytes.subarray(0, bytes.indexOf(0)));
  }

  /**
   * @param {number} address
   * @param {ArrayBufferView} values
   */
  write(address, { buffer, byteOffset, byteLength }) {
    if (byteLength === 0) return; // The buffer may be detached.
    new Uint8Array(this.buffer, address).set(new Uint8Array(buffer, byteOffset, byteLength));
  }
}

/** The memory of one run whose sizes depend on its data: see FusecCall::allocate. */
class Blocks {
  #memory;
  /** @type {{ address: number, size: number }[]} */
  taken = [];
  /** @type {{ bytes: bigint, cause: unknown } | undefined} */
  refused;

  /** @param {Memory} memory */
  constructor(memory) {
    this.#memory = memory;
  }

  /**
   * @param {number} block
   * @param {bigint} bytes
   */
  allocate(block, bytes) {
    const needed = Number(BigInt.asUintN(64, bytes));
    const old = this.taken[block];
    if (old && needed <= old.size) return old.address;
    // Its old place is lost until the next run, so a size that creeps upward must seldom move.
    const size = Math.max(needed, Math.ceil(1.5 * (old?.size ?? 0)));
    const address = this.#memory.take(size);
    try {
      this.#memory.grow("a run");
    } catch (cause) {
      this.refused = { bytes, cause };
      return 0;
    }
    this.taken[block] = { address, size };
    return address;
  }
}

class Model {
  #memory;
  #symbols;
  #prepare;
  #run;
  #weights;
  /** The address after the weights, where each run starts to take memory. */
  #free;
  /** FusecCall::allocate, or 0 if all sizes follow from the inputs' shapes. */
  #allocate = 0;
  #blocks;
  /** The next run's. */
  #seed = 0n;

  /**
   * @param {string} cpu
   * @param {WebAssembly.Module} module
   * @param {WebAssembly.Exports} exports
   */
  constructor(cpu, module, exports) {
    const query = Object.keys(exports).find((name) => name.startsWith("fusec_artifact_"));
    const [stored] = WebAssembly.Module.customSections(module, "fusec.weights");
    if (!query || !stored) throw new Error("fusec did not write it, or a tool has stripped it");
    const table = /** @type {WebAssembly.Table} */ (exports.__indirect_function_table);
    const memory = this.#memory = new Memory(
      /** @type {WebAssembly.Memory} */ (exports.memory),
      /** @type {WebAssembly.Global} */ (exports.__heap_base).value >>> 0,
    );
    const artifact = /** @type {() => number} */ (exports[query])() >>> 0;
    if (memory.integer(artifact + ARTIFACT.formatVersion) > FORMAT_VERSION) {
      throw new Error("a newer fusec wrote it; use the .mjs file that came with it");
    }

    const infos = (/** @type {number} */ list) =>
      Object.freeze(memory.list(artifact + list).map((address) => readInfo(memory, address)));
    this.cpu = cpu;
    this.inputs = infos(ARTIFACT.inputs);
    this.outputs = infos(ARTIFACT.outputs);
    this.#symbols = memory.list(artifact + ARTIFACT.symbols).map((name) => memory.text(name));

    const [variant] = memory.list(artifact + ARTIFACT.variants);
    const method = (/** @type {number} */ field) => table.get(memory.pointer(variant + field));
    this.#prepare = method(VARIANT.prepare);
    this.#run = method(VARIANT.run);
    const has = (/** @type {number} */ field) =>
      memory.integer(variant + VARIANT.structSize) > field;
    const pack = has(VARIANT.pack) && method(VARIANT.pack);
    this.#blocks = new Blocks(memory);
    if (has(VARIANT.blockCount) && memory.integer(variant + VARIANT.blockCount)) {
      this.#allocate = addressOf(
        table,
        (_, block, bytes) => this.#blocks.allocate(Number(block), bytes),
      );
    }

    const size = pack ? memory.integer(variant + VARIANT.packedSize) : stored.byteLength;
    this.#weights = memory.take(size);
    this.#free = memory.top;
    const original = pack ? memory.take(stored.byteLength) : this.#weights;
    const scratch = memory.take(pack ? memory.integer(variant + VARIANT.scratchSize) : 0);
    memory.grow("loading the weights");
    memory.write(original, new Uint8Array(stored));
    if (pack) pack(original, this.#weights, scratch);
  }

  /**
   * @param {Record<string, Tensor>} given
   * @param {{ seed?: number | bigint }} options
   */
  // deno-lint-ignore require-await -- An error must reject the promise.
  async run(given, { seed = this.#seed, ...others } = {}) {
    refuseOptions(others, ["seed"]);
    const firstSeed = checkSeed(seed);
    const inputs = checkInputs(given, this.inputs);
    const symbols = BigInt64Array.from(this.#symbols, (s) => extentOf(s, inputs, this.inputs));
    const shapes = () => inputs.map((input) => `'${input.name}' is ${describe(input)}`).join(", ");
    const withInputs = (/** @type {string} */ message) =>
      inputs.length ? `${message}; input ${shapes()}` : message;

    const memory = this.#memory;
    memory.top = this.#free;
    const call = memory.take(CALL_SIZE);
    const fields = {
      symbols: memory.take(symbols.byteLength),
      inputs: memory.take(4 * this.inputs.length),
      outputs: memory.take(4 * this.outputs.length),
      outputDims: memory.take(8 * this.outputs.flatMap(({ dims }) => dims).length),
    };
    const workspaceSize = memory.take(8);
    memory.grow("a run");
    memory.write(fields.symbols, symbols);
    const refusal = this.#prepare(fields.symbols, 1n, fields.outputDims, workspaceSize);
    if (refusal) throw new TypeError(withInputs(memory.text(refusal)));

    // A run that has blocks takes what it turns out to need, whatever the bounds.
    const allocate = this.#allocate;
    const bounds = allocate ? [] : this.#shapedOutputs(fields.outputDims);
    const workspaceBytes = allocate ? 0 : memory.integer(workspaceSize);
    for (const output of bounds) {
      if (fits(output)) continue;
      const problem = `would be ${describe(output)}, over the limit of 4 GiB`;
      throw new RangeError(withInputs(`output '${output.name}' ${problem}`));
    }
    if (workspaceBytes < 0) {
      throw new RangeError(withInputs("the workspace would be over the limit of 4 GiB"));
    }
    const inputsAt = inputs.map((input) => memory.take(byteSize(input)));
    const outputsAt = bounds.map((output) => memory.take(byteSize(output)));
    const workspace = memory.take(workspaceBytes);
    memory.grow("a run with these shapes");

    inputs.forEach(({ data }, index) => memory.write(inputsAt[index], data));
    memory.write(fields.inputs, Uint32Array.from(inputsAt));
    memory.write(fields.outputs, Uint32Array.from(outputsAt));
    const words = new Uint32Array(memory.buffer, call, CALL_SIZE / 4).fill(0);
    words[0] = CALL_SIZE;
    for (const [field, value] of Object.entries({ ...fields, workspace, allocate, threads: 1 })) {
      words[CALL[/** @type {keyof typeof CALL} */ (field)] / 4] = value;
    }
    memory.write(call + CALL.seed, BigUint64Array.of(firstSeed));
    this.#seed = BigInt.asUintN(64, firstSeed + SEED_STEP);
    const blocks = this.#blocks = new Blocks(memory);
    const failure = this.#run(call, this.#weights);
    if (blocks.refused) {
      const { bytes, cause } = blocks.refused;
      const needs = bytes < 0 ? "more than the limit of 4 GiB" : `${bytes} bytes`;
      throw new RangeError(`${memory.text(failure)}; it needs ${needs}`, { cause });
    }
    if (failure) throw new Error(memory.text(failure));

    // The run has replaced each bound with the true extent. The copies outlive the next run.
    return Object.fromEntries(
      this.#shapedOutputs(fields.outputDims).map((output, index) => {
        const address = allocate ? blocks.taken[index].address : outputsAt[index];
        const bytes = memory.buffer.slice(address, address + byteSize(output));
        return [output.name, { data: new TYPES[output.type].Array(bytes), dims: output.dims }];
      }),
    );
  }

  /** @param {number} address Of the extents of all outputs, one output after another. */
  #shapedOutputs(address) {
    const extents = new BigInt64Array(this.#memory.buffer, address);
    let next = 0;
    return this.outputs.map((info) => ({
      ...info,
      dims: info.dims.map(() => Number(extents[next++])),
    }));
  }
}

/**
 * @param {Memory} memory
 * @param {number} address
 * @returns {Info}
 */
function readInfo(memory, address) {
  const code = memory.integer(address + TENSOR_INFO.type);
  const extents = memory.pointer(address + TENSOR_INFO.dims);
  const names = memory.pointer(address + TENSOR_INFO.dimNames);
  const dims = Array.from({ length: memory.integer(address + TENSOR_INFO.rank) }, (_, axis) => {
    const extent = memory.integer(extents + 8 * axis);
    return extent < 0 ? memory.text(memory.pointer(names + 4 * axis)) : extent;
  });
  const [type] = Object.keys(TYPES).filter((name) => TYPES[name].code === code);
  return Object.freeze({
    name: memory.text(memory.pointer(address + TENSOR_INFO.name)),
    type,
    dims: Object.freeze(dims),
  });
}

/**
 * @param {object} others
 * @param {string[]} expected
 */
function refuseOptions(others, expected) {
  const [unknown] = Object.keys(others);
  if (unknown) throw new TypeError(`there is no option '${unknown}'; expected ${quote(expected)}`);
}

/** @param {number | bigint} seed */
function checkSeed(seed) {
  const isWhole = typeof seed === "bigint" || Number.isInteger(seed);
  if (isWhole && seed >= 0 && seed < 2 ** 64) return BigInt(seed);
  throw new TypeError(`the seed must be a whole number from 0 to 2^64 - 1, not ${String(seed)}`);
}

/**
 * @param {Record<string, Tensor>} given
 * @param {readonly Info[]} infos
 */
function checkInputs(given, infos) {
  const names = infos.map(({ name }) => name);
  const expected = `expected ${quote(names) || "none"}`;
  if (kindOf(given) !== "Object") {
    throw new TypeError(`the inputs must be an object of { data, dims } by name; ${expected}`);
  }
  for (const name of Object.keys(given)) {
    if (!names.includes(name)) throw new TypeError(`the model has no input '${name}'; ${expected}`);
  }
  return infos.map((info) => {
    if (Object.hasOwn(given, info.name)) return checkInput(given[info.name], info);
    throw new TypeError(`input '${info.name}' is missing; ${expected}`);
  });
}

/**
 * @param {Tensor} tensor
 * @param {Info} info
 * @returns {Shaped & Tensor}
 */
function checkInput(tensor, info) {
  const subject = `input '${info.name}'`;
  const { data, dims } = tensor ?? {};
  if (!data || !Array.isArray(dims)) {
    throw new TypeError(`${subject} must be { data, dims }: a typed array and an array of sizes`);
  }
  const { Array: { name: kind }, also } = TYPES[info.type];
  if (![kind, also].includes(kindOf(data))) {
    throw new TypeError(
      `${subject} is ${info.type}, so its data must be ${kind}, not ${kindOf(data)}`,
    );
  }

  const input = { ...info, data, dims: [...dims] };
  const is = () => `${subject} is ${describe(input)}`;
  if (!input.dims.every((extent) => Number.isInteger(extent) && extent >= 0)) {
    throw new TypeError(`${is()}, but each size must be a whole number, and not negative`);
  }
  const matches = dims.length === info.dims.length &&
    info.dims.every((extent, axis) => typeof extent === "string" || extent === dims[axis]);
  if (!matches) throw new TypeError(`${is()}, but the model takes ${describe(info)}`);
  if (!fits(input)) throw new RangeError(`${is()}, over the limit of 4 GiB`);
  const count = countOf(dims);
  if (data.length !== count) {
    throw new TypeError(`${is()}, which is ${count} elements, but its data has ${data.length}`);
  }
  if (info.type === "bool" && /** @type {Uint8Array} */ (data).some((value) => value > 1)) {
    throw new TypeError(`${is()}, but its data has a value other than 0 and 1`);
  }
  return input;
}

/**
 * The one extent that the inputs give to a symbol.
 * @param {string} symbol
 * @param {Shaped[]} inputs
 * @param {readonly Info[]} infos
 */
function extentOf(symbol, inputs, infos) {
  const [first, ...rest] = infos.flatMap((info, index) =>
    inputs[index].dims.map((extent, axis) => ({ info, axis, extent }))
  ).filter(({ info, axis }) => info.dims[axis] === symbol);
  const other = rest.find(({ extent }) => extent !== first.extent);
  if (!other) return BigInt(first.extent);
  const { info, axis, extent } = other;
  const where = info === first.info ? `on its axis ${axis}` : `in input '${info.name}'`;
  // Each renaming adds a symbol, so the next hint has another name.
  const symbols = new Set(infos.flatMap(({ dims }) => dims).filter((d) => typeof d === "string"));
  const renamed = info.dims.map((dim, at) => at === axis ? `${dim}_${symbols.size + 1}` : dim);
  if (renamed.length === 1) renamed.push(""); // The flag needs a comma.
  throw new TypeError(
    `dimension '${symbol}' is ${first.extent} in input '${first.info.name}', but ${extent} ` +
      `${where}; if they may differ, compile with --shape ${info.name}=${renamed}`,
  );
}

/** @param {number[]} dims */
function countOf(dims) {
  return dims.reduce((count, extent) => count * extent, 1);
}

/** @param {Shaped} tensor */
function byteSize({ type, dims }) {
  return countOf(dims) * TYPES[type].Array.BYTES_PER_ELEMENT;
}

/**
 * An empty axis does not excuse the others, since strides multiply them without it.
 * @param {Shaped} tensor
 */
function fits(tensor) {
  const dims = tensor.dims.filter((extent) => extent !== 0);
  return dims.every((extent) => extent > 0) && byteSize({ ...tensor, dims }) < MOST_BYTES;
}

/** @param {Info} tensor */
function describe({ type, dims }) {
  return `${type}[${dims}]`;
}

/** @param {string[]} names */
function quote(names) {
  return names.map((name) => `'${name}'`).join(", ");
}

/**
 * The name of a value's built-in class. Unlike `instanceof`, it holds across frames and realms.
 * @param {unknown} value
 */
function kindOf(value) {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}
