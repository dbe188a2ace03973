// Ties the survey's map, list and panel together. A segment's number is also that of its line in the drawing.
const CLICK_REACH = 16; // pixels
const KEY_REACH = 60;

/** Large tables come as columns, and a row is only made when it is shown. */
const columnTable = (columns) => ({
  columns,
  row: (index) => Object.fromEntries(Object.entries(columns).map(([name, values]) => [name, values[index]])),
});

class SurveyPage {
  constructor(map, survey) {
    for (const name of ["segments", "ways", "photos"]) survey[name] = columnTable(survey[name]);
    // A shared page holds each of its photos once, in the cards of the worst streets.
    for (const image of findAll("img[data-photo]")) survey.photos.columns.picture[image.dataset.photo] ??= image.src;
    for (const street of survey.streets) street.segments = [];
    survey.segments.columns.street.forEach((street, segment) => survey.streets[street]?.segments.push(segment));
    Object.assign(this, { map, survey, details: find("#details") });
    this.panel = new StretchPanel(this.details, survey);
    this.list = new StreetList(find("#streets"), map, survey, (street) => this.openStreet(street));
    map.leaflet.createPane("highlight").style.zIndex = 350; // under the roads, so that they keep their colours
    const highlight = (style) => L.polyline([], { pane: "highlight", interactive: false, ...style }).addTo(map.leaflet);
    this.streetHalo = highlight({ color: "#e2d9fb", weight: 20 });
    this.stretchHalo = highlight({ color: "#8b6be0", weight: 24 });
    this.listen();
    map.root.dataset.ready = "";
  }

  listen() {
    const { leaflet, frame } = this.map;
    leaflet.on("click", ({ latlng }) => this.pick(latlng, CLICK_REACH));
    frame.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.target !== frame) return;
      event.preventDefault();
      this.pick(leaflet.getCenter(), KEY_REACH);
    });
    document.addEventListener("keydown", ({ key }) => key === "Escape" && !find("#viewer").open && this.close());
    this.list.search.addEventListener("input", () => this.close({ keepFocus: true }));
    find(".close", this.details).onclick = () => this.close();
    find(".previous", this.details).onclick = () => this.step(-1);
    find(".next", this.details).onclick = () => this.step(1);
    for (const button of findAll("[data-street]")) button.onclick = () => this.openStreet(this.survey.streets[button.dataset.street]);
    for (const button of findAll("[data-way]")) button.onclick = () => this.openWay(Number(button.dataset.way));
  }

  pick(latLng, reachPixels) {
    const { drawing, leaflet } = this.map;
    const unitsAPixel = leaflet.getZoomScale(drawing.zoom);
    const place = this.map.toUnits(latLng);
    const pin = this.map.painter.pinAt(place);
    if (pin) return this.openStreet(this.survey.streets[pin - 1]);

    const reach = reachPixels * unitsAPixel;
    const around = [place.x - reach, place.y - reach, place.x + reach, place.y + reach];
    let [nearest, least] = [null, reach];
    this.survey.segments.columns.surface_type.forEach((type, segment) => {
      if (!overlap(drawing.boxes[segment], around)) return;
      // A surveyed road wins against the pavement beside it, unless the click is clearly on the pavement.
      const gap = distanceToLine(place, drawing.lines[segment]) + (type ? 0 : 4 * unitsAPixel);
      if (gap < least) [nearest, least] = [segment, gap];
    });
    if (nearest === null) this.close();
    else this.open(nearest);
  }

  openStreet(street) {
    this.visit(street.segments, street.worst_segment);
  }

  openWay(id) {
    const segments = this.segmentsOfWay(this.survey.ways.columns.way_id.indexOf(id));
    this.visit(segments, segments.find((segment) => this.survey.segments.columns.surface_type[segment]));
  }

  visit(segments, first) {
    if (!segments.length) return;
    this.map.show(this.boxAround(segments), 40);
    this.open(first ?? segments[0]);
  }

  boxAround(segments) {
    const boxes = segments.map((segment) => this.map.drawing.boxes[segment]);
    return boxes.reduce((all, box) => all.map((side, index) => (index < 2 ? Math.min : Math.max)(side, box[index])));
  }

  /** From one end of the street to the other. OSM gives its ways in any order and direction. */
  endToEnd(segments) {
    const [left, top, right, bottom] = this.boxAround(segments);
    const axis = right - left > bottom - top ? 0 : 1;
    const place = (segment) => this.map.drawing.boxes[segment][axis];
    const ways = new Map(segments.map((segment) => [this.survey.segments.columns.way[segment], []]));
    for (const segment of segments) ways.get(this.survey.segments.columns.way[segment]).push(segment);
    const turned = [...ways.values()].map((way) => (place(way[0]) > place(way.at(-1)) ? way.reverse() : way));
    return turned.sort((a, b) => place(a[0]) - place(b[0])).flat();
  }

  segmentsOfWay(way) {
    return this.survey.segments.columns.way.flatMap((other, segment) => (other === way ? [segment] : []));
  }

  open(segment) {
    if (!this.details.contains(document.activeElement)) this.opener = document.activeElement;
    const { street, way } = this.survey.segments.row(segment);
    this.siblings = this.endToEnd(this.survey.streets[street]?.segments ?? this.segmentsOfWay(way));
    this.streetHalo.setLatLngs(this.siblings.map((sibling) => this.latLngs(sibling)));
    this.details.hidden = false;
    this.select(segment);
    find("h3", this.details).focus({ preventScroll: true });
    // On a phone the panel is under the map, and both should be in view.
    const { top } = this.map.frame.getBoundingClientRect();
    if (top < 0 || this.details.getBoundingClientRect().top > 0.6 * innerHeight) this.map.frame.scrollIntoView();
  }

  select(segment) {
    this.selected = segment;
    this.panel.fill(segment);
    this.stretchHalo.setLatLngs(this.latLngs(segment));
    find(".position", this.details).textContent = `Stretch ${this.siblings.indexOf(segment) + 1} of ${this.siblings.length}`;
  }

  step(direction) {
    this.select(this.siblings.at((this.siblings.indexOf(this.selected) + direction) % this.siblings.length));
    this.map.leaflet.panInside(this.stretchHalo.getCenter(), { padding: [50, 50] });
  }

  close({ keepFocus } = {}) {
    if (this.details.hidden) return;
    this.details.hidden = true;
    for (const halo of [this.streetHalo, this.stretchHalo]) halo.setLatLngs([]);
    if (!keepFocus) (this.opener.isConnected ? this.opener : this.list.search).focus({ preventScroll: true });
  }

  latLngs(segment) {
    const line = this.map.drawing.lines[segment];
    return Array.from({ length: line.length / 2 }, (_, point) => this.map.toLatLng(line[2 * point], line[2 * point + 1]));
  }
}

function distanceToLine(place, line) {
  let least = Infinity;
  for (let i = 2; i < line.length; i += 2) {
    least = Math.min(least, L.LineUtil.pointToSegmentDistance(place, L.point(line[i - 2], line[i - 1]), L.point(line[i], line[i + 1])));
  }
  return least;
}

new SurveyPage(...(await Promise.all([MapView.open(find(".map")), unpack(find("#survey"))])));
