// The editable points, with an undo stack.

import { sortLabelIndices } from "../../web/text/label-order.js";

const MAX_UNDO_DEPTH = 200;

export class BoardEditor {
  /**
   * `initialBoard` holds `points` as [x, y, label], the names and the axes. An edit replaces the
   * board with a new object, so identity comparison detects changes.
   */
  constructor(initialBoard) {
    this.board = initialBoard;
    this.undoStack = [];
    this.listeners = [];
  }

  get points() {
    return this.board.points;
  }

  /** Apply `changes` without an undo checkpoint. `isTransient` is true during a drag. */
  set(changes, isTransient = false) {
    this.board = { ...this.board, ...changes };
    for (const listener of this.listeners) listener(isTransient);
  }

  saveCheckpoint() {
    this.undoStack = [...this.undoStack.slice(1 - MAX_UNDO_DEPTH), this.board];
  }

  /** Apply `changes` as one undoable edit. */
  applyEdit(changes) {
    this.saveCheckpoint();
    this.set(changes);
  }

  undo() {
    if (this.undoStack.length) this.set(this.undoStack.pop());
  }

  /** Advance the label of each index in `rows` to the next class, wrapping around. */
  relabelPoints(rows) {
    const selectedRows = new Set(rows);
    const order = sortLabelIndices(this.board.classes);
    const getNextLabel = (label) => order[(order.indexOf(label) + 1) % order.length];
    const relabelPoint = ([x, y, label], row) => [
      x,
      y,
      selectedRows.has(row) ? getNextLabel(label) : label,
    ];
    this.applyEdit({ points: this.points.map(relabelPoint) });
  }

  removePoint(row) {
    this.applyEdit({ points: this.points.toSpliced(row, 1) });
  }

  /** Relabel a random `fraction` of the points, and at least one. */
  flipRandomLabels(fraction) {
    const shuffled = this.points.map((_, row) => [Math.random(), row]).sort(([a], [b]) => a - b);
    const count = Math.max(1, Math.round(fraction * shuffled.length));
    this.relabelPoints(shuffled.slice(0, count).map(([, row]) => row));
  }

  /** Return the points as CSV with a header. The server supplies the names in `csv_words`. */
  toCsv() {
    const quoteField = (field) =>
      /[",\r\n]/.test(field) ? `"${field.replaceAll('"', '""')}"` : field;
    const [xName, yName, target, ...classes] = this.board.csv_words.map(quoteField);
    const lines = this.points.map(([x, y, label]) => [x, y, classes[label]]);
    return [[xName, yName, target], ...lines].map((cells) => `${cells.join(",")}\n`).join("");
  }
}
