// Reading of little-endian integers and bit fields.

export const computeBitLength = (value) => 32 - Math.clz32(value);

export function readInteger(bytes, position, byteCount) {
  let value = 0;
  for (let index = byteCount - 1; index >= 0; index--)
    value = value * 256 + bytes[position + index];
  return value;
}

/** Return the field of `width` bits, at most 25, that starts `bitOffset` bits after `position`. */
export function readField(bytes, position, bitOffset, width) {
  const start = position + Math.floor(bitOffset / 8);
  // A read past the end gives undefined, which the bitwise operators convert to 0.
  const word =
    bytes[start] | (bytes[start + 1] << 8) | (bytes[start + 2] << 16) | (bytes[start + 3] << 24);
  return (word >>> (bitOffset % 8)) & ((1 << width) - 1);
}
