package engine

import (
	"fmt"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// fight is a run of repairs to one object, and what the last of them undid.
type fight struct {
	pace.Fight
	status.Drift
}

func (m memory) repaired(id object.ID, drift status.Drift, byController bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fights[id] = fight{m.fights[id].Repaired(byController), drift}
}

// backOff holds a repair back while another writer keeps undoing it.
func (a *application) backOff() (outcome, bool) {
	if a.why != drifted || a.writer.DryRun {
		return outcome{}, false
	}
	return a.fighting()
}

func (a *application) fighting() (outcome, bool) {
	a.run.memory.mu.Lock()
	f := a.run.memory.fights[a.ID]
	a.run.memory.mu.Unlock()
	if !time.Now().Before(f.Until) {
		return outcome{}, false
	}
	who, what := "something", "undoing its repair"
	if len(f.Managers) > 0 {
		who = enumerate(f.Managers)
	}
	if len(f.Fields) > 0 {
		what = "rewriting " + enumerate(f.Fields)
	}
	o := skipped(fmt.Sprintf("%s keeps %s", who, what))
	o.retryAt = f.Until
	o.warnings = []warning{{
		fmt.Sprintf("is in a fight: %s, so repairs have slowed down", o.detail),
		"Take the field out of git, or list it in " + object.IgnoreFieldsAnnotation + ".",
	}}
	return o, true
}
