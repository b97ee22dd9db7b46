// The URL hash stores the view state, as in page.html#net=2&class=setosa&layer=5&row=17.

// Browsers throttle or reject frequent calls of `history.replaceState`.
const URL_DEBOUNCE_MS = 150;

/**
 * Call `applyParameters(parameters)` with the hash at start-up and whenever it changes. Return a
 * function that schedules writing `getParameters()`. `whenReady(read)` may defer the first read.
 */
export function syncUrlHash(applyParameters, getParameters, whenReady = (read) => read()) {
  // A notebook's srcdoc iframe has no URL.
  if (location.protocol === "about:") return () => {};
  const readHash = (url) => applyParameters(new URLSearchParams(new URL(url).hash.slice(1)));
  const initialUrl = location.href;
  whenReady(() => readHash(initialUrl));
  addEventListener("hashchange", ({ newURL }) => readHash(newURL));
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(
      () => history.replaceState(null, "", `#${getParameters()}`),
      URL_DEBOUNCE_MS,
    );
  };
}

/** Synchronize `store` and the URL hash in both directions. `net` is 1-based in the hash. */
export function bindUrlHash(store, player) {
  const applyParameters = (parameters) => {
    const { classes, firstRoute } = store.data;
    const [routeIndex, classIndex] = [
      parameters.get("net") - 1,
      classes.indexOf(parameters.get("class")),
    ];
    player.jumpTo(Number(parameters.get("layer")) || 0, {
      route: store.canSelectRoute(routeIndex) ? routeIndex : (store.route ?? firstRoute),
      classIndex: classIndex < 0 ? store.classIndex : classIndex,
    });
    store.selectRowById(parameters.get("row") ? Number(parameters.get("row")) : null);
  };
  const getParameters = () => {
    const { data, route, netView, step, row, missingRowId } = store;
    const parameters = new URLSearchParams();
    if (data.routes.length > 1) parameters.set("net", route + 1);
    if (netView?.route.nets.length > 1) parameters.set("class", data.classes[store.classIndex]);
    parameters.set("layer", step);
    if (row !== null || missingRowId !== null) parameters.set("row", data.ids[row] ?? missingRowId);
    return parameters;
  };
  // In play, the first net arrives asynchronously, so the initial URL is read on the first call.
  let isInitialized = false;
  const whenNetArrives = (read) =>
    store.watchNet([], () => {
      if (isInitialized) return;
      isInitialized = true;
      read();
    });
  const scheduleWrite = syncUrlHash(applyParameters, getParameters, whenNetArrives);
  store.watchNet(["route", "step", "row", "missingRowId"], scheduleWrite);
}
