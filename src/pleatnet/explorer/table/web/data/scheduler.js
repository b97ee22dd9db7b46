// Cooperative scheduling of long computations, so that the page keeps responding to input.

const TIME_SLICE_MS = 30;

/** Runs one generator at a time. Starting another cancels the current one. */
export class TaskRunner {
  /** Advance `generator` in time slices, and call `onProgress(isDone)` after each slice. */
  start(generator, onProgress) {
    clearTimeout(this.timer);
    const deadline = performance.now() + TIME_SLICE_MS;
    let isDone = false;
    while (!isDone && performance.now() < deadline) isDone = generator.next().done;
    if (!isDone) this.timer = setTimeout(() => this.start(generator, onProgress));
    onProgress(isDone);
  }
}
