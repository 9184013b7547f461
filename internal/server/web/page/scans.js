// Says which newer image a registry has for a container. A scan spends the registry's allowance, and may be slow.
import { get } from "./api.js";
import { cached } from "./cache.js";
import { h } from "./dom.js";
import { clock } from "./format.js";
import { objectLink, spaced } from "./parts.js";
import { redraw } from "./signals.js";

// requested has the scans that a person has asked for, by workload. They are never repeated unasked.
const requested = new Map();

const hasPolicy = (workload, container) => workload.automated || container.filter;

// scanPolicies covers the containers that have a policy, while the view is open. The more of them there are, the
// rarer it is: on average it scans one a second at most.
export function scanPolicies(workloads, status) {
  const scanned = workloads.flatMap((workload) => workload.containers.filter((one) => hasPolicy(workload, one)));
  if (scanned.length === 0) return {};
  return cached("images", { limit: 1 }, Math.max(scanned.length, 10), status.synced?.commit);
}

async function request(id) {
  if (requested.get(id)?.pending) return;
  requested.set(id, { pending: true });
  redraw();
  try {
    requested.set(id, { answer: await get("images", { id, limit: 1 }, 300), at: new Date() });
  } catch (failure) {
    requested.set(id, { failure });
  }
  redraw();
}

export function available(workload, container, ofPolicies) {
  if (workload.fromChartOf) return h("span.faint", "set by the chart of ", objectLink(workload.fromChartOf));
  const own = requested.get(workload.id) ?? {};
  const scan = h("button.small", {
    "aria-label": `Scan ${workload.id}`, "aria-disabled": own.pending && "true", onclick: () => request(workload.id),
  }, "Scan");
  return spaced(h("span.finding", latestFinding(workload, container, own, ofPolicies)), scan);
}

function latestFinding(workload, container, own, ofPolicies) {
  const asking = h("span.faint", "asking the registry…");
  if (own.pending) return asking;
  if (!hasPolicy(workload, container)) {
    return finding(own, workload, container) || h("span.faint", "not scanned, since it has no policy");
  }
  const ownIsNewer = own.at > (ofPolicies.at ?? 0);
  return (ownIsNewer && finding(own, workload, container)) || finding(ofPolicies, workload, container) || asking;
}

// finding is what a scan says of a container, unless its image or policy has changed since.
function finding({ answer, failure, at }, workload, container) {
  const then = answer?.workloads.find((other) => other.id === workload.id);
  const was = then?.containers.find((other) => other.name === container.name);
  const samePolicy = was?.filter === container.filter && then?.automated === workload.automated;
  if (!was?.scan || !samePolicy || was.image !== container.image) {
    return failure && h("span.failed.tone", failure.message);
  }

  const { error, next, note } = was.scan;
  if (error) return h("span.failed.tone", error.message);
  const newer = next && next !== container.image;
  return spaced(
    newer && h("code.progressing.tone", next),
    h("span.faint", newer ? note : note ?? "nothing newer", ` · at ${clock(at)}`),
    failure && h("span.failed.tone", `A later scan failed: ${failure.message}`));
}
