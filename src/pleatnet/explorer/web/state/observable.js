// A state object that notifies its watchers synchronously.

export class Observable {
  data = null;
  watchers = [];
  appearanceVersion = 0; // incremented on every size or theme change

  /** Assign `changes`, and notify the affected watchers. */
  set(changes) {
    Object.assign(this, changes);
    for (const watcher of this.watchers) this.notifyWatcher(watcher);
  }

  /**
   * Call `draw(store)` now, and whenever the data, the appearance or a property in `keys` changes.
   */
  watchData(keys, draw) {
    const watcher = { keys: ["data", "appearanceVersion", ...keys], draw, lastValues: [] };
    this.watchers.push(watcher);
    this.notifyWatcher(watcher);
  }

  /** Call `watcher.draw` if the identity of any watched value has changed. */
  notifyWatcher(watcher) {
    const values = watcher.keys.map((key) => this[key]);
    if (values.every((value, index) => value === watcher.lastValues[index])) return;
    watcher.lastValues = values;
    watcher.draw(this);
  }
}
