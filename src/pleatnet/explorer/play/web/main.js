// Entry point of play: the explorer's panels, showing nets that a server builds for edited points.

import { mountPanels } from "../../web/panels.js";
import { bindAppearance } from "../../web/state/appearance.js";
import { Store } from "../../web/state/store.js";
import { decodePayload } from "../../web/text/payload.js";
import { bindPointerEditing, mountCanvas } from "./canvas.js";
import { bindEditKeys, bindSelectionTracking, mountControls, readSettings } from "./controls.js";
import { bindSessionStorage } from "./session-storage.js";
import { NetClient, PLEATED_ROUTE, SEARCHED_ROUTE } from "./net-client.js";
import { BoardEditor } from "./board-editor.js";

const config = await decodePayload();
const store = new Store();
const editor = new BoardEditor(config.board);
const client = new NetClient(store, editor, readSettings, config.titles);
bindSessionStorage(store, editor, config);
bindAppearance(store);
mountPanels(store);
const canvas = mountCanvas(store, editor, client);
const tools = mountControls(store, editor, client, config);
bindPointerEditing(canvas, editor, tools);
bindEditKeys(store, editor, tools);
bindSelectionTracking(store, editor);

let requestedAngle = store.dialAngle;
let previousAxes = editor.board.axes;
editor.listeners.push((isTransient) => {
  // Another shape has other axes, and starts at its own best angle.
  if (editor.board.axes !== previousAxes) {
    [previousAxes, requestedAngle] = [editor.board.axes, null];
    store.set({ dialAngle: null });
  }
  client.rebuildNets(isTransient);
});
store.watchData(["dialAngle"], ({ dialAngle, route }) => {
  if (dialAngle === requestedAngle) return;
  requestedAngle = dialAngle;
  // The searched net does not depend on the angle, so turning the dial selects the pleated net.
  if (route === SEARCHED_ROUTE) store.set({ route: PLEATED_ROUTE });
  client.rebuildNets(true);
});

Object.assign(window.pleatnet, { editor, client, canvas });
client.rebuildNets();
document.body.dataset.ready = "true";
