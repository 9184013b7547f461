package status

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

// Join adds what is outstanding in an app, under its name.
func (o *Outstanding) Join(app string, more Outstanding) {
	for _, problem := range more.Problems {
		problem.App = app
		o.Problems = append(o.Problems, problem)
	}
	for _, hold := range more.Held {
		hold.App = app
		o.Held = append(o.Held, hold)
	}
	o.Waiting = append(o.Waiting, more.Waiting...)
	o.Skipped = append(o.Skipped, more.Skipped...)
	o.Drift = append(o.Drift, more.Drift...)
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
