/** The array that holds each type of element. The two 16-bit floats are held as their bits. */
export interface Arrays {
  float32: Float32Array;
  float64: Float64Array;
  float16: Uint16Array;
  bfloat16: Uint16Array;
  int8: Int8Array;
  uint8: Uint8Array;
  int16: Int16Array;
  uint16: Uint16Array;
  int32: Int32Array;
  uint32: Uint32Array;
  int64: BigInt64Array;
  uint64: BigUint64Array;
  bool: Uint8Array;
}

export type ElementType = keyof Arrays;

/** Dense and row-major. A scalar has one element and no `dims`: `[]`. */
export interface Tensor<Type extends ElementType = ElementType> {
  data: Arrays[Type];
  dims: readonly number[];
}

/** The other arrays that an input may use. The second is a Float16Array, which old libs lack. */
interface OtherArrays {
  uint8: Uint8ClampedArray;
  float16: { readonly [Symbol.toStringTag]: "Float16Array" };
}

type Given<T> = T extends Tensor<infer Type extends keyof OtherArrays>
  ? { data: Arrays[Type] | OtherArrays[Type]; dims: readonly number[] }
  : T;

export type Inputs = {
  /* fusec: inputs */
};

export type Outputs = {
  /* fusec: outputs */
};

export interface TensorInfo {
  readonly name: string;
  readonly type: ElementType;
  /** A string is a symbol, or for an output a formula: a size that is known only at run time. */
  readonly dims: readonly (number | string)[];
}

/** A kind of WebAssembly code, as `fusec --cpu` names it. */
export type Cpu = "relaxed-simd" | "simd128";

/** A .wasm file: its URL or its bytes. */
export type Source = string | URL | ArrayBuffer | ArrayBufferView;

export interface Options {
  /** The default is the fastest that this engine can run. */
  cpu?: Cpu;
  /** Replaces the .wasm files that lie beside this module. */
  files?: { [cpu in Cpu]?: Source };
}

export interface RunOptions {
  /**
   * From 0 to 2^64 - 1. This run draws its random numbers from it, and each later one from the
   * next of a fixed series. A new model's seed is 0.
   */
  seed?: number | bigint;
}

export interface Model {
  /** The kind of code that was loaded. */
  readonly cpu: Cpu;
  readonly inputs: readonly TensorInfo[];
  readonly outputs: readonly TensorInfo[];
  /** Computes on the calling thread. It keeps no input, and the outputs are the caller's. */
  run(
    inputs: { [Name in keyof Inputs]: Given<Inputs[Name]> },
    options?: RunOptions,
  ): Promise<Outputs>;
}

/** Fetches one .wasm file. Each call gives a model with a memory of its own. */
export function load(options?: Options): Promise<Model>;
