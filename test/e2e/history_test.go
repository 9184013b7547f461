package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/status"
)

// commitAs commits in the clone, and does not push.
func (w *world) commitAs(author, subject string, changes files) string {
	w.t.Helper()
	check(w.t, changes.Write(w.repo.Work))
	w.git("add", "--all")
	w.git("commit", "-m", subject, "--author", author+" <someone@example.com>")
	return w.git("rev-parse", "HEAD")
}

func (d *running) records(args ...string) []status.Record {
	d.w.t.Helper()
	return decode[status.History](d.weir(append([]string{"history", "-o", "json"}, args...)...).exits(0)).Records
}

func TestHistoryNamesEachAuthorAndShowsTheDiffOfASync(t *testing.T) {
	w := newWorld(t)
	const before, after, variable = "first-passw0rd", "second-passw0rd", "fr0m-a-variable"
	w.kubectl("create", "secret", "generic", "vars", "--from-literal", "TOKEN="+variable)
	first := w.commit(files{"a.yaml": configMap("a", "1"), "s.yaml": secret("s", before)})
	d := w.start("--vars-from", "secret/vars")
	between := time.Now().Format(time.RFC3339Nano)
	ana := w.commitAs("Ana", "Raise a", files{"a.yaml": configMap("a", "2")})
	w.commitAs("Bo\x1b[31mb", "Rotate", files{"s.yaml": secret("s", after)})
	last := w.commitAs("Cy", "Add b", files{"b.yaml": configMap("b", "${TOKEN}", substitute)})
	w.git("push")
	d.weir("sync").exits(0)
	equal(t, "the variable", w.value("b"), variable)

	record := d.records("--since", between)
	equal(t, "records since", len(record), 1)
	equal(t, "from", record[0].From+" "+record[0].Revision.Author, first+" Cy")
	equal(t, "records until", d.records("--until", between, "--since", "1d")[0].Revision.Commit, first)
	shown := d.weir("history", "--diff").exits(0).
		says("Ana: Raise a", `Bo\x1b[31mb: Rotate`, "Cy: Add b", "asked for by", `-  key: "1"`, `+  key: "2"`, "(after)").text()
	lacks(t, shown, "\x1b", variable, before, after, "Zmlyc3Q", "c2Vjb25k")
	lacks(t, d.weir("history", "cm/b", "-n", "$NS", "--diff").exits(0).says("configmap/b created").text(),
		"configmap/a", "testbed")
	d.weir("explain", "cm/a").exits(0).says("one of 3 commits", "Ana: Raise a")
	d.weir("history", "-n", "other").exits(0).says("no such record")

	alone, err := d.client.Changes(t.Context(), "", status.ChangesQuery{Commit: ana})
	check(t, err)
	equal(t, "one commit of the three", fmt.Sprint(alone.From, len(alone.Changes), alone.Changes[0].File), first+"1a.yaml")

	// A branch that was never merged is not rendered, and a commit that is gone from git is named.
	w.git("switch", "-c", "draft")
	draft := w.commit(files{"a.yaml": configMap("a", "3")})
	_, err = d.client.Changes(t.Context(), "", status.ChangesQuery{Commit: draft, From: last})
	contains(t, fmt.Sprint(err), "is not in the history of what weir follows")
	_, err = d.client.Changes(t.Context(), "", status.ChangesQuery{Commit: last, From: strings.Repeat("a", 40)})
	contains(t, fmt.Sprint(err), "git no longer has commit aaaaaaa")
}

func TestLastObjectOfALargeCommitHasItsTrueLastChange(t *testing.T) {
	w := newWorld(t)
	// The names are so long that the history has no room for the last of them.
	prefix := strings.Repeat("long", 50)
	last := prefix + "9"
	w.commit(files{"all.yaml": configMaps(prefix, 49, "1")})
	d := w.start()
	changed := d.push(files{"all.yaml": configMaps(prefix, 49, "2")}).Revision.Short()
	unrelated := d.push(files{"other.yaml": configMap("other", "1")}).Revision.Short()

	d.weir("history").exits(0).says("and 29 more; see all with: weir history --commit " + changed + " --diff")
	opened := d.weir("history", "--commit", changed, "--diff").exits(0).stdout
	equal(t, "objects in the diff", strings.Count(opened, `+  key: "2"`), 49)
	lacks(t, d.weir("history", "cm/"+last).exits(0).says(changed, last+" configured").text(), unrelated)
	equal(t, "records of another object", len(d.records("cm/nosuch")), 0)

	w.edit(last, "by hand")
	eventually(t, "the repair is recorded", func() bool { return d.records("cm/" + last)[0].Kind == status.RepairRecord })
	lacks(t, d.weir("explain", "cm/"+last).exits(0).says(changed, "Repaired", "restored data.key").text(), unrelated)
}
