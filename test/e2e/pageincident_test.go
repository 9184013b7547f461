package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/weir-gitops/weir/test/testbed"
)

func TestThePageSaysWhatASyncLeftAndEndsOneControl(t *testing.T) {
	w := newWorld(t)
	first := w.commit(files{"a.yaml": configMap("a", "1")})
	d := w.start()
	b := d.browse()
	syncSays := func(parts ...string) {
		b.click("#sync")
		b.shows("#notice.progressing", append(parts, "Not all is as git has it")...)
	}

	w.commit(files{
		"a.yaml": configMap("a", "2"), "slow.yaml": deployment("slow", testbed.SlowImage, ""),
		"b.yaml": configMap("b", "1", dependsOn("apps", "Deployment", "slow")),
	})
	syncSays("$NS:configmap/b is waiting")
	d.weir("suspend", "-n", w.ns, "-m", "debugging").exits(0)
	syncSays("namespace $NS is suspended", "debugging")

	// A colleague pins while the form is open, so it would end more than it shows.
	b.click("#resume")
	b.shows("dialog .ending", "debugging")
	d.weir("pin", first, "-m", "a bad release").exits(0)
	b.click("dialog .primary")
	b.shows("dialog .refusal", "a bad release")
	b.click("dialog .cancel")
	syncSays("newer commits are not applied: pinned at " + first[:7])

	b.click("#resume")
	b.shows("dialog .ending", "debugging", "a bad release")
	b.click("dialog .end-suspension")
	b.shows("dialog", "This stays: Pinned at "+first[:7], `+ key: "1"`)
	b.click("dialog .primary")
	w.awaitValue("a", "1")
	equal(t, "the pin", d.status().Pin.Commit, first)

	b.click("#view .end-pin")
	b.shows("dialog", `+ key: "2"`)
	b.click("dialog .primary")
	w.awaitValue("a", "2")
}

func TestThePageAccountsForEachConfirmedDeletion(t *testing.T) {
	w := newWorld(t)
	const data = "$NS:persistentvolumeclaim/data"
	w.commit(files{"a.yaml": configMap("a", "1"), "old.yaml": configMaps("old", 60, "1"), "data.yaml": claim("data", "")})
	d := w.start("--prune-limit", "1")
	// This stands for the finalizer that keeps a claim while a pod uses it.
	w.kubectl("patch", "pvc/data", "-p", `{"metadata": {"finalizers": ["example.com/in-use"]}}`)
	d.push(files{"old.yaml": deleted, "data.yaml": deleted})
	b := d.browse()
	b.shows("#view", "Held deletions 61 Review and delete… has data "+data, "--prune-limit is 1")

	b.click("#prune")
	b.shows("dialog", "60 objects would go", "configmap/old59", "1 object would stay")
	b.press(kb.Enter) // The focus starts on Cancel.
	b.reads("dialog", "")
	b.click("#prune")
	b.shows("dialog", "60 objects would go")
	w.commit(files{"old.yaml": configMaps("old", 2, "1")})
	b.click("dialog .danger")
	b.shows("#notice.failed", "58 objects deleted, 2 not deleted", "configmap/old1: is no longer held", "configmap/old59 deleted")
	w.exist("configmap/old0", "configmap/old1", "pvc/data")
	w.absent("configmap/old2", "configmap/old59")

	b.click(`[aria-label="Delete ` + data + `"]`)
	b.click("dialog input")
	b.press("data" + kb.Enter)
	b.shows("dialog .refusal", "Nothing was deleted")
	b.paste(w.expand(data))
	b.press(kb.Enter)
	b.shows("#notice.progressing", "1 still terminating", "example.com/in-use")
	b.click("#dismiss")
	b.reads("#notice", "")
	w.finalize("pvc/data")
	b.reads(".verdict h2", "Equal to git")
}

func TestThePageSaysWhoChangedWhatAndGoesBack(t *testing.T) {
	w := newWorld(t)
	first := w.commit(files{"many.yaml": configMaps("c", 49, "1")})
	d := w.start()
	commitAs := func(author string, changes files) string {
		w.commit(changes)
		w.git("commit", "--amend", "--allow-empty", "--author", author+" <dev@example.com>", "-m", "Work of "+author)
		w.git("push", "--force")
		return w.git("rev-parse", "HEAD")
	}
	commitAs("Ada", files{"a.yaml": configMap("a", "1")})
	commitAs("Grace", files{"b.yaml": configMap("b", "1")})
	third := commitAs("Linus", files{"many.yaml": configMaps("c", 49, "2")})
	b := d.browse()
	b.click("#sync")
	b.shows("#view", "Work of Linus by Linus", "Work of Grace by Grace", "Work of Ada by Ada", "sync asked for by the web page")

	// The record's list is cut, says so, and opens. A repair does not change which commit an object is from.
	b.shows("#view .more", "of 46")
	b.click("#view a.diff")
	b.shows("#view", "From "+first[:7]+" to "+third[:7], "Changed objects 51")
	b.click("input[type=search]")
	b.press("configmap/c9")
	b.reads(".diff .removed, .diff .added", `- key: "1" + key: "2"`)
	b.fitsAPhone()
	d.push(files{"a.yaml": configMap("a", "2")})
	w.edit("c9", "by hand")
	w.awaitValue("c9", "2")
	b.click(".change a")
	b.shows("#view", "Last applied "+third[:7], "Last repaired", "Work of Grace", "$NS:configmap/c9 configured")

	b.click("#view .go-back")
	b.shows("dialog", "Pin the cluster at "+first[:7], "49 to change, 2 to delete")
	equal(t, "the value before it is confirmed", w.value("c9"), "2")
	b.click("dialog .primary")
	w.awaitValue("c9", "1")

	b.click("#pin")
	b.shows("dialog", "HEAD~N")
	b.paste("nosuch")
	b.press(kb.Enter)
	b.shows("dialog .refusal", "nosuch")
	b.paste("HEAD~1")
	b.press(kb.Enter)
	b.shows("dialog", "Pin the cluster at "+third[:7], "2 to create")
	b.click("dialog .primary")
	w.awaitValue("c9", "2")
}

