// Persistence of the points, menus and dial angle across reloads and server restarts.

import { getById } from "../../web/text/dom.js";

const STORAGE_KEY = "pleatnet-play";
const MENU_IDS = ["width", "tolerance", "radius-share", "flip-share"];

/**
 * Restore the saved state, and save it on every non-transient edit and on `pagehide`.
 * `hasUserTable` is true if the server's `board` comes from a user's table.
 */
export function bindSessionStorage(store, editor, { board, own: hasUserTable }) {
  let table = hasUserTable ? JSON.stringify(board) : null;
  // sessionStorage throws if the browser disables it, and `saved` is null on the first visit.
  try {
    const saved = JSON.parse(sessionStorage.getItem(STORAGE_KEY));
    MENU_IDS.forEach((id) => (getById(id).value = saved.menus[id]));
    // If the server has a different table, show it, and put the saved board on the undo stack.
    if (hasUserTable && table !== saved.table) editor.undoStack = [saved.board];
    else [table, editor.board, store.dialAngle] = [saved.table, saved.board, saved.turned];
  } catch {}
  const saveState = () => {
    const menus = Object.fromEntries(MENU_IDS.map((id) => [id, getById(id).value]));
    const saved = { table, board: editor.board, turned: store.dialAngle, menus };
    try {
      sessionStorage.setItem(STORAGE_KEY, JSON.stringify(saved));
    } catch {}
  };
  addEventListener("pagehide", saveState);
  editor.listeners.push((isTransient) => isTransient || saveState());
}
