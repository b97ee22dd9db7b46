// A diagram of the whole tree, if it is small. The selected cell's path is highlighted.

import { clamp } from "../../../web/maths/numbers.js";
import { createButton, createElement, getById, setChildren } from "../../../web/text/dom.js";
import { formatCount } from "../../../web/text/format.js";
import { renderAnswer } from "./text.js";

const MAX_DRAWN_TESTS = 63;
const LEAF_NAMES = { BLOCK: "block", NET: "net", STAGED: "staged table" };

/** Return the tests below `node`, counting a shared one at each use, or a number above `limit`. */
function countTests(decoder, node, limit) {
  const test = node.target ?? node;
  if (!test.threshold) return 0;
  let count = 1;
  for (const isBelow of [true, false])
    if (count <= limit)
      count += countTests(decoder, decoder.getChild(test, isBelow), limit - count);
  return count;
}

/** Render the subtree at `node`, whose `box` holds the [start, end) offsets on each axis. */
function renderSubtree(store, node, box, condition) {
  const { decoder, axes, data } = store;
  const { kind, axis, threshold, code } = (node = node.target ?? node);
  const selectBox = () =>
    store.selectCell(store.cell.map((offset, i) => clamp(offset, box[i][0], box[i][1] - 1)));
  const leaf =
    kind === "CONSTANT" ? renderAnswer(data, code - decoder.emptyCodeCount) : LEAF_NAMES[kind];
  const button = createButton(
    "node",
    selectBox,
    createElement("bdi", condition),
    leaf && createElement("b", leaf),
  );
  const subtree = createElement("div.subtree", button);
  store.watchData(["cell"], ({ cell }) => {
    const isOnPath = box.every(([start, end], i) => start <= cell[i] && cell[i] < end);
    button.ariaCurrent = String(isOnPath);
  });
  if (!threshold) return subtree;
  const [start, end] = box[axis];
  const children = [true, false].map((isBelow) =>
    renderSubtree(
      store,
      decoder.getChild(node, isBelow),
      box.with(axis, isBelow ? [start, start + threshold] : [start + threshold, end]),
      axes[axis].formatCondition(start + threshold, isBelow),
    ),
  );
  subtree.append(createElement("div.children", children));
  return subtree;
}

export function mountTree(store) {
  const { decoder, axes } = store;
  const testCount = countTests(decoder, decoder.root, MAX_DRAWN_TESTS);
  if (!testCount || testCount > MAX_DRAWN_TESTS) return;
  getById("tree-card").hidden = false;
  getById("tree-note").textContent =
    `${formatCount(testCount, "test")}. Choose a node to go there.`;
  const box = axes.map(({ size }) => [0, size]);
  setChildren(getById("tree"), renderSubtree(store, decoder.root, box, "All cells"));
}