func TestThePageShowsAFailureDownToThePodAndRollsItBack(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1")
	const bad = "web:2-" + testbed.MissingImage
	w.startNode()
	web := func(image string) string {
		return strings.Replace(app("web", image), "{containers:", "{nodeName: $NS, containers:", 1)
	}
	w.commit(files{"web.yaml": web("web:1"), "a.yaml": configMap("a", "1")})
	d := w.start()
	d.weir("sync", "--wait").exits(0)
	reader := w.account("$NS", "reader", "{apiGroups: [weir.dev], resources: [sources], verbs: [get, update]}",
		"{apiGroups: ['', apps, events.k8s.io], resources: ['*'], verbs: [get, list]}")
	pod := strings.TrimSpace(w.kubectl("get", "pods", "-o", "name"))
	w.kubectl("annotate", pod, testbed.LogAnnotation+"="+markup)
	d.push(files{"web.yaml": web(bad)})

	b := d.browse()
	b.click(`nav a[href="#tree"]`)
	b.shows(".tree .tree .tree", "$NS:pod/web-", "$REG/"+bad)
	b.fitsAPhone()
	b.click(`.tree a[href$="deployment%2Fweb"]`)
	b.shows("#view", "File web.yaml:1", "What it has made", "Logs", "Events", "Sign in with a token")
	b.signIn("#view", reader)
	b.shows(".log", markup)
	b.shows("#view", "ScalingReplicaSet")
	b.fitsAPhone()
	b.click(`.tree a[href$="` + strings.ReplaceAll(pod, "/", "%2F") + `"]`)
	b.shows("#view h2", "$NS:"+pod)
	b.reads(".log", markup)

	b.click(`nav a[href="#workloads"]`)
	b.shows("#view", "Running $REG/web:1 main In git $REG/"+bad)
	b.click(`[aria-label="Roll back $NS:deployment/web"]`)
	b.shows("dialog", "$REG/"+bad+" → $REG/web:1")
	equal(t, "the image before it is confirmed", w.image("web"), bad)
	b.click("dialog .primary")
	w.awaitImage("web", "web:1")

	// The objects of a file that cannot be read stay listed.
	check(t, w.repo.Pull())
	w.commit(files{"a.yaml": "kind: [broken"})
	d.trySync()
	b.click(`nav a[href="#objects"]`)
	b.shows("#view", "$NS:configmap/a its file does not render")
}

func TestThePageShowsAnOutageAndHowEachThingEnded(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1", "web:2-slow")
	first := w.commit(files{"a.yaml": configMap("a", "1"), "web.yaml": app("web", "web:1")})
	d := w.start("--lease-duration", "5s")
	b := d.browse()

	w.beginOutageAtWriteOf("a")
	second := w.commit(files{"a.yaml": configMap("a", "2")})
	b.click("#sync")
	b.shows("#notice.failed", "1 error")
	b.shows("body.stale .verdict", "The cluster cannot be reached", first[:7])
	b.shows("#lost", "cannot reach the cluster", "What is shown is from")
	w.proxy.Set(nil)
	b.shows("body:not(.stale) .verdict", "Fully applied "+second[:7])

	b.click(`nav a[href="#timeline"]`)
	b.shows(".rows > li:has(> .failed)", second[:7], "cut short, since the Lease was lost")
	w.kubectl("set", "env", "deployment/web", "DEBUG=1")
	b.shows(".rows > li:has(> .progressing)", "drift", "$NS:deployment/web", "kubectl-set")

	d.release("web", "web:2-slow").exits(0)
	b.reads(".stages .healthy", "committed applied")
	d.Stop(syscall.SIGTERM)
	w.launch(d.Address, d.args...)
	b.await("the release is healthy", func() bool {
		w.tryReleasePods()
		return b.text(".stages .healthy") == "committed applied healthy"
	})
}
