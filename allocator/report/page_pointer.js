// Answers the mouse.

let drag = null;
let mouse = [];

/** The axes that a drag zooms. One that runs along an axis may drift a little along the other. */
function draggedAxes(from, to) {
  const lengths = [0, 1].map((axis) => Math.abs(to[axis] - from[axis]));
  return [0, 1].filter((axis) => lengths[axis] > (2 * lengths[axis] > lengths[1 - axis] ? 8 : 24));
}

/** Where in a strip an event happened. */
function placeIn(strip, event) {
  const frame = strip.node.getBoundingClientRect();
  return [event.clientX - frame.left, event.clientY - frame.top];
}

/** Points at one of the shapes that lie on each other: the same one as before, or `step` further on. */
function pointInto(stack, step, place) {
  const isSame = pointer.stack?.length === stack.length && stack.every((shape, at) => shape === pointer.stack[at]);
  const index = isSame ? (stack.indexOf(pointer.shape) + step) % stack.length : 0;
  pointAt(stack[index], { ...place, stack });
}

function listenTo(strip) {
  const { node, across, up } = strip;
  const place = (event) => placeIn(strip, event);
  const hover = (event, step) => {
    const [x, y] = place(event);
    const time = across.at(strip.shares(x, y)[0]);
    pointInto(strip.shapesAt(x, y), step, { mouse: [event.clientX, event.clientY], time, across });
  };
  listenToFingers(strip);
  node.onpointerdown = (event) => {
    if (event.button !== 0 || event.pointerType === "touch") return;
    drag = { from: place(event), panning: event.shiftKey };
    node.setPointerCapture(event.pointerId);
  };
  node.onpointermove = (event) => {
    if (event.pointerType === "touch") return;
    const [x, y] = place(event);
    if (!drag) {
      // Some browsers report a move when the page scrolls under a resting mouse.
      if (pointer.anchor && event.clientX === mouse[0] && event.clientY === mouse[1]) return;
      return hover(event, 0);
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
    if (!axes.length) return event.pointerType === "mouse" ? hover(event, 1) : tap(strip, to);
    pointAt(null);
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
  // Quick clicks on a stack of shapes step through it.
  node.ondblclick = () => pointer.stack?.length > 1 || showAll();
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
