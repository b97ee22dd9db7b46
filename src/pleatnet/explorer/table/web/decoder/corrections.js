// The corrections of a net leaf, as docs/lookup-format.md defines them.

import { computeBitLength, readInteger } from "./bits.js";

const HASH_MULTIPLIER = 0x2c1b3c6d;

/** Return the index of the first largest of `logits`. */
export function findArgmax(logits, trace) {
  trace?.count("LOGIT", logits.length);
  let best = 0;
  for (let index = 1; index < logits.length; index++)
    if (logits[index] > logits[best]) best = index;
  return best;
}

export class Corrections {
  /** Parse the corrections at `position`. `shift` is that of the net's last layer. */
  constructor(bytes, position, format, shift) {
    Object.assign(this, { format, shift, seed: 0 });
    this.maxMargin = bytes[position] ** 2;
    this.step = bytes[position + 1] & 15;
    this.growth = bytes[position + 1] >> 4;
    const lengthSize = format.length_size;
    const sieveStart = position + 2 + 2 * lengthSize;
    const sieveEnd = sieveStart + readInteger(bytes, position + 2, lengthSize);
    const verdictLength = readInteger(bytes, position + 2 + lengthSize, lengthSize);
    this.sieve = bytes.subarray(sieveStart, sieveEnd);
    this.verdicts = bytes.subarray(sieveEnd, sieveEnd + verdictLength);
  }

  /** Return the corrected logit index. `best` is the argmax of `logits`, which is overwritten. */
  selectLogit(logits, best, cellIndex, trace) {
    this.seed = cellIndex;
    for (let rank = 1; rank < logits.length; rank++) {
      trace?.count("RANK");
      const top = logits[best];
      logits[best] = -(2 ** 31);
      const next = findArgmax(logits, trace);
      const margin = (top - logits[next]) >>> this.shift;
      if (margin >= this.maxMargin || !this.passesSieve(margin, trace)) break;
      if (!this.queryRibbon(this.verdicts, trace)) break;
      if (rank === this.format.rank_limit) return this.readChoice(logits.length, best, trace);
      best = next;
    }
    return best;
  }

  passesSieve(margin, trace) {
    let threshold = this.step;
    let gap = this.step;
    for (let query = 0; query < this.format.sieve_limit && threshold <= margin; query++) {
      if (!this.queryRibbon(this.sieve, trace)) return false;
      gap += this.growth;
      threshold += gap;
    }
    return true;
  }

  /** Return the logit index that the verdicts store directly, among those other than `best`. */
  readChoice(logitCount, best, trace) {
    let choice = 0;
    for (let bit = computeBitLength(logitCount - 2); bit > 0; bit--)
      choice = 2 * choice + this.queryRibbon(this.verdicts, trace);
    if (choice >= best) choice += 1;
    return choice < logitCount ? choice : best;
  }

  /** Advance the seed, and return the bit that `ribbon` stores for it. */
  queryRibbon(ribbon, trace) {
    this.seed = (this.seed + (1 << 24)) | 0;
    let hash = Math.imul(this.seed, HASH_MULTIPLIER);
    hash = Math.imul(hash ^ (hash >>> 16), HASH_MULTIPLIER);
    const windowSize = Math.min(this.format.window_size, ribbon.length);
    const start = ((hash >>> 16) * (ribbon.length - windowSize + 1)) >>> 16;
    trace?.count("QUERY");
    trace?.count("QUERY_BYTE", windowSize);
    let bits = 0;
    for (let index = start; index < start + windowSize; index++) {
      hash = Math.imul(hash, HASH_MULTIPLIER);
      bits ^= ribbon[index] & (hash >>> 24);
    }
    bits ^= bits >> 4;
    bits ^= bits >> 2;
    return (bits ^ (bits >> 1)) & 1;
  }
}
