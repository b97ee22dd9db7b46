// The interpreter of a program, as docs/lookup-format.md defines it. Python has validated the
// bytes. Nodes are parsed on first use and cached, and a lookup without a trace allocates nothing.

import { computeBitLength, readField, readInteger } from "./bits.js";
import { NetLeaf } from "./net.js";

/** The record of one lookup. `events` is keyed by the names in lookup/events.py. */
class Trace {
  events = {};
  tests = []; // {axis, threshold, isBelow}, where the threshold counts from the axis's first cell
  stageStates = [];
  net = null;

  count(event, amount = 1) {
    this.events[event] = (this.events[event] ?? 0) + amount;
  }
}

export class Decoder {
  constructor(layout, bytes) {
    const axisCount = layout.axis_sizes.length;
    Object.assign(this, { layout, bytes, nodes: new Map(), isCorrected: false });
    this.emptyCodeCount = Number(layout.has_empty_code);
    const codeCount = layout.label_count + this.emptyCodeCount;
    this.codeBits = computeBitLength(codeCount - 1);
    this.inlineCount = Math.min(codeCount, 128);
    this.axisBits = computeBitLength(axisCount - 1);
    // After a lookup, these hold the leaf's box and the cell's offsets within it.
    this.offsets = new Uint32Array(axisCount);
    this.sizes = new Uint32Array(axisCount);
    this.root = this.getNode(0);
  }

  getNode(position) {
    if (!this.nodes.has(position)) this.nodes.set(position, this.parseNode(position));
    return this.nodes.get(position);
  }

  /** Return the node at `position`. Its `kind` is the name of its event. */
  parseNode(position) {
    const { bytes, inlineCount, layout } = this;
    const { threshold_size: thresholdSize, link_size: linkSize } = layout;
    const axisCount = this.sizes.length;
    const opcode = bytes[position++];
    const netOpcode = inlineCount + this.codeBits + 1;
    if (opcode < inlineCount) return { kind: "CONSTANT", code: opcode };
    if (opcode < netOpcode) return { kind: "BLOCK", width: opcode - inlineCount, position };
    if (opcode === netOpcode)
      return { kind: "NET", net: new NetLeaf(bytes, position, axisCount, layout.net_format) };
    if (opcode === netOpcode + 1) return { kind: "STAGED", stages: this.parseStages(position) };
    if (opcode === netOpcode + 2)
      return { kind: "REFERENCE", target: this.getNode(readInteger(bytes, position, linkSize)) };
    const shortIndex = opcode - (netOpcode + 3 + axisCount);
    const isShort = shortIndex >= 0;
    return {
      kind: isShort ? "SHORT_TEST" : "LONG_TEST",
      axis: isShort ? shortIndex % (1 << this.axisBits) : opcode - netOpcode - 3,
      threshold: isShort
        ? (shortIndex >> this.axisBits) + 1
        : readInteger(bytes, position, thresholdSize),
      link: isShort ? bytes[position] : readInteger(bytes, position + thresholdSize, linkSize),
      end: position + (isShort ? 1 : thresholdSize + linkSize),
      left: null,
      right: null,
    };
  }

  parseStages(position) {
    const stages = [];
    for (let isLast = false; !isLast;) {
      const [axis, shift, mask, maxDigit, width] = this.bytes.subarray(position, position + 5);
      const lengthSize = width ? this.layout.link_size : 0;
      const start = position + 5 + lengthSize;
      stages.push({ axis: axis & 127, shift, mask, radix: maxDigit + 1, width, start });
      position = start + readInteger(this.bytes, position + 5, lengthSize);
      isLast = axis >= 128;
    }
    return stages;
  }

  /** Return the left child of `test` if `isBelow`, and otherwise its right child. */
  getChild(test, isBelow) {
    const distance = test.link - this.inlineCount;
    if (!isBelow) return (test.right ??= this.getNode(test.end + Math.max(distance, 0)));
    test.left ??= distance < 0 ? { kind: "CONSTANT", code: test.link } : this.getNode(test.end);
    return test.left;
  }

  /** Return the label index or -1 for `cell`, which holds valid offsets. Set `isCorrected`. */
  findAnswer(cell, trace) {
    const { offsets, sizes } = this;
    for (let axis = 0; axis < sizes.length; axis++) {
      offsets[axis] = cell[axis];
      sizes[axis] = this.layout.axis_sizes[axis];
    }
    let node = this.root;
    while (node.threshold || node.target) {
      trace?.count(node.kind);
      if (node.target) {
        node = node.target;
        continue;
      }
      const { axis, threshold } = node;
      const isBelow = offsets[axis] < threshold;
      trace?.tests.push({ axis, threshold: cell[axis] - offsets[axis] + threshold, isBelow });
      if (isBelow) sizes[axis] = threshold;
      else {
        offsets[axis] -= threshold;
        sizes[axis] -= threshold;
      }
      node = this.getChild(node, isBelow);
    }
    trace?.count(node.kind);
    if (trace) trace.leaf = node;
    const code = this.findLeafCode(node, trace);
    this.isCorrected = node.net?.isCorrected ?? false;
    return code - this.emptyCodeCount;
  }

  /** Return the Trace of the lookup of `cell`, with its `answer`, `leaf` and box `sizes`. */
  traceLookup(cell) {
    const trace = new Trace();
    trace.count("LOOKUP");
    const answer = this.findAnswer(cell, trace);
    return Object.assign(trace, { answer, isCorrected: this.isCorrected, sizes: [...this.sizes] });
  }

  findLeafCode(leaf, trace) {
    if (leaf.kind === "CONSTANT") return leaf.code;
    if (leaf.kind === "STAGED") return this.findStagedCode(leaf.stages, trace);
    const { bytes, codeBits, offsets, sizes } = this;
    let index = 0;
    for (let axis = 0; axis < sizes.length; axis++) index = index * sizes[axis] + offsets[axis];
    if (leaf.kind === "NET") return leaf.net.findCode(offsets, sizes, index, trace);
    const { position, width } = leaf;
    if (width === codeBits) return readField(bytes, position, index * width, width);
    trace?.count("PALETTE");
    const field = readField(bytes, position, (codeBits << width) + index * width, width);
    return readField(bytes, position, field * codeBits, codeBits);
  }

  findStagedCode(stages, trace) {
    let state = 0;
    for (const { axis, shift, mask, radix, width, start } of stages) {
      trace?.count("STAGE");
      state = state * radix + ((this.offsets[axis] >>> shift) & mask);
      if (width) {
        trace?.count("STAGE_TABLE");
        state = readField(this.bytes, start, state * width, width);
      }
      trace?.stageStates.push(state);
    }
    return state;
  }
}
