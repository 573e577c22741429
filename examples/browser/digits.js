import { createRuntime, hash } from "./mind.js";

const element = (id) => document.getElementById(id);
const pad = element("pad");
const pen = pad.getContext("2d");

const runtime = await createRuntime();
const model = runtime.load(await (await fetch("classify.mindc")).arrayBuffer());

const rows = Array.from({ length: 10 }, (_, digit) => {
  const row = element("scores").insertRow();
  row.insertCell().textContent = digit;
  row.insertCell().append(document.createElement("meter"));
  row.insertCell();
  return row;
});

let strokes = [];
let isDrawing = false;

function paint(context, lines, width) {
  Object.assign(context, { lineWidth: width, lineCap: "round", lineJoin: "round" });
  for (const line of lines) {
    context.beginPath();
    for (const [x, y] of [line[0], ...line]) context.lineTo(x, y + 0.01);
    context.stroke();
  }
}

// As in the training data, the digit fills the height of 32x32 dots, and each pixel counts the
// inked dots among 4x4.
function pixelsOfDrawing() {
  const middleAndSize = (axis) => {
    const values = strokes.flat().map((point) => point[axis]);
    const [least, most] = [Math.min(...values), Math.max(...values)];
    return [(least + most) / 2, Math.max(most - least, 1)];
  };
  const [[middleX, width], [middleY, height]] = [0, 1].map(middleAndSize);
  const scaleY = 27 / Math.max(height, width);
  const scaleX = Math.min(scaleY, 16 / width);
  const fit = ([x, y]) => [16 + (x - middleX) * scaleX, 16 + (y - middleY) * scaleY];
  const dots = new OffscreenCanvas(32, 32).getContext("2d");
  paint(dots, strokes.map((line) => line.map(fit)), 5);
  const { data } = dots.getImageData(0, 0, 32, 32);
  const pixels = new Float32Array(64);
  for (let dot = 0; dot < 32 * 32; ++dot) {
    if (data[4 * dot + 3] > 127) ++pixels[8 * (dot >> 7) + ((dot % 32) >> 2)];
  }
  return pixels;
}

function showScores(probabilities) {
  const best = Math.max(...probabilities);
  rows.forEach((row, digit) => {
    row.className = best > 0 && probabilities[digit] === best ? "best" : "";
    row.querySelector("meter").value = probabilities[digit];
    row.lastChild.textContent = `${(100 * probabilities[digit]).toFixed(1)}%`;
  });
}

function showHashes(browser, native, verdict) {
  element("browser").textContent = browser;
  element("native").textContent = native;
  element("verdict").textContent = verdict;
}

let changes = 0;

async function classify() {
  const change = ++changes;
  pen.clearRect(0, 0, pad.width, pad.height);
  paint(pen, strokes, 22);
  showHashes("", "", "");
  if (strokes.length === 0) return showScores(new Float32Array(10));
  const pixels = pixelsOfDrawing();
  const results = model.run({ pixels });
  showScores(results[0].data);
  if (isDrawing) return;

  const ours = await hash(results);
  const response = await fetch(`native?pixels=${pixels}`).catch(() => null);
  const native = response?.ok ? await response.text() : "";
  if (change !== changes) return;
  const how = runtime.fma ? "the CPU's fused multiply-add" : "an emulated fused multiply-add";
  const verdict = ours === native ? `The same bits, with ${how}.` : "The bits differ.";
  showHashes(ours, native, native ? verdict : "The server does not run native code.");
}

function addPoint(event) {
  const box = pad.getBoundingClientRect();
  strokes.at(-1).push([event.clientX - box.left, event.clientY - box.top]);
  classify();
}

function endStroke() {
  if (!isDrawing) return;
  isDrawing = false;
  classify();
}

pad.addEventListener("pointerdown", (event) => {
  isDrawing = true;
  strokes.push([]);
  addPoint(event);
});
addEventListener("pointermove", (event) => isDrawing && addPoint(event));
addEventListener("pointerup", endStroke);
addEventListener("pointercancel", endStroke);
element("clear").addEventListener("click", () => {
  strokes = [];
  classify();
});
classify();
