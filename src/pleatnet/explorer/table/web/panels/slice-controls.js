// The slice's menus, buttons, pointer and keys.

import { getById, setChildren } from "../../../web/text/dom.js";
import { createWithProperties } from "./text.js";

const ZOOM_FACTOR = 2;
const MIN_DRAG_PIXELS = 5;
const ARROW_STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] };

function bindAxisMenus(store) {
  getById("axis-menus").hidden = store.yAxis === null;
  ["xAxis", "yAxis"].forEach((key, dimension) => {
    const menu = setChildren(
      getById(dimension ? "y-axis" : "x-axis"),
      store.axes.map(({ name }, value) => createWithProperties("option", { value }, name)),
    );
    menu.addEventListener("change", () => store.setSliceAxis(dimension, Number(menu.value)));
    store.watchData([key], () => (menu.value = store[key]));
  });
}

function bindOverlay(store, id, key, isAvailable) {
  const checkbox = getById(id);
  checkbox.parentElement.hidden = !isAvailable;
  checkbox.addEventListener("change", () => store.set({ [key]: checkbox.checked }));
  store.watchData([key], () => (checkbox.checked = store[key]));
}

/** A click selects a cell, and a drag pans the viewport. */
function bindSlicePointer(store, plot) {
  const { canvas } = plot;
  const toOffsets = (position, viewport) =>
    viewport.map(([start, end], dimension) => start + position[dimension] * (end - start));
  let press = null;
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    press = { event, viewport: store.viewport, isDrag: false };
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!canvas.hasPointerCapture(event.pointerId)) return;
    const distance = Math.hypot(event.x - press.event.x, event.y - press.event.y);
    press.isDrag ||= store.isZoomed && distance > MIN_DRAG_PIXELS;
    if (!press.isDrag) return;
    const [from, to] = [press.event, event].map((each) =>
      toOffsets(plot.getPointerPosition(each), press.viewport),
    );
    store.panTo(
      press.viewport.map(([start], dimension) => start + from[dimension] - to[dimension]),
    );
  });
  canvas.addEventListener("pointerup", (event) => {
    const position = plot.getPointerPosition(event);
    if (!press || press.isDrag || position.some((fraction) => fraction < 0 || fraction >= 1))
      return;
    store.selectCell(store.getCellAt(toOffsets(position, store.viewport)));
  });
}

export function mountSliceControls(store, plot) {
  bindAxisMenus(store);
  bindOverlay(store, "regions", "showsRegions", store.hasRegions);
  bindOverlay(store, "corrections", "showsCorrections", store.hasCorrections);
  bindSlicePointer(store, plot);
  const zoomIn = () => store.zoomBy(ZOOM_FACTOR);
  const zoomOut = () => store.zoomBy(1 / ZOOM_FACTOR);
  const resetZoom = () => store.resetZoom();
  getById("zoom-in").addEventListener("click", zoomIn);
  getById("zoom-out").addEventListener("click", zoomOut);
  getById("zoom-reset").addEventListener("click", resetZoom);
  const zoomActions = { "+": zoomIn, "=": zoomIn, "-": zoomOut, 0: resetZoom };
  // The listener is on the canvas, so that the keys of sliders and fields are unaffected.
  plot.canvas.addEventListener("keydown", (event) => {
    const step = ARROW_STEPS[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(step || zoomActions[event.key])) return;
    event.preventDefault();
    if (!step) return zoomActions[event.key]();
    const distance = event.shiftKey ? 10 : 1;
    const point = store.slicePoint.map((offset, dimension) => offset + distance * step[dimension]);
    store.selectCell(store.getCellAt(point));
  });
}
