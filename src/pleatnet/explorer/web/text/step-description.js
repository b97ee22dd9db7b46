// The panel beside the stage: the name, caption and formula of the current step.

import { createElement, getById, setChildren } from "./dom.js";
import { formatCount, formatInteger, formatStepName } from "./format.js";
import { renderAffineFormula, renderFullFormula } from "./formula.js";
import { renderGlossary, underlineTerms } from "./glossary.js";

export function mountStepDescription(store, player) {
  const [affine, activation] = [getById("affine"), getById("activation")];
  const getAffineEndPosition = () => store.step - (store.scene.hasRelu ? 0.5 : 0);
  affine.addEventListener("click", () => player.animateTo(getAffineEndPosition()));
  activation.addEventListener("click", () => player.animateTo(store.step));
  getById("in-full").addEventListener("click", () => {
    player.jumpTo(store.position);
    setChildren(getById("full-title"), `${formatStepName(store.netView, store.step)} in full`);
    setChildren(getById("full-formula"), renderFullFormula(store.netView, store.step));
    getById("full").showModal();
  });
  getById("full-close").addEventListener("click", () => getById("full").close());

  store.watchNet(["step"], ({ netView, step, scene }) => {
    const { title, caption } = netView.getRole(step);
    const total =
      scene.hasRelu && createElement("span.muted", ` of ${formatInteger(netView.net.depth)}`);
    setChildren(getById("step-name"), formatStepName(netView, step), total);
    setChildren(getById("step-title"), title);
    setChildren(
      getById("caption"),
      renderCaption(caption, scene),
      " ",
      createElement("span.muted", listPlotNotes(scene)),
    );
    getById("glossary").hidden = !setChildren(getById("meanings"), renderGlossary(caption)).children
      .length;
    affine.hidden = getById("in-full").hidden = step === 0;
    activation.hidden = !scene.hasRelu;
    setChildren(
      getById("affine-name"),
      scene.hasRelu ? "Step 1: stretch and turn" : "One weighted sum",
    );
    if (step) setChildren(getById("affine-formula"), renderAffineFormula(netView, step));
    const { moved } = netView.netPayload;
    setChildren(getById("relu-count"), moved && `moves ${formatCount(moved[step], "row")}`);
  });
  store.watchNet(["position", "playing"], ({ scene, progress, playing }) => {
    const isReluPhase = scene.hasRelu && progress > 0.5;
    affine.classList.toggle("active", !isReluPhase);
    activation.classList.toggle("active", isReluPhase);
    getById("story").ariaLive = playing ? "off" : "polite";
  });
}

/** Substitute the placeholders of `caption`, such as {rows}, and underline its glossary terms. */
function renderCaption(caption, { netView, step }) {
  const { rows, others } = netView.netPayload;
  const otherRows = formatCount(others[step], "row");
  const othersClause = `, with the ${otherRows} that earlier folds laid there`;
  const placeholders = {
    "{rows}": () => formatCount(rows[step], "row"),
    "{others}": () => (others[step] ? othersClause : ""),
    "{yes}": () => createElement("bdi", netView.answers[1]),
    "{no}": () => createElement("bdi", netView.answers[0]),
  };
  return caption.split(/(\{\w+\})/).map((part) => placeholders[part]?.() ?? underlineTerms(part));
}

/** List notes on how the plot of `step` is drawn. Notes that do not apply are falsy. */
function listPlotNotes({ netView, step }) {
  const width = netView.net.widths[step];
  const noun = step ? "neuron" : "input";
  return [
    /zigzag|stretch/.test(netView.getRole(step).caption) && "See the score line below. ",
    width === 1 && "Height only spreads the rows out.",
    width === 2 &&
      netView.getProjection(step) &&
      "The axes are slanted, or the rows would form a sliver.",
    width > 2 && `The picture is a projection of ${formatCount(width, noun)}.`,
  ];
}
