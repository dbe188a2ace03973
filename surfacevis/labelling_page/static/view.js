// Drawing. Text from the workspace only ever becomes text nodes.

import { words } from "./grid.js";

const FEWEST_COLUMNS = 3;
const NARROWEST_CARD = { type: 170, grade: 240 }; // cracks need size, even if the grid then scrolls
export const $ = (selector) => document.querySelector(selector);
const main = $("main");

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// The photo is enlarged and shifted until its focus area fills the frame.
function picture({ url, focus: [left, top, right, bottom], photo }, loaded) {
  const image = loaded?.naturalWidth ? loaded : element("img", { src: url });
  Object.assign(image, { alt: `Photo ${photo}`, draggable: false });
  const frame = element("div", { className: "picture" }, element("div", {}, image, element("i")));
  const percent = (...shares) => shares.map((share) => `${100 * share}%`).join(" ");
  frame.style.setProperty("--focus", percent(top, 1 - right, 1 - bottom, left));
  frame.style.setProperty("--centre", percent(-(left + right) / 2, -(top + bottom) / 2));
  const scale = () => {
    const shape = image.naturalWidth / image.naturalHeight;
    frame.style.setProperty("--shape", shape);
    frame.style.setProperty("--zoom", percent(Math.max(1 / (right - left), (0.75 * shape) / (bottom - top))));
    frame.style.setProperty("--fit", percent(Math.min(1, 0.75 * shape)));
  };
  image.onload = scale;
  image.onerror = () => frame.classList.add("broken");
  if (image.naturalWidth) scale();
  return frame;
}

function choiceButton(choice, isChosen, ...content) {
  const button = element("button", { title: [words(choice.name), choice.description].filter(Boolean).join(": "), tabIndex: -1 }, ...content);
  button.ariaPressed = String(isChosen);
  if (choice.colour) button.style.setProperty("--colour", choice.colour);
  return button;
}

// `actions` has point(item, hasMoved), open(item) and choose(item, choice).
export function drawGrid(grid, actions) {
  const card = (item, heading) => {
    const frame = Object.assign(picture(item, item.image), { onclick: () => actions.open(item) });
    item.image = frame.querySelector("img");
    const own = grid.choices(item).filter((choice) => choice.field === grid.stage);
    const buttons = own.map((choice) =>
      Object.assign(choiceButton(choice, false, element("b", {}, choice.key ?? "·"), element("span", {}, words(choice.name))), {
        value: choice.name,
        onclick: () => actions.choose(item, choice),
      }),
    );
    const strip = element("div", { className: "strip" }, ...buttons);
    item.card = element("div", { className: "card" }, heading, frame, element("span", { className: "tag" }), strip);
    item.card.dataset.photo = item.photo;
    item.card.onpointermove = item.card.onpointerenter = (event) => actions.point(item, event.movementX || event.movementY);
    item.wasSeen = false;
    return item.card;
  };
  // Groups follow each other without a break, which leaves the photos larger. A coloured band joins each.
  const group = ({ type, items }) => {
    const title = type ? words(type) : items.every((item) => item.unusable) ? "set aside" : "no suggestion";
    const colour = grid.setup.types.find(({ name }) => name === type)?.colour ?? "#666";
    return items.map((item, index) => {
      const heading = element("div", { className: index ? "band" : "band first" }, index ? title : `${title} · ${items.length}`);
      heading.style.setProperty("--colour", colour);
      return card(item, heading);
    });
  };
  main.replaceChildren(...grid.groups.flatMap(group));
  main.scrollTop = 0;
  drawMarks(grid);
  fit(grid);
}

// The largest photos with which the grid needs no scrolling.
export function fit(grid) {
  const most = Math.max(1, Math.floor(main.clientWidth / (NARROWEST_CARD[grid.stage] + 12)));
  for (let columns = Math.min(FEWEST_COLUMNS, most); columns <= most; columns += 1) {
    main.style.setProperty("--columns", columns);
    if (main.scrollHeight <= main.clientHeight) break;
  }
  noteSeen(grid);
}

