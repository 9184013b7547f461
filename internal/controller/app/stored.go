package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Stored answers for a source whose daemon is down, from its state in the cluster alone.
type Stored struct {
	spec *Spec
	// NameApp gives the name of an app of a fleet. It must be set before the history is read, or the controls are changed.
	NameApp func(object.Owner) string
	// fleet is set if the source is a daemon with many apps.
	fleet bool
	// daemon and app are set if the source is one of such a daemon's apps.
	daemon object.Owner
	app    string
}

// OpenStored checks that a source has a ledger, so that a typo in a name cannot seem to work. A guessed name must be
// the only one in its namespace. If a guessed namespace has no ledger, the one that weir install uses is tried.
func OpenStored(ctx context.Context, s *Spec, guessedName, guessedNamespace bool) (*Stored, error) {
	found, err := ledger.Exists(ctx, s.State, s.Owner)
	if !found && guessedNamespace {
		installed := object.Owner{Namespace: object.InstallNamespace, Name: s.Owner.Name}
		found, _ = ledger.Exists(ctx, s.State, installed) // Without the right to look, it counts as missing.
		if found {
			s.Owner, err = installed, nil
		}
	}
	if err == nil && !found {
		err = s.noLedger(ctx)
	} else if err == nil && guessedName {
		err = s.checkOnlySource(ctx)
	}
	stored := &Stored{spec: s}
	if err == nil {
		_, stored.fleet, err = FindFleet(ctx, s.State, s.Owner)
	}
	return stored, err
}

// fleetRepo stands for the repo in the ledger of a daemon that has many apps. That ledger lists nothing.
const fleetRepo = "(a fleet of apps)"

// MarkFleet gives such a daemon its ledger, by which commands find its controls while it is down.
// Its scope, which says what objects it acts on, takes the place of the paths.
func MarkFleet(ctx context.Context, client *kube.Client, daemon object.Owner, scope []string) error {
	origin := ledger.Origin{Repo: fleetRepo, Paths: scope}
	own, err := ledger.Load(ctx, client, daemon)
	switch {
	case err != nil || own.Head().Origin.Equal(origin):
		return err
	case own.Found() && own.Head().Origin.Repo != fleetRepo:
		return &object.HintedError{
			Err: fmt.Errorf("%s is the name of a source that has a ledger", daemon), Hint: "Give this daemon another --name.",
		}
	}
	own.SetHead(ledger.Head{Origin: origin})
	return own.Save(ctx, client)
}

// FindFleet reports whether a name is that of such a daemon, and gives its scope.
func FindFleet(ctx context.Context, client *kube.Client, daemon object.Owner) (scope []string, found bool, err error) {
	heads, err := ledger.Heads(ctx, client, daemon.Namespace, daemon.Name)
	return heads[daemon].Origin.Paths, heads[daemon].Origin.Repo == fleetRepo, err
}

// Namespace is the one that has the state.
func (s *Stored) Namespace() string { return s.spec.Owner.Namespace }

// App gives the state of one app of a fleet.
func (s *Stored) App(ctx context.Context, name string, owner object.Owner) (*Stored, error) {
	found, err := ledger.Exists(ctx, s.spec.State, owner)
	if err == nil && (!found || !s.fleet) {
		err = fmt.Errorf("%s has no app %s", s, name)
	}
	spec := &Spec{Client: s.spec.Client, State: s.spec.State}
	spec.Owner = owner
	return &Stored{spec: spec, daemon: s.spec.Owner, app: name}, err
}

var errNeedsDaemon = errors.New("only the daemon can review the deletions of a Kustomization, and none answers")

func (s *Spec) noLedger(ctx context.Context) error {
	others, _ := ledger.Sources(ctx, s.State, "") // without the right to look, there are none to offer
	return &object.HintedError{
		Err:  fmt.Errorf("found no ledger for %q in namespace %q", s.Owner.Name, s.Owner.Namespace),
		Hint: SourcesHint(others),
	}
}

