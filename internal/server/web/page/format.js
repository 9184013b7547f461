// Turns values into words.

const numbers = new Intl.NumberFormat("en-US");
const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const dateAndTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export const number = (n) => numbers.format(n);
export const count = (n, noun, plural = `${noun}s`) => `${number(n)} ${n === 1 ? noun : plural}`;
export const joined = (parts, separator = " · ") => parts.filter(Boolean).join(separator);

// short takes a commit, or the digest of an artifact.
export const short = (commit) => commit?.replace(/^sha\d+:/, "").slice(0, 7);

// shortRevision takes Flux's spelling, such as main@sha1:4f2a9c1….
export const shortRevision = (revision) => revision?.replace(/sha\d+:(\w{7})\w+/, "$1");

// clock has the date too, unless it is today.
export function clock(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return (today ? timeOfDay : dateAndTime).format(date);
}

export const secondsBetween = (earlier, later) => (new Date(later) - new Date(earlier)) / 1000;

// age is given the daemon's clock as `now`, since the browser's may be wrong.
export function age(time, now) {
  const seconds = Math.max(secondsBetween(time, now), 0);
  if (seconds >= 2 * 86400) return `${Math.floor(seconds / 86400)} d ago`;
  if (seconds >= 2 * 3600) return `${Math.floor(seconds / 3600)} h ago`;
  if (seconds >= 2 * 60) return `${Math.floor(seconds / 60)} min ago`;
  return `${Math.floor(seconds)} s ago`;
}

const planned = { created: "to create", configured: "to change", deleted: "to delete", released: "to release" };

// countsText gives "2 configured, 40 unchanged", in the words of the commands.
export function countsText(counts, dryRun) {
  return Object.entries(counts)
    .filter(([, n]) => n)
    .map(([action, n]) => `${number(n)} ${(dryRun && planned[action]) || action}`)
    .join(", ");
}

// matcher gives a test of whether some texts have every word of a search.
export function matcher(search = "") {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  return (...texts) => {
    const all = texts.flat().join(" ").toLowerCase();
    return words.every((word) => all.includes(word));
  };
}
