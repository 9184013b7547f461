package e2e

import (
	"encoding/base64"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/test/testbed"
)

func (w *world) secretValue(name string) string {
	w.t.Helper()
	value, err := base64.StdEncoding.DecodeString(w.get("secret/"+name).Text("data", "key"))
	check(w.t, err)
	return string(value)
}

// leavesNone fails if any file of the world, which has weir's logs, cache and temporary files, holds one of the texts.
func (w *world) leavesNone(texts ...string) {
	w.t.Helper()
	check(w.t, filepath.WalkDir(w.dir, func(name string, entry fs.DirEntry, _ error) error {
		if entry.Type().IsRegular() {
			data, _ := os.ReadFile(name) // The daemon may have removed it meanwhile.
			lacks(w.t, string(data), texts...)
		}
		return nil
	}))
}

func TestSOPSFilesAreDecryptedAndNeverShown(t *testing.T) {
	w := newWorld(t)
	identity, key := newAgeKey(t)
	_, strangers := newAgeKey(t)
	seal := func(name, plain, only string) string { return encrypt(t, name, plain, only, key) }
	const plain, fromEnv, inConfig, invalid = "pla1n-passw0rd", "fr0m-the-env-file", "in-a-c0nfigmap", "N0t-A-Valid-Type"
	w.commit(files{
		"plain/s.yaml":            seal("s.yaml", secret("s", plain), ""),
		"plain/c.yaml":            seal("c.yaml", configMap("c", inConfig), "^data$"),
		"made/kustomization.yaml": "secretGenerator: [{name: made, envs: [vars.env], options: {disableNameSuffixHash: true}}]",
		"made/vars.env":           seal("vars.env", "key="+fromEnv+"\n", ""),
	})
	w.try().exits(1).says("plain/s.yaml", "--sops")
	w.absent("secret/s", "secret/made", "configmap/c")

	w.env = []string{"SOPS_AGE_KEY=" + identity}
	said := w.weir("render", "--sops", ".").exits(0).text() + w.weir("diff", "--sops", ".").exits(1).text()
	d := w.start("--sops")
	equal(t, "values", w.secretValue("s")+w.secretValue("made")+w.value("c"), plain+fromEnv+inConfig)

	foreign := encrypt(t, "s.yaml", secret("s", "2"), "", strangers)
	w.commit(files{
		"plain/s.yaml":   foreign,
		"plain/c.yaml":   strings.Replace(seal("c.yaml", configMap("c", inConfig), "^data$"), "name: c", "name: d", 1),
		"plain/bad.yaml": seal("bad.yaml", service("bad", "type: "+invalid), "^type$"),
	})
	said += d.weir("sync").exits(1).says("plain/s.yaml", "cannot be decrypted", "plain/c.yaml", "MAC does not match",
		"service/bad", "spec.type").text()
	w.exist("secret/s", "configmap/c")
	said += d.weir("status", "-o", "json").text() + d.weir("history").text() + d.weir("explain", "configmap/c").text() +
		w.kubectl("get", "events")
	said += d.weir("history", "--diff").exits(0).says("+kind: Secret", "+kind: ConfigMap", "its objects are not compared").text()
	secrets := []string{
		plain, fromEnv, inConfig, invalid, base64.StdEncoding.EncodeToString([]byte(plain)),
		base64.StdEncoding.EncodeToString([]byte(fromEnv)),
	}
	lacks(t, said, secrets...)
	w.leavesNone(secrets...)
}

func TestWhatSOPSEncryptedIsMaskedWhereverKustomizePutsIt(t *testing.T) {
	w := newWorld(t)
	identity, key := newAgeKey(t)
	w.env = []string{"SOPS_AGE_KEY=" + identity}
	const copied, annotated, short = "c0pied-by-a-replacement", "in-an-ann0tation", "hunter2"
	whole := encrypt(t, "s.yaml",
		header("v1", "Secret", "s", []string{"note: " + annotated})+"stringData: {key: "+copied+"}", "", key)
	settings := encrypt(t, "settings.yaml", "password: "+short, "", key)
	w.commit(files{
		"s.yaml": whole, "settings.yaml": settings, "c.yaml": configMap("c", "1"),
		"kustomization.yaml": `resources: [s.yaml, c.yaml]
configMapGenerator: [{name: settings, files: [settings.yaml]}]
replacements:
- source: {kind: Secret, name: s, fieldPath: stringData.key}
  targets: [{select: {name: c}, fieldPaths: [data.key]}]`,
	})
	lacks(t, w.weir("render", "--sops").exits(0).text()+w.weir("diff", "--sops").exits(1).text(), copied, annotated, short)
	w.weir("render", "--sops", "--show-secrets").says(copied, annotated, short)
}

