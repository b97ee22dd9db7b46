// The table's entries, as entries.py encodes them.

import { inflateBase64 } from "../../../web/text/payload.js";

const IMPLIED_CODE = 0;
const NO_ENTRY_CODE = 1;
const FIRST_SET_CODE = 2;
const ARRAY_TYPES = { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array };

/** How a cell's answer relates to the table. UNKNOWN means that the page lacks the cell's entry. */
export const CellStatus = { UNKNOWN: 0, NO_ENTRY: 1, RIGHT: 2, WRONG: 3 };

/** Return the entry codes, followed for a list by the offsets on each axis. */
async function inflateArrays({ itemSizes, chunks, chunkLength, storedCount }) {
  const arrays = itemSizes.map((size) => new ARRAY_TYPES[size](storedCount));
  for (const [chunkIndex, texts] of chunks.entries()) {
    const buffers = await Promise.all(texts.map((text) => inflateBase64(text).arrayBuffer()));
    buffers.forEach((buffer, arrayIndex) => {
      const values = new ARRAY_TYPES[itemSizes[arrayIndex]](buffer);
      if (arrayIndex) for (let i = 1; i < values.length; i++) values[i] += values[i - 1];
      arrays[arrayIndex].set(values, chunkIndex * chunkLength);
    });
  }
  return arrays;
}

export class Entries {
  /** Return a promise of the entries of the page's `payload`, which may have none. */
  static async load({ entries: record, layout, tableLabels }) {
    const entries = Object.assign(new Entries(), { shape: layout.axis_sizes, codes: [] });
    if (!record) return entries;
    const [codes, ...columns] = await inflateArrays(record);
    return Object.assign(entries, {
      codes,
      columns,
      tableLabels,
      isList: record.isList,
      hasAllSets: record.hasAllSets,
      isComplete: record.storedCount === record.totalCount,
      setBits: new Uint8Array(await inflateBase64(record.sets).arrayBuffer()),
      labelSets: [],
    });
  }

  /** Return the offsets of the listed state `index`. */
  getState(index) {
    return this.columns.map((column) => column[index]);
  }

  /** Return a negative number, 0 or a positive one as state `index` precedes or follows `cell`. */
  compareState(index, cell) {
    for (let axis = 0; axis < cell.length; axis++) {
      const difference = this.columns[axis][index] - cell[axis];
      if (difference) return difference;
    }
    return 0;
  }

  /** Return the entry code of `cell`, or undefined if the page does not hold it. */
  findCode(cell) {
    if (!this.isList) {
      let index = 0;
      for (let axis = 0; axis < cell.length; axis++) index = index * this.shape[axis] + cell[axis];
      return this.codes[index];
    }
    let low = 0;
    let high = this.codes.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      const order = this.compareState(middle, cell);
      if (order === 0) return this.codes[middle];
      if (order < 0) low = middle + 1;
      else high = middle;
    }
    return this.isComplete || low < this.codes.length ? NO_ENTRY_CODE : undefined;
  }

  /** Return the label indices that `code` allows, or null if the page does not hold them. */
  getAllowedLabels(code, answer) {
    if (code === IMPLIED_CODE) return this.hasAllSets ? [answer] : null;
    const start = (code - FIRST_SET_CODE) * Math.ceil(this.tableLabels.length / 8);
    return (this.labelSets[code] ??= this.tableLabels.filter(
      (_, index) => (this.setBits[start + (index >> 3)] >> (index & 7)) & 1,
    ));
  }

  /** Return the CellStatus of a cell with the entry code `code` and the program's `answer`. */
  getStatus(code, answer) {
    if (code === undefined) return CellStatus.UNKNOWN;
    if (code === NO_ENTRY_CODE) return CellStatus.NO_ENTRY;
    if (code === IMPLIED_CODE) return answer < 0 ? CellStatus.NO_ENTRY : CellStatus.RIGHT;
    const isAllowed = this.getAllowedLabels(code).includes(answer);
    return isAllowed ? CellStatus.RIGHT : CellStatus.WRONG;
  }
}
