// Entry point of a compressed table's page: decodes the payload and mounts the panels.

import { Plot } from "../../web/draw/plot.js";
import { bindAppearance } from "../../web/state/appearance.js";
import { getById } from "../../web/text/dom.js";
import { decodePayload, inflateBase64 } from "../../web/text/payload.js";
import { Entries } from "./data/entries.js";
import { TableStore } from "./data/table-store.js";
import { Decoder } from "./decoder/decoder.js";
import { mountCellInputs } from "./panels/cell-inputs.js";
import { mountCellReport } from "./panels/cell-report.js";
import { mountCosts } from "./panels/costs.js";
import { mountSliceControls } from "./panels/slice-controls.js";
import { mountSlice } from "./panels/slice.js";
import { mountStateList } from "./panels/state-list.js";
import { mountTree } from "./panels/tree.js";
import { mountVerdict } from "./panels/verdict.js";

const payload = await decodePayload();
const programBuffer = payload.program && (await inflateBase64(payload.program).arrayBuffer());
const decoder = programBuffer ? new Decoder(payload.layout, new Uint8Array(programBuffer)) : null;
const store = new TableStore(payload, decoder, await Entries.load(payload));
bindAppearance(store);
mountVerdict(store);
store.bindUrlHash();
const slicePlot = new Plot(getById("slice"), [4, 0.6, 0.6, 3.2]);
if (decoder) {
  mountCellInputs(store);
  mountCellReport(store);
  mountStateList(store);
  mountSlice(store, slicePlot);
  mountSliceControls(store, slicePlot);
  mountTree(store);
} else getById("cells").hidden = true;
mountCosts(store);
document.body.dataset.ready = "true";
