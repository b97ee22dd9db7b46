// The fields and sliders that select a cell, one of each for every axis.

import { createElement, getById, setChildren } from "../../../web/text/dom.js";
import { createWithProperties } from "./text.js";

function describeInvalidValue(axis, text) {
  const [first, last] = [0, axis.size - 1].map((offset) => axis.formatValue(offset));
  return `“${text}” is not on the axis ${axis.name}, which runs from ${first} to ${last}.`;
}

function createAxisInputs(store, axis, index) {
  const selectOffset = (offset) => store.selectCell(store.cell.with(index, offset));
  const field = createWithProperties("input", {
    type: "text",
    id: `value-${index}`,
    autocomplete: "off",
    spellcheck: false,
  });
  const slider = createWithProperties("input", {
    type: "range",
    id: `slider-${index}`,
    max: axis.size - 1,
    ariaLabel: axis.name,
    disabled: axis.size === 1,
  });
  field.addEventListener("change", () => {
    const offset = axis.findOffset(field.value);
    if (offset >= 0) return selectOffset(offset);
    field.ariaInvalid = "true";
    getById("value-error").textContent = describeInvalidValue(axis, field.value);
  });
  slider.addEventListener("input", () => selectOffset(Number(slider.value)));
  let displayedCell;
  store.watchData(["cell"], ({ cell }) => {
    if (cell === displayedCell) return; // A resize must not discard what is being typed.
    displayedCell = cell;
    field.value = slider.ariaValueText = axis.formatValue(cell[index]);
    slider.value = cell[index];
    field.ariaInvalid = null;
    getById("value-error").textContent = "";
  });
  const name = createElement("bdi", axis.name);
  return [
    createWithProperties("label", { htmlFor: field.id, title: axis.name }, name),
    field,
    slider,
  ];
}

export function mountCellInputs(store) {
  setChildren(
    getById("cell-inputs"),
    store.axes.map((axis, index) => createAxisInputs(store, axis, index)),
  );
}
