// The survey's panel on one stretch of road: its answer, its photos, and the reader's corrections.
class Corrections {
  constructor(root, classes) {
    Object.assign(this, { root, classes, chosen: new Map(), unsaved: new Set() });
    find(".save", root).onclick = () => this.save();
    addEventListener("beforeunload", (event) => this.unsaved.size && event.preventDefault());
  }

  chooser(id) {
    const options = [...this.classes, "no_street", "not_recognizable"].map((value) => element("option", { value }, words(value)));
    const select = element("select", {}, element("option", { value: "" }, "choose…"), ...options);
    select.value = this.chosen.get(id) ?? "";
    select.onchange = () => {
      this.chosen.set(id, select.value);
      this.unsaved[select.value ? "add" : "delete"](id);
      this.update();
    };
    return element("label", { className: "correct" }, "Wrong? Correct it to ", select);
  }

  update() {
    const count = this.unsaved.size;
    Object.assign(find(".save", this.root), { hidden: !count, textContent: `Save ${count} correction${count > 1 ? "s" : ""}` });
    this.root.hidden = !count && find("details", this.root).hidden;
  }

  save() {
    const quoted = (cell) => `"${cell.replaceAll('"', '""')}"`;
    const rows = [...this.unsaved].map((id) => [id, ...`${this.chosen.get(id)}/`.split("/", 2)].map(quoted).join());
    const file = new Blob([["image_id,surface_type,surface_quality", ...rows, ""].join("\n")], { type: "text/csv" });
    const time = new Date().toISOString().slice(0, 19).replace(/\D/g, "");
    element("a", { href: URL.createObjectURL(file), download: `corrections-${time}.csv` }).click();
    // Most of the map's photos were never handed to people, and only a new chunk can take those in.
    const command = `surfacevis import corrections-${time}.csv --version ${this.root.dataset.version} --chunk map-${time}`;
    find(".commands", this.root).append(element("code", {}, command));
    Object.assign(find("details", this.root), { hidden: false, open: true });
    this.unsaved.clear();
    this.update();
  }
}

const className = (type, quality) => words([type, quality].filter(Boolean).join("/"));

class StretchPanel {
  constructor(root, survey) {
    Object.assign(this, { root, survey, colours: new Map(survey.grades) });
    this.corrections = find("#corrections") && new Corrections(find("#corrections"), survey.classes);
  }

  fill(index) {
    const segment = this.survey.segments.row(index);
    const street = this.survey.streets[segment.street];
    const way = this.survey.ways.row(segment.way);
    find("h3", this.root).textContent = street?.name ?? way.name ?? `Unnamed ${words(way.highway)}`;
    find(".street", this.root).replaceChildren(...(street ? this.streetSummary(street) : []));
    find(".answer", this.root).replaceChildren(...this.answer(segment), element("p", { className: "change" }, this.change(segment)));
    find(".stretch-photos", this.root).replaceChildren(...this.photos(segment));
    find(".facts", this.root).replaceChildren(...this.facts(segment, way, street));
    this.root.scrollTop = 0;
  }

  streetSummary(street) {
    const surveyed = `${number(street.surveyed_km, 2)} of ${number(street.length_km, 2)} km surveyed`;
    const poor = street.poor_km > 0 && `${number(street.poor_km, 2)} km ${this.survey.poor}`;
    return [gradeBar(street, this.survey.grades), element("p", { className: "soft" }, [poor, surveyed].filter(Boolean).join(" · "))];
  }

  answer(segment) {
    if (!segment.surface_type) return [element("p", { className: "verdict" }, `No result: ${segment.why_not}`)];
    const swatch = element("span", { className: "swatch lines" });
    swatch.style.background = this.colours.get(segment.surface_quality) ?? "#b9b9b9";
    const sure = segment.confidence && `${Math.min(99, Math.round(100 * segment.confidence))}% sure`;
    const source = [`From ${this.survey.sources[segment.source]}`, sure, segment.last_date].filter(Boolean).join(" · ");
    return [
      element("p", { className: "verdict" }, swatch, capitalised(className(segment.surface_type, segment.surface_quality))),
      element("p", { className: "soft" }, source),
    ];
  }

  change({ change, surface_type, surface_quality, before_type, before_quality, before_date, last_date }) {
    if (!change || !(surface_type || before_type)) return "";
    if (!before_type) return "Change unknown: there is no earlier result.";
    if (before_date === last_date) return "Change unknown: not surveyed again.";
    const verdict = { same: "No change", unknown: "Change unclear" }[change] ?? capitalised(change);
    const lacksGrade = surface_type === before_type && !(surface_quality && before_quality);
    const why = lacksGrade ? " To compare, both surveys need a grade." : "";
    return `${verdict}: it was ${className(before_type, before_quality)} on ${before_date}.${why}`;
  }

  photos(segment) {
    const shown = Array.from({ length: segment.listed_photos }, (_, offset) => this.survey.photos.row(segment.first_photo + offset));
    const figures = shown.map((photo) => this.figure(photo));
    if (segment.all_photos > shown.length) {
      const text = `${shown.length} of this stretch's ${segment.all_photos} photos ${shown.length === 1 ? "is" : "are"} in this page.`;
      figures.push(element("p", { className: "soft" }, text));
    } else if (segment.surface_type && segment.source !== "overhead" && !shown.length) {
      figures.push(element("p", { className: "soft" }, "This stretch has no photo. Its result comes from its neighbours."));
    }
    return figures;
  }

  figure(photo) {
    const said = className(photo.surface_type, photo.surface_quality);
    const isLabelled = photo.source === "people";
    const image = photo.picture && element("img", { src: photo.picture, alt: `Photo of ${photo.date ?? "unknown date"}` });
    const picture = image && element("button", { className: "enlarge", title: "Enlarge" }, image);
    return element("figure", {}, picture, element(
      "figcaption",
      {},
      element("b", {}, photo.date ?? "No date"),
      " ",
      element("span", { className: isLabelled ? "badge person" : "badge" }, `${isLabelled ? "Labelled" : "The model says"}: ${said}`),
      " ",
      photo.outdated && element("span", { className: "badge" }, "Replaced by newer photos"),
      element("p", {}, photo.credit && `${photo.credit} · `, photo.original && link(photo.original_name, photo.original)),
      this.corrections?.chooser(photo.image_id),
    ));
  }

  facts(segment, way, street) {
    const seenIn = (photos) => segment.pothole_checked > 0 && photos >= 0 && `in ${photos} of ${segment.pothole_checked} photos`;
    const facts = {
      Potholes: seenIn(segment.pothole_photos),
      Cracks: seenIn(segment.crack_photos),
      District: segment.district,
      Register: street?.register_id,
      Stretch: link(`${number(segment.from_m)}–${number(segment.to_m)} m of OSM way ${way.way_id}`, this.survey.wayUrl + way.way_id),
      "OSM says": `${words(way.highway)}, surface ${way.osm_surface ?? "not given"}, smoothness ${way.osm_smoothness ?? "not given"}`,
      "To check": way.problem,
    };
    return Object.entries(facts).flatMap(([name, value]) => (value ? [element("dt", {}, name), element("dd", {}, value)] : []));
  }
}
