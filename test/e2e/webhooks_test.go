package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
)

// tellOfPush sends GitHub's webhook for a push, and gives the status code of the answer.
func tellOfPush(t *testing.T, address, secret string) int {
	t.Helper()
	const body = `{"ref":"refs/heads/main"}`
	return postJSON(t, "http://"+address, body, "X-GitHub-Event", "push", "X-Hub-Signature-256", signature(secret, body))
}

func TestSignedPushToAnyReplicaIsSynced(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "0")})
	secretFile := w.file("webhook-secret", "shared words\n")
	replica := func() (*running, string) {
		address := freeAddress(t)
		return w.launch("", "--webhook-secret-file", secretFile, "--webhook-listen", address), address
	}
	leader, ofLeader := replica()
	leader.awaitPass()
	standby, ofStandby := replica()
	standby.await("it knows the leader", func(s status.Source) bool { return s.Leader != "" })

	// The standby's first push makes the Secret that carries it, and its second changes it.
	for i, address := range []string{ofLeader, ofStandby, ofStandby} {
		commit := w.commit(files{"a.yaml": configMap("a", fmt.Sprint(i+1))})
		equal(t, "answer to another secret", tellOfPush(t, address, "other words"), http.StatusUnauthorized)
		equal(t, "answer", tellOfPush(t, address, "shared words"), http.StatusAccepted)
		leader.awaitApplied(commit)
	}
	equal(t, "the standby leads", standby.status().Leading, false)
	equal(t, "problems", fmt.Sprint(leader.status().Problems), "[]")
	equal(t, "the API on the webhooks' port", tellOfPush(t, ofLeader+"/api/v1/sync", ""), http.StatusUnauthorized)
}

func TestAPushReachesAFleetAndItsNewsNamesTheApp(t *testing.T) {
	w := newFluxWorld(t)
	in := newInbox(t)
	address := freeAddress(t)
	w.startWith(files{"a/x.yaml": configMap("a", "1"), "b/x.yaml": configMap("b", "1")}, kustomization("a")+kustomization("b"),
		"--webhook-secret-file", w.file("webhook-secret", "shared words"), "--webhook-listen", address,
		"--notify-after", "100ms", "--notify-slack-file", w.file("slack-url", in.URL+"/slack"))
	w.allReady(2)
	push := func(changes files) string {
		commit := w.commit(changes)
		equal(t, "answer", tellOfPush(t, address, "shared words"), http.StatusAccepted)
		return commit
	}

	w.ready("a", push(files{"b/bad.yaml": "kind: [broken"}))
	in.await("failed", w.ns+"/b", "b/bad.yaml:1")
	push(files{"b/bad.yaml": deleted})
	in.await("recovered", w.ns+"/b", "b/bad.yaml:1")
	w.edit("a", "by hand")
	in.await("drifted", w.ns+"/a", "configmap/a")
}
