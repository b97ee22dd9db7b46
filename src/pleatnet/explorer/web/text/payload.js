// Decoding of the payload that page.py embeds as deflated, base64-encoded JSON.

import { getById } from "./dom.js";

/** Return a Response whose body is the inflated content of the base64 string `encoded`. */
export function inflateBase64(encoded) {
  const text = atob(encoded);
  const bytes = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

/** Return a promise of the parsed payload. */
export const decodePayload = () => inflateBase64(getById("payload").textContent).json();
