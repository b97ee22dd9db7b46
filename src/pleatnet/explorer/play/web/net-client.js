// The client that requests nets for the current points. Superseded responses are discarded.

const SERVER_STOPPED_MESSAGE =
  "The server has stopped, but your points are safe here. Download them, or run " +
  `“pleatnet play --port ${location.port}” and try again.`;
// The search starts after this long without an edit.
const SEARCH_DEBOUNCE_MS = 250;
export const [PLEATED_ROUTE, SEARCHED_ROUTE] = [1, 2];

export class NetClient {
  /** `getSettings` returns the build settings. `titles` has one card title per route. */
  constructor(store, editor, getSettings, titles) {
    Object.assign(this, { store, editor, getSettings, titles });
    this.tabId = crypto.randomUUID();
    this.requestId = 0;
    this.isPending = false;
    this.builtBoard = null; // the board that the store's nets were built for
    this.errorMessage = null;
    this.isServerStopped = false;
    this.listeners = [];
    this.loadPlaceholders("Building…");
  }

  /** POST the JSON string `body` to `path`. Return the response, or throw a user-facing Error. */
  async postRequest(path, body) {
    const options = { method: "POST", headers: { "Content-Type": "application/json" }, body };
    const response = await fetch(`${path}?tab=${this.tabId}`, options).catch(() => null);
    this.isServerStopped = !response;
    if (!response) throw new Error(SERVER_STOPPED_MESSAGE);
    if (!response.ok) throw new Error((await response.json()).problem);
    return response;
  }

  buildRequestBody() {
    return JSON.stringify({
      ...this.editor.board,
      ...this.getSettings(),
      angle: this.store.dialAngle,
    });
  }

  /** Set `errorMessage`, or clear it with null, and notify the listeners. */
  setError(errorMessage) {
    this.errorMessage = errorMessage;
    for (const listener of this.listeners) listener();
  }

  /**
   * Request the constructed nets, then schedule the search. If `isTransient`, as during a drag, and
   * a request is pending, the next request is deferred until its response arrives.
   */
  async rebuildNets(isTransient = false) {
    clearTimeout(this.timer);
    this.isRebuildQueued = isTransient && this.isPending;
    this.store.set({ stale: true });
    if (this.isRebuildQueued) return;
    const [requestId, { board }, settings] = [
      ++this.requestId,
      this.editor,
      JSON.stringify(this.getSettings()),
    ];
    this.isPending = true;
    const result = await this.postRequest("nets", this.buildRequestBody())
      .then((response) => response.json())
      .catch((error) => error);
    if (requestId !== this.requestId) return;
    this.isPending = false;
    if (result instanceof Error) {
      this.loadPlaceholders("Not built.");
      this.setError(result.message);
    } else {
      // The searched net does not depend on the dial.
      const isCached =
        this.cachedSearch?.board === board && this.cachedSearch.settings === settings;
      this.loadRoutes(
        result,
        board,
        isCached ? this.cachedSearch.route : result.routes[SEARCHED_ROUTE],
      );
      if (!isCached)
        this.timer = setTimeout(
          () => this.requestSearch(result, board, settings),
          SEARCH_DEBOUNCE_MS,
        );
    }
    if (this.isRebuildQueued) this.rebuildNets(true);
    else this.store.set({ stale: false });
  }

  /** Request the searched route and merge it into `payload`, unless a newer request has started. */
  async requestSearch(payload, board, settings) {
    const { requestId } = this;
    try {
      const response = await this.postRequest("search", this.buildRequestBody());
      const route = response.status === 204 ? null : await response.json();
      if (requestId !== this.requestId || !route) return;
      this.cachedSearch = { board, settings, route };
      this.loadRoutes(payload, board, route);
    } catch (error) {
      if (requestId !== this.requestId) return;
      this.loadRoutes(payload, board, { title: this.titles[SEARCHED_ROUTE], note: "Not built." });
      this.setError(error.message);
    }
  }

  /** Load `payload`, which was built for `board`, into the store, with `searchedRoute` inserted. */
  loadRoutes(payload, board, searchedRoute) {
    const routes = payload.routes.with(SEARCHED_ROUTE, searchedRoute);
    const firstRoute = [PLEATED_ROUTE, SEARCHED_ROUTE, 0].find((route) => routes[route].nets);
    this.builtBoard = board;
    this.store.loadData({ ...payload, routes, firstRoute, board: board.axes });
    this.setError(null);
  }

  /** Load unbuilt routes that show `note`. */
  loadPlaceholders(note) {
    const { classes, columns, axes } = this.editor.board;
    const routes = this.titles.map((title) => ({ title, note }));
    this.builtBoard = null;
    this.store.loadData({ classes, columns, ids: [], routes, board: axes });
  }
}
