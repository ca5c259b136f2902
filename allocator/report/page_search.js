// Finds buffers and commands, and brings them into view.

const search = { matches: null, inOrder: [], current: -1, notify: null };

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
  const found = scenes.map((scene) => [
    ...scene.named.filter((owner) => holds(owner.name) || holds(owner.tensor)),
    ...(["stall", "stalls"].includes(wanted) ? scene.stalls : []),
  ]);
  const exact = (owner) => [typed, wanted].includes(owner.name.toLowerCase());
  search.inOrder = wanted ? [...found[0].filter(exact), ...found[0].filter((owner) => !exact(owner))] : [];
  search.current = -1;
  const total = search.inOrder.length;
  byId("matches").value = wanted && `${count(total)} ${total === 1 ? "match" : "matches"}`;
  highlight(wanted ? found.flat() : null);
}

function clearSearch() {
  byId("search").value = "";
  find();
}

/** Brings the next match into view, large enough to read. */
function visit(step) {
  const total = search.inOrder.length;
  search.current = (Math.max(search.current, step < 0 ? 0 : -1) + step + total) % total;
  byId("matches").value = `${count(search.current + 1)} of ${count(total)}`;
  const owner = search.inOrder[search.current];
  if (!owner.shapes.length) return pointAt({ owner }, { anchor: [] });
  const shape = extentOf(owner);
  const { strip, start, end, low, high } = shape;
  strip.across.show(start - 2 * (end - start), end + 2 * (end - start));
  strip.up.show(low - 6 * (high - low), high + 6 * (high - low));
  const corners = [strip.inWindow(start, high), strip.inWindow(end, low)];
  if (!corners.every((corner) => strip.shows(...corner))) scrollBy(0, corners[1][1] - innerHeight / 2);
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
