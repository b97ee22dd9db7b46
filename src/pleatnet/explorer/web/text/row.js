// The row panel: the selected row's cells, its prediction and its activations.

import { getPoint } from "../maths/network.js";
import { clamp, range } from "../maths/numbers.js";
import {
  createButton,
  createElement,
  getById,
  renderClassLabel,
  renderDefinitions,
  setChildren,
} from "./dom.js";
import {
  formatCount,
  formatDecimal,
  formatExact,
  formatInteger,
  formatRowName,
  formatStepName,
} from "./format.js";

const MAX_LISTED_LAYERS = 5;
const MAX_LISTED_UNITS = 3;
const MAX_DENSE_COLUMNS = 12;

// For each row group in the payload, its description and the symbol that marks it in plots.
export const ROW_GROUPS = {
  changed: { description: "changed by the patch", symbol: "○" },
  wrong: { description: "wrong", symbol: "×" },
  unproven: { description: "right, but not proven", symbol: "□" },
  overruled: { description: "where the tail overrules the front" },
};

/** Move the selection by `stride` (1 or -1) through all rows, wrapping around. */
export function selectNextRow(store, stride) {
  const count = store.data.ids.length;
  const from = store.row ?? (stride > 0 ? -1 : 0);
  store.set({ row: (from + stride + count) % count });
}

/** Move the selection by `stride` (1 or -1) through the indices in `rows`, wrapping around. */
export function selectNextInGroup(store, rows, stride) {
  const isAfterSelection = (row) => store.row === null || stride * (row - store.row) > 0;
  const ordered = rows.toSorted((a, b) => stride * (a - b));
  if (rows.length) store.set({ row: ordered.find(isAfterSelection) ?? ordered[0] });
}

export function mountRow(store, player) {
  const rowInput = getById("row-id");
  rowInput.addEventListener("change", () =>
    store.selectRowById(rowInput.value ? rowInput.valueAsNumber : null),
  );
  const bindClick = (id, action) => getById(id).addEventListener("click", action);
  bindClick("row-any", () => store.set({ row: store.data.ids.length >> 1 }));
  bindClick("row-back", () => selectNextRow(store, -1));
  bindClick("row-next", () => selectNextRow(store, 1));
  const steppers = Object.entries(ROW_GROUPS).map(([name, { description }]) => {
    const arrows = [-1, 1].map((stride) => {
      const selectNext = () => selectNextInGroup(store, store.netView.groups[name].rows, stride);
      const ariaLabel = `${stride > 0 ? "Next" : "Previous"} row: ${description}`;
      return Object.assign(createButton("icon", selectNext, stride > 0 ? "›" : "‹"), { ariaLabel });
    });
    const node = createElement(
      "div.heading",
      createElement("span"),
      createElement("div.keys", arrows),
    );
    return Object.assign(node, { id: name });
  });
  setChildren(getById("groups"), steppers);

  store.watchNet(["row", "missingRowId"], ({ netView, row, missingRowId, data }) => {
    rowInput.value = data.ids[row] ?? missingRowId ?? "";
    setChildren(
      getById("row-absent"),
      missingRowId !== null && formatMissingRowMessage(data, missingRowId),
    );
    getById("row-hint").hidden = row !== null;
    getById("row-details").hidden = row === null;
    for (const node of steppers) {
      node.hidden = !netView.groups[node.id];
      setChildren(
        node.firstChild,
        !node.hidden && formatGroupSummary(node.id, netView.groups[node.id], row),
      );
    }
    if (row !== null) showRowDetails(netView, row);
    if (missingRowId !== null) getById("row-absent").scrollIntoView({ block: "nearest" });
  });
  store.watchNet(["row", "step"], ({ netView, row, step }) => {
    if (row !== null)
      setChildren(getById("row-path"), renderRowActivations(netView, row, step, player));
  });
}

function formatMissingRowMessage({ ids, rowCount, rowWord }, id) {
  if (ids.length === rowCount) return `There is no ${rowWord} ${id} among these rows.`;
  const option = rowWord === "line" ? `--line ${id}` : `include=[${id}]`;
  return `The page holds a sample, without ${rowWord} ${id}. Make it again with ${option}.`;
}

