// Entry point of the offline page: decodes the embedded payload and mounts the panels.

import { mountInput } from "./draw/input.js";
import { mountPanels } from "./panels.js";
import { bindAppearance } from "./state/appearance.js";
import { Store } from "./state/store.js";
import { decodePayload } from "./text/payload.js";

const store = new Store();
store.loadData(await decodePayload());
bindAppearance(store);
mountPanels(store);
window.pleatnet.canvas = mountInput(store);
document.body.dataset.ready = "true";
