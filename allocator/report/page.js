// Lays the page out, and answers the pointer, the keyboard and the search box.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const scenes = data.columns.map((scene) => unpack(scene, data.conflicts));
const strips = [];
const views = new Map();
const search = { matches: null, inOrder: [], current: -1 };
let pointer = {};
let drag = null;

// Layout

/** The columns share a view, and so a scale, wherever they show the same thing. */
function sharedView(key, firsts, lasts) {
  const [first, last] = [Math.min(...firsts), Math.max(...lasts)];
  const narrowest = key ? Math.max(2, (last - first) / 1e12) : 1e-4; // An axis with no unit runs from 0 to 1.
  if (!views.has(key)) views.set(key, new View(first, last, narrowest));
  return views.get(key);
}

function placed(strip) {
  strips.push(strip);
  listenTo(strip);
  return strip.node;
}

function figuresOf(scene) {
  const figure = ([name, value], className) =>
    element("div", className, element("small", "", name), element("b", "", value));
  const figures = [figure(["status", scene.status], scene.status), ...scene.figures.map((pair) => figure(pair, ""))];
  return element("div", "heading", element("h2", "", scene.heading), element("div", "figures", ...figures));
}

function captionOf(panel, top) {
  const marks = panel.marks.map(([kind, offset]) =>
    element("span", `mark ${kind}`, `${kind} ${count(offset)}${offset > top ? " ↑" : ""}`),
  );
  return element("div", "caption", element("h3", "", panel.name), element("span", "note", panel.note), ...marks);
}

function layOut() {
  const panels = scenes.flatMap((scene) => scene.panels);
  const pools = [...new Set(panels.map((panel) => panel.name))];
  const major = new Set(panels.filter((panel) => !panel.minor).map((panel) => panel.name));
  const lanes = Math.min(scenes[0].lanes.length, 8);
  const room = innerHeight - 290 - 27 * lanes - 30 * pools.length - 84 * (pools.length - major.size);
  for (const scene of scenes) {
    const alike = scenes.filter((other) => other.unit === scene.unit);
    const across = sharedView(scene.unit, alike.map((s) => s.start), alike.map((s) => s.end));
    const fault = !["optimal", "feasible"].includes(scene.status);
    const since = scene.unit.includes(" ") ? ` The axis shows ${scene.unit}.` : "";
    const remarks = element("p", fault ? "remarks fault" : "remarks", scene.remarks.join(" ") + since);
    const rows = [figuresOf(scene), fault ? remarks : element("div", "")];
    for (const name of pools) {
      const panel = scene.panels.find((own) => own.name === name);
      const up = sharedView(`pool ${name}`, [0], panels.filter((p) => p.name === name).map((p) => p.top));
      const height = major.has(name) || !major.size ? Math.max(110, room / (major.size || pools.length)) : 84;
      const strip = panel && new PoolStrip(scene, across, up, panel, Math.round(height));
      rows.push(element("div", "pool", ...(panel ? [captionOf(panel, up.last), placed(strip)] : [])));
    }
    const below = scene.lanes.map((lane) => new LaneStrip(scene, across, lane));
    if (scene.unit) below.push(new AxisStrip(scene, across));
    const engines = element("div", below.length <= 9 ? "engines few" : "engines");
    for (const strip of below) engines.append(placed(strip));
    rows.push(engines, ...(fault ? [] : [remarks]));
    rows.forEach((row, index) => (row.style.gridRow = index + 1));
    scene.node = element("section", "", ...rows);
    byId("columns").append(scene.node);
  }
  for (const [role, fills] of new Map(scenes.flatMap((scene) => scene.legend))) {
    const swatches = fills.map((fill) => Object.assign(element("i", ""), { style: `background: ${fill}` }));
    byId("legend").append(element("li", "", ...swatches, role));
  }
  if (panels.some((panel) => panel.fullest !== null)) byId("legend").append(element("li", "", "▼ fullest"));
  byId("baseline-choice").hidden = scenes.length < 2;
}

// Drawing, at most once a frame

const stale = { picture: false, requested: false };

