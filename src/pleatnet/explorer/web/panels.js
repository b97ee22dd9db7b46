// The panels that the offline page and play have in common.

import { mountClassMenu, mountRoutes } from "./draw/choices.js";
import { mountCurve } from "./draw/curve.js";
import { mountDial } from "./draw/dial.js";
import { mountScore } from "./draw/score.js";
import { mountStage } from "./draw/stage.js";
import { mountTimeline } from "./draw/timeline.js";
import { bindUrlHash } from "./state/url-hash.js";
import { bindKeyboard } from "./state/keys.js";
import { Player } from "./state/player.js";
import { getById } from "./text/dom.js";
import { mountRow } from "./text/row.js";
import { mountStepDescription } from "./text/step-description.js";
import { mountSummary } from "./text/summary.js";

/** Mount the panels on `store`. A panel whose element is not in the template is skipped. */
export function mountPanels(store) {
  const player = new Player(store);
  bindUrlHash(store, player);
  mountSummary(store);
  if (getById("routes")) mountRoutes(store, player);
  mountClassMenu(store, player);
  mountStepDescription(store, player);
  mountTimeline(store, player);
  const stage = mountStage(store);
  const score = mountScore(store, player);
  if (getById("dial")) mountDial(store);
  mountRow(store, player);
  mountCurve(store);
  bindKeyboard(store, player);
  // For the browser's console and for tests.
  window.pleatnet = { ...window.pleatnet, store, player, stage, score };
}
