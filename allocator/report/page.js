// Answers the pointer, the buttons and the keys, and starts the page.

let drag = null;
let mouse = [];

// The pointer

/** The axes that a drag zooms. One that runs along an axis may drift a little along the other. */
function draggedAxes(from, to) {
  const lengths = [0, 1].map((axis) => Math.abs(to[axis] - from[axis]));
  return [0, 1].filter((axis) => lengths[axis] > (2 * lengths[axis] > lengths[1 - axis] ? 8 : 24));
}

function listenTo(strip) {
  const { node, across, up } = strip;
  const place = (event) => {
    const frame = node.getBoundingClientRect();
    return [event.clientX - frame.left, event.clientY - frame.top];
  };
  node.onpointerdown = (event) => {
    if (event.button !== 0) return;
    drag = { from: place(event), panning: event.shiftKey };
    node.setPointerCapture(event.pointerId);
  };
  node.onpointermove = (event) => {
    const [x, y] = place(event);
    if (!drag) {
      // Some browsers report a move when the page scrolls under a resting mouse.
      if (pointer.anchor && event.clientX === mouse[0] && event.clientY === mouse[1]) return;
      mouse = [event.clientX, event.clientY];
      const time = across.at(strip.shares(x, y)[0]);
      return pointAt(strip.shapeAt(x, y), { mouse, time, across });
    }
    const [width, height] = [x - drag.from[0], y - drag.from[1]];
    if (!drag.panning) {
      const axes = draggedAxes(drag.from, [x, y]);
      const [left, wide] = axes.includes(0) ? [drag.from[0], width] : [0, node.clientWidth];
      const [top, tall] = axes.includes(1) ? [drag.from[1], height] : [0, node.clientHeight];
      return pointAt(null, { selection: axes.length ? { strip, frame: [left, top, wide, tall] } : null });
    }
    drag.from = [x, y];
    changeView(() => {
      across.pan(-width / strip.width);
      up.pan(height / strip.height);
    });
  };
  node.onpointerup = (event) => {
    const [from, to] = [drag?.panning === false && drag.from, place(event)];
    drag = null;
    if (!from) return;
    pointAt(null);
    for (const axis of draggedAxes(from, to)) {
      const view = [across, up][axis];
      const ends = [from, to].map((point) => view.at(strip.shares(...point)[axis]));
      changeView(() => view.show(Math.min(...ends), Math.max(...ends)));
    }
  };
  node.onpointercancel = () => (drag = null);
  node.onpointerleave = () => pointer.anchor || pointAt(null);
  node.ondblclick = showAll;
  node.onwheel = (event) => {
    const sideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (!event.ctrlKey && !event.metaKey && !sideways) return; // The page scrolls as usual.
    event.preventDefault();
    if (sideways) return changeView(() => across.pan(event.deltaX / strip.width));
    const [right, high] = strip.shares(...place(event));
    const factor = 1.01 ** Math.max(-35, Math.min(35, event.deltaY));
    if (right < 0) changeView(() => up.zoom(factor, high));
    else zoomTime(factor, right);
  };
}

// Buttons and keys

const alongTime = (change) => changeView(() => new Set(strips.map((strip) => strip.across)).forEach(change));

/** Zooming out takes the offsets along, fast enough that they are all in view once all the time is. */
function zoomTime(factor, share) {
  for (const [up, across] of new Map(factor > 1 ? strips.map((strip) => [strip.up, strip.across]) : [])) {
    const step = across.scale > 1.001 ? Math.log(factor) / Math.log(across.scale) : 0;
    up.zoom(Math.max(factor, up.scale ** Math.min(step, 1)));
  }
  alongTime((view) => view.zoom(factor, share));
}

function showAll() {
  pointAt(null);
  changeView(() => views.forEach((view) => view.reset()));
}

const KEYS = {
  "+": () => zoomTime(1 / 2),
  "=": () => KEYS["+"](),
  "-": () => zoomTime(2),
  0: showAll,
  ArrowLeft: () => alongTime((view) => view.pan(-0.2)),
  ArrowRight: () => alongTime((view) => view.pan(0.2)),
  "/": () => byId("search").focus(),
};

byId("zoom-in").onclick = KEYS["+"];
byId("zoom-out").onclick = KEYS["-"];
byId("reset").onclick = showAll;
byId("baseline").onchange = (event) => changeView(() => (scenes[1].node.hidden = !event.target.checked));
onkeydown = (event) => {
  if (event.target === byId("search") || event.ctrlKey || event.metaKey || event.altKey || !KEYS[event.key]) return;
  event.preventDefault();
  KEYS[event.key]();
};

layOut();
onscroll = afterMoving;
new ResizeObserver(() => redraw()).observe(byId("columns"));
matchMedia("(prefers-color-scheme: dark)").onchange = () => redraw();
