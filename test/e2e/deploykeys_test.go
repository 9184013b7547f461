package e2e

import (
	"encoding/base64"
	"net/http"
	"syscall"
	"testing"
)

func TestAnInstallForAzureDevOpsMakesAnRSAKey(t *testing.T) {
	w := newWorld(t)
	hosts := inTree(t, "deploy/image/known_hosts") // so that no host is asked for its key
	for url, kind := range map[string]string{
		"git@ssh.dev.azure.com:v3/acme/ops/fleet":        "ssh-rsa ",
		"acme@vs-ssh.visualstudio.com:v3/acme/ops/fleet": "ssh-rsa ",
		"git@git.example.com:ops/fleet.git":              "ssh-ed25519 ",
	} {
		contains(t, w.weir("install", "--image", "weir:1", "--git-url", url, "--git-known-hosts", hosts).exits(0).stderr, kind)
	}
}

func TestADeployKeyIsMadeStoredAndRotated(t *testing.T) {
	w := newWorld(t)
	server := w.overSSH()
	w.env = []string{"GIT_SSH_COMMAND=ssh -F /dev/null -o UserKnownHostsFile=" + server.KnownHosts}
	w.kubectl("create", "secret", "generic", "key", "--from-literal=other=stays")
	w.commit(files{"a.yaml": configMap("a", "1")})
	stored := func(name string) string {
		data, err := base64.StdEncoding.DecodeString(w.get("secret/key").Text("data", name))
		check(t, err)
		return string(data)
	}
	authorize := func(public string) { check(t, server.Trust(public)) }

	w.weir("identity").exits(1).says("no daemon answers", "--url", "weir install --apply again", "identity.pub in the Secret")
	d := w.launch("", "--k8s-secret-name=key", "--ssh-keygen-type=ed25519")
	d.awaitProblem("Permission denied")
	first := d.weir("identity").exits(0).says("ssh-ed25519 ").stdout
	equal(t, "public key", stored("identity.pub"), first)
	equal(t, "other data", stored("other"), "stays")
	d.says("GET /v6/identity.pub", "", http.StatusOK, `"md5":{"hash":"`, `"randomart":"+--[ED25519`)
	authorize(first)
	d.sync()

	d = d.restart(syscall.SIGKILL).awaitPass()
	equal(t, "key after a restart", d.weir("identity").stdout, first)

	second := d.weir("identity", "--regenerate").exits(0).stdout
	equal(t, "public key", stored("identity.pub"), second)
	d.weir("sync").exits(1).says("Permission denied")
	authorize(second)
	d.push(files{"a.yaml": configMap("a", "2")})
	lacks(t, d.Log(), "PRIVATE KEY")
}
