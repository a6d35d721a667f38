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

/** An input or output that `--image` names. `new ImageData` takes the `data` of an RGBA one. */
export interface Image {
  /** `Uint8ClampedArray<ArrayBuffer>`, in a form that old libs can read too. */
  data: ReturnType<Uint8ClampedArray["slice"]>;
  dims: readonly [batch: number, height: number, width: number, channels: number];
}

/** An image in the caller's memory, such as a crop of a larger one. */
export interface ImageView {
  /** It starts at the first pixel. With a pitch, it may go on after the last. */
  data: Uint8Array | Uint8ClampedArray;
  dims: readonly number[];
  /** The bytes from the start of one row to the next. By default, rows have no gaps. */
  pitch?: number;
}

/** The other arrays that an input may use. The second is a Float16Array, which old libs lack. */
interface OtherArrays {
  uint8: Uint8ClampedArray;
  float16: { readonly [Symbol.toStringTag]: "Float16Array" };
}

type Given<T> = T extends Image ? ImageView
  : T extends Tensor<infer Type extends keyof OtherArrays>
    ? { data: Arrays[Type] | OtherArrays[Type]; dims: readonly number[] }
  : T;

export type Inputs = {
  /* fusec: inputs */
};

export type Outputs = {
  /* fusec: outputs */
};

/** The tensors that `--state` names. */
export type State = {
  /* fusec: states */
};

export interface TensorInfo {
  readonly name: string;
  readonly type: ElementType;
  /** A string is a symbol, or for an output a formula: a size that is known only at run time. */
  readonly dims: readonly (number | string)[];
  /** Only an image has one. */
  readonly pixelFormat?: "gray" | "rgb" | "bgr" | "rgba" | "bgra";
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

/** The caller's own tensors for some of the outputs. */
export type Places = { [Name in keyof Outputs]?: Given<Outputs[Name]> };

export interface RunOptions<Out extends Places = Places> {
  /**
   * From 0 to 2^64 - 1. This run draws its random numbers from it, and each later one from the
   * next of a fixed series. A new model's seed is 0.
   */
  seed?: number | bigint;
  /** The run fills and returns these. Each must have the shape of its result. */
  out?: Out;
  /**
   * Gets the fraction done, about every 10 ms, and 1 at the end. If it throws, the run stops and
   * rejects with that. It can't run the model, or change its state.
   */
  onProgress?: (fraction: number) => void;
  /** Checked before the run and after each `onProgress`. Nothing else runs on this thread. */
  signal?: AbortSignal;
}

export interface Model {
  /** The kind of code that was loaded. */
  readonly cpu: Cpu;
  readonly inputs: readonly TensorInfo[];
  readonly outputs: readonly TensorInfo[];
  readonly states: readonly TensorInfo[];
  /**
   * Computes on the calling thread. It keeps no input, and the outputs are the caller's. A run that
   * rejects leaves the state as it was.
   */
  run<Out extends Places = Record<never, never>>(
    inputs: { [Name in keyof Inputs]: Given<Inputs[Name]> },
    options?: RunOptions<Out>,
  ): Promise<{ [Name in keyof Outputs]: Out extends Record<Name, infer T> ? T : Outputs[Name] }>;
  /** Has the next run start from zeros, with any shapes. */
  resetState(): void;
  /** A copy, which is empty while the state is reset. */
  saveState(): Partial<State>;
  restoreState(saved: Partial<State>): void;
}

/** Fetches one .wasm file. Each call gives a model with a memory of its own. */
export function load(options?: Options): Promise<Model>;
