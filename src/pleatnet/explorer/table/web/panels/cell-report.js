// The selected cell: its allowed labels, its answer, and the steps of its lookup.

import { findMax, findMin, range } from "../../../web/maths/numbers.js";
import { getLabelCssColour } from "../../../web/style/label-colours.js";
import { createElement, getById, renderDefinitions, setChildren } from "../../../web/text/dom.js";
import { formatCount, formatExact, formatInteger } from "../../../web/text/format.js";
import { CellStatus } from "../data/entries.js";
import { formatBigCount, renderAnswer } from "./text.js";

const MAX_LISTED_LOGITS = 8;

/** Return the estimated instructions of the lookup that `trace` records. */
export function estimateInstructions({ eventCosts, cost }, trace) {
  const total = Object.entries(trace.events).reduce(
    (sum, [event, count]) => sum + count * eventCosts[event],
    0,
  );
  // `eventCosts` depends only on the layout. The maximum also reflects the program's own nodes.
  return Math.min(Math.floor(total), cost.instruction_count);
}

function renderAllowedLabels({ data, entries }, code, status, answer) {
  const renderNote = (text) => createElement("span.muted", text);
  if (status === CellStatus.NO_ENTRY) return renderNote("no entry");
  if (status === CellStatus.UNKNOWN)
    return renderNote(data.verification ? "not in this page" : "unknown without the table");
  const labels = entries.getAllowedLabels(code, answer);
  if (labels) return labels.map((label) => renderAnswer(data, label));
  return [renderAnswer(data, answer), renderNote("and possibly others")];
}

function describeStatus({ verification }, status, answer) {
  if (status === CellStatus.RIGHT) return "✓ allowed";
  if (status === CellStatus.WRONG) return "✕ not allowed";
  if (status !== CellStatus.NO_ENTRY || answer < 0) return null;
  return verification.checksEmptyCells ? "✕ should be no label" : "not checked";
}

function describeLeaf({ leaf, sizes, events, net, stageStates }) {
  const cellCount = sizes.reduce((product, size) => product * BigInt(size), 1n);
  const region = formatBigCount(cellCount, "cell");
  if (leaf.kind === "CONSTANT") return `One answer for a region of ${region}.`;
  if (leaf.kind === "BLOCK") {
    const paletteText = events.PALETTE ? ", through a palette" : "";
    return `A block of ${region}, at ${formatCount(leaf.width, "bit")} each${paletteText}.`;
  }
  if (leaf.kind === "STAGED")
    return `A staged table of ${region}. Its stages give ${stageStates.join(" → ")}.`;
  return `A net for ${region}, with widths ${net.widths.join(" → ")}.`;
}

/** Render the largest logits of a net, and the selected one, as bars. */
function renderLogits({ data, decoder }, { net, isCorrected }) {
  const { logits, codes, choice } = net;
  const ranking = range(logits.length).sort((a, b) => logits[b] - logits[a]);
  const listed = ranking.filter((index, rank) => rank < MAX_LISTED_LOGITS || index === choice);
  const [low, high] = [findMin(logits), findMax(logits)];
  const rows = listed.map((index) => {
    const answer = codes[index] - decoder.emptyCodeCount;
    const bar = createElement("i.bar");
    bar.style.width = `${3 + (97 * (logits[index] - low)) / (high - low || 1)}%`;
    bar.style.background = getLabelCssColour(answer);
    const value = createElement(index === choice ? "b" : "span", formatExact(logits[index]));
    return [renderAnswer(data, answer), bar, value];
  });
  const summary = isCorrected
    ? `A stored correction replaces the largest output with number ${ranking.indexOf(choice) + 1}.`
    : "The largest output gives the answer.";
  return [
    createElement("h3", "Net outputs", listed.length < logits.length && `, of ${logits.length}`),
    createElement("div.bars", rows),
    createElement("p", summary),
  ];
}

function drawCellReport(store) {
  const { data, decoder, entries, axes, cell } = store;
  const trace = decoder.traceLookup(cell);
  const { answer } = trace;
  const code = entries.findCode(cell);
  const status = entries.getStatus(code, answer);
  const statusText = describeStatus(data, status, answer);
  const inputs = cell.map((offset, axis) => axes[axis].firstInput + offset);
  const instructionText = `about ${formatInteger(estimateInstructions(data, trace))}`;
  setChildren(
    getById("cell-facts"),
    renderDefinitions([
      ["Answer", [renderAnswer(data, answer), statusText && createElement("b", statusText)]],
      ["Allowed", renderAllowedLabels(store, code, status, answer)],
      ["Instructions", instructionText],
      ["In C", createElement("code", `{${inputs.join(", ")}} → index ${answer}`)],
    ]),
  );
  const steps = trace.tests.map(({ axis, threshold, isBelow }) =>
    createElement("li", axes[axis].formatCondition(threshold, isBelow)),
  );
  setChildren(
    getById("cell-path"),
    createElement("h3", steps.length ? formatCount(steps.length, "test") : "No tests"),
    steps.length > 0 && createElement("ol", steps),
    createElement("p", describeLeaf(trace)),
    trace.net && renderLogits(store, trace),
  );
}

export const mountCellReport = (store) => store.watchData(["cell"], drawCellReport);
