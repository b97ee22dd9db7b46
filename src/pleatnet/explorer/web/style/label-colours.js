// The colour of each label index. No two labels share a colour, and a label's colour does not
// depend on the label count.

import { findMin, range } from "../maths/numbers.js";

/** The index for "any other label" in a one-vs-rest net. Its colour is grey, which no label has. */
export const REST_LABEL = -1;

// Entries are [light theme, dark theme]. Colour-blind users can distinguish the first two labels.
const REST_COLOURS = [0x858b95, 0x858b95];
const palette = [
  [0x0b6fb8, 0x56b4e9],
  [0xe08300, 0xf7a833],
  [0x009e73, 0x009e73],
  [0xcc5fa0, 0xcc5fa0],
  [0x6a4bc4, 0xa48cf0],
  [0xc62f2f, 0xf06a6a],
  [0x38b6d8, 0xb5ecf7],
  [0x8a8a00, 0x8a8a00],
  [0x7a5238, 0xb98b6b],
];
const fixedColours = new Set([...REST_COLOURS, ...palette.flat()]);
// Up to this palette size, a new colour is the candidate that is farthest from all earlier ones.
const MAX_OPTIMIZED_COLOURS = 128;
const CANDIDATES_PER_COLOUR = 96;
let candidateCount = 0;

const toRgb = (colour) => [colour >> 16, (colour >> 8) & 255, colour & 255];
const toHex = (colour) => `#${colour.toString(16).padStart(6, "0")}`;

/** Return the next 24-bit colour that is not grey and is visible on both themes' backgrounds. */
function generateCandidate() {
  for (;;) {
    // An odd multiplier permutes the 24-bit integers, so candidates do not repeat.
    const colour = Math.imul(++candidateCount, 0x9e3779) & 0xffffff;
    const [red, green, blue] = toRgb(colour);
    const luma = 0.3 * red + 0.59 * green + 0.11 * blue;
    const chroma = Math.max(red, green, blue) - Math.min(red, green, blue);
    if (luma > 70 && luma < 200 && chroma > 50 && !fixedColours.has(colour)) return colour;
  }
}

/** Return the squared RGB distance, weighted by the eye's sensitivity to each channel. */
function computeColourDistance(first, second) {
  const other = toRgb(second);
  const [red, green, blue] = toRgb(first).map((value, channel) => value - other[channel]);
  return 3 * red ** 2 + 4 * green ** 2 + 2 * blue ** 2;
}

function generateColour() {
  if (palette.length >= MAX_OPTIMIZED_COLOURS) return generateCandidate();
  const usedColours = [...new Set([...REST_COLOURS, ...palette.flat()])];
  const candidates = range(CANDIDATES_PER_COLOUR).map(generateCandidate);
  const distances = candidates.map((candidate) =>
    findMin(usedColours.map((colour) => computeColourDistance(candidate, colour))),
  );
  return candidates[distances.indexOf(Math.max(...distances))];
}

/** Return the [light theme, dark theme] 24-bit colours of `label`. */
function getThemeColours(label) {
  while (palette.length <= label) palette.push(Array(2).fill(generateColour()));
  return label === REST_LABEL ? REST_COLOURS : palette[label];
}

const getCurrentColour = (label) =>
  getThemeColours(label)[Number(document.documentElement.dataset.theme === "dark")];

/** Return the colour of the index `label` in the current theme as "#rrggbb", for a canvas. */
export const getLabelColour = (label) => toHex(getCurrentColour(label));

/** Return the colour of the index `label` in the current theme as [r, g, b], for ImageData. */
export const getLabelRgb = (label) => toRgb(getCurrentColour(label));

/** Return the colour of the index `label` as a CSS value that follows theme changes. */
export const getLabelCssColour = (label) => `light-dark(${getThemeColours(label).map(toHex)})`;
