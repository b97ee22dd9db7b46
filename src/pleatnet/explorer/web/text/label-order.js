// The order in which labels are listed. It does not affect their indices, colours or shapes.

import { range } from "../maths/numbers.js";

const labelCollator = new Intl.Collator("en", { numeric: true });

/** Return the indices of `names`: by value if all are numbers, and otherwise in natural order. */
export function sortLabelIndices(names) {
  const isNumeric = names.every((name) => Number.isFinite(Number(name)));
  return range(names.length).sort((a, b) =>
    isNumeric ? names[a] - names[b] : labelCollator.compare(names[a], names[b]),
  );
}