func TestGitSecretIsRevealed(t *testing.T) {
	w := newWorld(t)
	ring, _, file := w.gpgKey("ops@example.com")
	const hidden = "h1dden-by-git-secret"
	check(t, files{"s.yaml": secret("s", hidden)}.Write(w.repo.Work))
	hide := exec.Command("sh", "-ec", "git secret init; git secret tell ops@example.com; git secret add s.yaml; "+
		"git secret hide -d; gpgconf --homedir .gitsecret/keys --kill all")
	hide.Env = append(append(os.Environ(), testbed.GitEnv...), ring.Env())
	w.run(hide).exits(0)
	w.commit(files{"a.yaml": configMap("a", "1")})

	w.env = []string{w.keyring().Env()}
	d := w.asFlux("--git-secret", "--git-gpg-key-import", file)
	equal(t, "value", w.secretValue("s"), hidden)
	d.push(files{"a.yaml": configMap("a", "2")})
	d.Stop(syscall.SIGTERM)

	w.env = []string{w.keyring().Env()}
	d = w.asFlux("--git-secret")
	d.weir("sync").exits(1).says("git secret reveal", "--git-gpg-key-import")
	d.Stop(syscall.SIGTERM)
	w.asFlux().weir("sync").says("secret/s", "there is no --git-secret")
	w.exist("secret/s")
	w.leavesNone(hidden)
}

func TestSecretValuesAppearNowhere(t *testing.T) {
	w := newWorld(t)
	values := []string{"old-hunter2", "new-hunter2", "7364817", "var-hunter2", "rotated-hunter2"}
	w.byHand(secret("s", values[0]), "apply") // kubectl copies the value into an annotation
	w.byHand(manifest("v1", "Secret", "vars", "stringData: {TOKEN: "+values[3]+"}"), "create")
	good := secret("s", values[1]) + configMap("c", "token=${TOKEN}", substitute) + secret("gone", values[1])
	w.commit(files{"a.yaml": good})
	var all strings.Builder
	run := func(args ...string) ran {
		r := w.weir(append(args, "--vars-from", "secret/vars")...)
		all.WriteString(r.text())
		return r
	}
	run("render").exits(0).says("key: '***'")
	run("diff", "--name", "default").exits(1).says("-  key: '*** (before)'", "+  key: '*** (after)'")
	d := w.start("--vars-from", "secret/vars", "--log-level", "debug")
	equal(t, "the filled value", w.value("c"), "token="+values[3])

	w.kubectl("patch", "secret", "vars", "-p", `{"stringData":{"TOKEN":"`+values[4]+`"}}`)
	w.commit(files{"a.yaml": strings.TrimSuffix(good, secret("gone", values[1]))})
	run("diff", "--name", "default", "-o", "json").exits(1).says("secret/gone", "configmap/c")
	w.commit(files{"bad.yaml": manifest("v1", "Secret", "number", "data: {key: "+values[2]+"}") +
		manifest("v1", "Secret", "list", "stringData: {key: "+values[1]+"}\nimmutable: "+values[1]) +
		manifest("v1", "Secret", "docker",
			"type: kubernetes.io/dockerconfigjson\nstringData: {.dockerconfigjson: "+values[1]+"}") +
		deployment("web", "1", "replicas: ${TOKEN}", substitute) +
		manifest("v1", "Service", "svc", "spec: {ports: [{port: 1}], type: '${TOKEN}'}", substitute)})
	run("diff", "--name", "default").exits(2)
	all.WriteString(d.weir("sync").exits(1).says("5 failed", "data.key: expected a string", "immutable").text())
	w.edit("c", "by hand")
	w.awaitValue("c", "token="+values[4])
	for _, command := range [][]string{{"status"}, {"history"}, {"explain", "secret/list"}} {
		all.WriteString(d.weir(append(command, "-o", "json")...).exits(0).text())
	}
	w.awaitKubectl("DriftRepaired", "get", "events")
	all.WriteString(d.Log() + d.metrics() + w.kubectl("get", "events", "-o", "yaml"))
	for _, value := range values {
		lacks(t, all.String(), value, base64.StdEncoding.EncodeToString([]byte(value)))
	}
}

func TestMaskedRenderIsRefusedByTheServer(t *testing.T) {
	w := newWorld(t)
	w.byHand(manifest("v1", "Secret", "vars", "stringData: {TOKEN: hunter2}"), "create")
	w.commit(files{"a.yaml": secret("s", "hunter2") + configMap("c", "${TOKEN}", substitute)})
	w.kubectlWith(w.weir("render", "--vars-from", "secret/vars").exits(0).stdout, "apply", "-f", "-").exits(1)
	w.absent("secret/s", "configmap/c")
	w.byHand(w.weir("render", "--vars-from", "secret/vars", "--show-secrets").exits(0).stdout, "apply")
	equal(t, "value", w.value("c"), "hunter2")
}

func TestDiffMasksTheOldValueOfARotatedVariable(t *testing.T) {
	w := newWorld(t)
	w.byHand(manifest("v1", "Secret", "vars", "stringData: {PW: hunter2}"), "create")
	w.push(files{"a.yaml": configMap("renamed", "u:${PW}@db", substitute) + configMap("gone", "${PW}", substitute)},
		"--vars-from", "secret/vars")
	w.kubectl("patch", "secret", "vars", "-p", `{"stringData":{"PW":"rotated"}}`)
	w.commit(files{"a.yaml": manifest("v1", "ConfigMap", "renamed", "data: {other: x}")})
	lacks(t, w.weir("diff", "--name", "default", "--vars-from", "secret/vars").exits(1).
		says("1 to change, 1 to delete").text(), "hunter2")
}
