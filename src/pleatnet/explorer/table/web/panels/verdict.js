// The top of the page: the legend, the result of the check, and the header's cost.

import {
  createButton,
  createElement,
  getById,
  renderClassLabel,
  renderDefinitions,
  setChildren,
} from "../../../web/text/dom.js";
import { formatCount, formatInteger } from "../../../web/text/format.js";

const formatEntryCount = (count) => `${formatInteger(count)} ${count === 1 ? "entry" : "entries"}`;

/** Return the heading and the sentences that state the result of the check. */
function describeVerification({ verification, options }) {
  const dontCareText =
    options.dont_care && "A cell without an entry may get any label, because dont_care was set.";
  if (!verification)
    return [
      "Answers only: not checked against a table",
      "This page was made without the table, so it cannot show allowed labels or wrong answers.",
      "Pass the table to explore to check every entry.",
      dontCareText,
    ];
  const { entryCount, provenCount, outOfRangeCount, extraCellCount, isSubset } = verification;
  const subsetText = isSubset && "Only the given rows were checked, and other cells are blank.";
  if (verification.holds)
    return [
      "Every entry gets an allowed label",
      `The header’s own bytes were decoded for ${formatEntryCount(entryCount)}.`,
      verification.checksEmptyCells && "No other input gets a label.",
      subsetText || dontCareText,
    ];
  return [
    "The header does not match this table",
    `${formatInteger(provenCount)} of ${formatEntryCount(entryCount)} get an allowed label.`,
    outOfRangeCount &&
      `Outside the header’s axes, and not drawn: ${formatEntryCount(outOfRangeCount)}.`,
    extraCellCount && `Labelled without an entry: ${formatCount(extraCellCount, "cell")}.`,
    subsetText,
  ];
}

function createFailureButton(store) {
  const { failures } = store.data;
  let index = 0;
  const selectNextFailure = () => {
    if (String(store.cell) === String(failures[index])) index = (index + 1) % failures.length;
    store.selectCell(failures[index]);
  };
  return createButton("primary", selectNextFailure, "Next wrong entry");
}

export function mountVerdict(store) {
  const { data } = store;
  const { cost } = data;
  setChildren(
    getById("legend"),
    data.labels.map((name, label) => renderClassLabel(label, name)),
  );
  const [heading, ...sentences] = describeVerification(data);
  const symbol = data.verification ? (data.verification.holds ? "✓" : "✕") : "?";
  const badge = createElement("span.badge", symbol);
  badge.ariaHidden = "true";
  setChildren(
    getById("verdict"),
    createElement("h2", badge, heading),
    createElement("p.muted", sentences.filter(Boolean).join(" ")),
    data.notes.map((note) => createElement("p.notice", note)),
    store.decoder && data.failures.length > 0 && createFailureButton(store),
  );
  setChildren(
    getById("figures"),
    renderDefinitions([
      ["Flash", formatCount(cost.flash_bytes, "byte")],
      ["Slowest lookup", formatCount(cost.instruction_count, "instruction")],
      ["Stack", formatCount(cost.stack_bytes, "byte")],
    ]),
  );
}
