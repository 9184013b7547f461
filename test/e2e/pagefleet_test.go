package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

func TestThePageShowsAFleetWithTheCauseFirst(t *testing.T) {
	w := newFluxWorld(t)
	content := files{"fine/x.yaml": configMap("fine", "1"), "zbase/x.yaml": "kind: [broken"}
	apps := kustomization("fine") + kustomization("zbase")
	for i := range 4 {
		name := fmt.Sprint("shop", i)
		content[name+"/x.yaml"] = configMap(name, "1")
		apps += kustomization(name, "dependsOn: [{name: zbase}]")
	}
	w.startWith(content, apps, "--api-auth", "token")
	w.kubectl("label", "kustomization/fine", "tier=gold")
	team := w.account("$NS", "team", "{apiGroups: [weir.dev], resources: [apps], verbs: [get]}",
		"{apiGroups: [weir.dev], resources: [apps], resourceNames: [zbase], verbs: [update]}")
	b := w.d.browse()
	b.signIn("#view", team)
	b.reads(".verdict h2", "1 of 6 apps failed")
	b.reads(".states", "1 failed 4 waiting 1 ready")
	b.shows(".head + .group", "$NS/zbase", "holds up 4 apps", "zbase/x.yaml:1")
	b.shows("#view", "4 apps wait for $NS/zbase", "Sources 1", "$NS/repo")
	b.shows(".graph", "zbase", "failed · holds up 4", "4 apps")
	b.fitsAPhone("[aria-label=Namespace]")

	b.tabTo(".graph .box.progressing")
	b.press(kb.Enter)
	b.reads(".group .rows > li > div > p:first-child a", "$NS/shop0 $NS/shop1 $NS/shop2 $NS/shop3")
	b.click(`nav a[href="#overview"]`)
	b.click("input[type=search]")
	b.press("tier=gold")
	b.reads("#view a.app", "fine")

	// The team may sync its own app, and not all.
	b.reads("#sync[aria-disabled]", "Sync all")
	b.click(`nav a[href="#dependencies"]`)
	b.click(".graph .box.failed")
	b.shows("h1", "$NS/zbase")
	b.shows("#view", "zbase/x.yaml:1", "Dependencies")
	w.commit(files{"zbase/x.yaml": deployment("web", "1", "")})
	b.click("#sync")
	b.reads(".verdict h2", "Equal to git")

	b.click("h1 .all")
	b.reads(".verdict h2", "Every app is ready")
	b.click(`nav a[href="#workloads"]`)
	b.shows("#view", "1 workload", "deployment/web")
	b.click("#view .rows a")
	b.shows("body", "$NS/zbase", "zbase/x.yaml:1")
	b.click("h1 .all")
	b.click(`nav a[href="#timeline"]`)
	b.shows("#view", "$NS/fine", "configmap/fine")
}

func TestThePageTakesAnImageThroughItsStages(t *testing.T) {
	w := newFluxWorld(t)
	w.useRegistry()
	w.startWith(files{"staging/web.yaml": app("web", "web:1.1"), "prod/web.yaml": app("web", "web:1.0")},
		withMetadata(kustomization("staging"), "annotations: {weir.dev/promote-to: prod}")+
			withMetadata(kustomization("prod", "nameSuffix: -prod"), "annotations: {weir.dev/approval: manual}"))
	b := w.d.browse()
	approve := func(diff string) {
		b.click("#view .approve")
		b.shows("dialog .added", diff)
		b.fitsAPhone("dialog .primary")
		b.click("dialog input")
		b.press("change 1042" + kb.Enter)
	}
	approve("$REG/web:1.0")
	b.reads(".verdict h2", "Every app is ready")

	b.click(`nav a[href="#promotion"]`)
	b.reads("thead", "$NS/staging $NS/prod")
	b.reads(".use .healthy", "1.1 1.0")
	b.fitsAPhone()
	b.click(`[aria-label="Promote $NS:deployment/web"]`)
	b.shows("dialog", "$REG/web:1.0 → $REG/web:1.1", "prod/web.yaml")
	lacks(t, w.subjects(), "Promote")
	b.click("dialog .primary")
	b.shows("td:last-child", "needs approval")
	equal(t, "in production", w.image("web-prod"), "web:1.0")

	approve("$REG/web:1.1")
	b.reads(".use .healthy", "1.1 1.1")
	equal(t, "in production, once approved", w.image("web-prod"), "web:1.1")
	w.d.weir("history", "--app", "prod").says("change 1042")
}

func TestThePageResumesAnAppThatIsNotRunning(t *testing.T) {
	w := newFluxWorld(t)
	commit := w.startWith(files{"busy/x.yaml": configMap("busy", "1"), "idle/x.yaml": configMap("idle", "1")},
		kustomization("busy")+kustomization("idle", "suspend: true"))
	w.ready("busy", commit)
	w.d.weir("pin", commit, "-m", "all back").exits(0).says("2 of 2 apps")
	b := w.d.browse()
	b.click("#resume")
	b.shows("dialog", "$NS/idle (not running): Pinned at "+commit[:7])
	b.click("dialog .primary")
	eventually(t, "no control is left", func() bool {
		return !strings.Contains(w.d.weir("resume", "--dry-run").exits(0).text(), "all back")
	})
}
