// Where grids come from, and where their answers go: the person's open tasks, or the labels so far.

import { Grid } from "./grid.js";

export async function ask(address, body) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`/api/${address}`, post).catch(() => {
    throw new Error("The server does not answer. Start `surfacevis label` again. Keep this tab open, and your changes are kept.");
  });
  const content = await response.json();
  if (!response.ok) throw new Error(content.error);
  return content;
}

export class Tasks {
  address = "answers";
  grids = []; // the first is shown, and the next is held ready
  state = { busy: true, open: 0, answered: 0 };
  #changes = 0;

  constructor(setup) {
    this.setup = setup;
  }

  get grid() {
    return this.grids[0];
  }

  // True if it got a grid, or must ask again.
  async refresh() {
    const changes = this.#changes;
    const state = await ask("tasks", { held: this.grids.flatMap((grid) => grid.items.map((item) => item.id)) });
    if (changes !== this.#changes) return true; // it may list tasks that were answered while it was under way
    this.state = state;
    // A grid that was answered in another tab goes, unless it has marks here.
    const isStale = (grid) => !grid.history.length && grid.items.some((item) => state.closed.includes(item.id));
    const before = this.grids.length;
    this.grids = this.grids.filter((grid) => !isStale(grid));
    if (this.grids.length < before) return true;
    if (!state.grid.length || this.grids.length > 1) return false;
    const grid = new Grid(state.grid, this.setup);
    for (const item of grid.items) item.image = Object.assign(new Image(), { src: item.url });
    this.grids.push(grid);
    return true;
  }

  async leave(grid) {
    this.#changes += 1;
    this.grids = this.grids.filter((other) => other !== grid);
    const count = grid.items.length;
    this.state = { ...this.state, busy: true, open: this.state.open - count, answered: this.state.answered + count };
  }

  async returnTo(grid) {
    this.#changes += 1;
    this.grids.unshift(grid);
  }
}

export class Labels {
  address = "corrections";
  page = { counts: [], name: "" };

  constructor(setup) {
    this.setup = setup;
  }

  async open(name = this.page.name, after = "") {
    this.page = await ask(`labels?${new URLSearchParams({ name, after })}`);
    this.grid = this.page.grid.length ? Object.assign(new Grid(this.page.grid, this.setup, true), { name: this.page.name, after }) : null;
  }

  async step(direction) {
    const names = this.page.counts.map(([name]) => name);
    await this.open(names.at((names.indexOf(this.page.name) + direction) % names.length));
  }

  async leave() {
    await (this.page.more ? this.open(this.page.name, this.page.grid.at(-1).id) : this.step(1));
  }

  async returnTo({ name, after }) {
    await this.open(name, after);
  }
}