export function noteSeen(grid) {
  const { top, bottom } = main.getBoundingClientRect();
  for (const item of grid.shown) {
    const box = item.card.getBoundingClientRect();
    item.wasSeen ||= box.top + box.height / 4 >= top && box.bottom - box.height / 4 <= bottom;
  }
}

export function drawMarks(grid) {
  for (const item of grid.shown) {
    const value = grid.value(item);
    const isChanged = value !== item.atStart;
    item.card.classList.toggle("current", item === grid.cursor);
    item.card.classList.toggle("changed", isChanged);
    item.card.classList.toggle("set-aside", Boolean(item.unusable));
    item.card.querySelector(".tag").textContent = !value ? "?" : isChanged || item.unusable ? words(value) : "";
    for (const button of item.card.querySelectorAll("button")) button.ariaPressed = String(button.value === value);
  }
  for (const place of [$("#choices"), $("#viewer-choices")]) {
    const buttons = grid.choices(grid.cursor).map((choice) => {
      const isChosen = place.id === "viewer-choices" && grid.value(grid.cursor) === choice.name;
      const button = choiceButton(choice, isChosen, element("kbd", {}, choice.key?.toUpperCase() ?? ""), ` ${words(choice.name)}`);
      button.className = choice.field === "unusable" ? "choice aside" : "choice";
      button.dataset.key = choice.key;
      return button;
    });
    place.replaceChildren(...buttons);
  }
  if ($("#viewer").open) drawLarge(grid);
}

export function drawLarge({ cursor, shown }) {
  if ($("#large img")?.getAttribute("src") !== cursor.url) $("#large").replaceChildren(picture(cursor));
  const label = [cursor.unusable ?? cursor.type ?? "?", ...(cursor.grade && !cursor.unusable ? [cursor.grade] : [])];
  $("#viewer-label").textContent = `${shown.indexOf(cursor) + 1} of ${shown.length}: ${label.map(words).join(", ")}`;
}

export function drawEmpty(title, text) {
  main.replaceChildren(element("div", { className: "empty" }, element("h2", {}, title), element("p", {}, text)));
  $("#choices").replaceChildren();
}

export function drawGuide({ rules, types }) {
  const grade = ({ name, description, examples }) => [
    element("p", { dir: "auto" }, element("b", {}, words(name)), description && `: ${description}`),
    element("div", { className: "examples" }, ...examples.map((example) => picture(example))),
  ];
  const column = ({ name, description, colour, grades }) => {
    const heading = element("h3", {}, words(name));
    heading.style.setProperty("--colour", colour);
    return element("div", {}, heading, element("small", { dir: "auto" }, description), ...grades.flatMap(grade));
  };
  $("#rules").replaceChildren(...rules.map((rule) => element("li", {}, rule)));
  $("#types").replaceChildren(...types.map(column));
}

export function drawClasses({ counts, name }, onChoose) {
  const button = ([label, count]) =>
    element(
      "button",
      { onclick: () => onChoose(label), ariaPressed: String(label === name) },
      `${label.split("/").map(words).join(", ")} · ${count}`,
    );
  $("#classes").replaceChildren(...counts.map(button));
}

// The nearest photo in the row above (-1) or below (1).
export function neighbour(grid, direction) {
  const from = grid.cursor.card.getBoundingClientRect();
  const distance = (item) => {
    const box = item.card.getBoundingClientRect();
    const down = (box.top - from.top) * direction;
    return down > from.height / 2 ? 10 * down + Math.abs(box.left - from.left) : Infinity;
  };
  return grid.shown.reduce((best, item) => (distance(item) < distance(best) ? item : best), grid.cursor);
}

let fading;
export function say(text, isProblem = false) {
  Object.assign($("#message"), { textContent: text, className: isProblem ? "problem" : "" });
  clearTimeout(fading);
  fading = setTimeout(() => $("#message").replaceChildren(), isProblem ? 12000 : 1500);
}
