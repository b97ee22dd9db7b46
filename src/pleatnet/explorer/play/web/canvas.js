// The editable canvas: the points over the decision regions, with mouse and touch editing.

import { drawBoxes, drawRegions } from "../../web/draw/input.js";
import { Plot, clampToPlot } from "../../web/draw/plot.js";
import {
  computeMarkerRadius,
  drawOutlierCount,
  drawRows,
  findRowNearPointer,
} from "../../web/draw/rows.js";
import { createInputAxes } from "../../web/maths/axis.js";
import { getById } from "../../web/text/dom.js";

export const REGION_RESOLUTION = 320;
const DRAG_THRESHOLD_PIXELS = 5; // A shorter movement is a click.
const DOUBLE_CLICK_MS = 500;
const OUTLIER_THRESHOLD_PIXELS = 24; // the drag distance that moves an out-of-range coordinate

/** Mount the canvas and return its Plot. */
export function mountCanvas(store, editor, client) {
  const plot = new Plot(getById("input"), [3.9, 0.3, 0.3, 3]);
  const draw = () => {
    const { points, axes: ranges, columns } = editor.board;
    const axes = createInputAxes(ranges);
    const netView = store.data.board === ranges ? store.netView : null;
    // The net's row groups and boxes match the points only until the next edit.
    const isCurrent = netView && !store.stale && client.builtBoard === editor.board;
    plot.clear();
    if (netView) drawRegions(plot, netView, REGION_RESOLUTION, isCurrent ? 1 : 0.45);
    axes.forEach((axis, dimension) => plot.drawAxis(dimension, axis, columns[dimension]));
    const boxes = isCurrent ? netView.route.boxes : [];
    drawBoxes(plot, axes, boxes);
    const positions = points.map((point) => pointToPosition(editor.board, point));
    const rows = {
      trueLabels: points.map((point) => point[2]),
      groups: isCurrent && netView.groups,
    };
    const radius = Math.min(computeMarkerRadius(plot, points.length), boxes.length ? 2.5 : 6);
    const clampedPositions = positions.map((position) => position.map(clampToPlot));
    drawRows(plot, rows, clampedPositions, { selectedRow: store.selectedRow, radius });
    drawOutlierCount(plot, positions);
    plot.drawBorder();
  };
  store.watchData(["netView", "selectedRow", "stale"], draw);
  editor.listeners.push(draw);
  return plot;
}

/** Convert `position` to [x, y] in data units, rounded to about the resolution of a pixel. */
export function positionToPoint({ axes }, position) {
  return createInputAxes(axes).map((axis, dimension) => {
    const value = axis.fromFraction(clampToPlot(position[dimension]));
    const digits = Math.ceil(3.3 - Math.log10(axis.length));
    return digits >= 0 && digits <= 100 ? Number(value.toFixed(digits)) : value;
  });
}

/** Convert `point` in data units to an unclamped plot position. */
export const pointToPosition = ({ axes }, point) =>
  createInputAxes(axes).map((axis, dimension) => axis.toFraction(point[dimension]));

/** Return the [x, y, label] of the pressed point after a drag to `event`. */
function computeDraggedPoint(plot, board, { point, event: startEvent }, event) {
  const displacement = [event.clientX - startEvent.clientX, event.clientY - startEvent.clientY];
  const [startPosition, pointerPoint] = [
    pointToPosition(board, point),
    positionToPoint(board, plot.getPointerPosition(event)),
  ];
  const isLocked = (dimension) =>
    (startPosition[dimension] < 0 || startPosition[dimension] > 1) &&
    Math.abs(displacement[dimension]) < OUTLIER_THRESHOLD_PIXELS;
  return [
    ...pointerPoint.map((value, dimension) => (isLocked(dimension) ? point[dimension] : value)),
    point[2],
  ];
}

const computePointerDistance = (first, second) =>
  Math.hypot(first.clientX - second.clientX, first.clientY - second.clientY);

/** A drag moves the point under the pointer, or a new point. A click applies the selected tool. */
export function bindPointerEditing(plot, editor, tools) {
  const { canvas } = plot;
  let press = null;
  let lastClick = null;
  // Pointer events have no click count, and touch screens do not report double taps.
  const isSecondClick = (event) =>
    lastClick?.tool === tools.selected &&
    event.timeStamp - lastClick.event.timeStamp < DOUBLE_CLICK_MS &&
    computePointerDistance(event, lastClick.event) < DRAG_THRESHOLD_PIXELS;
  const withNewPoint = (event) => [
    ...editor.points,
    [...positionToPoint(editor.board, plot.getPointerPosition(event)), tools.selected],
  ];
  const shouldAddPoint = () => Number.isInteger(tools.selected) && tools.canAddPoint();
  // A non-transient edit, such as an undo, cancels the drag.
  editor.listeners.push((isTransient) => isTransient || (press = null));
  // A touch on a point drags it; a touch elsewhere scrolls the page.
  canvas.addEventListener("touchstart", (event) => press?.point && event.preventDefault());

  canvas.addEventListener("pointerdown", (event) => {
    const isInside = plot
      .getPointerPosition(event)
      .every((fraction) => fraction >= 0 && fraction <= 1);
    if (!event.isPrimary || event.button || !isInside) return;
    canvas.setPointerCapture(event.pointerId);
    const row = findRowNearPointer(plot, event);
    press = { event, row, point: editor.points[row], dragging: false };
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!press)
      return (canvas.style.cursor = findRowNearPointer(plot, event) === null ? "" : "pointer");
    if (!event.isPrimary) return;
    if (!press.dragging) {
      if (computePointerDistance(event, press.event) < DRAG_THRESHOLD_PIXELS) return;
      if (press.row === null && (event.pointerType === "touch" || !shouldAddPoint()))
        return (press = null);
      editor.saveCheckpoint();
      if (press.row === null) editor.set({ points: withNewPoint(event) }, true);
      const row = press.row ?? editor.points.length - 1;
      press = { ...press, row, point: editor.points[row], dragging: true };
    }
    const movedPoint = computeDraggedPoint(plot, editor.board, press, event);
    editor.set({ points: editor.points.with(press.row, movedPoint) }, true);
  });
  const handleRelease = (event) => {
    if (!press || !event.isPrimary) return;
    const { row, dragging } = press;
    press = null;
    if (dragging) return editor.set({});
    if (event.type === "pointercancel") return;
    // Repeated clicks with the relabel tool cycle through the labels.
    if (tools.selected !== "relabel" && isSecondClick(event)) return;
    lastClick = { event, tool: tools.selected };
    if (shouldAddPoint()) return editor.applyEdit({ points: withNewPoint(event) });
    if (row === null) return;
    if (tools.selected === "relabel") editor.relabelPoints([row]);
    if (tools.selected === "remove") editor.removePoint(row);
  };
  canvas.addEventListener("pointerup", handleRelease);
  canvas.addEventListener("pointercancel", handleRelease);
}
