// Keyboard shortcuts, which work regardless of the last clicked element.

import { selectNextInGroup, selectNextRow } from "../text/row.js";

// A control handles its NATIVE_KEYS itself if it was focused with Tab or is being typed in. A slider
// does so whenever it has the focus, except #position, which the shortcuts move by whole layers.
const NAVIGATION_KEYS = ["arrowleft", "arrowright", "home", "end"];
const NATIVE_KEYS = [
  ["button, summary, [type=checkbox]", [" "]],
  ["select", [" ", ...NAVIGATION_KEYS]],
  ["[type=range], [type=number]", NAVIGATION_KEYS],
];
const extraKeyHandlers = {};

/** Add handlers, indexed by lower-case `KeyboardEvent.key`. They also run if there is no net. */
export const registerKeyHandlers = (handlers) => Object.assign(extraKeyHandlers, handlers);

/** Install the global key listeners. */
export function bindKeyboard(store, player) {
  const jumpByTenth = (sign) =>
    player.jumpTo(store.step + sign * Math.ceil(store.netView.lastStep / 10));
  const findNextRoute = (route) => {
    const next = (route + 1) % store.data.routes.length;
    return store.canSelectRoute(next) ? next : findNextRoute(next);
  };
  const listGroupedRows = () =>
    Object.values(store.netView.route.groups).flatMap(({ rows }) => rows);
  const handlers = {
    arrowright: ({ shiftKey }) => player.stepBy(shiftKey ? 0.5 : 1),
    arrowleft: ({ shiftKey }) => player.stepBy(shiftKey ? -0.5 : -1),
    " ": () => player.togglePlayback(),
    home: () => player.jumpTo(0),
    end: () => player.jumpTo(Infinity),
    "]": () => jumpByTenth(1),
    "[": () => jumpByTenth(-1),
    ".": () => selectNextRow(store, 1),
    ",": () => selectNextRow(store, -1),
    m: ({ shiftKey }) => selectNextInGroup(store, listGroupedRows(), shiftKey ? -1 : 1),
    escape: () => store.selectRowById(null),
    n: () => player.jumpTo(0, { route: findNextRoute(store.route) }),
  };
  let activeControl = null; // the control that handles its NATIVE_KEYS
  const isNumberInput = ({ target }) => target.matches("[type=number]");
  addEventListener("keyup", ({ key, target }) => key === "Tab" && (activeControl = target));
  addEventListener("pointerdown", () => (activeControl = null));
  addEventListener("input", (event) => isNumberInput(event) && (activeControl = event.target));
  addEventListener("change", (event) => isNumberInput(event) && (activeControl = null));
  addEventListener("focusin", (event) => isNumberInput(event) && event.target.select());
  addEventListener("keydown", (event) => {
    const [key, { target }] = [event.key.toLowerCase(), event];
    const matchesNativeKey = ([selector, keys]) => target.matches(selector) && keys.includes(key);
    const isDeleting = isNumberInput(event) && ["backspace", "delete"].includes(key);
    const isActive = target === activeControl || target.matches("[type=range]:not(#position)");
    const isNativeKey = isDeleting || (isActive && NATIVE_KEYS.some(matchesNativeKey));
    // AltGr reports both Ctrl and Alt, and is not a browser shortcut.
    const isBrowserShortcut = event.metaKey || event.ctrlKey !== event.altKey;
    const handler = extraKeyHandlers[key] ?? (store.netView && handlers[key]);
    if (!handler || isNativeKey || isBrowserShortcut || target.closest("dialog[open]")) return;
    event.preventDefault();
    handler(event);
  });
}
