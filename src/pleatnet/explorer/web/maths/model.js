// The prediction of a whole model, which has one net or one per class. It mirrors ScoredRows in
// the classifier, and looks scores up among the cuts instead of evaluating the tails.

import { Net } from "./network.js";
import { countBelow } from "./numbers.js";

/** Return the uncompressed log-odds of `trend` at `score`; see Trend in the classifier. */
function computeTrend({ cuts, firstPositive, slope, offsets }, score) {
  const index = countBelow(cuts, score);
  const distance = Math.min(
    score - (cuts[index - 1] ?? -Infinity),
    (cuts[index] ?? Infinity) - score,
  );
  const isPositive = (index + firstPositive) % 2;
  return Math.max((isPositive ? 1 : -1) * (slope * distance + offsets[isPositive]), -1e300);
}

export class Model {
  /** `netPayloads` are the `nets` of a route. */
  constructor(netPayloads) {
    this.netPayloads = netPayloads;
    this.fronts = netPayloads.map(({ front, network }) => new Net(front ?? network));
    this.weightCount = this.fronts.reduce((sum, { weights }) => sum + weights.length, 0);
  }

  /**
   * Evaluate each net on `points` (pointCount, columnCount). Return its `scores`, `answers` and
   * `regionIds`, each of shape (pointCount). Two points with a cut between them differ in their
   * `regionIds`. A keyed tail is omitted, as its slots have a negligible area.
   */
  evaluateNets(points) {
    return this.netPayloads.map(({ head }, index) => {
      const scores = this.fronts[index].forward(points);
      if (!head) {
        const answers = this.fronts[index].selectClasses(scores);
        return { scores, answers, regionIds: answers };
      }
      const regionIds = scores.map((score) => countBelow(head.cuts, head.sign * score));
      return { scores, regionIds, answers: regionIds.map((id) => (id + head.firstPositive) % 2) };
    });
  }

  /**
   * Return the class indices (`answers`) and the `regionIds` of `points`. With one net per class,
   * the highest trend wins among the positive nets, or among all nets if none is positive.
   */
  predict(points) {
    const results = this.evaluateNets(points);
    if (results.length === 1) return results[0];
    const answers = results[0].scores.map((_, point) => {
      let [bestClass, bestVote, bestTrend] = [0, -1, -Infinity];
      results.forEach(({ scores, answers: votes }, code) => {
        if (votes[point] < bestVote) return;
        const trend = computeTrend(this.netPayloads[code].trend, scores[point]);
        if (votes[point] > bestVote || trend > bestTrend)
          [bestClass, bestVote, bestTrend] = [code, votes[point], trend];
      });
      return bestClass;
    });
    return { answers, regionIds: answers };
  }
}
