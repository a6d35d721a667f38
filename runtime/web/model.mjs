// Loads and runs a model that fusec compiled to WebAssembly. The .d.mts file describes the API.

/** @typedef {string | URL | BufferSource} Source */
/** @typedef {ArrayBufferView & ArrayLike<number | bigint>} Elements */
/** @typedef {{ new (bytes: ArrayBuffer): Elements, BYTES_PER_ELEMENT: number }} ArrayClass */
/** @typedef {{ name: string, type: string, pixelFormat?: string }} Named */
/** @typedef {Named & { dims: readonly (number | string)[] }} Info */
/** @typedef {Named & { dims: number[] }} Shaped */
/** @typedef {{ data: Elements, dims: number[], pitch?: number }} Tensor */
/** @typedef {Record<string, Tensor>} Tensors */
/** @typedef {{ onProgress?: (fraction: number) => void, signal?: AbortSignal }} Watchers */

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
const ARTIFACT = { size: 8, symbols: 24, inputs: 40, outputs: 56, variants: 72, states: 88 };
const TENSOR_INFO = { name: 8, type: 16, rank: 24, dims: 32, dimNames: 36, pixelFormat: 40 };
const VARIANT = { prepare: 12, run: 16, pack: 84, packedSize: 88, scratchSize: 96, blocks: 104 };
const CALL = {
  symbols: 8,
  inputs: 12,
  outputs: 16,
  workspace: 20,
  threads: 24,
  outputDims: 60,
  allocate: 72,
  seed: 80,
  proceed: 88,
};
const CALL_SIZE = 96;

/** Added to the seed for each run, as in runtime/Context.cpp. */
const SEED_STEP = 0xd1b54a32d192ed03n;

const PROGRESS_INTERVAL_MS = 10;

const WASM_HEADER = [0, 97, 115, 109, 1, 0, 0, 0];
const [I32, I64] = [127, 126];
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
 * Gives `callback` an address. A table takes only a module's exports, so it passes through a
 * module that imports it and exports it again.
 * @param {WebAssembly.Table} table
 * @param {number} result Its type.
 * @param {(user: number, first: bigint, second: bigint) => number | bigint} callback
 */
function addressOf(table, result, callback) {
  const itsType = [1, 8, 1, 96, 3, I32, I64, I64, 1, result];
  const passOn = [2, 7, 1, 1, 97, 1, 98, 0, 0, 7, 5, 1, 1, 99, 0, 0]; // From a.b to c.
  const module = new WebAssembly.Module(Uint8Array.of(...WASM_HEADER, ...itsType, ...passOn));
  const address = table.grow(1);
  table.set(address, new WebAssembly.Instance(module, { a: { b: callback } }).exports.c);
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
  write(address, values) {
    if (values.byteLength) new Uint8Array(this.buffer, address).set(bytesOf(values));
  }

  /**
   * Copies the caller's tensor to or from `address`, where it is dense.
   * @param {"in" | "out"} direction
   * @param {number} address
   * @param {Shaped & Tensor} tensor
   */
  copy(direction, address, tensor) {
    const size = byteSize(tensor);
    if (size === 0) return; // The buffer may be detached.
    const [ours, theirs] = [new Uint8Array(this.buffer, address, size), bytesOf(tensor.data)];
    const row = tensor.pitch ? rowBytes(tensor) : size;
    for (let at = 0, start = 0; at < size; at += row, start += tensor.pitch ?? 0) {
      if (direction === "in") ours.set(theirs.subarray(start, start + row), at);
      else theirs.set(ours.subarray(at, at + row), start);
    }
  }

  /**
   * @param {number} address
   * @param {Shaped} tensor
   * @returns {Tensor} A copy, which outlives the next run.
   */
  read(address, tensor) {
    const Class = tensor.pixelFormat ? Uint8ClampedArray : TYPES[tensor.type].Array;
    const bytes = this.buffer.slice(address, address + byteSize(tensor));
    return { data: new Class(bytes), dims: [...tensor.dims] };
  }
}

/** The memory of one run whose sizes depend on its data: see FusecCall::allocate. */
class Blocks {
  #memory;
  /** @type {{ bytes: bigint, cause: unknown } | undefined} */
  refused;

