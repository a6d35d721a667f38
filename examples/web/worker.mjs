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
/** The network sees one tile at a time, so its memory does not depend on the picture. */
const TILE = 256;
/** How far the network looks around a pixel. With this much overlap, tiles leave no seams. */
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
  const source = bleed(draw(small, 1));
  const target = draw(small, SCALE);

  let networkMs = 0;
  const tiles = spans(height).flatMap((y) => spans(width).map((x) => ({ x, y })));
  for (const [index, { x, y }] of tiles.entries()) {
    const { data: rgba } = source.getImageData(x.from, y.from, x.size, y.size);
    const data = new Float32Array(x.size * y.size).map((_, at) => lumaOf(rgba, 4 * at) / 127.5 - 1);

    const networkStart = performance.now();
    const { enlarged } = await model.run({ luma: { data, dims: [1, 1, y.size, x.size] } });
    networkMs += performance.now() - networkStart;

    const [left, top] = [SCALE * x.from, SCALE * y.from];
    const tile = target.getImageData(left, top, SCALE * x.size, SCALE * y.size);
    replaceLuma(tile.data, enlarged.data);
    target.putImageData(
      tile,
      left,
      top,
      SCALE * x.skip,
      SCALE * y.skip,
      SCALE * TILE,
      SCALE * TILE,
    );
    postMessage({ done: (index + 1) / tiles.length });
  }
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
 * The tiles along one side. Each has `size` pixels, and its own part starts after `skip` of them.
 * @param {number} side
 */
function spans(side) {
  return Array.from({ length: Math.ceil(side / TILE) }, (_, index) => {
    const own = index * TILE;
    const from = Math.max(own - MARGIN, 0);
    return { from, size: Math.min(own + TILE + MARGIN, side) - from, skip: own - from };
  });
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
 * @param {Float32Array} luma From -1 to 1.
 */
function replaceLuma(rgba, luma) {
  for (let at = 0; at < rgba.length; at += 4) {
    if (rgba[at + 3] < 255) continue;
    const detail = (luma[at / 4] + 1) * 127.5 - lumaOf(rgba, at);
    for (let channel = at; channel < at + 3; ++channel) rgba[channel] += detail;
  }
}
