package toolkit

import (
	"strings"
	"testing"
)

func TestAKubeconfigMayUseNothingOnWeirsMachine(t *testing.T) {
	read := func(cluster, user string, settings Settings) string {
		_, err := readKubeconfig([]byte(`{current-context: c, contexts: [{name: c, context: {cluster: k, user: u}}],
  clusters: [{name: k, cluster: {server: "https://127.0.0.1:1", `+cluster+`}}],
  users: [{name: unused, user: {tokenFile: /a}}, {name: u, user: {`+user+`}}]}`), settings)
		if err == nil {
			return "taken"
		}
		return err.Error()
	}
	for _, c := range []struct {
		cluster, user string
		settings      Settings
		want          string
	}{
		{user: "token: a", want: "taken"},
		{user: "tokenFile: /token", want: "names a file"},
		{user: "client-key: /key", want: "names a file"},
		{cluster: "certificate-authority: /ca", want: "names a file"},
		{user: "auth-provider: {name: oidc}", want: "has an auth-provider"},
		{user: "exec: {command: sh}", want: "would run a program"},
		{user: "exec: {command: sh}", settings: Settings{InsecureKubeconfigExec: true}, want: "taken"},
		{cluster: "insecure-skip-tls-verify: true", want: "has insecure-skip-tls-verify"},
		{cluster: "insecure-skip-tls-verify: true", settings: Settings{InsecureKubeconfigTLS: true}, want: "taken"},
		{user: "token: [hunter2", want: "is not a kubeconfig"},
	} {
		if got := read(c.cluster, c.user, c.settings); !strings.HasPrefix(got, c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s%s: got %q, want %q", c.cluster, c.user, got, c.want)
		}
	}
}
