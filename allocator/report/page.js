// Answers the pointer, the buttons and the keys, and starts the page.

const FINGER = 12; // How many pixels a tap may miss by.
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
      const time = across.at(strip.shares(x, y)[0]);
      return pointAt(strip.shapeAt(x, y), { mouse: [event.clientX, event.clientY], time, across });
    }
    const [width, height] = [x - drag.from[0], y - drag.from[1]];
    if (!drag.panning) {
      const axes = draggedAxes(drag.from, [x, y]);
      const [left, wide] = axes.includes(0) ? [drag.from[0], width] : [0, node.clientWidth];
      const [top, tall] = axes.includes(1) ? [drag.from[1], height] : [0, node.clientHeight];
      if (axes.length) pointAt(null, { selection: { strip, frame: [left, top, wide, tall] } });
      else if (pointer.selection) pointAt(null);
      return;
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
    const axes = draggedAxes(from, to);
    if (!axes.length && event.pointerType !== "mouse") {
      const [right, high] = strip.shares(...to);
      return pointAt(strip.shapeAt(...to, FINGER), { anchor: [across.at(right), up.at(high)] });
    }
    if (axes.length) pointAt(null);
    for (const axis of axes) {
      const view = [across, up][axis];
      const ends = [from, to].map((point) => view.at(strip.shares(...point)[axis]));
      changeView(() => view.show(Math.min(...ends), Math.max(...ends)));
    }
  };
  node.onpointercancel = () => {
    drag = null;
    if (pointer.selection) pointAt(null);
  };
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

/** Where along a view to zoom so that the shape of an anchored card stays in view. */
function centreOf(view) {
  const { strip, start, end, low, high } = (pointer.anchor && pointer.shape) || {};
  if (view === strip?.across) return view.shareOf((start + end) / 2);
  return view === strip?.up ? view.shareOf((low + high) / 2) : 0.5;
}

const offsetViews = () => [...new Set(strips.map((strip) => strip.up))];

function zoomOffsets(factor) {
  changeView(() => offsetViews().forEach((view) => view.zoom(factor, centreOf(view))));
}

/** Returns whether there was anywhere to pan to. */
function panOffsets(share) {
  const left = (view) => (share > 0 ? view.last - view.high : view.low - view.first);
  const movable = offsetViews().filter((view) => left(view) > (view.high - view.low) / 1000);
  if (movable.length) changeView(() => movable.forEach((view) => view.pan(share)));
  return movable.length > 0;
}

/** Zooming out takes the offsets along, fast enough that they are all in view once all the time is. */
function zoomTime(factor, share) {
  for (const [up, across] of new Map(factor > 1 ? strips.map((strip) => [strip.up, strip.across]) : [])) {
    const step = across.scale > 1.001 ? Math.log(factor) / Math.log(across.scale) : 0;
    up.zoom(Math.max(factor, up.scale ** Math.min(step, 1)));
  }
  alongTime((view) => view.zoom(factor, share ?? centreOf(view)));
}

function showAll() {
  pointAt(null);
  changeView(() => views.forEach((view) => view.reset()));
}

/** A key whose action returns false keeps its usual job, such as scrolling the page. */
const KEYS = {
  "+": () => zoomTime(1 / 2),
  "=": () => KEYS["+"](),
  "-": () => zoomTime(2),
  0: showAll,
  ArrowLeft: () => alongTime((view) => view.pan(-0.2)),
  ArrowRight: () => alongTime((view) => view.pan(0.2)),
  ArrowUp: () => panOffsets(0.2),
  ArrowDown: () => panOffsets(-0.2),
  "Shift ArrowUp": () => zoomOffsets(1 / 2),
  "Shift ArrowDown": () => zoomOffsets(2),
  "/": () => byId("search").focus(),
  Escape: () => {
    pointAt(null);
    clearSearch();
  },
};

byId("zoom-in").onclick = KEYS["+"];
byId("zoom-out").onclick = KEYS["-"];
byId("reset").onclick = showAll;
byId("baseline").onchange = (event) => {
  find(); // Ends a highlight, whose button may be about to go.
  changeView(() => (scenes[1].node.hidden = !event.target.checked));
};
onkeydown = (event) => {
  const action = (event.shiftKey && KEYS[`Shift ${event.key}`]) || KEYS[event.key];
  if (event.target === byId("search") || event.ctrlKey || event.metaKey || event.altKey || !action) return;
  if (action() !== false) event.preventDefault();
};

layOut();
onscroll = afterMoving;
// This runs after a strip's own handler, and between the strips too.
onpointermove = (event) => {
  mouse = [event.clientX, event.clientY];
};
new ResizeObserver(() => redraw()).observe(byId("columns"));
matchMedia("(prefers-color-scheme: dark)").onchange = () => redraw();
