// Theme and size tracking. Canvases must be redrawn explicitly when either changes.

import { getById } from "../text/dom.js";

const THEME_STORAGE_KEY = "pleatnet-theme";

/** Return `access(localStorage)`, or null where storage is denied, as in a notebook's iframe. */
function accessStorage(access) {
  try {
    return access(localStorage);
  } catch {
    return null;
  }
}

/** Bind the theme button, and increment `store.appearanceVersion` on a theme or size change. */
export function bindAppearance(store) {
  const redraw = () => store.set({ appearanceVersion: store.appearanceVersion + 1 });
  const root = document.documentElement;
  const darkSchemeQuery = matchMedia("(prefers-color-scheme: dark)");
  const setTheme = (isDark) => {
    root.dataset.theme = isDark ? "dark" : "light";
    redraw();
  };
  const applyPreference = () => {
    const savedTheme = accessStorage((storage) => storage.getItem(THEME_STORAGE_KEY));
    setTheme(savedTheme ? savedTheme === "dark" : darkSchemeQuery.matches);
  };
  applyPreference();
  darkSchemeQuery.addEventListener("change", applyPreference);
  getById("theme").addEventListener("click", () => {
    setTheme(root.dataset.theme !== "dark");
    // Switching back to the system's theme resumes following it.
    const isSystemTheme = (root.dataset.theme === "dark") === darkSchemeQuery.matches;
    accessStorage((storage) =>
      storage.setItem(THEME_STORAGE_KEY, isSystemTheme ? "" : root.dataset.theme),
    );
  });
  // A redraw may change the layout, which is an error inside a ResizeObserver callback.
  const observer = new ResizeObserver(() => requestAnimationFrame(redraw));
  for (const canvas of document.querySelectorAll("canvas[id]")) observer.observe(canvas);
}
