// Lays the page out, and draws it at most once a frame.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const scenes = data.columns.map((scene) => unpack(scene, data.conflicts));
const strips = [];
const views = new Map();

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

/** Says what sets a pool's size. Its button highlights that, and names every buffer. */
function causeOf(panel, scene) {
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
  const lanes = Math.min(scenes[0].lanes.length, 8);
  const room = innerHeight - 270 - 27 * lanes - 64 * pools.length - 84 * (pools.length - major.size);
  for (const scene of scenes) {
    const alike = scenes.filter((other) => other.unit === scene.unit);
    const across = sharedView(scene.unit, alike.map((s) => s.start), alike.map((s) => s.end));
    const fault = !["optimal", "feasible"].includes(scene.status);
    const since = scene.unit.includes(" ") ? ` The axis shows ${scene.unit}.` : "";
    const remarks = element("p", fault ? "remarks fault" : "remarks", (fault ? scene.remarks.join(" ") : remarksOf(scene)) + since);
    const rows = [figuresOf(scene), fault ? remarks : element("div", "")];
    for (const name of pools) {
      const panel = scene.panels.find((own) => own.name === name);
      const up = sharedView(`pool ${name}`, [0], panels.filter((p) => p.name === name).map((p) => p.top));
      const height = major.has(name) || !major.size ? Math.max(110, room / (major.size || pools.length)) : 84;
      const strip = panel && new PoolStrip(scene, across, up, panel, Math.round(height));
      rows.push(element("div", "pool", ...(panel ? [captionOf(panel, up.last), causeOf(panel, scene), placed(strip)] : [])));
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
  if (scenes.some((scene) => scene.commands.some((command) => command.waits.length))) {
    byId("legend").append(element("li", "", element("i", "waited"), "waited for"));
  }
  byId("baseline-choice").hidden = scenes.length < 2;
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
