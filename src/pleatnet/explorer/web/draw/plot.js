// A canvas with a plot area. A "position" is [x, y] in fractions of that area, with [0, 0] at the
// bottom left. A "pixel" is [x, y] in CSS pixels from the top left of the canvas. A `dimension` is
// 0 for the x axis and 1 for the y axis.

import { clamp, lerpVector } from "../maths/numbers.js";
import { formatDistinctDecimals } from "../text/format.js";

const COLOUR_NAMES = ["foreground", "muted", "faint", "rule", "card", "shade"];

/** Clamp `fraction` so that an out-of-range point is drawn just inside the border. */
export const clampToPlot = (fraction) => clamp(fraction, 0.012, 0.988);

/** Return the closed five-vertex path of the rectangle with two opposite corners. */
export const createRectangle = ([x0, y0], [x1, y1]) => [
  [x0, y0],
  [x1, y0],
  [x1, y1],
  [x0, y1],
  [x0, y0],
];

export const createVerticalLine = (x, from = 0, to = 1) => [
  [x, from],
  [x, to],
];

const getTextAlignment = (fraction) =>
  fraction > 0.97 ? "right" : fraction < 0.01 ? "left" : "center";

export class Plot {
  /** `margins` is [left, top, right, bottom] in em. Call `clear` before drawing. */
  constructor(canvas, margins = [4.7, 0.6, 0.4, 3.2]) {
    Object.assign(this, { canvas, margins, context: canvas.getContext("2d") });
  }

  /** Erase the canvas, reread its size and theme colours, and return this plot. */
  clear() {
    const { canvas, context } = this;
    const style = getComputedStyle(canvas);
    const { width, height } = canvas.getBoundingClientRect();
    this.colours = Object.fromEntries(
      COLOUR_NAMES.map((name) => [name, style.getPropertyValue(`--${name}`)]),
    );
    this.em = parseFloat(style.fontSize);
    const [left, top, right, bottom] = this.margins.map((margin) => margin * this.em);
    Object.assign(this, { left, top });
    this.width = Math.max(1, width - left - right);
    this.height = Math.max(1, height - top - bottom);
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(context, { font: `${style.fontSize} ${style.fontFamily}`, lineJoin: "round" });
    return this;
  }

  toPixel([x, y]) {
    return [this.left + x * this.width, this.top + (1 - y) * this.height];
  }

  getPointerPosition(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return [
      (event.clientX - left - this.left) / this.width,
      1 - (event.clientY - top - this.top) / this.height,
    ];
  }

  /** Call `listener(position)` on pointer down and on every move of the drag that follows. */
  onDrag(listener) {
    this.canvas.addEventListener("pointerdown", (event) => {
      this.canvas.setPointerCapture(event.pointerId);
      listener(this.getPointerPosition(event));
    });
    this.canvas.addEventListener("pointermove", (event) => {
      if (this.canvas.hasPointerCapture(event.pointerId)) listener(this.getPointerPosition(event));
    });
  }

  /** Call `draw` with the alpha multiplied by `opacity`, or skip it if `opacity` is 0. */
  withOpacity(opacity, draw) {
    if (opacity <= 0) return;
    this.context.save();
    this.context.globalAlpha *= opacity;
    draw();
    this.context.restore();
  }

  /** Call `draw` with the output clipped to the plot area. */
  withClip(draw) {
    this.context.save();
    this.context.beginPath();
    this.context.rect(this.left, this.top, this.width, this.height);
    this.context.clip();
    draw();
    this.context.restore();
  }

  /** Append a subpath through `positions` to the current path. */
  tracePath(positions) {
    // Canvas implementations drop lines with very large coordinates.
    const toClampedPixel = (position) =>
      this.toPixel(position.map((fraction) => clamp(fraction, -1e4, 1e4)));
    positions.forEach((position, index) =>
      this.context[index ? "lineTo" : "moveTo"](...toClampedPixel(position)),
    );
  }

  /** Stroke `paths`, each an array of positions. `width` and `dash` are in pixels. */
  drawLines(paths, colour, width = 1, dash = []) {
    const { context } = this;
    context.beginPath();
    for (const positions of paths) this.tracePath(positions);
    Object.assign(context, { strokeStyle: colour, lineWidth: width });
    context.setLineDash(dash);
    context.stroke();
    context.setLineDash([]);
  }

  fillPolygon(positions, colour) {
    this.context.beginPath();
    this.tracePath(positions);
    this.context.fillStyle = colour;
    this.context.fill();
  }

  drawDot(position, radius = 4.5) {
    this.context.beginPath();
    this.context.arc(...this.toPixel(position), radius, 0, 2 * Math.PI);
    this.context.fillStyle = this.colours.foreground;
    this.context.fill();
  }