// checkOnlySource returns an error if the state namespace has other sources, one of which may have been meant.
func (s *Spec) checkOnlySource(ctx context.Context) error {
	all, err := ledger.Sources(ctx, s.State, s.Owner.Namespace)
	if len(all) > 1 {
		return &object.HintedError{
			Err:  fmt.Errorf("namespace %q has several sources, so one must be named", s.Owner.Namespace),
			Hint: SourcesHint(all),
		}
	}
	return err
}

// SourcesHint gives the flags that name each of some sources.
func SourcesHint(sources []object.Owner) string {
	if len(sources) == 0 {
		return "Check --name, --state-namespace and the kubeconfig's context."
	}
	const shown = 5
	var flags []string
	for _, o := range sources {
		flags = append(flags, fmt.Sprintf("--name %s --state-namespace %s", o.Name, o.Namespace))
	}
	return "This cluster has: " + strings.Join(object.Cut(flags, shown), "; ")
}

func (s *Stored) String() string {
	return fmt.Sprintf("source %s in the cluster at %s", s.spec.Owner, s.spec.State.Server())
}

// History reads the records that a query asks for.
func (s *Stored) History(ctx context.Context, q status.HistoryQuery) (status.History, error) {
	own, err := ledger.History(s.spec.State, s.spec.Owner).Read(ctx)
	own = own.Select(q)
	if err != nil || !s.fleet {
		return own, err
	}
	stored, err := ledger.AppHistories(ctx, s.spec.State, s.Namespace())
	apps := map[string]status.History{}
	for owner, history := range stored {
		apps[s.NameApp(owner)] = history.Select(q)
	}
	return status.JoinHistories(own, apps), err
}

// Control changes the controls. With no repo to ask, a pin must be a commit's ID, which the daemon checks later.
func (s *Stored) Control(ctx context.Context, change status.ControlChange) (status.ControlResult, error) {
	var warning string
	if pin := change.Pin; pin != nil {
		if s.fleet {
			return status.ControlResult{}, errors.New("with no daemon, a pin is for one app: name it with --app")
		}
		if !git.IsCommitID(pin.Commit) {
			return status.ControlResult{}, &object.HintedError{
				Err:  fmt.Errorf("with no daemon to look up %q, a pin needs a commit's ID", pin.Commit),
				Hint: "Find one with: weir history",
			}
		}
		pin.Commit = strings.ToLower(pin.Commit)
		history, _ := s.History(ctx, status.HistoryQuery{}) // the daemon can complete the ID too
		synced := syncedCommits(history)
		i := slices.IndexFunc(synced, func(commit string) bool { return strings.HasPrefix(commit, pin.Commit) })
		if i >= 0 {
			pin.Commit = synced[i]
		} else {
			warning = "weir history has no sync of this commit. " +
				"The daemon applies it only if the ref that it follows has it, and else applies nothing."
		}
	}
	controls := NewControls(s.spec.State, s.spec.Owner, nil)
	if s.fleet && (change.Resume != nil || change.Unfreeze) {
		return controls.ResumeAll(ctx, change, nil, s.NameApp)
	}
	if s.app != "" {
		controls.Shared = NewControls(s.spec.State, s.daemon, nil)
		if err := controls.Shared.Refresh(ctx); err != nil {
			return status.ControlResult{}, err
		}
	}
	result, err := controls.Change(ctx, change)
	result.Owner, result.App = cmp.Or(s.daemon, result.Owner), s.app
	result.Warning = cmp.Or(result.Warning, warning)
	return result, err
}

// Holds lists the held deletions.
func (s *Stored) Holds(ctx context.Context, only []object.Pattern) (holds []status.Hold, err error) {
	if s.fleet || s.app != "" {
		return nil, errNeedsDaemon
	}
	err = s.spec.withSession(ctx, nil, func(ctx context.Context, session *Session) (err error) {
		holds, err = session.Engine.Review(ctx, only)
		return err
	})
	return holds, err
}

// Prune makes the deletions that a person has confirmed.
func (s *Stored) Prune(ctx context.Context, confirmed []status.Confirmation) (report status.Sync, err error) {
	ignore := func(status.Event) {}
	err = s.spec.withLease(ctx, kube.DefaultLeaseDuration, ignore, func(ctx context.Context, session *Session) (err error) {
		report, err = session.Prune(ctx, confirmed, ignore)
		return err
	})
	return report, err
}
