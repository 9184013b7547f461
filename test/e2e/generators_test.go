package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func generators(commands ...string) string {
	text := "version: 1\ncommandUpdated:\n  generators:\n"
	for _, command := range commands {
		text += "  - " + command + "\n"
	}
	return text
}

func TestGeneratorsRunOnlyWhenAskedFor(t *testing.T) {
	w := newWorld(t)
	w.commit(files{
		".flux.yaml":      generators(`command: sed "s/NAME/$(basename $PWD)/" ../template`, "command: touch ran"),
		"template":        configMap("NAME", "1"),
		"one/unread.yaml": configMap("unread", "1"), "two/keep": "", "plain/.flux.yaml": "version: 1\nscanForFiles: {}",
		"plain/p.yaml": configMap("p", "1"),
	})
	w.weir("render", "one").exits(0).says("name: unread")
	_, err := os.Stat(filepath.Join(w.repo.Work, "one", "ran"))
	equal(t, "no command ran", os.IsNotExist(err), true)

	flags := []string{"--manifest-generation", "--git-path", "one,two,plain"}
	w.weir(append([]string{"diff", "--git-url", w.url}, flags...)...).exits(1).
		says("configmap/one", "configmap/two", "configmap/p")
	w.apply(flags...)
	w.exist("configmap/one", "configmap/two", "configmap/p")
	w.absent("configmap/unread")
}

func TestAFailedGeneratorIsAFailedUnit(t *testing.T) {
	w := newWorld(t)
	flags := []string{"--manifest-generation", "--git-path", "made,plain"}
	w.push(files{
		"made/.flux.yaml": generators("command: cat a"), "made/a": configMap("a", "1"), "plain/b.yaml": configMap("b", "1"),
	}, flags...)
	pid := filepath.Join(w.dir, "pid")
	for i, c := range []struct{ config, says string }{
		{generators("command: cat a; echo it broke >&2; exit 3"), "made/.flux.yaml:4.*code 3.*it broke"},
		{generators("command: kill -KILL $$"), "killed"},
		{generators("command: cat missing | cat"), "made/.flux.yaml:4.*a pipe that failed.*cat: missing"},
		{generators("command: yes"), "more than"},
		{generators("command: echo '- ['"), "made/.flux.yaml:4.*line 1 of its output"},
		{generators(fmt.Sprintf("{command: 'sleep 600 & echo $! > %s; wait', timeout: 2s}", pid)), "2s.*--sync-timeout"},
		{generators("comand: cat a"), `made/.flux.yaml:4.*no field "comand"`},
		{generators("command: [cat, a]"), "made/.flux.yaml:4.*must be one string"},
		{generators("command:"), "made/.flux.yaml:4.*needs a command"},
		{"version: 2\nscanForFiles: {}", "version: 1"},
	} {
		w.commit(files{"made/.flux.yaml": c.config, "plain/b.yaml": configMap("b", fmt.Sprint(i))})
		said := w.try(flags...).exits(1).text()
		contains(t, said, strings.Split(c.says, ".*")...)
		equal(t, "the other unit's value", w.value("b"), fmt.Sprint(i))
		w.exist("configmap/a")
	}
	w.commit(files{"made/.flux.yaml": generators("command: grep nothing a | cat")})
	contains(t, fmt.Sprint(w.apply(flags...).Held), "configmap/a", "its generators print no object")
	contains(t, fmt.Sprint(w.apply(flags[1:]...).Held), "configmap/a", "there is no --manifest-generation")
	w.exist("configmap/a")
	awaitEnd(t, pid)
}

func TestAReleaseGoesIntoThePatchFile(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1", "web:2", "web:3", "api:1", "api:2")
	w.useTools()
	const patch = "# Kept.\n---\napiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: web\nspec:\n  template:\n    spec:\n" +
		"      $setElementOrder/containers:\n      - name: main\n      containers:\n      - image: $REG/web:2\n        name: main\n"
	w.commit(files{
		".flux.yaml":     "version: 1\npatchUpdated:\n  generators: [{command: kubectl kustomize .}]\n  patchFile: flux-patch.yaml\n",
		"base/apps.yaml": app("web", "web:1") + app("api", "api:1"), "base/kustomization.yaml": "resources: [apps.yaml]",
		"prod/kustomization.yaml": "resources: [../base]", "prod/flux-patch.yaml": patch,
	})
	d := w.asFlux("--manifest-generation", "--git-path=prod")
	equal(t, "image", w.image("web"), "web:2")

	d.release("web", "web:3").exits(0)
	equal(t, "patch", w.pulled("prod/flux-patch.yaml"), w.expand(strings.Replace(patch, "web:2", "web:3", 1)))
	d.weir("automate", "-w", "deployment/api").exits(0)
	w.awaitImage("api", "api:2")
	contains(t, w.pulled("prod/flux-patch.yaml"), "# Kept.",
		"  annotations:\n    fluxcd.io/automated: \"true\"\n  name: api", "/api:2")
	equal(t, "files changed", w.onServer("diff", "--name-only", "main~3", "main"), "prod/flux-patch.yaml")
}

func TestUpdatersGetTheChangeAsText(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1", "web:2", "web:3")
	config := generators("command: cat web.in") + `  updaters:
  - containerImage: {command: 'sed -i "s|$FLUX_IMG:[0-9]*|$FLUX_IMG:$FLUX_TAG|" web.in; env | sort > env.txt'}
    policy: {command: 'sed -i "/team:/a\    fluxcd.io/$FLUX_POLICY: \"$FLUX_POLICY_VALUE\"" web.in'}
`
	w.commit(files{".flux.yaml": config, "web.in": app("web", "web:1", "team: ours")})
	w.env = []string{"A_TOKEN=of-the-daemon"}
	d := w.asFlux("--manifest-generation")

	d.release("web", "web:2").exits(0)
	equal(t, "image", w.image("web"), "web:2")
	env := w.pulled("env.txt")
	contains(t, env, w.expand("FLUX_CONTAINER=main\nFLUX_IMG=$REG/web\nFLUX_TAG=2\n"+
		"FLUX_WL_KIND=deployment\nFLUX_WL_NAME=web\nFLUX_WL_NS=$NS\nFLUX_WORKLOAD="+web))
	lacks(t, env, "A_TOKEN")

	const reason = "$(touch x) `touch y`"
	d.weir("lock", "-w", "deployment/web", "-m", reason, "--user", "ops").exits(0)
	equal(t, "reason", w.get("deployment/web").Text("metadata", "annotations", "fluxcd.io/locked_msg"), reason)
	equal(t, "files", w.onServer("ls-tree", "--name-only", "main"), ".flux.yaml\nenv.txt\nweb.in")

	check(t, w.repo.Pull())
	head := d.push(files{".flux.yaml": strings.Replace(config, "$FLUX_IMG:$FLUX_TAG", "$FLUX_IMG:9", 1)}).Revision.Commit
	d.release("web", "web:3", "--force").exits(1).says("✗ committed")
	equal(t, "head after an updater that does something else", w.onServer("rev-parse", "main"), head)
}
