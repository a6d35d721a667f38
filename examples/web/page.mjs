// Hands each picture to worker.mjs, and shows what comes back.

/** @typedef {import("./worker.mjs").Result} Result */

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const [comparison, view, status] = ["comparison", "view", "status"].map(byId);
const [file, fit, split] = /** @type {HTMLInputElement[]} */ (["file", "fit", "split"].map(byId));
const [before, after] = /** @type {HTMLCanvasElement[]} */ (["before", "after"].map(byId));
const progress = /** @type {HTMLProgressElement} */ (byId("progress"));
const save = /** @type {HTMLButtonElement} */ (byId("save"));

let worker = startWorker();
let shownName = "";

function startWorker() {
  const worker = new Worker(new URL("./worker.mjs", import.meta.url), { type: "module" });
  worker.onerror = () => report("The model is missing. README.md says how to compile it.", "error");
  worker.onmessage = (/** @type {MessageEvent<import("./worker.mjs").Message>} */ { data }) => {
    if ("done" in data) progress.value = data.done;
    else if ("error" in data) report(data.error, "error");
    else show(data);
  };
  return worker;
}

/** @param {File | undefined} picture */
function enlarge(picture) {
  if (!picture) return report("Drop a file from your device, or choose one.", "error");
  // A worker that is busy, or that has failed, is replaced.
  if (status.className) {
    worker.onmessage = null;
    worker.terminate();
    worker = startWorker();
  }
  report(`Enlarging ${picture.name}…`, "busy");
  progress.removeAttribute("value");
  worker.postMessage(picture);
}

/**
 * @param {string} text
 * @param {"" | "busy" | "error"} state
 */
function report(text, state = "") {
  status.textContent = text;
  status.className = state;
  progress.hidden = state !== "busy";
}

/** @param {Result} result */
function show({ name, small, large, cropped, cpu, networkMs, totalMs }) {
  const size = (/** @type {ImageBitmap} */ { width, height }) => `${width} × ${height}`;
  report(
    `${cropped ? "The picture is large, so only its middle was enlarged: " : ""}` +
      `${size(small)} to ${size(large)} in ${Math.ceil(totalMs)} ms, ` +
      `of which the network took ${Math.ceil(networkMs)} ms (${cpu}).`,
  );
  comparison.style.setProperty("--width", `${large.width}`);
  comparison.style.setProperty("--height", `${large.height}`);
  paint(before, small);
  paint(after, large);
  shownName = name;
  byId("invitation").hidden = true;
  comparison.hidden = save.disabled = false;
  centre();
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {ImageBitmap} bitmap
 */
function paint(canvas, bitmap) {
  [canvas.width, canvas.height] = [bitmap.width, bitmap.height];
  canvas.getContext("bitmaprenderer")?.transferFromImageBitmap(bitmap);
}

function centre() {
  view.scrollLeft = (view.scrollWidth - view.clientWidth) / 2;
  view.scrollTop = (view.scrollHeight - view.clientHeight) / 2;
  placeSeam();
}

/** The seam stays under the slider's handle, however far the pictures have scrolled. */
function placeSeam() {
  const { left, width } = comparison.getBoundingClientRect();
  const seam = left + width * split.valueAsNumber / 100 - after.getBoundingClientRect().left;
  comparison.style.setProperty("--split", `${split.value}%`);
  comparison.style.setProperty("--seam", `${seam}px`);
}

split.oninput = view.onscroll = placeSeam;
new ResizeObserver(placeSeam).observe(comparison);
fit.onchange = centre;

file.onchange = () => {
  enlarge(file.files?.[0]);
  file.value = ""; // So that the same file can be chosen again.
};
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type === "drop") enlarge(event.dataTransfer?.files[0]);
};

save.onclick = () => {
  const link = document.createElement("a");
  link.download = `${shownName.replace(/\.\w+$/, "")}-3x.png`;
  after.toBlob((png) => {
    if (!png) return report("The picture is too large for this browser to save.", "error");
    link.href = URL.createObjectURL(png);
    link.click();
    URL.revokeObjectURL(link.href);
  });
};
