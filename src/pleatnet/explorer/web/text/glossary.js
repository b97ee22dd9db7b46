// The glossary. A term is defined below every caption that uses it.

import { createElement } from "./dom.js";

const GLOSSARY = {
  score: "one number for each row, a weighted sum. It sets all rows on a line.",
  run: "neighbours along the score that share a label.",
  zigzag: "a line that goes up and down over the score and gives each row a height.",
  band: "the tinted range of heights. Rows that end in it get one label, the rest the other.",
  slot: "a very thin range of heights. A row that ends in it gets the other label.",
  front: "the part of the net that a search trained.",
  key: "a weighted sum that is different for every row.",
  neuron: "a weighted sum, with anything below 0 set to 0.",
  cut: "where the net's answer flips.",
};
const TERM_PATTERN = new RegExp(`\\b((?:${Object.keys(GLOSSARY).join("|")})s?)\\b`, "i");

const normalizeTerm = (word) => word.toLowerCase().replace(/s$/, "");

/** Split `text` into strings and underlined elements for its glossary terms. */
export function underlineTerms(text) {
  return text
    .split(TERM_PATTERN)
    .map((part, index) => (index % 2 ? createElement("span.defined", part) : part));
}

/** Render one definition for each distinct glossary term in `text`. */
export function renderGlossary(text) {
  const terms = text.split(TERM_PATTERN).filter((_, index) => index % 2);
  return [...new Set(terms.map(normalizeTerm))].map((term) =>
    createElement("p", createElement("dfn", term), ": ", GLOSSARY[term]),
  );
}
