// Draws the strips of a column: a pool, an engine's lane, a row of brackets, or the time axis.

const GUTTER = 76;
const WIDEST_INSTANT = 8; // The pixels for what takes no time, such as a view.
const LINES = {
  peak: { colour: "ink", width: 1, dashes: [] },
  bound: { colour: "bound", width: 2, dashes: [2, 4] },
  load: { colour: "bound", width: 1, dashes: [2, 3] },
  capacity: { colour: "capacity", width: 2, dashes: [8, 4] },
};
const ink = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** Two canvases: the picture, and over it what follows the pointer, which is cheap to redraw. */
class Strip {
  constructor(scene, across, up, shapes, height, inset = 0) {
    Object.assign(this, { scene, across, up, inset });
    // One colour after another, since changing it is what takes a canvas time.
    const [lasting, instant] = [new Map(), new Map()];
    this.instants = 0;
    for (const shape of shapes) {
      shape.strip = this;
      const byFill = shape.start < shape.end ? lasting : instant;
      if (!byFill.has(shape.owner.fill)) byFill.set(shape.owner.fill, []);
      byFill.get(shape.owner.fill).push(shape);
      if (byFill === instant) this.instants += 1;
    }
    this.byFill = [...lasting, ...instant];
    this.shapes = shapes;
    this.canvases = [element("canvas", ""), element("canvas", "")];
    this.node = element("div", "strip", ...this.canvases);
    this.node.style.height = `${height}px`;
  }

  x(time) {
    return GUTTER + ((time - this.across.low) / (this.across.high - this.across.low)) * this.width;
  }

  y(offset) {
    return this.inset + ((this.up.high - offset) / (this.up.high - this.up.low)) * this.height;
  }

  /** Where a point of the strip lies in its plot, as shares of the way right and up. */
  shares(x, y) {
    return [(x - GUTTER) / this.width, 1 - (y - this.inset) / this.height];
  }

  /** The point of the window for a time and an offset, or else the nearest one in the plot. */
  inWindow(time, offset) {
    const { left, top } = this.node.getBoundingClientRect();
    const within = (value, first, length) => Math.min(Math.max(value, first + 1), first + length - 2);
    return [left + within(this.x(time), GUTTER, this.width), top + within(this.y(offset), this.inset, this.height)];
  }

  shows(x, y) {
    return this.node.contains(document.elementFromPoint(x, y));
  }

  /** The left and right of what takes no time. It is as wide as it can be without hiding the rest. */
  around(time, [place, peers] = [0, 1]) {
    const room = Math.min(WIDEST_INSTANT, (this.width * this.across.scale) / (4 * this.instants + 1));
    const width = room * Math.min(1, 6 / peers);
    const first = Math.min(Math.max(this.x(time) - (peers * width) / 2, GUTTER), GUTTER + this.width - peers * width);
    return [first + place * width, first + (place + 1) * width];
  }

  /** A shape's left, top, width and height, cut to just outside the plot; null if it is out of view. */
  frame({ start, end, low, high, owner }) {
    const { across, up } = this;
    if (end < across.low || start > across.high || high < up.low || low > up.high) return null;
    const [from, to] = owner && start === end ? this.around(start, owner.slot) : [this.x(start), this.x(end)];
    const left = Math.max(from, GUTTER - 3);
    const top = Math.max(this.y(high), this.inset - 3);
    const right = Math.min(to, GUTTER + this.width + 3);
    return [left, top, right - left, Math.min(this.y(low), this.inset + this.height + 3) - top];
  }

  /** The shapes under a point, smallest first, or else the nearest one within `reach` pixels. */
  shapesAt(x, y, reach = 2) {
    const under = [];
    let [near, nearest] = [[], reach];
    for (const shape of x >= GUTTER ? this.shapes : []) {
      const frame = this.frame(shape);
      if (!frame) continue;
      const [left, top, width, height] = frame;
      const distance = Math.max(left - x, x - left - width, top - y, y - top - height);
      if (distance < 0) under.push([width * height, shape]);
      else if (distance <= nearest) [near, nearest] = [[shape], distance];
    }
    return under.length ? under.sort((a, b) => a[0] - b[0]).map(([, shape]) => shape) : near;
  }