  /**
   * Fill the rectangle between the positions `from` and `to`, at least `minSize` pixels per side.
   */
  fillBox(from, to, colour, minSize = 0) {
    const [[x0, y0], [x1, y1]] = [from, to].map((position) =>
      this.toPixel(position.map((fraction) => clamp(fraction, -1, 2))),
    );
    const [width, height] = [x1 - x0, y1 - y0].map((size) => Math.max(Math.abs(size), minSize));
    this.context.fillStyle = colour;
    this.context.fillRect((x0 + x1 - width) / 2, (y0 + y1 - height) / 2, width, height);
  }

  /**
   * Draw `text` at `position`, offset by `shift` (in em) and truncated to `maxWidth` pixels. `halo`
   * outlines it in the background colour, and `rotated` turns it by 90 degrees.
   */
  drawText(
    text,
    position,
    { align = "center", shift = [0, 0], colour, halo, rotated, maxWidth } = {},
  ) {
    const { context } = this;
    const [x, y] = this.toPixel(position);
    let characters = [...text].slice(0, 120);
    while (
      maxWidth &&
      characters.length > 2 &&
      context.measureText(characters.join("")).width > maxWidth
    ) {
      characters = [...characters.slice(0, -2), "…"];
    }
    context.save();
    context.translate(x + shift[0] * this.em, y + shift[1] * this.em);
    if (rotated) context.rotate(-Math.PI / 2);
    Object.assign(context, { textAlign: align, textBaseline: "middle", lineWidth: 3 });
    Object.assign(context, {
      fillStyle: colour ?? this.colours.muted,
      strokeStyle: this.colours.card,
    });
    if (halo) context.strokeText(characters.join(""), 0, 0);
    context.fillText(characters.join(""), 0, 0);
    context.restore();
  }

  drawBorder() {
    this.drawLines([createRectangle([0, 0], [1, 1])], this.colours.rule);
  }

  /**
   * Draw the tick labels of `axis`. `tickValues` and `formatLabel` override the defaults, and
   * `labelOffset` is the distance below the x axis in em.
   */
  drawTicks(
    dimension,
    axis,
    { integersOnly = false, labelOffset = 0.95, tickValues, formatLabel } = {},
  ) {
    const offset = Math.max(Math.abs(axis.low), Math.abs(axis.high)) / (axis.high - axis.low);
    const spacing = dimension ? 1.9 : 4.4 + Math.max(0, Math.log10(offset));
    const gap = clamp((spacing * this.em) / (dimension ? this.height : this.width), 0.11, 0.4);
    const values =
      tickValues ??
      axis.computeTicks(gap).filter((value) => !integersOnly || Number.isInteger(value));
    const mayBeYears = values.every((value) => Math.abs(value) < 1e4);
    formatDistinctDecimals(values).forEach((text, index) => {
      const label = formatLabel?.(values[index]) ?? (mayBeYears ? text.replace(",", "") : text);
      const fraction = axis.toFraction(values[index]);
      if (dimension) this.drawText(label, [0, fraction], { align: "right", shift: [-0.45, 0] });
      else
        this.drawText(label, [fraction, 0], {
          align: getTextAlignment(fraction),
          shift: [0, labelOffset],
        });
    });
  }

  /** Draw the tick labels and the title `name` of `axis`. `options` go to `drawTicks`. */
  drawAxis(dimension, axis, name, options) {
    this.drawTicks(dimension, axis, options);
    const length = dimension ? this.height : this.width;
    const title = axis.linearWidth ? `${name} (log-like)` : name;
    const style = { colour: this.colours.foreground, maxWidth: length + 2 * this.em, halo: true };
    if (dimension)
      this.drawText(title, [0, 0.5], {
        ...style,
        rotated: true,
        shift: [0.6 - this.margins[0], 0],
      });
    else this.drawText(title, [0.5, 0], { ...style, shift: [0, 2.3] });
  }
}

/**
 * Return the positions of a path through `vertices`, mapped by `toPosition`. Segments are bisected
 * recursively where a nonlinear axis curves them.
 */
export function subdividePath(vertices, toPosition) {
  const path = [toPosition(vertices[0])];
  const appendSegment = (from, to, depth) => {
    const middle = lerpVector(from, to, 0.5);
    const [[x0, y0], [x1, y1], [x, y]] = [path.at(-1), toPosition(to), toPosition(middle)];
    const crossProduct = Math.abs((x - x0) * (y1 - y0) - (y - y0) * (x1 - x0));
    if (
      depth < 14 &&
      crossProduct > 0.0008 * Math.hypot(x1 - x0, y1 - y0) &&
      path.length < 20_000
    ) {
      appendSegment(from, middle, depth + 1);
      appendSegment(middle, to, depth + 1);
    } else path.push([x1, y1]);
  };
  vertices.slice(1).forEach((vertex, index) => appendSegment(vertices[index], vertex, 0));
  return path;
}
