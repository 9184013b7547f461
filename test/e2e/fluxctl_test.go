package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/test/testbed"
)

// The requests here are those that fluxctl 1.25 sends, but for their names.

// says sends "METHOD /path" to Flux v1's API, and fails unless the answer has the code and each of the parts.
func (d *running) says(route, body string, code int, parts ...string) string {
	t := d.w.t
	t.Helper()
	method, path, _ := strings.Cut(d.w.expand(route), " ")
	got, answer := exchange(t, newRequest(t, method, d.URL+"/api/flux"+path, d.w.expand(body), "Accept", "application/json"))
	if got != code {
		t.Fatalf("%s: got %d, want %d: %s", route, got, code, answer)
	}
	contains(t, answer, d.w.expandAll(parts)...)
	return answer
}

type fluxJob struct {
	Result            struct{ Revision string }
	Err, StatusString string
	id, text          string
}

// job submits one, and waits for its end.
func (d *running) job(kind, spec string) (job fluxJob) {
	d.w.t.Helper()
	body := fmt.Sprintf(`{"type":%q,"cause":{"Message":"","User":"On Call \u003ccall@example.com\u003e"},"spec":%s}`, kind, spec)
	check(d.w.t, json.Unmarshal([]byte(d.says("POST /v9/update-manifests", body, http.StatusOK)), &job.id))
	eventually(d.w.t, "the job has ended", func() bool {
		job.text = d.says("GET /v6/jobs?id="+job.id, "", http.StatusOK)
		check(d.w.t, json.Unmarshal([]byte(job.text), &job))
		return job.StatusString == "succeeded" || job.StatusString == "failed"
	})
	return job
}

// committed is a job that must make a commit, which must then read as applied.
func (d *running) committed(kind, spec, message string) fluxJob {
	d.w.t.Helper()
	job := d.job(kind, spec)
	equal(d.w.t, "error", job.Err, "")
	equal(d.w.t, "revision", job.Result.Revision, d.w.onServer("rev-parse", "main"))
	equal(d.w.t, "message", d.w.onServer("log", "-1", "--format=%B"), d.w.expand(message))
	eventually(d.w.t, "it reads as applied", func() bool {
		return d.says("GET /v6/sync?ref="+job.Result.Revision, "", http.StatusOK) == "[]"
	})
	return job
}

func imageSpec(workloads, image, kind string, force bool) string {
	return fmt.Sprintf(`{"ServiceSpecs":[%q],"ImageSpec":%q,"Kind":%q,"Excludes":null,"Force":%t}`, workloads, image, kind, force)
}

const web = "$NS:deployment/web"

