// Lets any module ask for an update without importing those that make it.

const bus = new EventTarget();

// redraw is for a change to what the page itself holds, such as a list that is unfolded.
export const redraw = () => bus.dispatchEvent(new Event("redraw"));
export const onRedraw = (listener) => bus.addEventListener("redraw", listener);

// reload is for a change that was made in the daemon.
export const reload = () => bus.dispatchEvent(new Event("reload"));
export const onReload = (listener) => bus.addEventListener("reload", listener);
