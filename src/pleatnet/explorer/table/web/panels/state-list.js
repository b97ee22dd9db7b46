// The searchable list of a sparse table's states, and the switch between it and the slice.

import { createButton, createElement, getById, setChildren } from "../../../web/text/dom.js";
import { formatCount, formatInteger } from "../../../web/text/format.js";
import { CellStatus } from "../data/entries.js";
import { TaskRunner } from "../data/scheduler.js";
import { parseQuery } from "../data/search.js";
import { renderAnswer, renderTableRow } from "./text.js";

const STATES_PER_PAGE = 50;

/** Append to `matches` the index of each of `stateCount` states that satisfies `predicate`. */
function* collectMatches(stateCount, predicate, matches) {
  for (let state = 0; state < stateCount; state++) {
    if (predicate(state)) matches.push(state);
    if (state % 1024 === 0) yield;
  }
}

function renderStateRow(store, state) {
  const { data, decoder, entries, axes } = store;
  const cell = entries.getState(state);
  const answer = decoder.findAnswer(cell);
  const isWrong = entries.getStatus(entries.codes[state], answer) === CellStatus.WRONG;
  // The button makes the row reachable from the keyboard. Its click bubbles to the row.
  const button = createElement("button.link", renderAnswer(data, answer), isWrong && " ✕");
  const values = cell.map((offset, axis) => axes[axis].formatValue(offset));
  const row = renderTableRow("td", [button, ...values]);
  row.addEventListener("click", () => store.selectCell(cell));
  row.dataset.cell = cell;
  return row;
}

function bindViewSwitch(store) {
  const views = { list: "States", slice: "Slice" };
  const buttons = Object.entries(views).map(([view, name]) => {
    const button = createButton("tab", () => store.set({ view }), name);
    store.watchData(["view"], () => {
      button.ariaPressed = String(store.view === view);
      getById(`${view}-view`).hidden = store.view !== view;
    });
    return button;
  });
  setChildren(getById("view-switch"), buttons);
}

export function mountStateList(store) {
  const { entries, axes } = store;
  if (!entries.isList) return;
  bindViewSwitch(store);
  const [field, body, runner] = [getById("search"), getById("state-rows"), new TaskRunner()];
  const exampleTerms = axes
    .slice(0, 2)
    .map(
      (axis, index) => `${axis.name} ${index ? ">=" : "="} ${axis.formatValue(store.cell[index])}`,
    );
  field.placeholder = [...exampleTerms, "or a label"].join(", ");
  const headings = ["Answer", ...axes.map(({ name }) => name)];
  setChildren(getById("state-headings"), renderTableRow("th", headings));
  let [matches, pageStart, searchedQuery] = [[], 0, null];

  const markSelectedRow = () => {
    for (const row of body.rows) row.ariaCurrent = String(row.dataset.cell === String(store.cell));
  };
  const showPage = (start) => {
    pageStart = start;
    const states = matches.slice(start, start + STATES_PER_PAGE);
    setChildren(
      body,
      states.map((state) => renderStateRow(store, state)),
    );
    markSelectedRow();
    const rangeText = `${formatInteger(start + 1)} to ${formatInteger(start + states.length)}`;
    getById("match-count").textContent = matches.length
      ? `${rangeText} of ${formatCount(matches.length, "state")}`
      : "No state matches.";
    getById("previous-states").disabled = start === 0;
    getById("next-states").disabled = start + STATES_PER_PAGE >= matches.length;
  };
  const searchStates = ({ query }) => {
    if (query === searchedQuery) return;
    field.value = searchedQuery = query;
    let [predicate, errorText] = [() => false, null];
    try {
      predicate = parseQuery(query, store);
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      errorText = error.message;
    }
    matches = [];
    runner.start(collectMatches(entries.codes.length, predicate, matches), (isDone) => {
      body.ariaBusy = String(!isDone);
      if (isDone) showPage(0);
      if (errorText || !isDone) getById("match-count").textContent = errorText ?? "Searching…";
    });
  };
  field.addEventListener("input", () => store.set({ query: field.value }));
  getById("previous-states").addEventListener("click", () => showPage(pageStart - STATES_PER_PAGE));
  getById("next-states").addEventListener("click", () => showPage(pageStart + STATES_PER_PAGE));
  store.watchData(["query"], searchStates);
  store.watchData(["cell"], markSelectedRow);
}
