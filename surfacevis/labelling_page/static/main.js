// The page's actions and their keys. A button acts like the key in its `data-key`.

import { SKIP, words } from "./grid.js";
import { Labels, Tasks, ask } from "./sources.js";
import * as view from "./view.js";
import { $, say } from "./view.js";

const POLL_MS = { waiting: 300, idle: 3000 };
const setup = await ask("setup").catch((error) => {
  view.drawEmpty("The page cannot start", error.message);
  throw error;
});
const tasks = new Tasks(setup);
const labels = new Labels(setup);
const saved = []; // for undo
let source = tasks;
let drawn = {};
let shownAt = performance.now();
let followsPointer = false;
let isWorking = false;

const actions = {
  // A pointer at rest counts only if it, and not an arrow key, last moved the cursor.
  point(item, hasMoved) {
    followsPointer ||= Boolean(hasMoved);
    if (followsPointer && item !== source.grid?.cursor && source.grid?.shown.includes(item)) moveTo(item);
  },
  open(item) {
    source.grid.cursor = item;
    $("#viewer").showModal();
    $("#viewer").focus();
    draw();
  },
  choose(item, choice) {
    if (isWorking) return;
    source.grid.cursor = item;
    source.grid.mark([item], choice);
    draw();
  },
};

function draw() {
  const { grid } = source;
  const isNew = grid !== drawn.grid || grid?.groups !== drawn.groups;
  if (isNew) {
    if (drawn.grid) countTime(drawn.grid);
    shownAt = performance.now();
    if (grid?.unanswered().length) followsPointer = false;
    $("#viewer").close();
  }
  drawn = { grid, groups: grid?.groups };
  drawHeader(grid);
  if (!grid) return view.drawEmpty(...whyEmpty());
  if (isNew) view.drawGrid(grid, actions);
  else view.drawMarks(grid);
  drawAccept(grid);
}

function countTime(grid) {
  grid.seconds += (performance.now() - shownAt) / 1000;
  shownAt = performance.now();
}

function drawHeader(grid) {
  const { answered, open, to_come: toCome = 0, advice } = tasks.state;
  const isBrowsing = source === labels;
  const hints = {
    type: ["Which surface is it?", "If a type is wrong, point at the photo and press the right number. Then press Enter."],
    grade: ["How good is the surface?", "If a grade is wrong, point at the photo and press the right number. Enter saves."],
  };
  const [question, hint] = hints[grid?.stage] ?? ["surfacevis", ""];
  $("#question").textContent = isBrowsing && grid ? `Labelled ${grid.name.split("/").map(words).join(", ")}. ${question}` : question;
  $("#hint").textContent = hint;
  $("#count").textContent = `${answered.toLocaleString()} done, ${toCome ? "up to " : ""}${(open + toCome).toLocaleString()} to go`;
  Object.assign($("progress"), { max: answered + open + toCome || 1, value: answered });
  Object.assign($("#advice"), { textContent: advice ?? "", hidden: !advice || !grid });
  $("#other-mode").textContent = isBrowsing ? "Back to labelling" : "Browse labels";
  $("#classes").hidden = !isBrowsing;
  if (isBrowsing) view.drawClasses(labels.page, (name) => work(() => leaveMarks() && labels.open(name)));
  $("#back").hidden = grid?.stage !== "grade";
  $("#accept").hidden = !grid;
}

function drawAccept(grid) {
  const count = grid.answers().length;
  const below = grid.shown.filter((item) => !item.wasSeen).length;
  const next = below ? `See ${below} more` : grid.needsGrades ? "On to quality" : count ? `Save ${count}` : "Next";
  $("#accept").replaceChildren(view.element("kbd", {}, "Enter"), ` ${next}`);
}

function whyEmpty() {
  const { busy, step, problem, advice, when_done: whenDone } = tasks.state;
  if (source === labels) return ["No labels yet", "Press B to go back to labelling."];
  if (problem) return ["No new photos can be prepared just now", problem];
  if (busy) return ["Preparing photos…", `The first time, this can take a few minutes.${step ? `\n\nLast done: ${step}` : ""}`];
  return [tasks.state.answered ? "You have no photos left to label" : "You have no photos to label", [advice, whenDone].filter(Boolean).join("\n\n")];
}

function moveTo(item) {
  source.grid.cursor = item ?? source.grid.cursor;
  view.drawMarks(source.grid);
  if (!followsPointer) source.grid.cursor.card.scrollIntoView({ block: "nearest" });
}

function leaveMarks() {
  return !labels.grid?.changes.length || confirm("Leave without saving these corrections?");
}

// Nothing is accepted that the person has not had on the screen.
async function accept(grid) {
  const images = grid.shown.map((item) => item.image);
  if (images.some((image) => !image.complete)) return say("The photos are still loading.");
  const broken = grid.shown.filter((item, index) => !images[index].naturalWidth && !item.unusable);
  if (broken.length && !grid.isCorrection) {
    grid.mark(broken, { field: "unusable", name: SKIP });
    return say("Photos that cannot be shown will be skipped. If the server was stopped, reload the page instead.", true);
  }
  view.noteSeen(grid);
  const [unanswered] = grid.unanswered();
  if (unanswered) {
    followsPointer = false;
    moveTo(unanswered);
    return say(`This photo needs a ${grid.stage === "type" ? "type" : "quality"}.`);
  }
  const unseen = grid.shown.find((item) => !item.wasSeen);
  if (unseen) {
    unseen.card.scrollIntoView({ block: "start" });
    view.noteSeen(grid);
    return followsPointer || moveTo(unseen);
  }
  if (grid.needsGrades) return grid.begin("grade");
  countTime(grid);
  const choices = grid.answers();
  if (choices.length) {
    const { receipt } = await ask(source.address, { choices });
    saved.push({ receipt, grid, source });
    say(`Saved ${choices.length}. Press U to undo.`);
  }
  await source.leave(grid);
  poll();
}

