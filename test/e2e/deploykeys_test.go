package e2e

import "testing"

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