function redraw(picture = true) {
  stale.picture ||= picture;
  if (stale.requested) return;
  stale.requested = true;
  requestAnimationFrame(() => {
    for (const strip of strips.filter((each) => !each.scene.node.hidden)) {
      if (stale.picture) strip.draw(search.matches);
      strip.drawPointer(pointer);
    }
    stale.picture = stale.requested = false;
  });
}

function changeView(change) {
  change();
  pointAt(null);
  redraw();
}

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

// The pointer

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
      const time = across.at(strip.shares(x, y)[0]);
      return pointAt(strip.shapeAt(x, y), event.clientX, event.clientY, { time, across });
    }
    const [width, height] = [x - drag.from[0], y - drag.from[1]];
    if (!drag.panning) return pointAt(null, x, y, { selection: { strip, frame: [...drag.from, width, height] } });
    drag.from = [x, y];
    changeView(() => {
      across.pan(-width / strip.width);
      up.pan(height / strip.height);
    });
  };
  node.onpointerup = (event) => {
    const [from, to] = [drag?.panning === false && drag.from, place(event)];
    drag = null;
    // A drag along one axis leaves the other as it is.
    const dragged = [0, 1].filter((axis) => from && Math.abs(to[axis] - from[axis]) > 8);
    for (const axis of dragged) {
      const view = [across, up][axis];
      const ends = [from, to].map((point) => view.at(strip.shares(...point)[axis]));
      changeView(() => view.show(Math.min(...ends), Math.max(...ends)));
    }
  };
  node.onpointercancel = () => (drag = null);
  node.onpointerleave = () => pointAt(null);
  node.ondblclick = showAll;
  node.onwheel = (event) => {
    const sideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (!event.ctrlKey && !event.metaKey && !sideways) return; // The page scrolls as usual.
    event.preventDefault();
    if (sideways) return changeView(() => across.pan(event.deltaX / strip.width));
    const [right, high] = strip.shares(...place(event));
    const factor = 1.01 ** Math.max(-35, Math.min(35, event.deltaY));
    changeView(() => (right < 0 ? up.zoom(factor, high) : across.zoom(factor, right)));
  };
}

// Buttons and keys

const alongTime = (change) => changeView(() => new Set(strips.map((strip) => strip.across)).forEach(change));

function showAll() {
  changeView(() => views.forEach((view) => view.reset()));
}

const KEYS = {
  "+": () => alongTime((view) => view.zoom(1 / 2)),
  "=": () => KEYS["+"](),
  "-": () => alongTime((view) => view.zoom(2)),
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

// Search

function find() {
  const wanted = byId("search").value.toLowerCase();
  const holds = (text) => text?.toLowerCase().includes(wanted);
  const found = scenes.map((scene) => scene.named.filter((owner) => holds(owner.name) || holds(owner.tensor)));
  const exact = (owner) => owner.name.toLowerCase() === wanted;
  search.inOrder = wanted ? [...found[0].filter(exact), ...found[0].filter((owner) => !exact(owner))] : [];
  search.matches = wanted ? new Set(found.flat()) : null;
  search.current = -1;
  const total = search.inOrder.length;
  changeView(() => (byId("matches").value = wanted && `${count(total)} ${total === 1 ? "match" : "matches"}`));
}

/** Brings the next match into view, large enough to read. */
function visit(step) {
  const total = search.inOrder.length;
  search.current = (Math.max(search.current, step < 0 ? 0 : -1) + step + total) % total;
  const [shape] = search.inOrder[search.current].shapes;
  const { strip, start, end, low, high } = shape;
  strip.across.show(start - 2 * (end - start), end + 2 * (end - start));
  strip.up.show(low - 6 * (high - low), high + 6 * (high - low));
  strip.node.scrollIntoView({ block: "center" });
  const frame = strip.node.getBoundingClientRect();
  pointAt(shape, frame.left + strip.x(end), frame.top + strip.y(low));
  byId("matches").value = `${count(search.current + 1)} of ${count(total)}`;
  redraw();
}

byId("search").oninput = find;
byId("search").onkeydown = (event) => {
  if (event.key === "Enter" && search.inOrder.length) visit(event.shiftKey ? -1 : 1);
};

layOut();
new ResizeObserver(() => redraw()).observe(byId("columns"));
matchMedia("(prefers-color-scheme: dark)").onchange = () => redraw();
