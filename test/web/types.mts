// What the generated types accept and refuse. test_web_module.py compiles the models.
// @ts-types="./affine/affine.d.mts"
import { type Cpu, load, type Tensor } from "./affine/affine.mjs";
import type { Model as Echo, State } from "./echo/echo.d.mts";
import type { Inputs as OddInputs } from "./inputs/inputs.d.mts";
import type { Outputs as OddOutputs } from "./outputs/outputs.d.mts";
import type { Model as Tint } from "./tint/tint.d.mts";
import type { Inputs as Each, Model, Outputs as Copies } from "./types/types.d.mts";

const model = await load({ cpu: "simd128", files: { simd128: new Uint8Array() } });
const x: Tensor<"float32"> = { data: new Float32Array(2), dims: [1, 2] };
const { y } = await model.run({ x, bias: x });
await model.run({ x: y, bias: y }, { seed: 7n });
y.data satisfies Float32Array;
model.cpu satisfies Cpu;
model.inputs[0].dims satisfies readonly (number | string)[];

// @ts-expect-error: An input is missing.
await model.run({ x });
// @ts-expect-error: There is no such input.
await model.run({ x, bias: x, z: x });
// @ts-expect-error: The array is of another type.
await model.run({ x, bias: { data: new Float64Array(1), dims: [1, 1] } });
// @ts-expect-error: There is no such output.
(await model.run({ x, bias: x })).z;
// @ts-expect-error: There is no such kind of code.
await load({ cpu: "avx2" });

declare const copies: Copies;
copies["int64 copy"].data satisfies BigInt64Array;
copies["bfloat16 copy"].data satisfies Uint16Array;
copies["bool copy"].data satisfies Uint8Array;

declare const copier: Model, each: Each;
await copier.run({ ...each, uint8: { data: new Uint8ClampedArray(), dims: [0] } });
await copier.run({ ...each, float16: { data: new Float16Array(), dims: [0] } });
// @ts-expect-error: Only float16 is held so.
await copier.run({ ...each, bfloat16: { data: new Float16Array(), dims: [0] } });

const odd = 'é "\\\n*/ $& /* fusec: outputs */';
[odd, "__proto__"] satisfies (keyof OddInputs & keyof OddOutputs)[];

declare const tint: Tint, frame: Uint8ClampedArray;
const crop = { data: frame.subarray(4), dims: [1, 2, 2, 4], pitch: 12 };
const { y: tinted } = await tint.run({ x: crop }, { onProgress: (done: number) => done });
new ImageData(tinted.data, tinted.dims[2]);
(await tint.run({ x: tinted }, { out: { y: crop } })).y.pitch satisfies number;
// @ts-expect-error: Only an image has a pitch.
await model.run({ x, bias: { ...x, pitch: 8 } });
// @ts-expect-error: The place is of another type.
await tint.run({ x: crop }, { out: { y: x } });

declare const echo: Echo;
echo.restoreState({ h: x } satisfies State);
echo.restoreState(echo.saveState());
// @ts-expect-error: There is no such state.
echo.saveState().next;