/** Describe the group `name`, with the 1-based rank of `row` if it is a member. */
function formatGroupSummary(name, { rows, count }, row) {
  const rank = rows.indexOf(row) + 1;
  const sampleNote = rows.length < count ? ` (the page holds ${formatInteger(rows.length)})` : "";
  const rankPrefix = rank ? `${formatInteger(rank)} of ` : "";
  return `${rankPrefix}${formatCount(count, "row")} ${ROW_GROUPS[name].description}${sampleNote}`;
}

function showRowDetails(netView, row) {
  const { data, route, groups, head } = netView;
  const renderLabel = (code) => renderClassLabel(code, data.classes[code]);
  const unproven = groups.unproven?.rows.includes(row) && " (not proven)";
  const entries = [
    [`label of ${formatRowName(data, row)}`, renderLabel(data.codes[row])],
    ["model says", [renderLabel(route.answers[row]), unproven]],
  ];
  const values = getPoint(netView.trace.getActivations(0), data.columns.length, row);
  if (route.nets.length > 1) {
    const results = netView.model.evaluateNets(values);
    const positiveLabels = netView.labelOrder.filter((label) => results[label].answers[0]);
    const names = positiveLabels.map((label, index) => [index > 0 && ", ", renderLabel(label)]);
    entries.push(["nets that say yes", names.length ? names : "none"]);
  }
  if (head) entries.push(["score", formatDecimal(head.scores[row], 5)]);
  setChildren(getById("row-verdict"), renderDefinitions(entries));
  const pairs = data.cells
    ? renderSourceCells(data, values, row)
    : renderNumericInputs(data, values);
  setChildren(getById("row-values"), renderDefinitions(pairs));
}

/** Return [name, value] pairs for one row. Above MAX_DENSE_COLUMNS, zeros are only counted. */
function renderNumericInputs({ columns }, values) {
  const listsZeros = columns.length <= MAX_DENSE_COLUMNS;
  const listedColumns = range(columns.length).filter((column) => listsZeros || values[column]);
  const pairs = listedColumns.map((column) => [
    createElement("bdi", columns[column]),
    formatExact(values[column]),
  ]);
  const omittedCount = columns.length - listedColumns.length;
  return omittedCount ? [...pairs, [formatCount(omittedCount, "other input"), "0"]] : pairs;
}

/** Return [name, value] pairs of the original cells, with the encoded inputs where they differ. */
function renderSourceCells({ columns, cells }, values, row) {
  return cells.map(({ name, from, to, texts, unit }) => {
    const inputs = range(to - from).map((index) => from + index);
    const text = texts[row];
    const activeInputs = inputs.filter((input) => columns[input] === name || values[input]);
    const isSingleInput =
      activeInputs.length === 1 && columns[activeInputs[0]] === name && text !== "";
    const encodedTexts = activeInputs.map((input) => {
      const value = formatExact(values[input]);
      return columns[input] === name
        ? `${value} ${unit}`.trim()
        : `${value} for “${columns[input]}”`;
    });
    const encodingNote =
      !(isSingleInput && Number(text) === values[activeInputs[0]]) &&
      createElement("span.muted", ` → ${encodedTexts.join("; ") || "0 for each of its inputs"}`);
    const placeholder = createElement("i", text === null ? "text that the net ignores" : "blank");
    return [
      createElement("bdi", name),
      [text ? createElement("bdi", text) : placeholder, encodingNote],
    ];
  });
}

/**
 * Render a button with the activations of `row` for the layers near `currentStep` and the output.
 */
function renderRowActivations(netView, row, currentStep, player) {
  const { depth, widths } = netView.net;
  const first = clamp(currentStep - 2, 1, Math.max(1, depth - MAX_LISTED_LAYERS + 1));
  const steps = range(Math.min(depth, MAX_LISTED_LAYERS)).map((index) => first + index);
  return [...steps, netView.lastStep].map((step) => {
    const points =
      step > depth ? netView.computePreactivations(step) : netView.trace.getActivations(step);
    const values = [...getPoint(points, widths[step], row)];
    const texts = values.slice(0, MAX_LISTED_UNITS).map((value) => formatDecimal(value, 4));
    if (netView.usesLanes(step))
      texts.splice(0, 2, `${netView.answers[values[1]]} leads by ${texts[0]}`);
    if (values.length > MAX_LISTED_UNITS) texts.push("…");
    const stepButton = createButton(
      "stop",
      () => player.jumpTo(step),
      createElement("span.muted", formatStepName(netView, step)),
      createElement("span", texts.join(";\u2002")),
    );
    stepButton.ariaCurrent = step === currentStep ? "step" : null;
    return stepButton;
  });
}