  /**
   * @param {Memory} memory
   * @param {({ address: number, size: number } | undefined)[]} taken
   */
  constructor(memory, taken) {
    this.#memory = memory;
    this.taken = taken;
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

/** Reports one run's progress, and stops it: see FusecCall::proceed. */
class Supervisor {
  #watchers;
  #fraction = 0;
  #left = 0;
  #due = performance.now() + PROGRESS_INTERVAL_MS;
  /** @type {{ reason: unknown } | undefined} */
  stopped;

  /** @param {Watchers} watchers */
  constructor(watchers) {
    this.#watchers = watchers;
  }

  /**
   * @param {number} done
   * @param {number} left
   */
  proceed(done, left) {
    // An estimate may fall short, and only the end reports 1.
    if (done < this.#left) this.#fraction += (1 - this.#fraction) * done / this.#left;
    this.#left = left < 0 ? this.#left - done : left;
    if (performance.now() >= this.#due) this.report(Math.min(this.#fraction, 1 - Number.EPSILON));
    return this.stopped ? 1n : 0n;
  }

  /** @param {number} fraction */
  report(fraction) {
    const { onProgress, signal } = this.#watchers;
    try {
      onProgress?.(fraction);
      signal?.throwIfAborted();
    } catch (reason) {
      this.stopped = { reason }; // Unwinding the module's frames would leak its stack.
    }
    this.#due = performance.now() + PROGRESS_INTERVAL_MS;
  }
}

class Model {
  #memory;
  #symbols;
  #prepare;
  #run;
  #weights;
  /** The address after the weights, where the state starts. */
  #free;
  /**
   * Empty until a run gives it its shapes. A run reads `old` and writes `next`.
   * @type {(Shaped & { old: number, next: number })[]}
   */
  #state = [];
  /** FusecCall::allocate, or 0 if all sizes follow from the inputs' shapes. */
  #allocate = 0;
  #proceed;
  /** @type {{ blocks: Blocks, supervisor: Supervisor } | undefined} */
  #running;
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
    if (memory.integer(artifact) > FORMAT_VERSION) {
      throw new Error("a newer fusec wrote it; use the .mjs file that came with it");
    }

    const infos = (/** @type {number} */ list) =>
      Object.freeze(memory.list(artifact + list).map((address) => readInfo(memory, address)));
    this.cpu = cpu;
    this.inputs = infos(ARTIFACT.inputs);
    this.outputs = infos(ARTIFACT.outputs);
    const hasStates = memory.integer(artifact + ARTIFACT.size) > ARTIFACT.states;
    this.states = hasStates ? infos(ARTIFACT.states) : [];
    this.#symbols = memory.list(artifact + ARTIFACT.symbols).map((name) => memory.text(name));

    const [variant] = memory.list(artifact + ARTIFACT.variants);
    const method = (/** @type {number} */ field) => table.get(memory.pointer(variant + field));
    this.#prepare = method(VARIANT.prepare);
    this.#run = method(VARIANT.run);
    const has = (/** @type {number} */ field) => memory.integer(variant) > field;
    const pack = has(VARIANT.pack) && method(VARIANT.pack);
    if (has(VARIANT.blocks) && memory.integer(variant + VARIANT.blocks)) {
      this.#allocate = addressOf(
        table,
        I32,
        (_, block, bytes) => this.#running?.blocks.allocate(Number(block), bytes) ?? 0,
      );
    }
    this.#proceed = addressOf(
      table,
      I64,
      (_, done, left) => this.#running?.supervisor.proceed(Number(done), Number(left)) ?? 0n,
    );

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
   * @param {Tensors} given
   * @param {Watchers & { seed?: number | bigint, out?: Tensors }} options
   */
  // deno-lint-ignore require-await -- An error must reject the promise.
  async run(given, { seed = this.#seed, out = {}, onProgress, signal, ...others } = {}) {
    refuseOptions(others, ["seed", "out", "onProgress", "signal"]);
    if (onProgress !== undefined && typeof onProgress !== "function") {
      throw new TypeError(`onProgress must be a function, not ${kindOf(onProgress)}`);
    }
    this.#checkIdle();
    signal?.throwIfAborted();
    const firstSeed = checkSeed(seed);
    const inputs = checkTensors("input", given, this.inputs);
    const places = checkTensors("output", out, this.outputs, { optional: true });
    const extent = (/** @type {string} */ symbol) => extentOf(symbol, inputs, this.inputs);
    const symbols = this.#symbols.map(extent);
    const shapes = () => inputs.map((input) => `'${input.name}' is ${describe(input)}`).join(", ");
    const withInputs = (/** @type {string} */ message) =>
      inputs.length ? `${message}; input ${shapes()}` : message;

    const memory = this.#memory;
    const state = this.#placeState(this.states.map((info) => ({
      ...info,
      dims: info.dims.map((dim) => typeof dim === "string" ? extent(dim) : dim),
    })));
    this.#state.forEach((held, index) => {
      const [is, needs] = [describe(held), describe(state[index])];
      const problem = `state '${held.name}' is ${is}, but these inputs need ${needs}`;
      if (is !== needs) throw new TypeError(`${problem}; call resetState() to start a new stream`);
    });
    const results = [...this.outputs, ...this.states];
    const call = memory.take(CALL_SIZE);
    const fields = {
      symbols: memory.take(8 * (symbols.length + inputs.length + this.outputs.length)),
      inputs: memory.take(4 * (inputs.length + state.length)),
      outputs: memory.take(4 * results.length),
      outputDims: memory.take(8 * results.flatMap(({ dims }) => dims).length),
    };
    const workspaceSize = memory.take(8);
    memory.grow("a run");
    memory.write(fields.symbols, BigInt64Array.from(symbols, BigInt));
    const refusal = this.#prepare(fields.symbols, 1n, fields.outputDims, workspaceSize);
    if (refusal) throw new TypeError(withInputs(memory.text(refusal)));

    const shaped = this.#shapedOutputs(fields.outputDims);
    const pitches = [...inputs, ...shaped].filter(({ pixelFormat }) => pixelFormat).map(rowBytes);
    memory.write(fields.symbols + 8 * symbols.length, BigInt64Array.from(pitches, BigInt));

    // A run that has blocks takes what it turns out to need, whatever the bounds.
    const allocate = this.#allocate;
    const bounds = allocate ? [] : shaped;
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

    inputs.forEach((input, index) => memory.copy("in", inputsAt[index], input));
    for (const tensor of this.#state.length ? [] : state) {
      new Uint8Array(memory.buffer, tensor.old, byteSize(tensor)).fill(0);
    }
    memory.write(fields.inputs, Uint32Array.of(...inputsAt, ...state.map(({ old }) => old)));
    memory.write(fields.outputs, Uint32Array.of(...outputsAt, ...state.map(({ next }) => next)));
    const words = new Uint32Array(memory.buffer, call, CALL_SIZE / 4).fill(0);
    words[0] = CALL_SIZE;
    const values = { ...fields, workspace, allocate, proceed: onProgress ? this.#proceed : 0 };
    for (const [field, value] of Object.entries({ ...values, threads: 1 })) {
      words[CALL[/** @type {keyof typeof CALL} */ (field)] / 4] = value;
    }
    memory.write(call + CALL.seed, BigUint64Array.of(firstSeed));
    this.#seed = BigInt.asUintN(64, firstSeed + SEED_STEP);
    const blocks = new Blocks(memory, [
      ...this.outputs.map(() => undefined),
      ...state.map((tensor) => ({ address: tensor.next, size: byteSize(tensor) })),
    ]);
    this.#execute(call, blocks, new Supervisor({ onProgress, signal }));

    // The run has replaced each bound with the true extent.
    const outputs = this.#shapedOutputs(fields.outputDims).map((output, index) => {
      const address = blocks.taken[index]?.address ?? outputsAt[index];
      const place = places.find(({ name }) => name === output.name);
      if (!place) return [output.name, memory.read(address, output)];
      if (describe(place) !== describe(output)) {
        const problem = `is ${describe(output)}, but its tensor in 'out' is ${describe(place)}`;
        throw new TypeError(`output '${output.name}' ${problem}`);
      }
      memory.copy("out", address, place);
      return [output.name, out[output.name]];
    });
    this.#state = state.map((tensor) => ({ ...tensor, old: tensor.next, next: tensor.old }));
    return Object.fromEntries(outputs);
  }

  resetState() {
    this.#checkIdle();
    this.#state = [];
  }

  saveState() {
    return Object.fromEntries(
      this.#state.map((tensor) => [tensor.name, this.#memory.read(tensor.old, tensor)]),
    );
  }

  /** @param {Tensors} saved */
  restoreState(saved) {
    const isFresh = kindOf(saved) === "Object" && !Object.keys(saved).length;
    const tensors = isFresh ? [] : checkTensors("state", saved, this.states);
    this.resetState();
    const state = this.#placeState(tensors);
    this.#memory.grow("the state");
    tensors.forEach((tensor, index) => this.#memory.copy("in", state[index].old, tensor));
    this.#state = state;
  }

  #checkIdle() {
    if (this.#running) throw new Error("the model is running, so onProgress can't use it");
  }

  /**
   * Frees all memory but the weights and the state, which gets these shapes.
   * @param {Shaped[]} tensors
   */
  #placeState(tensors) {
    this.#memory.top = this.#free;
    return tensors.map(({ name, type, dims }, index) => {
      const take = () => this.#memory.take(byteSize({ name, type, dims }));
      const [first, second] = [take(), take()];
      const { old = first, next = second } = this.#state[index] ?? {};
      return { name, type, dims, old, next };
    });
  }

  /**
   * @param {number} call
   * @param {Blocks} blocks
   * @param {Supervisor} supervisor
   */
  #execute(call, blocks, supervisor) {
    let failure;
    this.#running = { blocks, supervisor };
    try {
      failure = this.#run(call, this.#weights);
      if (!failure) supervisor.report(1);
    } finally {
      this.#running = undefined;
    }
    if (supervisor.stopped) throw supervisor.stopped.reason;
    if (blocks.refused) {
      const { bytes, cause } = blocks.refused;
      const needs = bytes < 0 ? "more than the limit of 4 GiB" : `${bytes} bytes`;
      throw new RangeError(`${this.#memory.text(failure)}; it needs ${needs}`, { cause });
    }
    if (failure) throw new Error(this.#memory.text(failure));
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
  const isRecent = memory.integer(address) > TENSOR_INFO.pixelFormat;
  const format = isRecent && memory.pointer(address + TENSOR_INFO.pixelFormat);
  return Object.freeze({
    name: memory.text(memory.pointer(address + TENSOR_INFO.name)),
    type,
    dims: Object.freeze(dims),
    ...format && { pixelFormat: memory.text(format) },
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
 * @param {"input" | "output" | "state"} role
 * @param {Tensors} given
 * @param {readonly Info[]} infos
 */
function checkTensors(role, given, infos, { optional = false } = {}) {
  const names = infos.map(({ name }) => name);
  const refusal = (/** @type {string} */ problem) =>
    new TypeError(`${problem}; expected ${quote(names) || "none"}`);
  if (kindOf(given) !== "Object") {
    throw refusal(`the ${role}s must be an object of { data, dims } by name`);
  }
  for (const name of Object.keys(given)) {
    if (!names.includes(name)) throw refusal(`the model has no ${role} '${name}'`);
  }
  return infos.flatMap((info) => {
    const subject = `${role} '${info.name}'`;
    if (Object.hasOwn(given, info.name)) return checkTensor(subject, given[info.name], info);
    if (optional) return [];
    throw refusal(`${subject} is missing`);
  });
}

/**
 * @param {string} subject
 * @param {Tensor} tensor
 * @param {Info} info
 * @returns {Shaped & Tensor}
 */
function checkTensor(subject, tensor, info) {
  const { data, dims, pitch } = tensor ?? {};
  if (!data || !Array.isArray(dims)) {
    throw new TypeError(`${subject} must be { data, dims }: a typed array and an array of sizes`);
  }
  const { Array: { name: kind }, also } = TYPES[info.type];
  if (![kind, also].includes(kindOf(data))) {
    throw new TypeError(
      `${subject} is ${info.type}, so its data must be ${kind}, not ${kindOf(data)}`,
    );
  }

  const input = { ...info, data, dims: [...dims], pitch };
  const is = () => `${subject} is ${describe(input)}`;
  if (!input.dims.every((extent) => Number.isInteger(extent) && extent >= 0)) {
    throw new TypeError(`${is()}, but each size must be a whole number, and not negative`);
  }
  const matches = dims.length === info.dims.length &&
    info.dims.every((extent, axis) => typeof extent === "string" || extent === dims[axis]);
  if (!matches) throw new TypeError(`${is()}, but the model takes ${describe(info)}`);
  if (!fits(input)) throw new RangeError(`${is()}, over the limit of 4 GiB`);
  const count = countOf(dims);
  if (pitch !== undefined) {
    if (!info.pixelFormat) throw new TypeError(`${subject} is not an image, so it takes no pitch`);
    const row = rowBytes(input);
    if (!Number.isInteger(pitch) || pitch < row) {
      throw new TypeError(`${is()}, so its pitch must be a whole number, and at least ${row}`);
    }
    const span = count && (count / row - 1) * pitch + row;
    if (data.length < span) {
      throw new TypeError(`${is()}, which spans ${span} bytes, but its data has ${data.length}`);
    }
  } else if (data.length !== count) {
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
  if (!other) return first.extent;
  const { info, axis, extent } = other;
  const where = info === first.info ? `on its axis ${axis}` : `in input '${info.name}'`;
  // Each renaming adds a symbol, so the next hint has another name.
  const symbols = new Set(infos.flatMap(({ dims }) => dims).filter((d) => typeof d === "string"));
  const renamed = info.dims.map((dim, at) => at === axis ? `${dim}_${symbols.size + 1}` : dim);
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

/** @param {Shaped} image */
function rowBytes({ dims: [, , width, channels] }) {
  return width * channels;
}

/** @param {ArrayBufferView} view */
function bytesOf({ buffer, byteOffset, byteLength }) {
  return new Uint8Array(buffer, byteOffset, byteLength);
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
