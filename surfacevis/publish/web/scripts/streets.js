// The survey's list of streets: search, sorting, and the link to the map's view.
const ROWS_AT_ONCE = 100;

/** For searching: "Bergstraße", "bergstrasse" and "Berg-Str." all hold "bergstr". */
const searchable = (text) => text.toLowerCase().replaceAll("ß", "ss").normalize("NFKD").replace(/[^\p{L}\p{N}]/gu, "");

function gradeBar(street, grades) {
  const parts = grades.map(([grade, colour]) => {
    const part = element("i", { title: `${words(grade)}: ${number(street[`km_${grade}`], 2)} km` });
    Object.assign(part.style, { background: colour, width: `${(100 * street[`km_${grade}`]) / street.length_km}%` });
    return part;
  });
  return element("span", { className: "bar stacked" }, ...parts.reverse());
}

class StreetList {
  constructor(root, map, { streets, grades }, openStreet) {
    Object.assign(this, { root, map, streets, grades, openStreet, column: "rank", direction: 1 });
    [this.search, this.onlyInView] = [find("[name=search]"), find("[name=in-view]")];
    for (const street of streets) street.key = searchable(`${street.name} ${street.osm_name ?? ""} ${street.register_id ?? ""}`);
    this.search.oninput = this.onlyInView.onchange = () => this.fill();
    this.search.onkeydown = (event) => {
      if (event.key !== "Enter" || !this.listed.length) return;
      event.preventDefault(); // or the same key would press the button that gets the focus
      openStreet(this.listed[0]);
    };
    map.leaflet.on("moveend", () => this.onlyInView.checked && this.fill());
    for (const button of findAll("[data-sort]", root)) button.onclick = () => this.sortBy(button);
    find(".more", root).onclick = () => {
      const shown = find("tbody", root).rows.length;
      this.fill(shown + 5 * ROWS_AT_ONCE);
      find("button", find("tbody", root).rows[shown]).focus();
    };
    this.fill();
  }

  sortBy(button) {
    const firstDirection = button.dataset.first === "descending" ? -1 : 1;
    this.direction = button.dataset.sort === this.column ? -this.direction : firstDirection;
    this.column = button.dataset.sort;
    find("[aria-sort]", this.root).removeAttribute("aria-sort");
    button.parentElement.setAttribute("aria-sort", this.direction > 0 ? "ascending" : "descending");
    this.fill();
  }

  /** Streets without a value come last in either direction. */
  sorted(streets) {
    const compare = this.column === "name" ? new Intl.Collator(undefined, { numeric: true }).compare : (a, b) => a - b;
    return streets.sort(({ [this.column]: a }, { [this.column]: b }) => (a === null) - (b === null) || this.direction * compare(a, b));
  }

  fill(limit = ROWS_AT_ONCE) {
    const terms = this.search.value.split(/\s+/).map(searchable).filter(Boolean);
    const view = this.onlyInView.checked && this.map.viewBox();
    const isInView = (street) => street.segments.some((segment) => overlap(this.map.drawing.boxes[segment], view));
    const found = this.sorted(this.streets.filter((street) => terms.every((term) => street.key.includes(term)) && (!view || isInView(street))));
    // The very name that was typed comes first, so that Enter opens it.
    const isExact = (street) => terms.length > 0 && searchable(street.name) === terms.join("");
    this.listed = found.sort((a, b) => isExact(b) - isExact(a));
    find("tbody", this.root).replaceChildren(...found.slice(0, limit).map((street) => this.row(street)));
    find(".more", this.root).hidden = found.length <= limit;
    const ofAll = found.length < this.streets.length ? `${number(found.length)} of ` : "";
    find(".count", this.root).textContent = found.length ? `${ofAll}${number(this.streets.length)} named streets` : "No street found";
  }

  row(street) {
    const name = element("button", { className: "plain" }, street.name);
    const district = street.district && element("small", {}, street.district);
    const cell = (value, digits) => element("td", {}, value === null ? "–" : number(value, digits));
    return element(
      "tr",
      { onclick: () => this.openStreet(street) },
      cell(street.rank, 0),
      element("th", { className: "text", scope: "row" }, name, district, gradeBar(street, this.grades)),
      cell(street.surveyed_km > street.ungraded_km ? street.poor_km : null, 2),
      cell(street.surveyed_km, 2),
      cell(street.quality_value, 1),
    );
  }
}
