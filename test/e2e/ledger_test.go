package e2e

import (
	"errors"
	"fmt"
	"testing"

	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
)

func TestLedgerIsShardedAndFenced(t *testing.T) {
	w := newWorld(t)
	client := connect(t, w.kubeconfig)
	owner := object.Owner{Namespace: w.ns, Name: "default"}
	id := func(i int) object.ID {
		return object.ID{GroupKind: object.ConfigMap, Namespace: w.ns, Name: fmt.Sprint("c", i)}
	}
	first := ledger.New(owner)
	for i := range 2500 {
		first.Edit(id(i), func(e *ledger.Entry) { e.Digest = "first" })
	}
	first.SetHead(ledger.Head{Origin: ledger.Origin{Repo: "repo"}})
	check(t, first.Save(t.Context(), client))
	equal(t, "where it is stored", w.kubectl("get", "secrets", "-l", "weir.dev/state-of=default", "-o", "jsonpath={..name}"),
		"weir.default.ledger weir.default.ledger-0 weir.default.ledger-1 weir.default.ledger-2")

	second, err := ledger.Load(t.Context(), client, owner)
	check(t, err)
	equal(t, "entries", second.Len(), 2500)
	w.proxy.Take()
	second.Edit(id(1234), func(e *ledger.Entry) { e.Digest = "second" })
	check(t, second.Save(t.Context(), client))
	equal(t, "requests for one change", len(w.proxy.Take()), 1)

	first.Edit(id(1235), func(e *ledger.Entry) { e.Digest = "stale" })
	if err := first.Save(t.Context(), client); !errors.Is(err, ledger.ErrConflict) {
		t.Errorf("a stale writer got %v", err)
	}
}

func TestDaemonTakesUpALedgerThatAnotherHasWritten(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1") + stay})
	d := w.start()
	w.kubectl("annotate", "secret", "weir.default.ledger-0", "restored=yes")
	w.commit(files{"a.yaml": configMap("b", "1") + stay})
	d.trySync()
	w.awaitValue("b", "1")
	w.awaitGone("configmap/a")
}
