package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// useCredentialPlugin has the kubeconfig get its token from a shell script, and returns a count of the script's runs.
func (w *world) useCredentialPlugin(script string) (runs func() int) {
	w.t.Helper()
	marks := filepath.Join(w.dir, "plugin-runs")
	config, err := clientcmd.LoadFromFile(w.kubeconfig)
	check(w.t, err)
	for _, user := range config.AuthInfos {
		*user = clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
			Command: "sh", Args: []string{"-c", fmt.Sprintf("printf x >> %q; %s", marks, script)},
		}}
	}
	check(w.t, clientcmd.WriteToFile(*config, w.kubeconfig))
	return func() int { return len(contentOf(w.t, marks)) }
}

func TestCredentialPluginMayTakeLongerThanARequest(t *testing.T) {
	for _, args := range [][]string{{"apply"}, {"apply", "--name", "default"}} {
		t.Run(fmt.Sprint(args), func(t *testing.T) {
			w := newWorld(t)
			w.commit(files{"a.yaml": configMap("a", "1")})
			// The pause is a person who logs in. It outlasts the deadlines of discovery and of the Lease.
			const credential = `{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":%q}}`
			runs := w.useCredentialPlugin("sleep 6; echo '" + fmt.Sprintf(credential, cluster.Weir.Token) + "'")
			w.weir(args...).exits(0)
			equal(t, "value", w.value("a"), "1")
			equal(t, "logins", runs(), 1)
		})
	}
}

func TestLoginThatFailsIsNotAskedForAgain(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1")})
	runs := w.useCredentialPlugin("exit 3")
	w.weir("diff").says("exit code 3")
	equal(t, "logins", runs(), 1)
}
