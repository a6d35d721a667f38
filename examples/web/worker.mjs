// Enlarges each picture file that it is sent, away from the page's thread.
import { load } from "./model/upscaler.mjs";

/**
 * @typedef {object} Result
 * @property {string} name
 * @property {ImageBitmap} small
 * @property {ImageBitmap} large
 * @property {boolean} cropped
 * @property {string} cpu
 * @property {number} networkMs
 * @property {number} totalMs
 */
/** @typedef {{ done: number } | { error: string } | Result} Message */

const SCALE = 3;
/** A longer side is cropped. Even so, a result may take 150 MB. */
const MOST_SIDE = 2048;
/** How far the network looks around a pixel. */
const MARGIN = 6;

const loading = load();

onmessage = (/** @type {MessageEvent<File>} */ { data: file }) =>
  enlarge(file).then(
    (result) => postMessage(result, { transfer: [result.small, result.large] }),
    (error) => postMessage({ error: `Can't enlarge ${file.name}: ${error.message}.` }),
  );

/**
 * @param {File} file
 * @returns {Promise<Result>}
 */
async function enlarge(file) {
  const model = await loading;
  const start = performance.now();
  const { small, cropped } = await decode(file);
  const { width, height } = small;
  const { data: rgba } = bleed(draw(small, 1)).getImageData(0, 0, width, height);
  const data = new Uint8ClampedArray(width * height).map((_, at) => lumaOf(rgba, 4 * at));

  const networkStart = performance.now();
  const { enlarged } = await model.run(
    { luma: { data, dims: [1, height, width, 1] } },
    { onProgress: (done) => postMessage({ done }) },
  );
  const networkMs = performance.now() - networkStart;

  const target = draw(small, SCALE);
  const result = target.getImageData(0, 0, SCALE * width, SCALE * height);
  replaceLuma(result.data, enlarged.data);
  target.putImageData(result, 0, 0);
  const large = target.canvas.transferToImageBitmap();
  const totalMs = performance.now() - start;
  return { name: file.name, small, large, cropped, cpu: model.cpu, networkMs, totalMs };
}

/** @param {File} file */
async function decode(file) {
  const whole = await createImageBitmap(file).catch((cause) => {
    throw new Error("it is not a picture that this browser can read", { cause });
  });
  const [width, height] = [whole.width, whole.height].map((side) => Math.min(side, MOST_SIDE));
  const [left, top] = [(whole.width - width) >> 1, (whole.height - height) >> 1];
  const cropped = width < whole.width || height < whole.height;
  const small = await createImageBitmap(whole, left, top, width, height);
  whole.close();
  return { small, cropped };
}

/**
 * @param {ImageBitmap} picture
 * @param {number} scale
 */
function draw(picture, scale) {
  const canvas = new OffscreenCanvas(scale * picture.width, scale * picture.height);
  const context = canvas.getContext("2d", { willReadFrequently: true });
  if (!context) throw new Error("this browser has no canvas that large");
  context.drawImage(picture, 0, 0, canvas.width, canvas.height);
  return context;
}

/**
 * Spreads colour MARGIN pixels into transparent parts, which the network would take for black.
 * @param {OffscreenCanvasRenderingContext2D} context
 */
function bleed(context) {
  context.globalCompositeOperation = "destination-over";
  for (let step = 1; step <= MARGIN; step *= 2) {
    for (const [x, y] of [[step, 0], [-step, 0], [0, step], [0, -step]]) {
      context.drawImage(context.canvas, x, y);
    }
  }
  return context;
}

/**
 * @param {Uint8ClampedArray} rgba
 * @param {number} at
 */
function lumaOf(rgba, at) {
  return 0.299 * rgba[at] + 0.587 * rgba[at + 1] + 0.114 * rgba[at + 2];
}

/**
 * The eye sees little detail in colour, so the network enlarges only the luma, and the colour stays
 * interpolated. So do pixels that are not opaque.
 * @param {Uint8ClampedArray} rgba
 * @param {Uint8ClampedArray} luma
 */
function replaceLuma(rgba, luma) {
  for (let at = 0; at < rgba.length; at += 4) {
    if (rgba[at + 3] < 255) continue;
    const detail = luma[at / 4] - lumaOf(rgba, at);
    for (let channel = at; channel < at + 3; ++channel) rgba[channel] += detail;
  }
}
