// The card of details, and the outlines that go with it.

let pointer = {};

/** Outlines a shape and describes it beside a point of the window. */
function pointAt(shape, x, y, rest = {}) {
  const tip = byId("tip");
  pointer = { owner: shape?.owner, related: shape?.owner.related, ...rest };
  tip.hidden = !shape;
  if (shape) {
    const { heading, rows } = describe(shape, shape.strip.scene);
    const cells = rows.flatMap(([label, value]) => (value ? [element("dt", "", label), element("dd", "", value)] : []));
    tip.replaceChildren(element("b", "", heading), element("dl", "", ...cells));
    const beside = (at, size, room) => Math.max(0, at + 16 + size < room ? at + 16 : at - 16 - size);
    tip.style.left = "0";
    tip.style.left = `${beside(x, tip.offsetWidth, innerWidth - 16)}px`;
    tip.style.top = `${beside(y, tip.offsetHeight, innerHeight)}px`;
  }
  redraw(false);
}
