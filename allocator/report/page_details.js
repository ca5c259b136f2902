// What a card says about a buffer, a command or a bracket.

const MOST_LISTED = 8;

function listed(phrases) {
  const all = [...new Set(phrases)];
  const more = all.length > MOST_LISTED ? ` and ${count(all.length - MOST_LISTED)} more` : "";
  return all.slice(0, MOST_LISTED).join(", ") + more;
}

const range = (from, to) => `${count(from)} to ${count(to)}`;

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

const commonLength = (low, high, otherLow, otherHigh) => Math.min(high, otherHigh) - Math.max(low, otherLow);

/** The buffers that have bytes in common with one: at the same time, or as operands of one command. */
function sharersOf(item) {
  const common = (other) => commonLength(item.offset, item.offset + item.size, other.offset, other.offset + other.size);
  const meets = (a, b) => commonLength(a.start, a.end, b.start, b.end) > 0 && commonLength(a.low, a.high, b.low, b.high) > 0;
  const isNear = (other) => other !== item && other.panel === item.panel && common(other) > 0;
  const operands = item.related.flatMap((other) => (other.kind ? other.related : [])).filter(isNear);
  const boxes = item.panel.shapes.filter((box) => isNear(box.owner) && item.shapes.some((own) => meets(own, box)));
  const sharers = [...operands, ...boxes.map((box) => box.owner)];
  return listed(sharers.map((other) => `${other.label} (${count(common(other))} bytes)`));
}

/** The ops and copies among whose `reads` or `writes` a buffer is. */
function usersOf(item, side) {
  const users = item.related.filter((other) => other[side]?.includes(item));
  return listed(users.map(({ kind, subject }) => (kind === "copy" ? "a copy" : subject)));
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
    const heading = { op: "Op ", copy: "Copy of ", stall: "A ", bracket: "" }[owner.kind] + owner.name;
    return { heading, rows: [when, ["in", owner.bracket?.name], ...Object.entries(owner.details)] };
  }
  const power = Math.floor(Math.log2(owner.size) / 10);
  const rounded = power ? ` (${count(owner.size / 1024 ** power)} ${BYTE_UNITS[power]})` : "";
  const address = (offset) => `0x${(BigInt(owner.panel.base) + BigInt(offset)).toString(16)}`;
  const part = shape.high - shape.low < owner.size && owner.shapes.includes(shape);
  const conflicts = owner.related.filter((other) => !other.kind && other !== owner.partner);
  const rows = [
    ["role", owner.role],
    ["tensor", owner.tensor],
    ["rows", owner.rows && `room for ${count(owner.rows[0])} of ${count(owner.rows[1])}`],
    ["other half", owner.partner?.name],
    ["pool", owner.pool],
    ["size", `${count(owner.size)} bytes${rounded}`],
    ["offset", range(owner.offset, owner.offset + owner.size)],
    ["address", `${address(owner.offset)} to ${address(owner.offset + owner.size)}`],
    when,
    ["holds nothing", timesHolding(owner, (held) => !held)],
    ["holds a part", timesHolding(owner, (held) => held && held < owner.size)],
    ["this box", part && `offsets ${range(shape.low, shape.high)}, from ${range(shape.start, shape.end)}`],
    [owner.rows ? "stripes" : "slices", owner.refills && count(owner.refills.length + 1)],
    ["written by", usersOf(owner, "writes")],
    ["read by", usersOf(owner, "reads")],
    ["shares with", sharersOf(owner)],
    ["conflicts", listed(conflicts.map((other) => other.name))],
  ];
  return { heading: owner.name, rows };
}
