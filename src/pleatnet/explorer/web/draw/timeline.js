// The playback controls below the stage, and the strip of step thumbnails.

import { range } from "../maths/numbers.js";
import { Scene } from "../maths/scene.js";
import { createButton, createElement, getById, scrollToStage, setChildren } from "../text/dom.js";
import { formatInteger, formatStepName } from "../text/format.js";
import { Plot } from "./plot.js";
import { drawBackground, drawSceneState } from "./stage.js";

/**
 * Return at most `maxCount` steps: all if they fit, else the first, the last and an even sample.
 */
function selectThumbnailSteps({ lastStep, frontDepth }, maxCount) {
  if (lastStep < maxCount) return range(lastStep + 1);
  const leadingCount = Math.min(frontDepth + 1, Math.floor(maxCount / 3));
  const sampleCount = maxCount - leadingCount - 2;
  const stride = (lastStep - 1 - leadingCount) / sampleCount;
  const sampledSteps = range(sampleCount).map((index) =>
    Math.round(leadingCount + (index + 1) * stride),
  );
  return [...range(leadingCount + 1), ...sampledSteps, lastStep];
}

export function mountTimeline(store, player) {
  const [slider, strip, playButton] = [getById("position"), getById("strip"), getById("play")];
  slider.addEventListener("input", () => {
    const { lastStep } = store.netView;
    player.jumpTo(lastStep > 100 ? Math.round(slider.valueAsNumber) : slider.valueAsNumber);
  });
  getById("layer").addEventListener("change", ({ target }) =>
    player.jumpTo(Math.round(target.value)),
  );
  playButton.addEventListener("click", () => player.togglePlayback());
  getById("start")?.addEventListener("click", () => {
    scrollToStage();
    if (store.netView && !store.playing) player.togglePlayback();
  });
  getById("back").addEventListener("click", () => player.stepBy(-1));
  getById("next").addEventListener("click", () => player.stepBy(1));
  getById("speed").addEventListener("change", ({ target }) => store.set({ speed: +target.value }));
  getById("plain").addEventListener("change", ({ target }) =>
    store.set({ plainAxes: target.checked }),
  );

  let thumbnails = [];
  const jumpToThumbnail = (index) => {
    player.jumpTo(thumbnails[index].step);
    scrollToStage();
  };
  store.watchNet([], ({ netView }) => {
    const em = parseFloat(getComputedStyle(strip).fontSize);
    const steps = selectThumbnailSteps(
      netView,
      Math.max(5, Math.floor(strip.clientWidth / (5.6 * em))),
    );
    // Buttons are reused across nets, which preserves the keyboard focus.
    const hadFocus = strip.contains(document.activeElement);
    while (strip.children.length > steps.length) strip.lastChild.remove();
    if (hadFocus && !strip.contains(document.activeElement)) strip.lastChild.focus();
    thumbnails = steps.map((step, index) => {
      const canvas = createElement("canvas");
      const name =
        netView.lastStep > 999 && step % netView.lastStep
          ? formatInteger(step)
          : formatStepName(netView, step);
      const node =
        strip.children[index] ??
        strip.appendChild(createButton("frame", () => jumpToThumbnail(index)));
      setChildren(node, canvas, name);
      return { step, node, plot: new Plot(canvas, [0, 0, 0, 0]), scene: new Scene(netView, step) };
    });
    slider.max = getById("layer").max = netView.lastStep;
  });
  store.watchNet(["row"], ({ netView, row }) => {
    for (const { step, plot, scene } of thumbnails) {
      const state = scene.interpolateState(1);
      const radius = netView.trueLabels.length > 40 ? 1.1 : 3;
      drawBackground(plot.clear(), netView, step, state.axes, 1, false);
      drawSceneState(plot, scene, state, {
        selectedRow: row,
        radius,
        showGroupSymbols: false,
        isThumbnail: true,
      });
    }
  });
  store.watchNet(["step"], ({ step }) => (getById("layer").value = step));
  store.watchNet(["position", "playing"], ({ netView, step, position, playing }) => {
    for (const thumbnail of thumbnails)
      thumbnail.node.ariaCurrent = thumbnail.step === step ? "step" : null;
    slider.value = position;
    slider.ariaValueText = formatStepName(netView, step);
    slider.style.setProperty("--progress", position / netView.lastStep);
    playButton.classList.toggle("playing", playing);
    setChildren(getById("play-label"), playing ? "Pause" : "Play");
  });
}
