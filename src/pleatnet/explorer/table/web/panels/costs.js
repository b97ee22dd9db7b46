// The header's flash and instructions among its alternatives, and the breakdown of its bytes.

import { Plot } from "../../../web/draw/plot.js";
import { Axis } from "../../../web/maths/axis.js";
import { findMax, findMin, range } from "../../../web/maths/numbers.js";
import { createElement, getById, setChildren } from "../../../web/text/dom.js";
import { formatCount, formatDecimal, formatInteger } from "../../../web/text/format.js";
import { formatBigCount, renderTableRow } from "./text.js";

// A packed table that is larger than every result by more than this factor is off the plot.
const MAX_PACKED_RATIO = 1000;
const PART_NAMES = {
  code: "Lookup code",
  tests: "Tests",
  references: "Links to shared subtrees",
  constants: "Constant leaves",
  blocks: "Packed blocks",
  stages: "Staged tables",
  nets: "Nets",
  corrections: "Corrections",
  padding: "Padding",
};

/** Draw a logarithmic axis that covers `values`, and return a function from value to fraction. */
function drawLogAxis(plot, dimension, values, name) {
  const [low, high] = [findMin(values) / 1.5, findMax(values) * 1.5].map(Math.log10);
  const multipliers = high - low > 2.5 ? [1] : high - low > 0.9 ? [1, 2, 5] : [1, 1.5, 2, 3, 5, 7];
  const tickValues = range(Math.ceil(high) + 1)
    .flatMap((power) => multipliers.map((multiplier) => power + Math.log10(multiplier)))
    .filter((value) => value >= low && value <= high);
  const axis = new Axis(low, high);
  const formatLabel = (value) => formatDecimal(10 ** value, 2, value >= 6);
  plot.drawAxis(dimension, axis, name, { tickValues, formatLabel });
  return (value) => axis.toFraction(Math.log10(value));
}

function drawCostPlot(plot, { cost, packedBytes }, costs) {
  const { colours } = plot.clear();
  const flashCounts = costs.map((each) => each.flash_bytes);
  const packedCount = Math.max(Number(packedBytes), 1);
  const isPackedVisible = packedCount <= MAX_PACKED_RATIO * findMax(flashCounts);
  const instructionCounts = costs.map((each) => each.instruction_count);
  const toX = drawLogAxis(plot, 0, instructionCounts, "Instructions, slowest lookup (log scale)");
  const yValues = isPackedVisible ? [...flashCounts, packedCount] : flashCounts;
  const toY = drawLogAxis(plot, 1, yValues, "Flash bytes (log scale)");
  const toPosition = (each) => [toX(each.instruction_count), toY(each.flash_bytes)];
  plot.drawBorder();
  const packedY = isPackedVisible ? toY(packedCount) : 1;
  if (isPackedVisible) plot.drawLines([[0, 1].map((x) => [x, packedY])], colours.muted, 1, [5, 4]);
  const packedText = isPackedVisible ? "packed table" : "↑ packed table, far above";
  plot.drawText(packedText, [1, packedY], { align: "right", shift: [-0.5, 0.9], halo: true });
  plot.drawLines([costs.map(toPosition)], colours.faint, 1.5);
  plot.withOpacity(0.45, () => costs.forEach((each) => plot.drawDot(toPosition(each), 3.5)));
  const position = toPosition(cost);
  plot.drawDot(position, 6);
  const isOnRight = position[0] > 0.5;
  plot.drawText("this header", position, {
    align: isOnRight ? "right" : "left",
    shift: isOnRight ? [-0.8, 0.7] : [0.8, -0.7],
    colour: colours.foreground,
    halo: true,
  });
}

function describePackedTable({ cost, packedBytes }) {
  const sizeText = `A packed table takes ${formatBigCount(BigInt(packedBytes), "byte")}`;
  const ratio = Number(packedBytes) / cost.flash_bytes;
  if (ratio <= 1 || ratio > MAX_PACKED_RATIO) return `${sizeText}, without its code.`;
  return `${sizeText}, which is ${formatDecimal(ratio)} times this header’s flash.`;
}

function renderCostRows({ cost }, costs) {
  return costs.map((each) => {
    const counts = [each.instruction_count, each.flash_bytes, each.stack_bytes].map(formatInteger);
    const row = renderTableRow("td", [each === cost ? "This header" : "Alternative", ...counts]);
    row.ariaCurrent = String(each === cost);
    return row;
  });
}

function renderByteCounts({ byteCounts, cost }) {
  const parts = Object.entries(byteCounts).filter(([, count]) => count > 0);
  parts.sort(([, a], [, b]) => b - a);
  return parts.map(([part, count]) => {
    const bar = createElement("i.bar");
    bar.style.width = `${(100 * count) / parts[0][1]}%`;
    const percentage = Math.round((100 * count) / cost.flash_bytes);
    const share = `${percentage || "<1"}%`;
    return [
      createElement("span", PART_NAMES[part]),
      bar,
      createElement("span", formatInteger(count), createElement("span.share.muted", share)),
    ];
  });
}

function describeProgram({ layout, testCount, netCount }) {
  if (layout.as_branches) return "The tree is written as if statements, so it counts as code.";
  const parts = [
    testCount && formatCount(testCount, "test"),
    netCount && formatCount(netCount, "net"),
  ].filter(Boolean);
  return parts.length ? `The program stores ${parts.join(" and ")}.` : "";
}

export function mountCosts(store) {
  const { data } = store;
  const costs = [data.cost, ...data.alternativeCosts];
  costs.sort((a, b) => a.instruction_count - b.instruction_count);
  const plot = new Plot(getById("costs"), [5.4, 0.6, 0.6, 3.2]);
  store.watchData([], () => drawCostPlot(plot, data, costs));
  setChildren(
    getById("cost-note"),
    describePackedTable(data),
    costs.length > 1
      ? " For a faster header, compress again with max_instructions set to its count."
      : " No alternative was recorded.",
  );
  setChildren(getById("cost-rows"), renderCostRows(data, costs));
  setChildren(getById("byte-counts"), renderByteCounts(data));
  getById("byte-note").textContent = describeProgram(data);
  getById("byte-total").textContent = `${formatInteger(data.cost.flash_bytes)} in all`;
}
