// The map on paper: what is in view, at a round scale. The frame fits both A4 and Letter; print.css gives it the same size.
const SHEET_MM = [180, 180];
const PIXELS_A_MM = 96 / 25.4;
const ROUND_SCALES = [1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 10];
const PRINT_SHARPNESS = 3; // 288 dots an inch

function offerPrinting(map) {
  addEventListener("beforeprint", () => paintSheet(map));
  find(".print", map.root).onclick = () => print();
}

function paintSheet(map) {
  const [left, top, right, bottom] = map.isAtFirstView ? map.firstView : map.viewBox();
  const middle = [(left + right) / 2, (top + bottom) / 2];
  const metresAUnit = map.metresAUnit(middle[1]);
  const needed = 1000 * Math.max(...[right - left, bottom - top].map((span, axis) => (span * metresAUnit[axis]) / SHEET_MM[axis]));
  const scale = ROUND_SCALES.map((step) => step * powerOfTen(needed)).find((round) => round >= needed);
  const half = SHEET_MM.map((mm, axis) => (mm * scale) / 1000 / metresAUnit[axis] / 2);
  const box = [middle[0] - half[0], middle[1] - half[1], middle[0] + half[0], middle[1] + half[1]];
  const [width, height] = SHEET_MM.map((mm) => mm * PIXELS_A_MM);
  const metresAPixel = scale / 1000 / PIXELS_A_MM;
  const sheet = find(".sheet", map.root);
  const canvas = find("canvas", sheet);
  // Not by width and height: Chromium prints a canvas that is sized that way up to 2% too small.
  canvas.style.scale = 1 / PRINT_SHARPNESS;
  new Painter(canvas, map.drawing, { box, width, height, metresAPixel, sharpness: PRINT_SHARPNESS }).paint(map.shownLayers);

  const roomM = (40 * scale) / 1000;
  const barM = [5, 2, 1].map((step) => step * powerOfTen(roomM)).find((round) => round <= roomM);
  Object.assign(find(".sheet-bar", sheet), { textContent: distance(barM) }).style.width = `${(1000 * barM) / scale}mm`;
  find(".sheet-scale", sheet).textContent = `1:${number(scale)}`;
  find(".sheet-view", map.root).textContent = `${map.view ?? "Legend"}, in the whole area:`;
}

const powerOfTen = (value) => 10 ** Math.floor(Math.log10(value));
