// Answers the buttons and the keys, and starts the page.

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
    const step = across.isZoomed ? Math.log(factor) / Math.log(across.scale) : 0;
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
  pointAt(null);
  showBaseline(event.target.checked);
  find(); // Counts the matches again, and ends a highlight, whose button may have gone.
};
byId("columns").addEventListener("focusin", ({ target }) => target.matches(":focus-visible") && reveal(target));
onkeydown = (event) => {
  const action = (event.shiftKey && KEYS[`Shift ${event.key}`]) || KEYS[event.key];
  if (event.target === byId("search") || event.ctrlKey || event.metaKey || event.altKey || !action) return;
  if (action() !== false) event.preventDefault();
};

layOut();
fillLegend();
onscroll = afterMoving;
// This runs after a strip's own handler, and between the strips too.
onpointermove = (event) => {
  mouse = [event.clientX, event.clientY];
};
new ResizeObserver(() => redraw()).observe(byId("columns"));
matchMedia("(prefers-color-scheme: dark)").onchange = () => redraw();
