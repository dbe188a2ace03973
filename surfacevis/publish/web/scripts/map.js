// The map on the screen. Leaflet moves it, and the painter fills one canvas after each move.
const MARGIN = 0.15; // of the view, painted on each side so that a short drag shows no blank edge
const OSM_CREDIT = '© <a href="https://www.openstreetmap.org/copyright" target="_blank">OpenStreetMap contributors</a>';

class MapView {
  static async open(root) {
    return new MapView(root, prepareDrawing(await unpack(find("script", root))));
  }

  constructor(root, drawing) {
    Object.assign(this, { root, drawing, firstView: [0, 0, ...drawing.size], canvas: element("canvas") });
    this.frame = find(".frame", root);
    const options = { zoomSnap: 0.25, minZoom: 1, maxZoom: 19, scrollWheelZoom: false, zoomControl: false };
    this.leaflet = L.map(this.frame, options);
    this.leaflet.attributionControl.setPrefix(false).addAttribution(OSM_CREDIT);
    L.control.scale({ imperial: false }).addTo(this.leaflet);
    this.showFirstView();
    this.overlay = L.svgOverlay(this.canvas, this.leaflet.getBounds()).addTo(this.leaflet);
    this.leaflet.on("moveend", () => this.paint());
    // Until the map has the focus, the wheel scrolls the page.
    this.leaflet.on("focus", () => this.leaflet.scrollWheelZoom.enable());
    this.leaflet.on("blur", () => this.leaflet.scrollWheelZoom.disable());
    for (const choices of findAll(".views, .legend", root)) choices.onchange = () => this.paint();
    find(".zoom-in", root).onclick = () => this.leaflet.zoomIn();
    find(".zoom-out", root).onclick = () => this.leaflet.zoomOut();
    find(".zoom-whole", root).onclick = () => this.showFirstView();
    this.offerBaseMap();
    offerPrinting(this);
    this.paint();
  }

  toLatLng(x, y) {
    return this.leaflet.unproject(L.point(x, y).add(this.drawing.origin), this.drawing.zoom);
  }

  toUnits(latLng) {
    return this.leaflet.project(latLng, this.drawing.zoom).subtract(this.drawing.origin);
  }

  /** The part of the drawing that is in view, widened on each side by a margin in pixels. */
  viewBox(margin = [0, 0]) {
    const { min, max } = this.leaflet.getPixelBounds();
    const corners = [min.subtract(margin), max.add(margin)].map((corner) => this.toUnits(this.leaflet.unproject(corner)));
    return corners.flatMap(({ x, y }) => [x, y]);
  }

  boundsOf([left, top, right, bottom]) {
    return L.latLngBounds(this.toLatLng(left, top), this.toLatLng(right, bottom));
  }

  show(box, padding = 0) {
    this.leaflet.fitBounds(this.boundsOf(box), { maxZoom: 17.5, padding: [padding, padding], animate: false });
  }

  showFirstView() {
    this.show(this.firstView);
    this.start = { middle: this.leaflet.getCenter(), zoom: this.leaflet.getZoom() };
  }

  get isAtFirstView() {
    const { leaflet, start } = this;
    return leaflet.getZoom() === start.zoom && leaflet.project(leaflet.getCenter()).distanceTo(leaflet.project(start.middle)) < 3;
  }

  /** Metres on the ground in one unit, eastwards and northwards. They differ, since the Earth is no sphere. */
  metresAUnit(y) {
    const { radius, eccentricity } = this.drawing.earth;
    const latitude = (this.toLatLng(0, y).lat * Math.PI) / 180;
    const flattened = 1 - (eccentricity * Math.sin(latitude)) ** 2;
    const east = (2 * Math.PI * radius * Math.cos(latitude)) / Math.sqrt(flattened) / L.CRS.EPSG3857.scale(this.drawing.zoom);
    return [east, (east * (1 - eccentricity ** 2)) / flattened];
  }

  get view() {
    return find("[name=view]:checked", this.root)?.value;
  }

  get shownLayers() {
    const isTicked = (index) => find(`[data-layer="${index}"]`, this.root)?.checked ?? true;
    return this.drawing.layers.filter((layer, index) => (!layer.view || layer.view === this.view) && isTicked(index));
  }

  paint() {
    for (const entry of findAll(".legend [data-view]", this.root)) entry.hidden = entry.dataset.view !== this.view;
    // In whole pixels: a canvas that is stretched by a fraction of one looks blurred.
    const margin = this.leaflet.getSize().multiplyBy(MARGIN).round();
    const box = this.viewBox(margin);
    const { x: width, y: height } = this.leaflet.getSize().add(margin.multiplyBy(2));
    if (!width || !height) return;
    const metresAPixel = (this.metresAUnit((box[1] + box[3]) / 2)[0] * (box[2] - box[0])) / width;
    this.painter = new Painter(this.canvas, this.drawing, { box, width, height, metresAPixel, sharpness: Math.min(2, devicePixelRatio) });
    this.painter.paint(this.shownLayers);
    this.overlay.setBounds(this.boundsOf(box));
    this.root.dataset.dots = this.painter.dotCount;
  }

  /** The only thing in a page that asks the network, and only after the reader has ticked its box. */
  offerBaseMap() {
    const [tick, address, note] = ["[name=base-map]", "[name=tiles]", ".base-map [role=status]"].map((part) => find(part, this.root));
    let tiles;
    tick.onchange = address.onchange = () => {
      tiles?.remove();
      note.textContent = "";
      find(".base-map", this.root).hidden = !tick.checked;
      if (!tick.checked || !address.reportValidity()) return;
      tiles = L.tileLayer(address.value, { maxZoom: 19, opacity: 0.55 }).addTo(this.leaflet);
      tiles.on("tileerror", () => (note.textContent = "The server sent no map. Check your connection, or give another address."));
    };
  }
}
