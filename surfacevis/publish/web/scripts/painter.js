// Paints the layers of drawing.py on a canvas, for the screen and for paper alike.
const MARKERS = [[12, 0, 1], [4, 0.125, 1.2], [3, -0.25, 1.35], [4, 0, 1.25], [3, 0.25, 1.35]]; // corners, turn, size
const DOT_TURNS = 64;
const LINES_A_STROKE = 64; // browsers paint many short paths much faster than one long one
const NAME_SPACING = 420; // pixels between two copies of a street's name
const NAMES_UP_TO_M = 11; // metres a pixel: from further away, names would only hide roads
const PIN_RADIUS = 9;
const PIN_HEIGHT = 18;
const PIN_ANGLES = [2, 1, 3, 0, 4, 7, 5, 6].map((eighths) => (eighths * Math.PI) / 4); // from head to tip, upright first

/** Turns the drawing's steps into positions, and gives each line its box: left, top, right, bottom. */
function prepareDrawing(drawing) {
  const dots = drawing.layers.filter((layer) => layer.kind === "dots").map((layer) => layer.members);
  for (const steps of [...drawing.lines, ...dots]) for (let i = 2; i < steps.length; i++) steps[i] += steps[i - 2];
  drawing.boxes = drawing.lines.map((line) => {
    const box = [Infinity, Infinity, -Infinity, -Infinity];
    for (let i = 0; i < line.length; i++) {
      box[i % 2] = Math.min(box[i % 2], line[i]);
      box[2 + (i % 2)] = Math.max(box[2 + (i % 2)], line[i]);
    }
    return box;
  });
  return drawing;
}

const overlap = (a, b) => a[0] <= b[2] && b[0] <= a[2] && a[1] <= b[3] && b[1] <= a[3];

class Painter {
  /** `box` is the part of the drawing that fills `width` × `height` CSS pixels, each of `sharpness` canvas pixels. */
  constructor(canvas, drawing, { box, width, height, sharpness, metresAPixel }) {
    Object.assign(canvas, { width: Math.round(width * sharpness), height: Math.round(height * sharpness) });
    Object.assign(this, { drawing, box, width, height, sharpness, metresAPixel, written: [], pinHeads: [] });
    // Lines are thin on a map of the whole town, and bold on one of a street.
    this.boldness = Math.max(0.5, Math.min(2.2, (6 / metresAPixel) ** 0.4));
    this.scaleX = width / (box[2] - box[0]);
    this.scaleY = height / (box[3] - box[1]);
    this.pen = canvas.getContext("2d");
    this.pen.scale(canvas.width / width, canvas.height / height);
    Object.assign(this.pen, { lineCap: "round", lineJoin: "round", textAlign: "center", textBaseline: "middle" });
  }

  x(units) {
    return (units - this.box[0]) * this.scaleX;
  }

  y(units) {
    return (units - this.box[1]) * this.scaleY;
  }

  paint(layers) {
    const ofKind = (kind) => layers.filter((layer) => layer.kind === kind);
    for (const layer of ofKind("lines").sort((a, b) => a.width - b.width)) this.lines(layer);
    for (const layer of ofKind("areas")) this.areas(layer);
    this.dots(ofKind("dots"));
    for (const layer of ofKind("labels")) this.labels(layer);
    for (const layer of ofKind("pins")) this.pins(layer);
    if (this.metresAPixel <= NAMES_UP_TO_M) for (const layer of ofKind("names")) this.names(layer);
  }

  inView(members) {
    return members.filter((member) => overlap(this.drawing.boxes[member], this.box));
  }

  trace(members) {
    this.pen.beginPath();
    for (const member of members) {
      const line = this.drawing.lines[member];
      this.pen.moveTo(this.x(line[0]), this.y(line[1]));
      for (let i = 2; i < line.length; i += 2) this.pen.lineTo(this.x(line[i]), this.y(line[i + 1]));
    }
  }

  lines({ members, colour, width }) {
    const shown = this.inView(members);
    Object.assign(this.pen, { strokeStyle: colour, lineWidth: width * this.boldness });
    for (let first = 0; first < shown.length; first += LINES_A_STROKE) {
      this.trace(shown.slice(first, first + LINES_A_STROKE));
      this.pen.stroke();
    }
  }

  areas({ members, colour }) {
    this.trace(this.inView(members));
    Object.assign(this.pen, { strokeStyle: `${colour}90`, fillStyle: `${colour}18`, lineWidth: 1 });
    this.pen.stroke();
    this.pen.fill("evenodd");
  }

