// The trade-off curve of net size (neurons) against training errors for the current score.

import { Axis } from "../maths/axis.js";
import { findMax, range } from "../maths/numbers.js";
import { getById, setChildren } from "../text/dom.js";
import { Plot } from "./plot.js";

export function mountCurve(store) {
  const plot = new Plot(getById("curve"), [5.2, 0.6, 1, 3]);
  store.watchNet([], ({ netView: { netPayload } }) => {
    const { curve, network } = netPayload;
    getById("curve-figure").hidden = !(curve?.sizes.length > 1);
    if (getById("curve-figure").hidden) return;
    const { sizes, errors, here: currentErrors, caption } = curve;
    setChildren(getById("curve-caption"), caption);
    const createAxisFromZero = (values) =>
      new Axis(0, Math.max(findMax(values), 1)).withPadding(0.05, 0.08);
    const [xAxis, yAxis] = [
      createAxisFromZero([network.size, ...sizes]),
      createAxisFromZero([currentErrors, ...errors]),
    ];
    const toPosition = (size, count) => [xAxis.toFraction(size), yAxis.toFraction(count)];
    const order = range(sizes.length).sort((a, b) => sizes[a] - sizes[b]);
    const stepPath = order.flatMap((index, rank) => [
      toPosition(sizes[index], errors[order[Math.max(rank - 1, 0)]]),
      toPosition(sizes[index], errors[index]),
    ]);
    plot.clear().drawBorder();
    plot.drawAxis(0, xAxis, "neurons", { integersOnly: true });
    plot.drawAxis(1, yAxis, "rows wrong", { integersOnly: true });
    plot.drawLines([stepPath], plot.colours.muted, 1.5);
    if (sizes.length < 30) order.forEach((i) => plot.drawDot(toPosition(sizes[i], errors[i]), 2));
    const currentPosition = toPosition(network.size, currentErrors);
    plot.drawDot(currentPosition);
    const align = currentPosition[0] > 0.5 ? "right" : "left";
    plot.drawText("this net", currentPosition, {
      align,
      shift: [currentPosition[0] > 0.5 ? -0.7 : 0.7, -0.8],
      colour: plot.colours.foreground,
      halo: true,
    });
  });
}