func TestFluxctlListsAndReleases(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("site/web:1.0", "site/web:1.1", "site/web:1.2", "site/web:2.0")
	w.commit(files{"web.yaml": app("web", "site/web:1.0", "filter.fluxcd.io/main: semver:~1")})
	w.byHand(deployment("stray", "1", ""), "create")
	d := w.asFlux("--git-set-author", "--registry-include-image=$REG/*")

	d.says("GET /v6/services?namespace=$NS", "", http.StatusOK, `"ID":"`+web+`"`, `"Current":{"ID":"$REG/site/web:1.0"`,
		`"Policies":{"tag.main":"semver:~1"}`, `"ID":"$NS:deployment/stray"`, `"ReadOnly":"NotInRepo"`, `"Messages":null`)
	d.says("GET /v10/images?containerFields=&namespace=&service=$NS%3Adeployment%2Fweb", "", http.StatusOK,
		`"LatestFiltered":{"ID":"$REG/site/web:1.2"`, `"AvailableImagesCount":4`, `"FilteredImagesCount":3`,
		`"NewFilteredImagesCount":2`)
	d.says("GET /v10/images?containerFields=&namespace=$NS&service=%3Call%3E", "", http.StatusOK, web, "deployment/stray")
	lacks(t, d.says("GET /v10/images?containerFields=Name,FilteredImagesCount&service="+web, "", http.StatusOK,
		`"Name":"main"`, `"FilteredImagesCount":3`), "Available")
	d.says("GET /v10/images?containerFields=Nonsense&service=%3Call%3E", "", http.StatusUnprocessableEntity, "Nonsense")

	const update = `"PerContainer":[{"Container":"main","Current":"$REG/site/web:1.0","Target":"$REG/site/web:1.1"}]`
	contains(t, d.job("image", imageSpec(web, "$REG/site/web:1.1", "plan", false)).text, w.expand(update))
	contains(t, d.job("image", imageSpec(web, "$REG/site/web:9.9", "execute", true)).Err, "no such image")
	equal(t, "commits", w.subjects(), "A change")

	job := d.committed("image", imageSpec(web, "$REG/site/web:1.1", "execute", false), "Release $REG/site/web:1.1 to "+web)
	equal(t, "image once it reads as applied", w.image("web"), "site/web:1.1")
	equal(t, "people", w.onServer("log", "-1", "--format=%an|%cn"), "On Call|Weave Flux")
	const rolledOut = `"Status":"ready","Rollout":{"Desired":1,"Updated":1,"Ready":1,"Available":1,"Outdated":0`
	eventuallyHas(t, "the list of services", rolledOut, func() string {
		return d.says("GET /v11/services?namespace=&services=$NS%3Adeployment%2Fweb", "", http.StatusOK)
	})
	eventually(t, "the note is pushed", func() bool { return w.tagged("refs/notes/flux") != "" })
	contains(t, w.onServer("notes", "--ref=flux", "show", job.Result.Revision), `"jobID":"`+job.id,
		`"type":"image"`, w.expand(update))

	d.committed("image", imageSpec("<all>", "<all latest>", "execute", false), "Release all latest to all")
	equal(t, "image", w.image("web"), "site/web:1.2")
	const menu = `{"Kind":"execute","ContainerSpecs":{"` + web + `":[` +
		`{"Container":"main","Current":"$REG/site/web:1.2","Target":"$REG/site/web:1.0"}]},"SkipMismatches":false,"Force":false}`
	d.committed("containers", menu, "Update image refs in "+web+"\n\n"+web+"\n- $REG/site/web:1.0")

	contains(t, d.metrics(), "flux_git_ready 1", `flux_daemon_sync_manifests{success="true"} 1`,
		`flux_daemon_sync_duration_seconds_bucket{success="true",le="240"}`,
		`flux_daemon_job_duration_seconds_count{success="false"} 1`,
		`release_kind="execute",release_type="specific_image",success="true"`,
		`flux_client_fetch_duration_seconds_count{kind="tags"`)
	contains(t, d.Log(), "ts=", "caller=", "event=refreshed", `event="Sync: `,
		w.expand(`event="Released: $REG/site/web:1.1 to `+web), "state=done success=true")

	d = d.restart(syscall.SIGTERM).awaitPass()
	d.says("GET /v6/jobs?id="+job.id, "", http.StatusOK, `"StatusString":"succeeded"`, job.Result.Revision)
}