  cleared(layer) {
    const canvas = this.canvases[layer];
    const { clientWidth, clientHeight } = this.node;
    [this.width, this.height] = [Math.max(clientWidth - GUTTER, 1), clientHeight - 2 * this.inset];
    canvas.style.width = `${clientWidth}px`;
    canvas.width = Math.round(clientWidth * devicePixelRatio);
    canvas.height = Math.round(clientHeight * devicePixelRatio);
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${ink("font")}`;
    pen.textBaseline = "middle";
    return pen;
  }

  clip(pen) {
    pen.beginPath();
    pen.rect(GUTTER, this.inset, this.width, this.height);
    pen.clip();
  }

  timeTicks() {
    const { across, scene } = this;
    const all = scene.unit ? timeTicks(across.low, across.high, Math.max(2, this.width / 90)) : [];
    return all.filter(([time]) => time <= scene.timed_end || scene.timed_end === scene.end);
  }

  gutter(pen, y, text, colour) {
    pen.fillStyle = ink(colour);
    pen.textAlign = "right";
    pen.fillText(text, GUTTER - 8, y, GUTTER - 8);
  }

  /** `matches` is the set of what a search found, or null. */
  draw(matches) {
    const pen = this.cleared(0);
    pen.fillStyle = ink("panel");
    pen.fillRect(GUTTER, this.inset, this.width, this.height);
    pen.fillStyle = ink("grid");
    for (const [time] of this.timeTicks()) pen.fillRect(Math.floor(this.x(time)), this.inset, 1, this.height);
    this.drawScale(pen);
    pen.save();
    this.clip(pen);
    const roomy = this.drawShapes(pen, matches);
    this.drawDetails(pen, roomy, matches);
    pen.restore();
    this.drawMarks(pen);
  }

  /** Returns the shapes, with their frames, that need more than a fill. */
  drawShapes(pen, matches) {
    const roomy = [];
    const found = [];
    pen.globalAlpha = matches ? 0.25 : 1;
    for (const [fill, shapes] of this.byFill) {
      pen.fillStyle = fill;
      for (const shape of shapes) {
        const frame = this.frame(shape);
        if (!frame) continue;
        const [left, top, width, height] = frame;
        const gap = width > 3 && height > 3 ? 0.5 : 0;
        pen.fillRect(left + gap, top + gap, Math.max(width - 2 * gap, 0.7), Math.max(height - 2 * gap, 0.3));
        if (gap || shape.owner.partner) roomy.push([shape, frame]);
        if (matches?.has(shape.owner)) found.push([shape, frame]);
      }
    }
    pen.globalAlpha = 1;
    pen.strokeStyle = ink("ink");
    for (const [shape, [left, top, width, height]] of found) {
      pen.fillStyle = shape.owner.fill;
      pen.fillRect(left, top, Math.max(width, 1), Math.max(height, 1));
      if (found.length < 500) pen.strokeRect(left, top, Math.max(width, 1), Math.max(height, 1));
    }
    return roomy;
  }

  drawDetails(pen, roomy, matches) {
    const [label, dimmedLabel, tie] = ["label", "ink", "tie"].map(ink);
    const written = [];
    pen.textAlign = "center";
    pen.strokeStyle = dimmedLabel;
    pen.lineWidth = 1;
    for (const [shape, frame] of roomy) {
      const { owner } = shape;
      const [left, top, width, height] = frame;
      const isDimmed = matches && !matches.has(owner);
      pen.globalAlpha = isDimmed ? 0.35 : 1;
      if (shape.start === shape.end) pen.strokeRect(left + 0.5, top + 0.5, width - 1, height - 1);
      pen.fillStyle = "#fffb";
      if (owner.refills?.length < (this.x(shape.end) - this.x(shape.start)) / 8) {
        for (const time of owner.refills) pen.fillRect(this.x(time), top, 1, height);
      }
      const text = height >= 11 && width > 12 && fitted(pen, owner.label, width - 6);
      if (!text) continue;
      // Where buffers overlap, so might their labels.
      const [x, y, reach] = [left + width / 2, top + height / 2 + 0.5, pen.measureText(text).width / 2];
      if (written.some(([x2, y2, reach2]) => Math.abs(y - y2) < 10 && Math.abs(x - x2) < reach + reach2)) continue;
      written.push([x, y, reach]);
      // A dimmed fill is nearly the page's own colour, which may be dark.
      pen.globalAlpha = isDimmed ? 0.9 : 1;
      pen.fillStyle = isDimmed ? dimmedLabel : label;
      pen.fillText(text, x, y);
    }
    pen.fillStyle = pen.strokeStyle = tie;
    pen.lineWidth = 1.3;
    pen.globalAlpha = matches ? 0.35 : 1;
    for (const [shape, frame] of roomy) {
      const other = shape.owner.partner?.shapes[0];
      if (other?.strip === this && frame[2] > 4) this.drawTie(pen, shape, other);
    }
    pen.globalAlpha = 1;
  }

  /** Joins the halves of a double buffer, just after the later one begins, clear of their labels. */
  drawTie(pen, ...halves) {
    const step = Math.min(5, ...halves.map((half) => (this.x(half.end) - this.x(half.start)) / 2));
    const meeting = Math.max(GUTTER, ...halves.map((half) => this.x(half.start))) + step;
    const ends = halves.map((half, index) => {
      const [top, bottom] = [this.y(half.high), this.y(half.low)];
      const depth = Math.min(6, (bottom - top) / 2);
      return [Math.min(meeting, this.x(half.end) - 2), halves[1 - index].low > half.low ? top + depth : bottom - depth];
    });
    pen.beginPath();
    for (const end of ends) pen.lineTo(...end);
    pen.stroke();
    pen.beginPath();
    pen.arc(...ends[0], 2.2, 0, 2 * Math.PI);
    pen.fill();
  }

  drawMarks() {}

  outline(pen, owners, colour, width) {
    pen.strokeStyle = ink(colour);
    pen.lineWidth = width;
    for (const { shapes } of owners) {
      for (const shape of shapes) {
        const frame = shape.strip === this && this.frame(shape);
        if (frame) pen.strokeRect(frame[0], frame[1], Math.max(frame[2], 1), Math.max(frame[3], 1));
      }
    }
  }

  /** Outlines what is pointed at, touched and waited for, and shows the pointer's time and any selection. */
  drawPointer({ shape, time, across, selection }) {
    const pen = this.cleared(1);
    this.clip(pen);
    if (shape?.strip?.scene === this.scene) {
      const { owner } = shape;
      this.outline(pen, owner.related, "ink", 1);
      this.outline(pen, owner.waits?.map((command) => this.scene.commands[command]) ?? [], "bound", 3);
      this.outline(pen, [owner], "ink", 2);
    }
    pen.fillStyle = ink("ink");
    pen.globalAlpha = 0.3;
    if (across === this.across && this.scene.unit) pen.fillRect(this.x(time), this.inset, 1, this.height);
    pen.globalAlpha = 0.15;
    if (selection?.strip === this) pen.fillRect(...selection.frame);
  }
}

class PoolStrip extends Strip {
  constructor(scene, across, up, panel, height) {
    super(scene, across, up, panel.shapes, height, 7);
    this.panel = panel;
    this.node.ariaLabel = `The buffers of ${panel.name}`;
    this.node.role = "img";
  }

  offsetTicks(pen) {
    const fit = (label) => pen.measureText(label).width <= GUTTER - 8;
    return byteTicks(this.up.low, this.up.high, Math.max(2, this.height / 36), fit);
  }

  draw(matches) {
    // A finger scrolls the page, unless there are offsets to pan to.
    this.node.style.touchAction = this.up.isZoomed ? "none" : "";
    super.draw(matches);
  }

  drawScale(pen) {
    for (const [offset, label] of this.offsetTicks(pen).marks) {
      pen.fillStyle = ink("grid");
      pen.fillRect(GUTTER - 4, Math.floor(this.y(offset)), this.width + 4, 1);
      this.gutter(pen, this.y(offset), label, "faint");
    }
  }

  drawDetails(pen, roomy, matches) {
    pen.fillStyle = ink("overlap");
    for (const [start, end, low, high] of matches ? [] : this.panel.overlaps) {
      pen.fillRect(...(this.frame({ start, end, low, high }) ?? [0, 0, 0, 0]));
    }
    super.drawDetails(pen, roomy, matches);
  }

  drawMarks(pen) {
    const { peak, capacity } = Object.fromEntries(this.panel.marks);
    const x = this.x(this.panel.fullest);
    if (this.panel.fullest !== null && x >= GUTTER) {
      const y = Math.max(this.y(peak), this.inset);
      pen.fillStyle = ink("ink");
      pen.fill(new Path2D(`M${x} ${y}l-4.5-7h9z`));
    }
    this.clip(pen);
    if (peak > capacity) {
      pen.globalAlpha = 0.22;
      pen.fillStyle = ink("capacity");
      pen.fillRect(GUTTER, this.y(peak), this.width, this.y(capacity) - this.y(peak));
      pen.globalAlpha = 1;
    }
    for (const [kind, offset] of this.panel.marks) {
      pen.strokeStyle = ink(LINES[kind].colour);
      pen.lineWidth = LINES[kind].width;
      pen.setLineDash(LINES[kind].dashes);
      pen.stroke(new Path2D(`M${GUTTER} ${this.y(offset)}h${this.width}`));
    }
    this.drawOrigin(pen);
  }

  /** Says what labels such as `+128 B` are added to. */
  drawOrigin(pen) {
    const { origin } = this.offsetTicks(pen);
    if (!origin) return;
    const [text, bottom] = [`+0 is offset ${count(origin)}`, this.inset + this.height];
    pen.fillStyle = ink("paper");
    pen.fillRect(GUTTER, bottom - 16, pen.measureText(text).width + 10, 16);
    pen.fillStyle = ink("ink");
    pen.textAlign = "left";
    pen.fillText(text, GUTTER + 5, bottom - 7);
  }
}

class LaneStrip extends Strip {
  constructor(scene, across, lane) {
    super(scene, across, new View(0, 1, 1), lane.shapes, 27, 1);
    this.name = lane.name;
    this.node.ariaLabel = `The commands of ${lane.name}`;
    this.node.role = "img";
  }

  drawScale(pen) {
    this.gutter(pen, this.y(0.5), fitted(pen, this.name, GUTTER - 8, 4), "ink");
  }
}

class BracketStrip extends Strip {
  constructor(scene, across, row) {
    super(scene, across, new View(0, 1, 1), row.shapes, 19, 1);
    this.name = row.name;
    this.node.ariaLabel = row.shapes.map((shape) => shape.owner.name).join("; ");
    this.node.role = "img";
  }

  draw(matches) {
    const pen = this.cleared(0);
    const y = Math.floor(this.y(0.5)) + 0.5;
    this.gutter(pen, y, this.name, "faint");
    this.clip(pen);
    pen.textAlign = "center";
    for (const shape of this.shapes) {
      const frame = this.frame(shape);
      if (!frame) continue;
      const [left, top, width, height] = frame;
      const isFound = matches?.has(shape.owner);
      pen.fillStyle = ink("ink");
      if (isFound) pen.fillRect(left, top, width, height);
      pen.fillStyle = pen.strokeStyle = ink(isFound ? "paper" : "ink");
      const label = shape.owner.labels.find((text) => pen.measureText(text).width <= width - 10) ?? "";
      const arm = Math.max(0, (width - pen.measureText(label).width) / 2 - (label ? 4 : 1));
      pen.stroke(new Path2D(`M${left + 1} ${top}V${y}h${arm}M${left + width - 1} ${top}V${y}h${-arm}`));
      pen.fillText(label, left + width / 2, y + 0.5);
    }
  }
}

class AxisStrip extends Strip {
  constructor(scene, across) {
    super(scene, across, new View(0, 1, 1), [], 22);
  }

  draw() {
    const pen = this.cleared(0);
    this.gutter(pen, 11, this.scene.unit.split(" ")[0], "faint");
    for (const [time, label] of this.timeTicks()) {
      const x = this.x(time);
      pen.textAlign = x < GUTTER + 20 ? "left" : x > GUTTER + this.width - 20 ? "right" : "center";
      pen.fillText(label, x, 11);
    }
  }
}

/** The text, or at least `least` characters around an ellipsis, or its final `[2]`, or nothing. */
function fitted(pen, text, width, least = 14) {
  const whole = pen.measureText(text).width;
  if (whole <= width) return text;
  if (text.startsWith("...")) return fitted(pen, text.replace(/^\.+/, ""), width, least);
  const half = Math.floor((text.length * (width - 16)) / whole / 2);
  if (2 * half >= least) return `${text.slice(0, half)}…${text.slice(-half)}`;
  const number = /\[\d+\]$/.exec(text)?.[0] ?? "";
  return pen.measureText(number).width <= width ? number : "";
}
