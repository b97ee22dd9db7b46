// The summary panels: the net's task, legend, size, certificate and column weights.

import { findMax, range } from "../maths/numbers.js";
import { REST_LABEL } from "../style/label-colours.js";
import { createElement, getById, renderClassLabel, renderDefinitions, setChildren } from "./dom.js";
import { formatCount, formatDecimal, formatInteger } from "./format.js";
import { formatLowerBound } from "./lower-bound.js";
import { ROW_GROUPS } from "./row.js";

const MAX_LISTED_COLUMNS = 12;
const NAMED_COLUMN_COUNT = 3;

export function mountSummary(store) {
  store.watchNet(["stale"], ({ netView, stale }) => {
    const { answers, route, net, data, labelOrder } = netView;
    const hasMultipleNets = route.nets.length > 1;
    if (getById("task")) {
      setChildren(getById("task"), renderTaskSummary(netView));
      setChildren(getById("start-label"), net.depth ? "Watch it fold" : "Watch it answer");
    }
    const groupStyles = Object.keys(route.groups).map((name) => ROW_GROUPS[name]);
    setChildren(
      getById("legend"),
      labelOrder.map((label) => renderClassLabel(label, data.classes[label])),
      hasMultipleNets && renderClassLabel(REST_LABEL, answers[0]),
      groupStyles.map(
        ({ symbol, description }) =>
          symbol && createElement("span.key", createElement("b", symbol), description),
      ),
    );
    const sizes = [
      [hasMultipleNets ? "layers, at most" : "layers", route.depth],
      ["widest", route.width],
      [hasMultipleNets ? "neurons in all" : "neurons", route.size],
      [hasMultipleNets ? "weights in all" : "weights", route.parameters],
    ];
    setChildren(
      getById("sizes"),
      renderDefinitions(sizes.map(([name, count]) => [name, formatInteger(count)])),
    );
    const neuronCountText = formatCount(netView.netPayload.network.size, "neuron");
    const displayedNetSize = `${formatCount(net.depth, "layer")} and ${neuronCountText}`;
    setChildren(
      getById("route-note"),
      route.note,
      hasMultipleNets && ` The one on show has ${displayedNetSize}.`,
      hasMultipleNets &&
        " The model answers with the class whose net says yes. If several nets do, or none," +
          " the most confident of them decides.",
    );
    setChildren(
      getById("certificate"),
      stale ? "Out of date: the nets are being built." : renderCertificate(netView),
    );
    getById("certificate").classList.toggle("proven", route.proof.holds && !stale);
    setChildren(getById("least"), !stale && formatLowerBound(route, data.routes));
    setChildren(getById("radius"), !stale && route.radius);
    showWeights(netView);
  });
}

/** Render the input column names as a phrase, abbreviated if there are many. */
function renderColumnNames({ columns, cells }) {
  const names = cells?.map(({ name }) => name) ?? columns;
  const namedCount = names.length > NAMED_COLUMN_COUNT + 1 ? NAMED_COLUMN_COUNT : names.length;
  const parts = names
    .slice(0, namedCount)
    .map((name) => createElement("i", createElement("bdi", name)));
  if (namedCount < names.length) parts.push(formatCount(names.length - namedCount, "more column"));
  return parts.map((part, index) => [
    index > 0 && (index < parts.length - 1 ? ", " : " and "),
    part,
  ]);
}

function renderTaskSummary({ route, net, data }) {
  const { classes } = data;
  const pair = [renderClassLabel(1, classes[1]), " from ", renderClassLabel(0, classes[0])];
  const hasMultipleNets = route.nets.length > 1;
  const subject = hasMultipleNets ? "The one on show" : "It";
  return [
    hasMultipleNets ? "These neural nets, one for each class, tell " : "This neural net tells ",
    classes.length > 2 ? `${formatInteger(classes.length)} classes apart` : pair,
    " by ",
    renderColumnNames(data),
    `. ${subject} `,
    net.depth ? "folds the rows, layer by layer." : "has no layer that folds the rows.",
  ];
}

/** Render the certificate as sentences: the proven row count, the failures and the margin. */
function renderCertificate({ route: { proof, groups, nets }, net, data: { rowCount } }) {
  const { holds, proven, forced, precision, margin } = proof;
  const getVerb = (count) => (count === 1 ? "is" : "are");
  let rows = `${formatInteger(proven)} of these ${formatInteger(rowCount)} rows ${getVerb(proven)}`;
  if (proven === rowCount) rows = `All ${formatInteger(rowCount)} rows are`;
  if (rowCount === 1) rows = proven ? "This 1 row is" : "This 1 row is not";
  const failed = ["wrong", "unproven"].filter((name) => groups[name]);
  const hasCut = net.outputCount === 1 && net.getUnit(net.depth + 1, 0).weights.some(Boolean);
  return [
    createElement("strong", `${rows} proven right`),
    nets.length > 1 && " by the whole model,",
    ` in ${precision}, whatever the rounding.`,
    failed.map((name) => {
      const { count } = groups[name];
      return ` ${formatInteger(count)} ${getVerb(count)} ${ROW_GROUPS[name].description}.`;
    }),
    groups.unproven && explainUnprovenRows(nets.length, proof),
    !holds && " The certificate does not hold for these rows.",
    hasCut &&
      margin > 0 &&
      ` The output nearest to the cut is about ${formatDecimal(margin, 2)} from it.`,
    forced > 0 &&
      ` Rows with the same inputs but different labels force ${formatCount(forced, "error")}.`,
    " This promises nothing about other rows.",
  ];
}

/** Return the reasons why a row can be right but not proven. */
function explainUnprovenRows(netCount, { hasRadius, precision }) {
  let scope = hasRadius ? "on the whole of its box" : "under any rounding";
  if (precision === "int32") {
    scope = "in the C header, which gives −1 outside the model's ranges";
  }
  return netCount > 1
    ? ` A row is proven only if its own class's net says yes and every other net says no, ${scope}.` +
        " The model can be right although one net is wrong."
    : ` A row is proven only if it stays right ${scope}.`;
}

/** Show the MAX_LISTED_COLUMNS largest column weights, in units per standard deviation. */
function showWeights({
  data: { columns },
  netPayload: { columnWeights: weights, signed, front, network },
}) {
  getById("weights-card").hidden = columns.length <= 2;
  const hasHiddenLayer = (front ?? network).widths.length > 2;
  const order = range(columns.length).sort((a, b) => Math.abs(weights[b]) - Math.abs(weights[a]));
  const maxMagnitude = findMax(weights.map(Math.abs)) || 1;
  const bars = order.slice(0, MAX_LISTED_COLUMNS).map((column) => {
    const bar = createElement("i.bar");
    bar.style.width = `${(100 * Math.abs(weights[column])) / maxMagnitude}%`;
    return createElement(
      "li",
      createElement("bdi", columns[column]),
      createElement("span", bar),
      createElement("span.muted", formatDecimal(weights[column], 2)),
    );
  });
  setChildren(getById("weights"), bars);
  const subject = hasHiddenLayer ? "the first layer moves" : "the outputs move";
  setChildren(
    getById("weights-note"),
    signed
      ? "How far the score moves when an input rises by one standard deviation."
      : `How far ${subject} when an input rises by one standard deviation.`,
    columns.length > MAX_LISTED_COLUMNS &&
      ` The ${MAX_LISTED_COLUMNS} largest of ${formatInteger(columns.length)}.`,
  );
}