  dots(layers) {
    this.dotCount = layers.reduce((sum, layer) => sum + layer.members.length / 2, 0);
    const radius = (this.dotCount > 3000 ? 2.2 : 3.6) * Math.max(1, this.boldness);
    const stamps = layers.map((layer) => markerStamp(layer, radius * this.sharpness));
    const { width, height } = this.pen.canvas;
    this.pen.save();
    this.pen.resetTransform();
    // The layers take turns, or the last one would seem to own every crowded place.
    for (let turn = 0; turn < DOT_TURNS; turn++) {
      layers.forEach(({ members }, index) => {
        const side = stamps[index].width;
        for (let i = 2 * turn; i < members.length; i += 2 * DOT_TURNS) {
          const x = Math.round(this.x(members[i]) * this.sharpness - side / 2);
          const y = Math.round(this.y(members[i + 1]) * this.sharpness - side / 2);
          if (x > -side && y > -side && x < width && y < height) this.pen.drawImage(stamps[index], x, y);
        }
      });
    }
    this.pen.restore();
  }

  write(text, x, y, colour) {
    Object.assign(this.pen, { strokeStyle: "#fff", lineWidth: 3, fillStyle: colour });
    this.pen.strokeText(text, x, y);
    this.pen.fillText(text, x, y);
  }

  labels({ members, colour }) {
    this.pen.font = "600 13px system-ui";
    for (const [x, y, text] of members) this.write(text, this.x(x), this.y(y) - 10, colour);
  }

  /** A pin leans aside where an earlier one is in its way, and waits for a closer view if it has no room. */
  pins({ members, colour }) {
    const { pen } = this;
    pen.font = "700 11px system-ui";
    for (const [unitsX, unitsY, text] of members) {
      const tip = L.point(this.x(unitsX), this.y(unitsY));
      const places = PIN_ANGLES.map((angle) => ({ angle, head: tip.subtract([PIN_HEIGHT * Math.cos(angle), PIN_HEIGHT * Math.sin(angle)]) }));
      const isFree = ({ head }) => this.pinHeads.every((other) => head.distanceTo(other.head) >= 2 * PIN_RADIUS);
      const { angle, head } = places.find(isFree) ?? {};
      if (!head) continue;
      pen.beginPath();
      pen.arc(head.x, head.y, PIN_RADIUS, angle + 0.5, angle - 0.5 + 2 * Math.PI);
      pen.lineTo(tip.x, tip.y);
      pen.closePath();
      Object.assign(pen, { fillStyle: colour, strokeStyle: "#fff", lineWidth: 2.5 });
      pen.stroke();
      pen.fill();
      pen.fillStyle = "#fff";
      pen.fillText(text, head.x, head.y + 0.5);
      this.pinHeads.push({ head, text });
      this.written.push({ box: [head.x - PIN_RADIUS, head.y - PIN_RADIUS, head.x + PIN_RADIUS, head.y + PIN_RADIUS] });
    }
  }

  /** The text of the pin that was painted at this place of the drawing, if any. */
  pinAt({ x, y }) {
    return this.pinHeads.find(({ head }) => head.distanceTo([this.x(x), this.y(y)]) <= PIN_RADIUS)?.text;
  }

  /** Each name goes beside its street, where it has room and covers no other text. */
  names({ members, colour }) {
    const { pen } = this;
    const frame = L.bounds([0, 0], [this.width, this.height]);
    pen.font = "11px system-ui";
    for (const [x0, y0, x1, y1, text] of members) {
      const ends = [L.point(this.x(x0), this.y(y0)), L.point(this.x(x1), this.y(y1))];
      if (ends[0].distanceTo(ends[1]) < 45) break;
      const [from, to] = L.LineUtil.clipSegment(...ends, frame) || [];
      const length = from && pen.measureText(text).width;
      if (!from || from.distanceTo(to) < 0.8 * length) continue;
      const { x, y } = from.add(to).divideBy(2);
      const angle = Math.atan((to.y - from.y) / (to.x - from.x));
      const [halfX, halfY] = [Math.cos(angle), Math.sin(angle)].map((share) => (Math.abs(share) * length) / 2 + 9);
      const box = [x - halfX, y - halfY, x + halfX, y + halfY];
      const repeats = (other) => other.text === text && Math.hypot(other.x - x, other.y - y) < NAME_SPACING;
      if (this.written.some((other) => overlap(other.box, box) || repeats(other))) continue;
      this.written.push({ x, y, box, text });
      pen.save();
      pen.translate(x, y);
      pen.rotate(angle);
      this.write(text, 0, -7 - 2 * this.boldness, colour);
      pen.restore();
    }
  }
}

function markerStamp(layer, radius) {
  const [corners, turn, size] = MARKERS[layer.marker % MARKERS.length];
  const side = Math.ceil(3 * radius + 2);
  const pen = element("canvas", { width: side, height: side }).getContext("2d");
  for (let corner = 0; corner < corners; corner++) {
    const angle = 2 * Math.PI * (corner / corners + turn);
    pen.lineTo(side / 2 + radius * size * Math.cos(angle), side / 2 + radius * size * Math.sin(angle));
  }
  pen.closePath();
  Object.assign(pen, { fillStyle: layer.colour, strokeStyle: "#fff", lineWidth: radius / 3 });
  pen.stroke();
  pen.fill();
  return pen.canvas;
}
