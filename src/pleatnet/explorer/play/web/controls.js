// The tools, menus and status line around the canvas.

import { registerKeyHandlers } from "../../web/state/keys.js";
import {
  createButton,
  createElement,
  getById,
  renderClassLabel,
  setChildren,
} from "../../web/text/dom.js";
import { formatCount, formatInteger } from "../../web/text/format.js";
import { sortLabelIndices } from "../../web/text/label-order.js";
import { REGION_RESOLUTION, pointToPosition, positionToPoint } from "./canvas.js";
import { SEARCHED_ROUTE } from "./net-client.js";

const ROUTE_METHODS = ["paper", "pleat", "search"];
const TOOL_HINTS = {
  relabel: "Click or tap a point to give it another label.",
  remove: "Click or tap a point to remove it.",
};
const KEY_MOVE_FRACTION = 0.03; // a fraction of the axis length

/** Return the build settings from the menus. A `width` of null means no limit. */
export function readSettings() {
  const [width, tolerance, radius] = ["width", "tolerance", "radius-share"].map(getById);
  return { width: +width.value || null, tolerance: +tolerance.value, radius: +radius.value };
}

/**
 * Mount the controls and return `{ selected, canAddPoint }`. `selected` is "relabel", "remove", or
 * the class index to add. `canAddPoint` reports an error at the point limit.
 */
export function mountControls(
  store,
  editor,
  client,
  { board: initialBoard, blank, shapes, mostPoints: maxPoints },
) {
  const tools = {
    selected: 1,
    canAddPoint() {
      const isFull = editor.points.length >= maxPoints;
      if (isFull)
        client.setError(
          `Play takes at most ${formatInteger(maxPoints)} points. Remove some first.`,
        );
      return !isFull;
    },
  };
  const createToolButton = (tool, ...children) => {
    const node = createButton("tool", () => renderControls((tools.selected = tool)), children);
    node.dataset.tool = tool;
    return node;
  };
  let renderedClasses;
  const renderControls = () => {
    const { classes, points, title } = editor.board;
    if (classes !== renderedClasses) {
      const addButtons = sortLabelIndices(classes).map((label) =>
        createToolButton(label, "Add ", renderClassLabel(label, classes[label])),
      );
      setChildren(
        getById("tools"),
        addButtons,
        createToolButton("relabel", "Relabel"),
        createToolButton("remove", "Remove"),
      );
      if (tools.selected >= classes.length) tools.selected = 1;
      renderedClasses = classes;
    }
    for (const node of getById("tools").children) {
      node.ariaPressed = node.dataset.tool === String(tools.selected);
    }
    getById("undo").disabled = !editor.undoStack.length;
    getById("flip").disabled = !points.length;
    setChildren(
      getById("extent"),
      createElement("bdi", title),
      `, ${formatCount(points.length, "point")}`,
    );
    showStatus(store, client, tools.selected);
  };
  editor.listeners.push((isTransient) => isTransient || renderControls());
  client.listeners.push(renderControls);
  store.watchData(["route", "stale"], renderControls);

  getById("undo").addEventListener("click", () => editor.undo());
  addEventListener("keydown", ({ key, ctrlKey, metaKey, shiftKey, target }) => {
    const isUndo = key.toLowerCase() === "z" && (ctrlKey || metaKey) && !shiftKey;
    if (isUndo && !target.matches("input[type=number]")) editor.undo();
  });
  getById("flip").addEventListener("click", () =>
    editor.flipRandomLabels(+getById("flip-share").value),
  );
  getById("retry").addEventListener("click", () => client.rebuildNets());
  getById("settings").addEventListener("change", () => client.rebuildNets());
  bindActionMenu("shape", (name) =>
    editor.applyEdit({ ...shapes, own: initialBoard, empty: blank }[name]),
  );
  bindActionMenu("download", (kind) => {
    downloadFile(kind, store, editor, client).catch((error) => client.setError(error.message));
  });
  return tools;
}

/** Keep the selection on the same point when others are removed or restored. */
export function bindSelectionTracking(store, editor) {
  let previousBoard = editor.board;
  editor.listeners.push(() => {
    const { points, axes } = previousBoard;
    previousBoard = editor.board;
    const selectedPoint = points[store.selectedRow];
    const hasSameIndices = axes === editor.board.axes && points.length === editor.points.length;
    if (!selectedPoint || hasSameIndices) return;
    const row = editor.points.indexOf(selectedPoint);
    store.set({ row: row < 0 ? null : row });
  });
}

