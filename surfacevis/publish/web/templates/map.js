// Draws what drawing.py packed: pan, zoom, a legend that switches layers, and details on a click.
const MARKERS = [[12, 0, 1], [4, 0.125, 1.2], [3, -0.25, 1.35], [4, 0, 1.25], [3, 0.25, 1.35]]; // corners, turn, size
const TURNS = 64;

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const map = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  const dots = map.layers.filter((layer) => layer.kind === "dots").map((layer) => layer.members);
  for (const steps of [...map.lines, ...dots]) for (let i = 2; i < steps.length; i++) steps[i] += steps[i - 2];
  return map;
}

function pathOf(lines) {
  const path = new Path2D();
  for (const line of lines) {
    path.moveTo(line[0], line[1]);
    for (let i = 2; i < line.length; i += 2) path.lineTo(line[i], line[i + 1]);
  }
  return path;
}

function stampOf(layer, radius) {
  const [corners, turn, size] = MARKERS[layer.marker % MARKERS.length];
  const side = Math.ceil(3 * radius + 2);
  const pen = Object.assign(document.createElement("canvas"), { width: side, height: side }).getContext("2d");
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

function distanceTo(line, x, y) {
  let nearest = Infinity;
  for (let i = 2; i < line.length; i += 2) {
    const [dx, dy, px, py] = [line[i] - line[i - 2], line[i + 1] - line[i - 1], x - line[i - 2], y - line[i - 1]];
    const along = Math.max(0, Math.min(1, (px * dx + py * dy) / (dx * dx + dy * dy || 1)));
    nearest = Math.min(nearest, Math.hypot(px - along * dx, py - along * dy));
  }
  return nearest;
}

function element(tag, textContent, href) {
  return Object.assign(document.createElement(tag), { textContent }, href && { href, target: "_blank", rel: "noreferrer" });
}

class MapView {
  constructor(root, map) {
    Object.assign(this, { root, map, canvas: root.querySelector("canvas"), picked: null });
    this.pen = this.canvas.getContext("2d");
    this.still = document.createElement("canvas");
    new ResizeObserver(() => this.fit()).observe(this.canvas);
    root.addEventListener("change", () => this.draw());
    for (const button of root.querySelectorAll("[data-zoom]")) {
      const factor = Number(button.dataset.zoom);
      button.onclick = () => (factor ? this.zoom(factor, this.canvas.width / 2, this.canvas.height / 2) : this.fit());
    }
    this.followPointers();
  }

  fit() {
    const { canvas, map } = this;
    canvas.width = this.still.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = this.still.height = canvas.clientHeight * devicePixelRatio;
    const scale = (this.fitted = 0.94 * Math.min(canvas.width / map.size[0], canvas.height / map.size[1]));
    this.at = { scale, x: (canvas.width - scale * map.size[0]) / 2, y: (canvas.height - scale * map.size[1]) / 2 };
    this.draw();
  }

  zoom(factor, x, y, dx = 0, dy = 0) {
    const scale = Math.max(this.fitted / 2, Math.min(8 * devicePixelRatio, this.at.scale * factor));
    const ratio = scale / this.at.scale;
    this.at = { scale, x: x + dx + (this.at.x - x) * ratio, y: y + dy + (this.at.y - y) * ratio };
    // While the map moves, the last picture moves with it. That costs the same for any amount of data.
    const grown = scale / this.drawnAt.scale;
    this.pen.reset();
    this.pen.setTransform(grown, 0, 0, grown, this.at.x - this.drawnAt.x * grown, this.at.y - this.drawnAt.y * grown);
    this.pen.drawImage(this.still, 0, 0);
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.draw(), 120);
  }

  followPointers() {
    const { canvas } = this;
    const down = new Map();
    const place = (event) => [event.offsetX * devicePixelRatio, event.offsetY * devicePixelRatio];
    let travelled = 0;
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      down.set(event.pointerId, place(event));
      travelled = 0;
    };
    canvas.onpointermove = (event) => {
      if (!down.has(event.pointerId)) return;
      const [[x0, y0], [x, y]] = [down.get(event.pointerId), place(event)];
      const other = [...down].find(([id]) => id !== event.pointerId)?.[1];
      down.set(event.pointerId, [x, y]);
      travelled += Math.hypot(x - x0, y - y0);
      if (!other) this.zoom(1, x, y, x - x0, y - y0);
      else this.zoom(Math.hypot(x - other[0], y - other[1]) / (Math.hypot(x0 - other[0], y0 - other[1]) || 1), ...other);
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => down.delete(event.pointerId);
    canvas.onclick = (event) => travelled < 6 * devicePixelRatio && this.pick(...place(event));
    canvas.onwheel = (event) => {
      if (document.activeElement !== canvas && !event.ctrlKey) return; // the reader is only scrolling past
      event.preventDefault();
      this.zoom(event.deltaY < 0 ? 1.25 : 0.8, ...place(event));
    };
    canvas.onkeydown = (event) => {
      const step = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] }[event.key];
      if (step) this.zoom(1, 0, 0, ...step);
      return !step;
    };
  }

  shownLayers() {
    const view = this.root.querySelector("[name=view]:checked")?.value;
    return this.map.layers.filter((layer, number) => {
      const box = this.root.querySelector(`[data-layer="${number}"]`);
      const inView = !layer.view || layer.view === view;
      if (box) box.parentElement.hidden = !inView;
      return inView && (!box || box.checked);
    });
  }

  draw() {
    if (!this.canvas.width) return;
    const pen = this.still.getContext("2d");
    pen.reset();
    const layers = this.shownLayers();
    if (this.picked) layers.unshift({ kind: "lines", colour: "#ff9be0", width: 7, members: [this.picked] });
    const ofKind = (...kinds) => layers.filter((layer) => kinds.includes(layer.kind));
    for (const layer of ofKind("lines", "areas")) {
      pen.save();
      Object.assign(pen, { fillStyle: layer.colour, strokeStyle: layer.colour, lineCap: "round", lineJoin: "round" });
      this[layer.kind](pen, layer);
      pen.restore();
    }
    this.dots(pen, ofKind("dots"));
    for (const layer of ofKind("labels")) this.labels(pen, layer);
    this.pen.reset();
    this.pen.drawImage(this.still, 0, 0);
    this.drawnAt = this.at;
    this.drawScale();
  }

  get boldness() {
    return devicePixelRatio * Math.min(2, Math.max(1, this.at.scale / this.fitted) ** 0.3);
  }

  lines(pen, layer) {
    layer.path ??= pathOf(layer.members.map((number) => this.map.lines[number]));
    pen.setTransform(this.at.scale, 0, 0, this.at.scale, this.at.x, this.at.y);
    pen.lineWidth = (layer.width * this.boldness) / this.at.scale;
    pen.stroke(layer.path);
  }

  areas(pen, layer) {
    pen.globalAlpha = 0.55;
    this.lines(pen, layer);
    pen.globalAlpha = 0.09;
    pen.fill(layer.path, "evenodd");
  }

  dots(pen, layers) {
    const total = layers.reduce((sum, layer) => sum + layer.count, 0);
    const stamps = layers.map((layer) => stampOf(layer, (total > 3000 ? 2.2 : 3.6) * this.boldness));
    const { width, height } = pen.canvas;
    // The layers take turns, or the last one would seem to own every crowded place.
    for (let turn = 0; turn < TURNS; turn++) {
      layers.forEach(({ members }, number) => {
        const side = stamps[number].width;
        for (let i = 2 * turn; i < members.length; i += 2 * TURNS) {
          const x = Math.round(members[i] * this.at.scale + this.at.x - side / 2);
          const y = Math.round(members[i + 1] * this.at.scale + this.at.y - side / 2);
          if (x > -side && y > -side && x < width && y < height) pen.drawImage(stamps[number], x, y);
        }
      });
    }
    this.root.dataset.dots = total;
  }

  labels(pen, { members: [x, y, text] }) {
    const place = [text, x * this.at.scale + this.at.x, y * this.at.scale + this.at.y - 4 * devicePixelRatio];
    Object.assign(pen, { font: `600 ${13 * devicePixelRatio}px system-ui`, textAlign: "center", strokeStyle: "#fff", lineWidth: 4 });
    pen.strokeText(...place);
    pen.fillText(...place);
  }

  drawScale() {
    const perPixel = (this.map.metres * devicePixelRatio) / this.at.scale;
    const power = 10 ** Math.floor(Math.log10(110 * perPixel));
    const metres = power * [5, 2, 1].find((step) => step * power <= 110 * perPixel);
    const bar = this.root.querySelector(".scale");
    bar.textContent = metres < 1000 ? `${metres} m` : `${metres / 1000} km`;
    bar.style.width = `${metres / perPixel}px`;
  }

  pick(screenX, screenY) {
    const [x, y] = [(screenX - this.at.x) / this.at.scale, (screenY - this.at.y) / this.at.scale];
    let reach = (14 * devicePixelRatio) / this.at.scale;
    this.picked = null;
    for (const number in this.map.details) {
      const distance = distanceTo(this.map.lines[number], x, y);
      if (distance < reach) [reach, this.picked] = [distance, number];
    }
    const panel = this.root.querySelector(".details");
    panel.hidden = !this.picked;
    if (this.picked) {
      const [title, url, facts, photos] = this.map.details[this.picked];
      const links = photos.map(([text, address]) => element(address ? "a" : "span", text, address));
      panel.replaceChildren(element("a", title, url), ...facts.map((fact) => element("p", fact)), ...links);
    }
    this.draw();
  }
}

const root = document.querySelector(".map");
if (root) unpack(root.querySelector("script").textContent).then((map) => new MapView(root, map));
