package e2e

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

const markup = `<img src=x onerror=alert(1)><b>bold</b>`

func TestThePageFollowsTheDaemonAndItsButtonsWork(t *testing.T) {
	w := newWorld(t)
	first := w.commit(files{"a.yaml": configMap("a", "1")})
	d := w.start()
	b := d.browse()
	b.shows(".verdict", "Equal to git", first[:7])
	b.shows(".tiles", "1 applied")
	contains(t, d.metrics(), "weir_up_to_date")
	equal(t, "a file that the page lacks", d.Probe("/nosuch.js"), http.StatusNotFound)

	_, err := w.repo.Commit(markup, files{"bad.yaml": deployment("web", "1", `"`+markup+`": 1`)})
	check(t, err)
	b.tabTo("#sync")
	b.press(kb.Enter)
	b.shows("#notice", "1 error", markup)
	b.shows(".verdict", "Not equal to git", markup, first[:7])
	b.shows("#view .rows", "bad.yaml:", "$NS:deployment/web", markup, "unknown field")
	equal(t, "elements made from text", b.eval("document.querySelectorAll('b, body > :not(header) img').length"), "0")
	b.fitsAPhone()

	// The fix takes the banner away, and changes the title of a tab that is in the background.
	b.setHidden(true)
	d.push(files{"bad.yaml": deleted})
	b.await("the title follows", func() bool { return b.eval("document.title") == "Equal to git · weir" })
	b.setHidden(false)
	b.reads("#notice", "")
	equal(t, "focus after updates", b.eval("document.activeElement.id"), "sync")

	// A form that is refused keeps what was typed.
	b.tabTo("#suspend")
	b.press(kb.Enter)
	b.shows("dialog", "Reason")
	b.press("an incident\tno/such" + kb.Enter)
	b.shows("dialog .refusal", "the namespace")
	equal(t, "reason", b.eval("document.querySelector('[name=reason]').value"), "an incident")
	b.paste("")
	b.press(kb.Enter)
	b.shows(".verdict", "Suspended", "an incident")
	commit := w.commit(files{"a.yaml": configMap("a", "2")})
	d.weir("sync").exits(1).says("an incident")
	b.click("#resume")
	b.shows("dialog", "an incident", "$NS:configmap/a", `+ key: "2"`)
	b.click("dialog .primary")
	b.shows(".verdict", "Equal to git", commit[:7])
	equal(t, "value", w.value("a"), "2")

	d.Stop(syscall.SIGTERM)
	b.shows("#lost", "connection to the daemon is lost")
	b.shows(".verdict", commit[:7])
	commit = w.commit(files{"a.yaml": configMap("a", "3")})
	w.launch(d.Address, d.args...)
	b.shows(".verdict", "Equal to git", commit[:7])
	b.reads("#lost", "")
}

func TestThePageShowsObjectsWorkloadsAndHistory(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1.0", "web:1.1", "web:1.2")
	long := strings.Repeat("long", 30)
	first := w.commit(files{
		"web.yaml":      app("web", "web:1.0", filter("semver:*")) + service("web", ""),
		"settings.yaml": configMaps("c", 100, "1") + configMap(long, "1"), "ns.yaml": namespace("$NS-a"),
	})
	d := w.start()
	d.release("web", "web:1.1", "--wait").exits(0)
	b := d.browse()

	const found = "#view .rows a"
	b.tabTo(`nav a[href="#objects"]`)
	b.press(kb.Enter)
	b.shows("#view", "104 objects", "1–100")

	// Back returns to the same place, with the focus on the link that was followed.
	b.eval(`document.querySelector('.rows a[href$="%2Fc90"]').focus()`)
	scrolled := b.eval("Math.round(scrollY)")
	b.press(kb.Enter)
	b.shows("#view", "File settings.yaml:")
	b.eval("history.back()")
	b.shows("#view", "104 objects")
	equal(t, "position after Back", b.eval("Math.round(scrollY)+' '+(scrollY > 0)"), scrolled+" true")
	equal(t, "focus after Back", b.eval("document.activeElement.innerText"), w.ns+":configmap/c90")

	b.click(".head button:last-child")
	b.reads(found, "$NS:configmap/c99 $NS:configmap/"+long+" $NS:deployment/web $NS:service/web")
	b.fitsAPhone(".filters input", "[aria-label=Namespace]", "[aria-label=Kind]", "[aria-label=Health]")
	b.click(`.namespaces a[href*="cluster"]`)
	b.reads(found, "<cluster>:namespace/$NS-a")
	b.click(".namespaces a")
	b.click("input[type=search]")
	b.press("WEB.yaml")
	b.reads(found, "$NS:deployment/web $NS:service/web")
	b.tabTo("select[aria-label=Kind]")
	b.press("S")
	b.reads(found, "$NS:service/web")
	b.press(kb.Home)
	b.reads(found, "$NS:deployment/web $NS:service/web")
	b.tabTo("select[aria-label=Health]")
	b.press("f")
	b.shows("#view", "No object matches")
	b.press(kb.Home)
	b.click(`.rows a[href$="deployment%2Fweb"]`)
	b.shows("#view", "File web.yaml:1", "healthy", "History", "configured")
	b.fitsAPhone()

	b.click(`nav a[href="#workloads"]`)
	b.shows("#view", "Running $REG/web:1.1", "Available $REG/web:1.2")
	b.reads(".stages .healthy", "committed applied healthy")
	b.fitsAPhone()

	b.click(`nav a[href="#timeline"]`)
	b.shows("#view", "2 syncs", first[:7], "104 created")
	equal(t, "bars", b.eval("document.querySelectorAll('.plot rect').length"), "2")
	b.fitsAPhone(".rows time span:last-child")

	// A row that comes in above leaves the focus on the one that has it.
	b.tabTo(`.rows a[href$="%2Fc0"]`)
	d.push(files{"new.yaml": configMaps("new", 5, "1")})
	b.shows("#view", "3 syncs")
	equal(t, "focus under a new row", b.eval("document.activeElement.innerText"), w.ns+":configmap/c0")

	for scheme, background := range map[string]string{"light": "rgb(245, 246, 248)", "dark": "rgb(16, 20, 24)"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		check(t, err)
		equal(t, scheme+" background", b.eval("getComputedStyle(document.body).backgroundColor"), background)
	}
}