/** Register the keys that add, move, relabel and remove the selected point. */
export function bindEditKeys(store, editor, tools) {
  const withSelectedPoint = (edit) => (event) =>
    editor.points[store.selectedRow] && edit(store.selectedRow, event);
  const createMoveHandler = (dimension, sign) =>
    withSelectedPoint((row, { shiftKey }) => {
      const { board, points } = editor;
      const position = pointToPosition(board, points[row]);
      position[dimension] += sign * KEY_MOVE_FRACTION * (shiftKey ? 0.1 : 1);
      const movedPoint = points[row].with(dimension, positionToPoint(board, position)[dimension]);
      editor.applyEdit({ points: points.with(row, movedPoint) });
    });
  const addPoint = () => {
    if (!tools.canAddPoint()) return;
    const label = Number.isInteger(tools.selected) ? tools.selected : 1;
    store.set({ row: editor.points.length });
    editor.applyEdit({
      points: [...editor.points, [...positionToPoint(editor.board, [0.5, 0.5]), label]],
    });
  };
  const removePoint = withSelectedPoint((row) => editor.removePoint(row));
  registerKeyHandlers({
    w: createMoveHandler(1, 1),
    a: createMoveHandler(0, -1),
    s: createMoveHandler(1, -1),
    d: createMoveHandler(0, 1),
    "+": addPoint,
    "=": addPoint,
  });
  registerKeyHandlers({
    r: withSelectedPoint((row) => editor.relabelPoints([row])),
    delete: removePoint,
    backspace: removePoint,
  });
}

/**
 * Call `onSelect(value)` when an item of the menu `id` is clicked. Escape, or any click outside
 * its title, closes it.
 */
function bindActionMenu(id, onSelect) {
  const menu = getById(id);
  addEventListener("click", ({ target }) => {
    if (target !== menu.firstChild) menu.open = false;
    if (menu.contains(target) && target.value) onSelect(target.value);
  });
  const closeOnEscape = (event) => {
    if (event.key !== "Escape" || !menu.open) return;
    event.stopPropagation(); // Otherwise Escape would also clear the selected point.
    menu.open = false;
    menu.firstChild.focus();
  };
  addEventListener("keydown", closeOnEscape, { capture: true });
}

/** Show the current error, or else the hint for `tool`, and update the body's state classes. */
function showStatus(store, client, tool) {
  const { netView, stale, data, route } = store;
  let errorMessage = client.errorMessage;
  if (!errorMessage && !stale && client.builtBoard) {
    const { title, note, nets: builtNets } = data.routes[route ?? SEARCHED_ROUTE];
    const forced = netView?.route.proof.forced;
    if (!builtNets)
      errorMessage = `${title}. ${note}${netView ? ` This is “${netView.route.title}”.` : ""}`;
    else if (forced) {
      errorMessage =
        "Points with different labels coincide, so any net must miss " +
        `${formatInteger(forced)} of them. Drag them apart.`;
    }
  }
  const hint = TOOL_HINTS[tool] ?? "Click or tap to add a point; drag one to move it.";
  const isEnlarged = netView?.regions?.[REGION_RESOLUTION]?.enlargedCount > 0;
  const tintNote = `The tint is the model's answer${isEnlarged ? ", with thin regions widened" : ""}.`;
  const statusNote = stale ? "Building the nets…" : tintNote;
  setChildren(getById("status-text"), errorMessage ?? `${hint} ${statusNote}`);
  getById("status").classList.toggle("problem", Boolean(errorMessage));
  getById("retry").hidden = !client.isServerStopped;
  document.body.classList.toggle("stale", stale);
  document.body.classList.toggle("netless", !netView);
  document.body.classList.toggle("dialless", !data.dial);
}

/** Download `kind`: "points" (CSV), "model" (JSON) or "page" (HTML). */
async function downloadFile(kind, store, editor, client) {
  // The server can complete a pending search. Any other undisplayed route has failed to build.
  const method =
    ROUTE_METHODS[
      !store.netView || store.route === SEARCHED_ROUTE ? SEARCHED_ROUTE : store.displayedRoute
    ];
  const content =
    kind === "points"
      ? new Blob([editor.toCsv()], { type: "text/csv" })
      : await (await client.postRequest(`${kind}/${method}`, client.buildRequestBody())).blob();
  const name = { points: "points.csv", model: "model.json", page: "pleatnet-play.html" }[kind];
  const link = Object.assign(createElement("a"), {
    href: URL.createObjectURL(content),
    download: name,
  });
  link.click();
}
