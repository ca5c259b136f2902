// The scene as objects, and the words and numbers that describe them.
"use strict";

const count = (value) => value.toLocaleString("en-US", { maximumFractionDigits: 2 });
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const COUNT_UNITS = ["", "k", "M", "G", "T", "P", "E"];
const MOST_LISTED = 8;

/** Names reach the page only through this, and so only as text. */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** Turns the rows of a scene into objects that point at each other. All that is drawn is a shape. */
function unpack(scene, conflicts) {
  const items = scene.items.map(([name, tensor, look, offset, size]) => {
    const [role, fill, pool] = scene.looks[look];
    return { name, tensor, role, fill, pool, offset, size, shapes: [], related: [] };
  });
  const relate = (one, other) => {
    one.related.push(other);
    other.related.push(one);
  };
  for (const [index, times] of Object.entries(scene.refills)) items[index].refills = times;
  for (const [first, second] of scene.pairs) {
    items[first].partner = items[second];
    items[second].partner = items[first];
    relate(items[first], items[second]);
  }
  const named = new Map(conflicts.length ? items.map((item) => [item.name, item]) : []);
  for (const [one, ...others] of conflicts.map((names) => names.map((name) => named.get(name)))) {
    for (const other of others) if (one && other && one !== other) relate(one, other);
  }
  const shaped = (owner, start, end, low, high) => {
    const shape = { owner, start, end, low, high };
    owner.shapes.push(shape);
    return shape;
  };
  for (const panel of scene.panels) {
    panel.shapes = panel.boxes.map(([start, end, low, high, index]) => {
      items[index].panel = panel;
      return shaped(items[index], start, end, low, high);
    });
  }
  const [blocks, stalls, commands] = [[], [], []];
  for (const lane of scene.lanes) {
    lane.shapes = lane.blocks.map(([start, end, name, kind, fill, details, touched, command, waits]) => {
      const block = { name, kind, fill, details, waits, shapes: [], related: [] };
      for (const index of touched) relate(block, items[index]);
      (kind === "stall" ? stalls : blocks).push(block);
      if (kind !== "stall") commands[command] = block;
      const inset = kind === "stall" ? 0.37 : 0.06;
      return shaped(block, start, end, inset, 1 - inset);
    });
  }
  const length = ({ shapes: [{ start, end }] }) => end - start;
  stalls.sort((a, b) => length(b) - length(a));
  return { ...scene, items, commands, stalls, named: [...items, ...blocks] };
}

function listed(phrases) {
  const all = [...new Set(phrases)];
  const more = all.length > MOST_LISTED ? ` and ${count(all.length - MOST_LISTED)} more` : "";
  return all.slice(0, MOST_LISTED).join(", ") + more;
}

const range = (from, to) => `${count(from)} to ${count(to)}`;

/** The smallest shape that holds all those of a buffer or a command. */
function extentOf({ shapes }) {
  return shapes.reduce((all, { start, end, low, high }) => ({
    ...all,
    start: Math.min(all.start, start),
    end: Math.max(all.end, end),
    low: Math.min(all.low, low),
    high: Math.max(all.high, high),
  }));
}

/** The times within a buffer's life at which the number of bytes that it holds passes a test. */
function timesHolding({ shapes }, test) {
  const changes = new Map();
  for (const { start, end, low, high } of shapes) {
    changes.set(start, (changes.get(start) ?? 0) + high - low);
    changes.set(end, (changes.get(end) ?? 0) - (high - low));
  }
  const times = [...changes.keys()].sort((a, b) => a - b);
  const found = [];
  let held = 0;
  for (const [index, time] of times.slice(0, -1).entries()) {
    held += changes.get(time);
    if (test(held)) found.push([found.at(-1)?.[1] === time ? found.pop()[0] : time, times[index + 1]]);
  }
  return listed(found.map((ends) => range(...ends)));
}

/** What the card says about a shape: a heading, and rows of a label and a value. */
function describe(shape) {
  const { owner } = shape;
  if (!shape.strip) {
    const rows = ["role", "tensor", "pool"].map((key) => [key, owner[key]]);
    const size = `${count(owner.size)} bytes`;
    return { heading: owner.name, rows: [...rows, ["size", size], ["not drawn", "it holds no data"]] };
  }
  const { scene } = shape.strip;
  const { start, end } = extentOf(owner);
  const timed = scene.unit && end <= scene.timed_end;
  const when = [scene.unit, timed && `${range(start, end)} (${count(end - start)})`];
  if (owner.kind) {
    const heading = { op: "Op ", copy: "Copy of ", stall: "A " }[owner.kind] + owner.name;
    return { heading, rows: [when, ...Object.entries(owner.details)] };
  }
  const power = Math.floor(Math.log2(owner.size) / 10);
  const rounded = power ? ` (${count(owner.size / 1024 ** power)} ${BYTE_UNITS[power]})` : "";
  const address = (offset) => `0x${(BigInt(owner.panel.base) + BigInt(offset)).toString(16)}`;
  const part = shape.high - shape.low < owner.size && owner.shapes.includes(shape);
  const names = (test) => listed(owner.related.filter(test).map((other) => other.name));
  const rows = [
    ["role", owner.role],
    ["tensor", owner.tensor],
    ["other half", owner.partner?.name],
    ["pool", owner.pool],
    ["size", `${count(owner.size)} bytes${rounded}`],
    ["offset", range(owner.offset, owner.offset + owner.size)],
    ["address", `${address(owner.offset)} to ${address(owner.offset + owner.size)}`],
    when,
    ["holds nothing", timesHolding(owner, (held) => !held)],
    ["holds a part", timesHolding(owner, (held) => held && held < owner.size)],
    ["this box", part && `offsets ${range(shape.low, shape.high)}, from ${range(shape.start, shape.end)}`],
    ["slices", owner.refills && count(owner.refills.length + 1)],
    ["ops", names((other) => other.kind === "op")],
    ["conflicts", names((other) => !other.kind && other !== owner.partner)],
  ];
  return { heading: owner.name, rows };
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