func TestThePageScansAWorkloadWithNoPolicyOnRequest(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1", "web:2", "plain:1", "plain:2")
	w.commit(files{"web.yaml": app("web", "web:1", filter("natural:*")), "plain.yaml": app("plain", "plain:1")})
	d := w.start()
	b := d.browse()
	const scan = `[aria-label="Scan $NS:deployment/plain"]`

	b.block("/api/v1/images")
	b.click(`nav a[href="#workloads"]`)
	b.shows("#view", "Available Failed to fetch", "Available not scanned")
	b.click(scan)
	b.shows("#view", "Available Failed to fetch Scan")
	b.block()
	b.shows("#view", "Available $REG/web:2")
	lacks(t, b.text("#view"), "plain:2")
	w.pushImages("web:3")

	b.click(scan)
	b.shows("#view", "Available $REG/plain:2")
	equal(t, "focus", b.eval("document.activeElement.ariaLabel"), w.expand("Scan $NS:deployment/plain"))
	b.fitsAPhone()

	d.release("plain", "plain:2").exits(0)
	b.shows("#view", "Running $REG/plain:2 main Available not scanned")
	b.click(scan)
	b.shows("#view", "Running $REG/plain:2 main Available nothing newer")
	b.shows("#view", "Available $REG/web:3")
}

func TestThePageShowsHelmReleasesAndReportedDrift(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1")})
	d := w.withHelm("--drift", "report")
	d.released(with(chartIn("charts/app", "1.2.3", nil), w.app("")))
	b := d.browse()
	b.shows("#view", "Helm releases 1 healthy $NS:helmrelease/app app-1.2.3 Succeeded")
	b.reads(".verdict h2", "Equal to git")

	w.edit("a", "by hand")
	const drift = "changed $NS:configmap/a data.key by kubectl-patch"
	b.shows("#view", "Applied, and not equal to git", "Drift that is not repaired 1 "+drift)
	b.fitsAPhone()
	b.click(`.rows a[href$="configmap%2Fa"]`)
	b.shows("#view", "Drift 1 "+drift)

	b.click(`nav a[href="#tree"]`)
	b.click(`[aria-label="Below $NS:helmrelease/app"]`)
	b.shows(".tree .tree", "$NS:configmap/app")
	b.click(`.tree a[href$="helmrelease%2Fapp"]`)
	b.shows("#view", "File app.yaml:1", "Helm release $NS/app, app-1.2.3")
}

func TestThePageIsReachedThroughAPortForward(t *testing.T) {
	w := newWorld(t)
	commit := w.commit(files{"a.yaml": configMap("$NS:a", "1")})
	server := w.overSSH()
	w.install("--apply", "--git-key-file", server.KeyFile, "--git-known-hosts", server.KnownHosts).exits(0)
	d := w.runPod().awaitPass()

	ui := w.startWeir("Forwarding until Ctrl-C", asAdminOfInstall("ui", "--no-browser")...)
	address, _, _ := strings.Cut(ui.Log(), "\n")
	lacks(t, address, d.Address+"/")

	b := w.browse(address)
	b.shows(".verdict", "Equal to git", commit[:7])
	commit = w.commit(files{"a.yaml": configMap("$NS:a", "2")})
	b.click("#sync")
	b.shows(".verdict", "Equal to git", commit[:7])
	equal(t, "value", w.value("a"), "2")

	equal(t, "exit status on Ctrl-C", ui.Stop(syscall.SIGINT), 0)
	b.shows("#lost", "connection to the daemon is lost")
}

func TestThePageAsksForATokenAndSaysWhatItAllows(t *testing.T) {
	w := newWorld(t)
	commit := w.commit(files{"a.yaml": configMap("a", "1")})
	viewer := w.account("$NS", "viewer", "{apiGroups: [weir.dev], resources: [sources], verbs: [get]}")
	b := w.launch("", "--api-auth", "token").browse()
	b.shows("#view", "Sign in with a token")
	lacks(t, b.text("body"), commit[:7])
	b.click("#view .sign-in")
	b.shows("dialog", "A Kubernetes token")
	b.paste("cut short…")
	b.press(kb.Enter)
	b.shows("dialog", "A Kubernetes token")
	b.paste(viewer)
	b.press(kb.Enter)
	b.shows(".verdict", "Equal to git", commit[:7])

	b.reads("#account", "$NS:viewer · read-only")
	b.click("#suspend[aria-disabled]")
	b.shows("#notice", "$NS:viewer may not sync, suspend")
	equal(t, "the form", b.text("dialog"), "")
	b.signIn("#notice", cluster.Weir.Token)
	b.click("#sync:not([aria-disabled])")
	b.shows("#notice", "Synced "+commit[:7])

	b.click("#account")
	b.shows("dialog", "Signed in as", "Sign out")
	b.click("dialog .primary")
	b.shows("#view", "Sign in with a token")
	lacks(t, b.text("body"), commit[:7])

	b.signIn("#view", "expired")
	b.shows("#view", "does not accept the token", "Sign in with a token")
	equal(t, "title", b.eval("document.title"), "Sign in · weir")
}
