// The observable UI state. Panels render from it and modify it only through `set`.

import { clamp, findMax } from "../maths/numbers.js";
import { NetView } from "./net-view.js";
import { Observable } from "./observable.js";

export class Store extends Observable {
  constructor() {
    super();
    this.position = 0; // in steps: 2.5 is halfway through step 3
    this.playing = false;
    this.speed = 1;
    this.plainAxes = false; // whether to disable log-like scales and sheared axes
    this.selectedRow = null; // a row index; in play, possibly of a point that is not in `data` yet
    this.missingRowId = null; // the id of a requested row that the page does not contain
    this.stale = false; // in play, whether the nets were built for earlier points or settings
    this.dialAngle = null; // in degrees, or null until the user turns the dial
  }

  /** Replace the payload with `data`. If the output step was displayed, it stays displayed. */
  loadData(data) {
    const isAtOutput = this.position > 0 && this.position === this.netView?.lastStep;
    Object.assign(this, { data, netViews: new Map() });
    this.route ??= data.firstRoute;
    // With one net per class, default to the class with the largest net.
    const sizes = data.routes[this.route]?.nets?.map(({ network }) => network.size) ?? [0];
    this.classIndex = Math.min(
      this.classIndex ?? sizes.indexOf(findMax(sizes)),
      data.classes.length - 1,
    );
    this.set({ position: isAtOutput && this.netView ? Infinity : this.position });
  }

  /** The index of the selected row in `data`, or null. */
  get row() {
    return this.selectedRow < this.data.ids.length ? this.selectedRow : null;
  }

  set row(row) {
    Object.assign(this, { selectedRow: row, missingRowId: null });
  }

  /** Select the row with `id`. An unknown `id` clears the selection and becomes `missingRowId`. */
  selectRowById(id) {
    const row = this.data.ids.indexOf(id);
    this.set(row < 0 ? { row: null, missingRowId: id } : { row });
  }

  /**
   * Return whether the index `route` is selectable. In play, an unbuilt route is selectable too.
   */
  canSelectRoute(route) {
    const card = this.data.routes[route];
    return Boolean(card && (card.nets || this.data.board));
  }

  /** The index of the selected route if it is built, and otherwise `data.firstRoute`. */
  get displayedRoute() {
    return this.data.routes[this.route]?.nets ? this.route : this.data.firstRoute;
  }

  /** Return the cached NetView of the index `route` for the selected class, or null if unbuilt. */
  getNetView(route) {
    const nets = this.data.routes[route]?.nets;
    if (!nets) return null;
    const netIndex = nets.length > 1 ? this.classIndex : 0;
    const key = `${route} ${netIndex} ${this.plainAxes}`;
    if (!this.netViews.has(key))
      this.netViews.set(key, new NetView(this.data, route, netIndex, this.plainAxes));
    return this.netViews.get(key);
  }

  /** The displayed NetView, or null while play has no net. */
  get netView() {
    return this.getNetView(this.displayedRoute);
  }

  get angle() {
    return this.dialAngle ?? this.data.dial?.start;
  }

  get step() {
    return Math.ceil(this.position);
  }

  /** The completed fraction of the current step, from 0 to 1. */
  get progress() {
    return 1 - (this.step - this.position);
  }

  get scene() {
    return this.netView.getScene(this.step);
  }

  /** Assign `changes`, clamp `position`, and synchronously notify the affected watchers. */
  set(changes) {
    Object.assign(this, changes);
    super.set({ position: clamp(this.position, 0, this.netView?.lastStep ?? Infinity) });
  }

  /** Like `watchData`, but also watch `netView`, and skip `draw` while it is null. */
  watchNet(keys, draw) {
    this.watchData(["netView", ...keys], () => this.netView && draw(this));
  }
}
