// The route cards, which compare the models, and the class menu of one-vs-rest models.

import { createButton, createElement, getById, setChildren } from "../text/dom.js";
import { formatCount, formatInteger } from "../text/format.js";
import { isProvenMinimal } from "../text/lower-bound.js";
import { computeInputPositions, drawRegions } from "./input.js";
import { Plot } from "./plot.js";
import { drawRows } from "./rows.js";

/** Mount one card per route. A route with at most two input columns gets a thumbnail. */
export function mountRoutes(store, player) {
  const selectRoute = (route) => route !== store.route && player.jumpTo(0, { route });
  const cards = store.data.routes.map((_, route) =>
    createButton("route", () => selectRoute(route)),
  );
  setChildren(getById("routes"), cards);
  store.watchData(["route", "netView", "stale"], ({ data, route: selectedRoute, stale }) => {
    cards.forEach((card, route) => {
      const { title, origin, note, nets } = data.routes[route];
      const netView = store.getNetView(route);
      const canvas = (netView?.data ?? data).columns.length <= 2 && createElement("canvas");
      const heading = createElement(
        "span",
        createElement("strong", title),
        createElement("span.origin", origin),
      );
      card.ariaPressed = route === selectedRoute;
      card.disabled = !store.canSelectRoute(route);
      card.classList.toggle("unbuilt", !nets);
      setChildren(
        card,
        canvas,
        createElement("span.words", heading, createElement("span.note", note)),
      );
      if (!netView) return;
      card.append(renderRouteStatistics(netView.route, data.routes, stale));
      if (!canvas) return;
      const plot = new Plot(canvas, [0, 0, 0, 0]).clear();
      drawRegions(plot, netView, 100, 2.4);
      if (netView.trueLabels.length < 20)
        drawRows(plot, netView, computeInputPositions(netView), { radius: 2 });
    });
    setChildren(getById("chosen-note"), data.routes[selectedRoute]?.note);
  });
}

/** Render a route's depth, size and error counts. If `stale`, the claims are omitted. */
function renderRouteStatistics(route, routes, stale) {
  const { depth, size, nets } = route;
  const { wrong, unproven } = route.groups;
  const lines = [
    formatCount(size, "neuron") + (nets.length > 1 ? ` in ${formatInteger(nets.length)} nets` : ""),
    wrong ? `${formatCount(wrong.count, "row")} wrong` : "every row right",
    unproven && `${formatInteger(unproven.count)} not proven`,
    isProvenMinimal(route, routes) && "provably smallest",
  ];
  return createElement(
    "span.tally",
    createElement(
      "span",
      createElement("b", formatInteger(depth)),
      depth === 1 ? "layer" : "layers",
    ),
    (stale ? [lines[0], "out of date…"] : lines).map((line) => line && createElement("span", line)),
  );
}

/** Mount the class menu, which is hidden if the route has a single net. */
export function mountClassMenu(store, player) {
  const menu = getById("class");
  menu.addEventListener("change", () => player.jumpTo(0, { classIndex: Number(menu.value) }));
  store.watchNet([], ({ netView, data, classIndex }) => {
    getById("class-menu").hidden = netView.route.nets.length === 1;
    const options = netView.labelOrder.map((label) => new Option(data.classes[label], label));
    setChildren(menu, options).value = classIndex;
  });
}
