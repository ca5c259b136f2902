// Finds buffers and commands, and brings them into view.

/** `inOrder` has the plan's `own` matches, and then the baseline's. */
const search = { matches: null, inOrder: [], own: 0, current: -1, notify: null };

/** Dims all but `owners`, or nothing if that is null. `notify` hears when this starts and when it ends. */
function highlight(owners, notify = null) {
  search.notify?.(false);
  Object.assign(search, { matches: owners && new Set(owners), notify });
  notify?.(true);
  redraw();
}

function find() {
  const typed = byId("search").value.toLowerCase();
  // A name pasted from JSON or from an explanation brings its quotes along.
  const wanted = typed.replace(/^[\s"'`‘’“”]+|[\s"'`‘’“”,]+$/g, "") || typed.trim();
  const holds = (text) => text?.toLowerCase().includes(wanted);
  const matches = (owner) => holds(owner.name) || holds(owner.label) || holds(owner.tensor) || owner.inside?.some(holds);
  const isWanted = (name) => [typed, wanted].includes(name.toLowerCase());
  const exact = (owner) => isWanted(owner.name) || owner.inside?.some(isWanted);
  const [own = [], inBaseline = []] = (wanted ? shownScenes() : []).map((scene) => {
    const found = [...scene.named.filter(matches), ...(["stall", "stalls"].includes(wanted) ? scene.stalls : [])];
    return [...found.filter(exact), ...found.filter((owner) => !exact(owner))];
  });
  Object.assign(search, { inOrder: [...own, ...inBaseline], own: own.length, current: -1 });
  const total = search.inOrder.length;
  const share = inBaseline.length ? `, ${count(inBaseline.length)} in the baseline` : "";
  byId("matches").value = wanted && `${count(total)} ${total === 1 ? "match" : "matches"}${share}`;
  highlight(wanted ? search.inOrder : null);
}

function clearSearch() {
  byId("search").value = "";
  find();
}

/** Brings the next match into view, large enough to read. */
function visit(step) {
  const total = search.inOrder.length;
  search.current = (Math.max(search.current, step < 0 ? 0 : -1) + step + total) % total;
  byId("matches").value = `${count(search.current + 1)} of ${count(total)}${search.current < search.own ? "" : ", in the baseline"}`;
  const owner = search.inOrder[search.current];
  if (!owner.shapes.length) return pointAt({ owner }, { anchor: [] });
  const shape = extentOf(owner);
  const { strip, start, end, low, high } = shape;
  strip.across.show(start - 2 * (end - start), end + 2 * (end - start));
  strip.up.show(low - 6 * (high - low), high + 6 * (high - low));
  const corners = [strip.inWindow(start, high), strip.inWindow(end, low)];
  if (!corners.every((corner) => strip.shows(...corner))) reveal(strip.node);
  const corner = strip.inWindow(end, low);
  if (!strip.shows(...corner)) scrollBy(0, corner[1] - innerHeight / 2); // The strip is taller than the room.
  pointAt(shape, { anchor: [end, low] });
  redraw();
}

byId("search").oninput = () => {
  pointAt(null);
  find();
};
byId("search").onkeydown = (event) => {
  if (event.key === "Enter" && search.inOrder.length) visit(event.shiftKey ? -1 : 1);
  if (event.key !== "Escape") return;
  event.preventDefault();
  clearSearch(); // The card stays, so that the keys can now zoom around it.
  event.target.blur();
};