async function undo() {
  if (source.grid?.undo()) return;
  if (source.grid?.stage === "grade" && !saved.length) return source.grid.begin("type");
  const last = saved.at(-1);
  if (!last) return say("There is nothing to undo.");
  await ask("undo", { receipt: last.receipt });
  saved.pop();
  source = last.source;
  await source.returnTo(last.grid);
  say("Undone. These answers are no longer saved.");
  poll();
}

async function switchMode() {
  if (source === labels && !leaveMarks()) return;
  if (source === tasks) await labels.open();
  source = source === tasks ? labels : tasks;
}

// It changes no answer, so it need not wait while a grid is being saved.
async function openGuide() {
  view.drawGuide(setup);
  $("#guide").showModal();
  $("#guide").focus();
  view.drawGuide(await ask("setup").catch(() => setup)); // it may have new examples
}

// One thing at a time, so that a second Enter cannot save a grid twice.
async function work(action) {
  if (isWorking) return;
  isWorking = true;
  try {
    await action();
  } catch (error) {
    say(`That did not work. ${error.message}`, true);
  }
  isWorking = false;
  draw();
}

function gridKeys(grid) {
  const step = (item) => () => {
    followsPointer = false;
    moveTo(item());
  };
  const beside = (offset) => grid.shown[grid.shown.indexOf(grid.cursor) + offset];
  const current = grid.choices(grid.cursor).find((choice) => choice.name === grid.value(grid.cursor));
  const keys = {
    ArrowLeft: step(() => beside(-1)),
    ArrowRight: step(() => beside(1)),
    ArrowUp: step(() => view.neighbour(grid, -1)),
    ArrowDown: step(() => view.neighbour(grid, 1)),
    " ": () => ($("#viewer").open ? $("#viewer").close() : actions.open(grid.cursor)),
    Enter: () => ($("#viewer").open ? $("#viewer").close() : work(() => accept(grid))),
    Backspace: () => work(() => grid.stage === "grade" && grid.begin("type")),
    a: () => work(() => current && grid.restOfGroup().length && grid.mark(grid.restOfGroup(), current)),
  };
  for (const choice of grid.choices(grid.cursor)) {
    keys[choice.key] = () => {
      const wasEmpty = !grid.value(grid.cursor);
      actions.choose(grid.cursor, choice);
      if (!followsPointer && !isWorking) moveTo(wasEmpty ? grid.unanswered()[0] : beside(1));
    };
  }
  return keys;
}

// False if the key means nothing here.
function press(key) {
  const close = () => document.querySelector("dialog[open]")?.close();
  const stepClass = (direction) => () => source === labels && work(() => leaveMarks() && labels.step(direction));
  const keys = $("#guide").open
    ? { g: close, "?": close, Escape: close }
    : {
        Escape: close,
        u: () => work(undo),
        b: () => work(switchMode),
        g: openGuide,
        "?": openGuide,
        f: () => $("main").classList.toggle("whole"),
        ",": stepClass(-1),
        ".": stepClass(1),
        ...(source.grid && gridKeys(source.grid)),
      };
  keys[key]?.();
  return key in keys;
}

let nextPoll;
let isPolling = false;
async function poll() {
  if (isPolling) return;
  isPolling = true;
  clearTimeout(nextPoll);
  let isAgain = false;
  try {
    isAgain = await tasks.refresh();
  } catch (error) {
    tasks.state.problem = error.message;
  }
  isPolling = false;
  if (!isWorking && source === tasks) tasks.grid && tasks.grid === drawn.grid ? drawHeader(tasks.grid) : draw();
  const isWaiting = tasks.grids.length < 2 && tasks.state.busy;
  if (isAgain || isWaiting || !tasks.grid) nextPoll = setTimeout(poll, isAgain ? 0 : POLL_MS[isWaiting ? "waiting" : "idle"]);
}

addEventListener("keydown", (event) => {
  const isUndo = (event.ctrlKey || event.metaKey) && event.key === "z";
  if (!isUndo && (event.ctrlKey || event.metaKey || event.altKey)) return;
  // By its place, since some layouts need Shift for a digit.
  const digit = event.code.match(/^Digit(\d)$/)?.[1];
  const key = isUndo ? "u" : (digit ?? (event.key.length === 1 ? event.key.toLowerCase() : event.key));
  // A key that is held down must not accept grid after grid.
  if ((event.repeat && !key.startsWith("Arrow") && !$("#guide").open) || press(key)) event.preventDefault();
});
addEventListener("click", ({ target }) => {
  const key = target.closest("[data-key]")?.dataset.key;
  if (key) press(key);
  else if (target.matches("#viewer, #large")) $("#viewer").close();
});
addEventListener("beforeunload", (event) => tasks.grids.some((grid) => grid.history.length) && event.preventDefault());
addEventListener("focus", poll);
const afterMoving = (update) => () => {
  if (!drawn.grid || isWorking) return;
  update(drawn.grid);
  drawAccept(drawn.grid);
};
addEventListener("resize", afterMoving(view.fit));
$("main").addEventListener("scroll", afterMoving(view.noteSeen));
for (const dialog of document.querySelectorAll("dialog")) dialog.tabIndex = -1;

document.title = `${setup.version} · surfacevis label`;
$("#who").textContent = `${setup.annotator} · ${setup.version}`;
draw();
poll();
