// Moving through the layers in time.

import { clamp } from "../maths/numbers.js";

const SECONDS_PER_STEP = 2.6;
const NEW_CAPTION_SPEED = 0.4; // speed multiplier for a step whose caption has not appeared yet

/** Animates `store.position`, which is measured in steps. */
export class Player {
  constructor(store) {
    this.store = store;
    this.targetPosition = null;
    this.reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");
  }

  /** Cancel any animation, and set `position` and any other store `changes` in one update. */
  jumpTo(position, changes = {}) {
    cancelAnimationFrame(this.animationFrameId);
    this.targetPosition = null;
    this.store.set({ position, playing: false, ...changes });
  }

  /** Animate to the next multiple of the signed `stride`. Calls during an animation accumulate. */
  stepBy(stride) {
    const { playing, position } = this.store;
    const from = playing ? position : (this.targetPosition ?? position);
    this.animateTo((Math.floor(from / stride) + 1) * stride);
  }

  /** Animate to `targetPosition`, or jump to it if the user prefers reduced motion. */
  animateTo(targetPosition) {
    if (this.reducedMotion.matches) return this.jumpTo(targetPosition);
    const speed = 1.7 * Math.max(1, Math.abs(targetPosition - this.store.position) ** 2);
    this.startAnimation(targetPosition, () => speed, false);
  }

  /** Pause, or play to the output step. Playback restarts from the input if it has finished. */
  togglePlayback() {
    const { store } = this;
    if (store.playing) return this.jumpTo(store.position);
    if (store.position === store.netView.lastStep) this.jumpTo(0);
    const getSpeed = () =>
      (store.netView.hasNewCaption(store.step) ? NEW_CAPTION_SPEED : 1) * store.speed;
    this.startAnimation(store.netView.lastStep, getSpeed, true);
  }

  /**
   * Advance towards `requestedPosition` on every animation frame. `getSpeed()` returns steps per
   * SECONDS_PER_STEP. `playing` is stored for the duration of the animation.
   */
  startAnimation(requestedPosition, getSpeed, playing) {
    const { store } = this;
    this.jumpTo(store.position, { playing });
    const targetPosition = (this.targetPosition = clamp(
      requestedPosition,
      0,
      store.netView.lastStep,
    ));
    let lastTimestamp = performance.now();
    const advanceFrame = (timestamp) => {
      if (!store.netView) return this.jumpTo(store.position);
      const stride =
        (getSpeed() * clamp(timestamp - lastTimestamp, 0, 200)) / 1000 / SECONDS_PER_STEP;
      lastTimestamp = timestamp;
      const remaining = targetPosition - store.position;
      if (Math.abs(remaining) <= stride) return this.jumpTo(targetPosition);
      store.set({ position: store.position + Math.sign(remaining) * stride });
      this.animationFrameId = requestAnimationFrame(advanceFrame);
    };
    this.animationFrameId = requestAnimationFrame(advanceFrame);
  }
}
