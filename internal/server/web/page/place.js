// Keeps the scroll position and the focus of each entry in the browser's history, so that Back returns to them.
// The browser cannot, since a view is drawn only once its data has come.

const main = document.getElementById("view");
const places = new Map();
let shownEntry = currentEntry();

history.scrollRestoration = "manual";

function currentEntry() {
  if (!history.state) history.replaceState({ entry: Math.random() }, "");
  return history.state.entry;
}

function linksTo(href) {
  return [...main.querySelectorAll("a")].filter((a) => a.getAttribute("href") === href);
}

function currentPlace() {
  const href = document.activeElement.getAttribute("href");
  return { top: scrollY, href, index: linksTo(href).indexOf(document.activeElement) };
}

// keepingPlace calls draw. If the address has moved to another entry, it then goes to that entry's place.
export function keepingPlace(draw) {
  const entry = currentEntry();
  if (entry === shownEntry) return draw();

  places.set(shownEntry, currentPlace());
  shownEntry = entry;
  draw();
  const place = places.get(entry);
  const left = place?.href && linksTo(place.href)[place.index];
  if (left) left.focus({ preventScroll: true });
  else if (document.activeElement === document.body) main.focus({ preventScroll: true });
  scrollTo(0, place?.top ?? 0);
}
