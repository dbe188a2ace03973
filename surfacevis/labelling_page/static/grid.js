// The state of one grid: its photos and the answers so far. It does not touch the DOM.

const KEYS = "1234567890qwetyipdhjkl";
export const SKIP = "skip";
const NON_CLASS_CHOICES = [
  { key: "n", name: "no_street", words: "no street" },
  { key: "x", name: "not_recognizable", words: "cannot tell" },
  { key: "o", name: "other", words: "other problem" },
  { key: "r", name: "revise", words: "unsure" },
  { key: "s", name: SKIP, words: "skip" },
].map((choice) => ({ ...choice, field: "unusable" }));

export const words = (name) => NON_CLASS_CHOICES.find((choice) => choice.name === name)?.words ?? name.replaceAll("_", " ");
const answerOf = ({ type, grade, unusable }) => ({ type: type ?? null, grade: grade ?? null, unusable: unusable ?? null });

export class Grid {
  // With `isCorrection`, the photos come with their labels, and only changes are saved.
  constructor(photos, setup, isCorrection = false) {
    this.items = photos.map((photo) => ({ ...photo, ...answerOf(photo), given: answerOf(photo) }));
    this.setup = setup;
    this.isCorrection = isCorrection;
    this.seconds = 0;
    this.history = [];
    this.begin("type");
  }

  // A stage asks for one field. Photos keep their places while it lasts.
  begin(stage) {
    this.stage = stage;
    const types = this.setup.types.map((type) => type.name);
    const rank = (item) => (item.grade ? this.setup.qualities.indexOf(item.grade) : KEYS.length);
    const groups = [...types, null].map((type) => ({
      type,
      items: this.items.filter((item) => (item.unusable ? null : item.type) === type).sort((a, b) => rank(a) - rank(b)),
    }));
    this.groups = groups.filter((group) => group.items.length && (group.type || stage === "type"));
    this.shown = this.groups.flatMap((group) => group.items);
    for (const item of this.shown) item.atStart = item.unusable ?? item[stage];
    this.cursor = this.unanswered()[0] ?? this.shown[0];
  }

  grades(item) {
    return this.setup.types.find((type) => type.name === item.type)?.grades ?? [];
  }

  // A quality has the same key for every type.
  choices(item) {
    const own = this.stage === "type" ? this.setup.types : this.grades(item);
    const place = (choice, index) => (this.stage === "type" ? index : this.setup.qualities.indexOf(choice.name));
    const keyed = own.map((choice, index) => ({ ...choice, key: KEYS[place(choice, index)], field: this.stage }));
    return [...keyed, ...NON_CLASS_CHOICES.filter((choice) => !(this.isCorrection && choice.name === SKIP))];
  }

  value(item) {
    return item.unusable ?? item[this.stage];
  }

  mark(items, { field, name }) {
    this.history.push({ stage: this.stage, before: items.map((item) => [item, answerOf(item)]) });
    for (const item of items) {
      Object.assign(item, { unusable: null }, { [field]: name });
      if (!this.grades(item).some((grade) => grade.name === item.grade)) item.grade = null;
    }
  }

  // False if there is no mark to take back.
  undo() {
    const last = this.history.pop();
    if (!last) return false;
    for (const [item, answer] of last.before) Object.assign(item, answer);
    if (last.stage !== this.stage) this.begin(last.stage);
    this.cursor = last.before[0][0];
    return true;
  }

  restOfGroup() {
    const { items } = this.groups.find((group) => group.items.includes(this.cursor));
    return items.slice(items.indexOf(this.cursor) + 1);
  }

  unanswered() {
    return this.shown.filter((item) => !this.value(item));
  }

  get needsGrades() {
    return this.stage === "type" && this.items.some((item) => !item.unusable);
  }

  get changes() {
    const text = (answer) => answer.unusable ?? `${answer.type}/${answer.grade}`;
    return this.items.filter((item) => text(item) !== text(item.given));
  }

  answers() {
    return (this.isCorrection ? this.changes : this.items).map(({ id, type, grade, unusable }) => {
      const seconds = this.seconds / this.items.length;
      if (unusable === SKIP) return { id, seconds, skipped: true };
      return unusable ? { id, seconds, unusable } : { id, seconds, surface: type, smoothness: grade };
    });
  }
}
