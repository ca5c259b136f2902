// Lays the page out, and draws it at most once a frame.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const scenes = data.columns.map((scene) => unpack(scene, data.conflicts));
const strips = [];
const views = new Map();

const shownScenes = () => scenes.filter((scene) => !scene.node?.hidden);

/** The columns that are shown share a view, and so a scale, wherever they show the same thing. */
function spanViews() {
  const ends = new Map();
  const include = (key, first, last) => {
    const [low, high] = ends.get(key) ?? [first, last];
    ends.set(key, [Math.min(low, first), Math.max(high, last)]);
  };
  for (const scene of shownScenes()) {
    include(scene.unit, scene.start, scene.end);
    for (const panel of scene.panels) include(`pool ${panel.name}`, 0, panel.top);
  }
  for (const [key, [first, last]] of ends) {
    const narrowest = key ? Math.max(2, (last - first) / 1e12) : 1e-4; // An axis with no unit runs from 0 to 1.
    if (views.has(key)) views.get(key).span(first, last, narrowest);
    else views.set(key, new View(first, last, narrowest));
  }
}

/** Names the lines across each pool, with an arrow for one that is above its axis. */
function labelMarks() {
  for (const panel of shownScenes().flatMap((scene) => scene.panels)) {
    const top = views.get(`pool ${panel.name}`).last;
    for (const [index, [kind, offset]] of panel.marks.entries()) {
      panel.markNodes[index].textContent = `${kind} ${count(offset)}${offset > top ? " ↑" : ""}`;
    }
  }
}

function showBaseline(isShown) {
  scenes[1].node.hidden = !isShown;
  changeView(spanViews);
  labelMarks();
}

/** Scrolls just so far that a node lies clear of the header and of its column's engines, which are fixed. */
function reveal(node) {
  const engines = node.closest("section").querySelector(".engines");
  const isFixed = getComputedStyle(engines).position === "sticky";
  node.style.scrollMarginTop = `${document.querySelector("header").offsetHeight + 4}px`;
  node.style.scrollMarginBottom = `${(isFixed ? engines.offsetHeight : 0) + 4}px`;
  node.scrollIntoView({ block: "nearest" });
}

function placed(strip) {
  strips.push(strip);
  listenTo(strip);
  return strip.node;
}

function figuresOf(scene) {
  const figure = ([name, value], className) =>
    element("div", className, element("small", "", name), element("b", "", value));
  const status = scene.status ? [figure(["status", scene.status], scene.status)] : [];
  const figures = [...status, ...scene.figures.map((pair) => figure(pair, ""))];
  return element("div", "heading", element("h2", "", scene.heading), element("div", "figures", ...figures));
}

/** The notes on what makes the plan safe, and on what its user must do. */
function notesOf({ notes }) {
  if (!notes.length) return element("div", "");
  const list = element("ul", "", ...notes.map((note) => element("li", "", note)));
  const summary = element("summary", "", notes.length === 1 ? "1 note" : `${notes.length} notes`);
  return Object.assign(element("details", "notes", summary, list), { open: true });
}

function captionOf(panel) {
  panel.markNodes = panel.marks.map(([kind]) => element("span", `mark ${kind}`));
  const note = element("span", "note", panel.note);
  return element("div", "caption", element("h3", "", panel.name), note, ...panel.markNodes);
}

/** Says what sets a pool's size. Its button highlights that, and names every buffer. */
function causeOf(panel, scene, strip) {
  if (!panel.cause) return "";
  const [text, indices, commands] = panel.cause;
  const buffers = indices.map((index) => scene.items[index]);
  const button = Object.assign(element("button", "", "Highlight"), { ariaPressed: "false" });
  button.ariaLabel = `Highlight what sets the size of ${panel.name}`;
  const list = Object.assign(element("p", "all"), { hidden: true });
  button.onclick = () => {
    const wanted = list.hidden;
    clearSearch();
    if (!wanted) return;
    showAll();
    list.textContent = buffers.map((buffer) => buffer.name).join(", ");
    highlight([...buffers, ...commands.map((index) => scene.commands[index])], (on) => {
      button.ariaPressed = String(on);
      list.hidden = !on;
    });
    reveal(strip.node);
  };
  return element("div", "cause", element("p", "", text), button, list);
}

/** The remarks, less the sentences that the pools already show. */
function remarksOf(scene) {
  const shown = scene.panels.flatMap((panel) => (panel.cause ? [panel.cause[0]] : []));
  return shown.reduce((text, sentence) => text.replace(sentence, ""), scene.remarks.join(" "));
}

function layOut() {
  const panels = scenes.flatMap((scene) => scene.panels);
  const pools = [...new Set(panels.map((panel) => panel.name))];
  const major = new Set(panels.filter((panel) => !panel.minor).map((panel) => panel.name));
  const lanes = Math.min(scenes[0].lanes.length + scenes[0].bracket_rows.length, 8);
  const room = innerHeight - 270 - 27 * lanes - 64 * pools.length - 84 * (pools.length - major.size);
  spanViews();
  for (const scene of scenes) {
    const across = views.get(scene.unit);
    const fault = !scene.found;
    const since = scene.unit.includes(" ") ? ` The axis shows ${scene.unit}.` : "";
    const remarks = element("p", fault ? "remarks fault" : "remarks", (fault ? scene.remarks.join(" ") : remarksOf(scene)) + since);
    const rows = [figuresOf(scene), fault ? remarks : element("div", ""), notesOf(scene)];
    for (const name of pools) {
      const panel = scene.panels.find((own) => own.name === name);
      const up = views.get(`pool ${name}`);
      const share = Math.min(room / (major.size || pools.length), 0.8 * innerWidth);
      const height = major.has(name) || !major.size ? Math.max(110, share) : 84;
      const strip = panel && new PoolStrip(scene, across, up, panel, Math.round(height));
      rows.push(element("div", "pool", ...(panel ? [captionOf(panel), causeOf(panel, scene, strip), placed(strip)] : [])));
    }
    const below = scene.lanes.map((lane) => new LaneStrip(scene, across, lane));
    below.push(...scene.bracket_rows.map((row) => new BracketStrip(scene, across, row)));
    if (scene.unit) below.push(new AxisStrip(scene, across));
    const engines = element("div", below.length <= 9 ? "engines few" : "engines");
    for (const strip of below) engines.append(placed(strip));
    rows.push(engines, ...(fault ? [] : [remarks]));
    rows.forEach((row, index) => (row.style.gridRow = index + 1));
    scene.node = element("section", "", ...rows);
    byId("columns").append(scene.node);
  }
  labelMarks();
  byId("baseline-choice").hidden = scenes.length < 2;
}

function fillLegend() {
  for (const [role, fills] of new Map(scenes.flatMap((scene) => scene.legend))) {
    const swatches = fills.map((fill) => Object.assign(element("i", ""), { style: `background: ${fill}` }));
    byId("legend").append(element("li", "", ...swatches, role));
  }
  if (strips.some((strip) => strip.instants)) {
    byId("legend").append(element("li", "", element("i", "instant"), "takes no time"));
  }
  if (scenes.some((scene) => scene.panels.some((panel) => panel.fullest !== null))) {
    byId("legend").append(element("li", "", "▼ fullest"));
  }
  if (scenes.some((scene) => scene.commands.some((command) => command.waits.length))) {
    byId("legend").append(element("li", "", element("i", "waited"), "waited for"));
  }
}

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
    if (stale.picture) placeCard(); // The strips may have a new size.
    stale.picture = stale.requested = false;
  });
}

function changeView(change) {
  change();
  afterMoving();
  redraw();
}
