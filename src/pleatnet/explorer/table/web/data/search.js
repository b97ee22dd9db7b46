// The search of the state list. A query is terms separated by commas, and a state must match all.
// A term is `axis = value`, a comparison such as `axis >= 3`, an answer, or the word "wrong".

import { CellStatus } from "./entries.js";
import { parseNumber } from "./table-axis.js";

const COMPARISONS = {
  "=": (a, b) => a === b,
  "!=": (a, b) => a !== b,
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
};

/** Return a predicate of a state's index for `term`, or null if `term` starts with no axis. */
function parseAxisTerm(term, { axes, entries }) {
  for (const [index, axis] of axes.entries()) {
    const match = term.slice(axis.name.length).match(/^\s*(!=|<=|>=|==?|<|>)\s*(.*)$/);
    if (!term.startsWith(axis.name) || !match) continue;
    const compare = COMPARISONS[match[1].replace("==", "=")];
    const column = entries.columns[index];
    const operand = axis.isText ? axis.findOffset(match[2]) : parseNumber(match[2]);
    if (axis.isText ? operand < 0 : Number.isNaN(operand))
      throw new SyntaxError(`“${match[2]}” is not a value of ${axis.name}.`);
    return (state) => compare(axis.getNumber(column[state]), operand);
  }
  return null;
}

function parseAnswerTerm(term, { data, decoder, entries }) {
  const findAnswer = (state) => decoder.findAnswer(entries.getState(state));
  // A label of several outputs matches by any of them.
  const isMatch = data.labels.map((label) => [label, ...label.split(", ")].includes(term));
  if (isMatch.includes(true)) return (state) => isMatch[findAnswer(state)];
  if (term === "wrong")
    return (state) =>
      entries.getStatus(entries.codes[state], findAnswer(state)) === CellStatus.WRONG;
  throw new SyntaxError(`“${term}” is not a label, or an axis followed by =, !=, <, <=, > or >=.`);
}

/** Return a predicate of a state's index for `query`. Throw a SyntaxError for an invalid term. */
export function parseQuery(query, store) {
  const terms = query.split(",").map((term) => term.trim());
  const predicates = terms
    .filter(Boolean)
    .map((term) => parseAxisTerm(term, store) ?? parseAnswerTerm(term, store));
  return (state) => predicates.every((predicate) => predicate(state));
}
