// The scene as objects.
"use strict";

const count = (value) => value.toLocaleString("en-US", { maximumFractionDigits: 2 });
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];

/** Names reach the page only through this, and so only as text. */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** Turns the rows of a scene into objects that point at each other. All that is drawn is a shape. */
function unpack(scene, conflicts) {
  const items = scene.items.map(([name, tensor, look, offset, size], index) => {
    const [role, fill, pool] = scene.looks[look];
    const [label, rows] = [scene.labels[index] ?? name, scene.rings[index]];
    return { name, label, rows, tensor, role, fill, pool, offset, size, shapes: [], related: [] };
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
    lane.shapes = lane.blocks.map((row) => {
      const [start, end, subject, short, suffix, kind, fill, details, read, written, command, waits, slot] = row;
      const [name, label] = [subject + suffix, (short || subject) + suffix];
      const [reads, writes] = [read, written].map((indices) => indices.map((index) => items[index]));
      const block = { name, label, subject, kind, fill, details, reads, writes, waits, slot, shapes: [], related: [] };
      for (const item of [...reads, ...writes]) relate(block, item);
      (kind === "stall" ? stalls : blocks).push(block);
      if (kind !== "stall") commands[command] = block;
      const inset = kind === "stall" ? 0.37 : 0.06;
      return shaped(block, start, end, inset, 1 - inset);
    });
  }
  const brackets = [];
  for (const row of scene.bracket_rows) {
    row.shapes = row.brackets.map(([start, end, labels, details, inside, indices]) => {
      const related = indices.map((index) => commands[index]);
      const bracket = { name: labels[0], labels, kind: "bracket", details, inside, shapes: [], related };
      for (const command of related) command.bracket = bracket;
      brackets.push(bracket);
      return shaped(bracket, start, end, 0, 1);
    });
  }
  const length = ({ shapes: [{ start, end }] }) => end - start;
  stalls.sort((a, b) => length(b) - length(a));
  return { ...scene, items, commands, stalls, named: [...items, ...brackets, ...blocks] };
}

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
