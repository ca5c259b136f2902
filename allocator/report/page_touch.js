// Answers fingers: a tap opens a card, one finger pans, and two also zoom.

const FINGER = 12; // How many pixels a tap may miss by, or move.
const LEAST_SPREAD = 30; // Along an axis on which two fingers are closer than this, they do not zoom.

function tap(strip, point) {
  const [right, high] = strip.shares(...point);
  pointInto(strip.shapesAt(...point, FINGER), 1, { anchor: [strip.across.at(right), strip.up.at(high)] });
}

/** Moves the view so that what was under the fingers `before` is under them `after`. */
function follow(strip, before, after) {
  const middle = (points) => [0, 1].map((axis) => (points[0][axis] + points.at(-1)[axis]) / 2);
  const [wider, taller] = [0, 1].map((axis) => {
    const [was, is] = [before, after].map((points) => Math.abs(points[0][axis] - points.at(-1)[axis]));
    return Math.min(was, is) < LEAST_SPREAD ? 1 : was / is;
  });
  const [from, to] = [before, after].map((points) => strip.shares(...middle(points)));
  if (wider !== 1) zoomTime(wider, from[0]);
  changeView(() => {
    strip.up.zoom(taller, from[1]);
    strip.across.pan(from[0] - to[0]);
    strip.up.pan(from[1] - to[1]);
  });
}

function listenToFingers(strip) {
  const fingers = new Map();
  let isTap = false;
  const on = (type, act) =>
    strip.node.addEventListener(type, (event) => event.pointerType === "touch" && act(event.pointerId, placeIn(strip, event)));
  on("pointerdown", (finger, point) => {
    fingers.set(finger, point);
    isTap = fingers.size === 1;
  });
  on("pointermove", (finger, point) => {
    const last = fingers.get(finger);
    if (!last || (isTap && Math.hypot(point[0] - last[0], point[1] - last[1]) < FINGER)) return;
    isTap = false;
    const before = [...fingers.values()];
    fingers.set(finger, point);
    follow(strip, before, [...fingers.values()]);
  });
  on("pointerup", (finger, point) => fingers.delete(finger) && isTap && tap(strip, point));
  on("pointercancel", (finger) => fingers.delete(finger));
}
