// The part of an axis that is in view, and its ticks.

const COUNT_UNITS = ["", "k", "M", "G", "T", "P", "E"];

/** The part of an axis that is in view. Strips that share one zoom together. */
class View {
  constructor(first, last, narrowest) {
    this.span(first, last, narrowest);
  }

  /** Sets the ends of the whole axis. A view that was zoomed in stays where it is, as far as it can. */
  span(first, last, narrowest) {
    const wasZoomed = this.isZoomed;
    Object.assign(this, { first, last, narrowest: Math.min(narrowest, last - first) });
    if (wasZoomed) this.show(this.low, this.high);
    else this.reset();
  }

  reset() {
    this.show(this.first, this.last);
  }

  show(low, high) {
    const width = Math.min(Math.max(high - low, this.narrowest), this.last - this.first);
    this.low = Math.min(Math.max((low + high - width) / 2, this.first), this.last - width);
    this.high = this.low + width;
  }

  at(share) {
    return this.low + share * (this.high - this.low);
  }

  shareOf(value) {
    return Math.min(Math.max((value - this.low) / (this.high - this.low), 0), 1);
  }

  /** How many times the whole axis is longer than the part in view. */
  get scale() {
    return (this.last - this.first) / (this.high - this.low);
  }

  get isZoomed() {
    return this.scale > 1.001;
  }

  zoom(factor, share = 0.5) {
    if (factor < 1 && this.high - this.low <= this.narrowest) return;
    this.show(this.at(share - share * factor), this.at(share + (1 - share) * factor));
  }

  pan(share) {
    this.show(this.at(share), this.at(1 + share));
  }
}

function ticks(low, high, step, label) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.max(0, Math.floor(high / step) - first + 1) }, (_, index) => {
    const value = (first + index) * step;
    return [value, value ? label(value) : "0"];
  });
}

/** Offsets at multiples of a power of two, in the largest unit that is exact and whose labels `fit`.
 *  If there is none, the labels count from `origin`. */
function byteTicks(low, high, most, fit) {
  const step = 2 ** Math.max(0, Math.ceil(Math.log2((high - low) / most)));
  const inUnits = (largest) => {
    const power = Math.max(0, Math.floor(Math.log2(Math.min(largest, 4 * step)) / 10));
    return (value) => `${count(value / 1024 ** power)} ${BYTE_UNITS[power]}`;
  };
  for (const label of [inUnits(high), count]) {
    const marks = ticks(low, high, step, label);
    if (marks.every(([, text]) => fit(text))) return { marks, origin: 0 };
  }
  const origin = Math.ceil(low / step) * step;
  return { marks: ticks(low, high, step, (value) => `+${inUnits(high - origin)(value - origin)}`), origin };
}

/** Times at multiples of 1, 2 or 5 times a power of ten. */
function timeTicks(low, high, most) {
  const rough = Math.max((high - low) / most, 1);
  const step = [1, 2, 5, 10].map((m) => m * 10 ** Math.floor(Math.log10(rough))).find((s) => s >= rough);
  const largest = Math.max(-low, high);
  const wanted = largest >= 1e5 ? Math.floor(Math.log10(largest) / 3) : 0;
  const power = step * 100 < 1000 ** wanted ? 0 : wanted;
  return ticks(low, high, step, (value) => count(value / 1000 ** power) + COUNT_UNITS[power]);
}
