// The card of details, and the outlines that go with it.

/** What is pointed at. A card that a search or a tap opened has an `anchor`: a time and an offset. */
let pointer = {};

/** Outlines a shape and describes it. `place` has its `anchor`, or else the `mouse` in the window,
 *  and the `stack` of all the shapes that lie there. */
function pointAt(shape, place = {}) {
  pointer = { shape, ...place };
  if (shape) {
    const { heading, rows } = describe(shape);
    const others = (place.stack ?? []).filter((other) => other !== shape).map((other) => other.owner.label);
    if (others.length) rows.push(["also here", `${listed(others)}. Click or tap for the next.`]);
    const cells = rows.flatMap(([label, value]) => (value ? [element("dt", "", label), element("dd", "", value)] : []));
    byId("tip").replaceChildren(element("b", "", heading), element("dl", "", ...cells));
  }
  placeCard();
  redraw(false);
}

/** The plot or the page has moved. An anchored card moves with it; the mouse is now over something else. */
function afterMoving() {
  if (pointer.anchor) placeCard();
  else if (pointer.mouse) pointAt(null);
}

/** Where the anchor is in the window; null if it is out of view, or under the header or the engines. */
function anchorInWindow({ shape, anchor }) {
  const { strip } = shape;
  if (!strip) {
    const { left, bottom } = byId("search").getBoundingClientRect(); // It has no box to stand beside.
    return [left - 16, bottom];
  }
  if (!strip.frame(shape)) return null;
  const point = strip.inWindow(...anchor);
  return strip.shows(...point) ? point : null;
}

function placeCard() {
  const tip = byId("tip");
  const point = pointer.shape && (pointer.anchor ? anchorInWindow(pointer) : pointer.mouse);
  tip.hidden = !point;
  if (!point) return;
  const beside = (at, size, room) => Math.max(0, at + 16 + size < room ? at + 16 : at - 16 - size);
  tip.style.left = "0";
  tip.style.left = `${beside(point[0], tip.offsetWidth, innerWidth - 16)}px`;
  tip.style.top = `${beside(point[1], tip.offsetHeight, innerHeight)}px`;
}
