package status

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Resource is an app or a source that a custom resource describes, with what its status says.
type Resource struct {
	Kind string `json:"kind"`
	// Name is NAMESPACE/NAME. That of an app selects it in commands and routes.
	Name string `json:"name"`
	// Ready is True, False or Unknown, and Reason and Message are those of that condition.
	Ready     string `json:"ready"`
	Reason    string `json:"reason,omitempty"`
	Message   string `json:"message,omitempty"`
	Revision  string `json:"revision,omitempty"`
	Suspended bool   `json:"suspended,omitempty"`
	// Waiting is set while it waits for a dependency, a source or its first try, so that it may yet become ready unaided.
	Waiting bool `json:"waiting,omitempty"`
	// Parent is the app that has applied this one's resource, as its labels say.
	Parent string `json:"parent,omitempty"`
	// Cluster is the address of its target, unless that is weir's own cluster. Until its kubeconfig has been read, it
	// names the Secret that has that.
	Cluster string `json:"cluster,omitempty"`
	// Replica is the one that runs it, unless that is the leader.
	Replica string `json:"replica,omitempty"`
	// Source is KIND/NAMESPACE/NAME. It and Path say what an app is made from.
	Source string `json:"source,omitempty"`
	Path   string `json:"path,omitempty"`
	// DependsOn names others of its kind.
	DependsOn []string          `json:"dependsOn,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	// Health counts an app's objects, and Unhealthy is the worst of them. Pending is its commit that is held back.
	Health    HealthCounts `json:"health,omitzero"`
	Unhealthy Rollout      `json:"unhealthy,omitzero"`
	Pending   *Pending     `json:"pending,omitempty"`
	// PromotesTo names the apps that follow its tag, or deploy the path that it promotes images to.
	PromotesTo []string `json:"promotesTo,omitempty"`
	// Controls are an app's own suspensions and pin.
	Controls Controls `json:"controls,omitzero"`
	Awaits   Awaited  `json:"-"`
}

// Awaited is what an app waits for, if that is not just its own work.
type Awaited int

const (
	// AwaitsNothing is for any other.
	AwaitsNothing Awaited = iota
	// AwaitsStart is for one that has yet to take up its newest spec, inputs or revision, or has just changed another's spec.
	AwaitsStart
	// AwaitsApp is for one that waits only for other apps of the same daemon.
	AwaitsApp
	// AwaitsPerson is for one that is being deleted and holds a deletion, or whose first commit is held back.
	AwaitsPerson
)

// Namespace is the first part of its name.
func (r Resource) Namespace() string {
	namespace, _, _ := strings.Cut(r.Name, "/")
	return namespace
}

// BareName is the second.
func (r Resource) BareName() string { return strings.TrimPrefix(r.Name, r.Namespace()+"/") }

// AddStanding adds what the status of its app says.
func (r *Resource) AddStanding(app Source) {
	r.Health = app.Health
	if len(app.Unhealthy) > 0 {
		r.Unhealthy = app.Unhealthy[0]
	}
	if len(app.Pending) > 0 {
		r.Pending = &app.Pending[0]
	}
}

// IsReady reports whether its Ready condition is true.
func (r Resource) IsReady() bool { return r.Ready == "True" }

// Add adds the counts of another app.
func (o *Objects) Add(more Objects) {
	o.Total += more.Total
	o.Applied += more.Applied
	o.Skipped += more.Skipped
	o.Waiting += more.Waiting
	o.Failed += more.Failed
}

// Join adds the counts of another app.
func (c *HealthCounts) Join(more HealthCounts) {
	c.Healthy += more.Healthy
	c.Progressing += more.Progressing
	c.Failed += more.Failed
	c.Unknown += more.Unknown
}

// Join adds what is outstanding in an app, under its name, or with none, in several apps.
func (o *Outstanding) Join(app string, more Outstanding) {
	for _, problem := range more.Problems {
		problem.App = cmp.Or(app, problem.App)
		o.Problems = append(o.Problems, problem)
	}
	for _, hold := range more.Held {
		hold.App = cmp.Or(app, hold.App)
		o.Held = append(o.Held, hold)
	}
	for _, pending := range more.Pending {
		pending.App = cmp.Or(app, pending.App)
		o.Pending = append(o.Pending, pending)
	}
	o.Waiting = append(o.Waiting, more.Waiting...)
	o.Skipped = append(o.Skipped, more.Skipped...)
	o.Drift = append(o.Drift, more.Drift...)
}

// JoinHistories adds those of apps, by their names, to that of their daemon. It keeps only the newest records.
func JoinHistories(joined History, apps map[string]History) History {
	const newest = 200
	for _, name := range slices.Sorted(maps.Keys(apps)) {
		for _, record := range apps[name].Records {
			record.App = name
			joined.Records = append(joined.Records, record)
		}
	}
	slices.SortStableFunc(joined.Records, func(a, b Record) int { return b.Time.Compare(a.Time) })
	joined.Records = joined.Records[:min(len(joined.Records), newest)]
	return joined
}

// WithChanges gives a sync whose changes are those of several passes, of which it was the last.
func (s Sync) WithChanges(all []Change) Sync {
	applied := s.Counts.Unchanged + s.Counts.Created + s.Counts.Configured
	for _, action := range Actions {
		if action.Changes() {
			*s.Counts.Of(action) = 0
		}
	}
	for _, change := range all {
		*s.Counts.Of(change.Action)++
	}
	s.Counts.Unchanged = max(applied-s.Counts.Created-s.Counts.Configured, 0)
	others := slices.DeleteFunc(slices.Clone(s.Changes), func(c Change) bool { return c.Action.Changes() })
	s.Changes = append([]Change{}, slices.Concat(all, others)...) // In JSON it is a list, even if empty.
	return s
}

// Join adds the sync of an app. The revision stays only if all have the same.
func (s *Sync) Join(app string, more Sync) {
	if first := s.Counts == (Counts{}) && len(s.Problems) == 0; first {
		s.Revision = more.Revision
	} else if s.Revision.Commit != more.Revision.Commit {
		s.Revision = Revision{}
	}
	for _, action := range Actions {
		*s.Counts.Of(action) += *more.Counts.Of(action)
	}
	s.Changes = append(s.Changes, more.Changes...)
	s.Outstanding.Join(app, more.Outstanding)
}
