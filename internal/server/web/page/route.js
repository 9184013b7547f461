// The address holds the view and its filters, as in #objects?app=shop/web&q=redis, so that any of them can be shared.

// queryString leaves out what is empty.
export function queryString(query) {
  return String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
}

export function currentRoute() {
  const [view, query] = location.hash.slice(1).split("?");
  return { view: view || "overview", query: Object.fromEntries(new URLSearchParams(query)) };
}

// currentApp is undefined for all apps, and on a daemon that has only one.
export const currentApp = () => currentRoute().query.app || undefined;

// link stays within the current app, unless the query names another, or "" for all.
export function link(view, { app = currentApp(), ...rest } = {}) {
  const query = queryString({ app, ...rest });
  return query ? `#${view}?${query}` : `#${view}`;
}

// narrowed is the current address with some filters changed, back on the first page.
export function narrowed(filters) {
  const { view, query } = currentRoute();
  return link(view, { ...query, offset: "", ...filters });
}

// narrow goes there with no new entry in the browser's history, since it is called for each key that is typed.
export function narrow(filters) {
  history.replaceState(history.state, "", narrowed(filters));
  dispatchEvent(new HashChangeEvent("hashchange"));
}