func TestFluxctlChangesPolicies(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("site/web:1.0", "site/web:1.1", "site/web:2.0")
	source := app("web", "site/web:1.0", "team: ours")
	w.commit(files{"web.yaml": source})
	d := w.asFlux()
	policy := func(add, remove string) string {
		return `{"` + web + `":{"add":{` + add + `},"remove":{` + remove + `}}}`
	}

	const lock = `"locked":"true","locked_msg":"why: \"not\"","locked_user":"On Call \u003ccall@example.com\u003e"`
	d.committed("policy", policy(lock, ""), "Locked: "+web)
	equal(t, "reason", w.get("deployment/web").Text("metadata", "annotations", "fluxcd.io/locked_msg"), `why: "not"`)
	contains(t, d.job("image", imageSpec(web, "<all latest>", "execute", false)).text, "locked")
	equal(t, "image while locked", w.image("web"), "site/web:1.0")
	d.committed("policy", policy("", `"locked":"true","locked_msg":"true","locked_user":"true"`), "Unlocked: "+web)
	equal(t, "file", w.pulled("web.yaml"), w.expand(source))

	d.says("POST /v9/update-manifests", `{"type":"policy","spec":`+policy(`"tag.main":"semver:nonsense"`, "")+"}",
		http.StatusUnprocessableEntity, "is not a version range")
	contains(t, d.job("policy", `{"$NS:deployment/nope":{"add":{"automated":"true"},"remove":{}}}`).Err, "deployment/nope")
	d.committed("policy", policy(`"tag.main":"semver:~1","tag_all":"glob:2.*"`, ""), "Updated policies: "+web)
	equal(t, "error", d.job("policy", policy(`"automated":"true"`, "")).Err, "")
	w.awaitImage("web", "site/web:1.1")
	equal(t, "messages", w.onServer("log", "-2", "--format=%s"), w.expand("Auto-release $REG/site/web:1.1\nAutomated: "+web))
	d.committed("policy", policy("", `"automated":"true"`), "Deautomated: "+web)
}

func TestFluxctlSyncGivesTheCause(t *testing.T) {
	w := newWorld(t)
	server := w.overHTTP()
	good := w.commit(files{"a.yaml": configMap("a", "1") + deployment("web", "1", "")})
	d := w.start() // the API is there in every mode

	d.says("POST /v9/git-repo-config", "false", http.StatusOK, `"status":"ready"`,
		`"publicSSHKey":{"key":"","fingerprints":null}`)
	equal(t, "revision", d.job("sync", "{}").Result.Revision, good)
	equal(t, "commits not applied", d.says("GET /v6/sync?ref="+good[:7], "", http.StatusOK), "[]")
	var encoded string
	check(t, json.Unmarshal([]byte(d.says("GET /v6/export", "", http.StatusOK)), &encoded))
	export, err := base64.StdEncoding.DecodeString(encoded)
	check(t, err)
	contains(t, string(export), "kind: Namespace", "name: web\n  namespace: "+w.ns)
	lacks(t, d.weir("export").exits(0).says("name: web\n  namespace: "+w.ns).stdout, "managedFields", "resourceVersion")

	bad := w.commit(files{"bad.yaml": service("bad", "type: Nonsense")})
	contains(t, d.job("sync", "{}").Err, "bad.yaml:1", "service/bad", "Nonsense")
	d.says("GET /v6/sync?ref="+bad[:7], "", http.StatusUnprocessableEntity, `"help":"`+bad[:7]+" is not applied", "Nonsense")

	w.commit(files{"bad.yaml": deleted, "b.yaml": configMap("b", "1")})
	d.says("POST /v11/notify", `{"Kind":"git","Source":{"URL":"`+w.url+`","Branch":"main"}}`, http.StatusAccepted)
	w.awaitValue("b", "1")

	server.Set(testbed.Answer(http.StatusForbidden))
	contains(t, d.job("sync", "{}").Err, "403")
	d.says("POST /v9/git-repo-config", "false", http.StatusOK, `"status":"unreachable"`, "403")
	d.says("GET /v6/identity.pub", "", http.StatusOK)
	d.says("GET /v11/ping", "", http.StatusNoContent)
	d.says("GET /v5/services", "", http.StatusGone)
	d.says("GET /v6/jobs?id=nonsense", "", http.StatusNotFound, `"type":"missing"`)
	d.says("POST /v9/update-manifests", "{", http.StatusBadRequest)
}

func TestTheFluxctlLinkSendsItsToken(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1")})
	d := w.launch("", "--api-auth=token")
	w.awaitValue("a", "1")
	fluxctl := func(token string) ran { return w.fluxctl("--url", d.URL+"/api/flux", "--token", token, "sync") }
	fluxctl(cluster.Weir.Token).exits(0)
	lacks(t, fluxctl("n0t-a-t0ken").exits(1).says("does not accept the token").text(), "n0t-a-t0ken")
}
