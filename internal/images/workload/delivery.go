package workload

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// Target is the workload that images are promoted to. The zero value is none.
type Target struct {
	// Path is a file or a directory of the repo that the app does not deploy. It is empty for a workload of the app.
	Path string `json:"path,omitempty"`
	// ID is empty for the workload of that path that is called like the source.
	ID string `json:"id,omitempty"`
}

// ParseTarget reads "PATH", "ID" or "PATH ID". An ID that stands alone has its namespace, which tells it from a path.
func ParseTarget(text string) (Target, error) {
	var t Target
	switch words := strings.Fields(text); {
	case len(words) == 2:
		t = Target{Path: words[0], ID: words[1]}
	case len(words) == 1 && strings.Contains(text, ":"):
		t.ID = words[0]
	case len(words) == 1:
		t.Path = words[0]
	default:
		return Target{}, fmt.Errorf("%q is not a path such as clusters/prod, an ID such as shop:deployment/web, or both",
			text)
	}
	if err := t.Check(); err != nil {
		return Target{}, err
	}
	return t.Clean(), nil
}

// Check reports a path that leaves the repo, or an ID that cannot be read.
func (t Target) Check() (err error) {
	if t.Path != "" && !fs.ValidPath(path.Clean(t.Path)) {
		return fmt.Errorf("%q is not a path from the root of the repo, such as clusters/prod", t.Path)
	}
	if t.ID != "" {
		_, err = object.ParsePattern(t.ID)
	}
	return err
}

// Clean gives the path in its shortest form.
func (t Target) Clean() Target {
	if t.Path != "" {
		t.Path = path.Clean(t.Path)
	}
	return t
}

func (t Target) String() string {
	if t.ID != "" && t.Path != "" {
		return t.ID + " in " + t.Path
	}
	return t.ID + t.Path
}

// Delivery is the policy for promotion and rollback, of one workload or of a whole app. The zero value does neither.
type Delivery struct {
	To Target
	// Soaks is set if images are promoted automatically, once they have been healthy for Soak.
	Soaks bool
	Soak  time.Duration
	// RollsBack is set if a release of weir's that fails is reverted automatically.
	RollsBack bool
}

// Promotes reports whether images are promoted automatically.
func (d Delivery) Promotes() bool { return d.Soaks && d.To != Target{} }

// Acts reports whether anything is promoted or rolled back automatically.
func (d Delivery) Acts() bool { return d.Promotes() || d.RollsBack }

// With returns the policy as some annotations override it. An invalid annotation switches its part off.
func (d Delivery) With(annotations map[string]string) (Delivery, error) {
	var faults []error
	read := func(key string, parse func(value string) error) {
		if value := annotations[key]; value != "" {
			if err := parse(value); err != nil {
				faults = append(faults, fmt.Errorf("%s: %w", key, err))
			}
		}
	}
	read(object.PromoteToAnnotation, func(value string) (err error) {
		d.To, err = ParseTarget(value)
		return err
	})
	read(object.PromoteAfterAnnotation, d.SetSoak)
	read(object.AutoRollbackAnnotation, func(value string) error {
		d.RollsBack = value == "true"
		if !d.RollsBack && value != "false" {
			return fmt.Errorf(`it must be "true" or "false", not %q`, value)
		}
		return nil
	})
	return d, errors.Join(faults...)
}

// SetSoak reads a time such as 24h, or "never".
func (d *Delivery) SetSoak(text string) (err error) {
	d.Soaks, d.Soak = false, 0
	if text != "never" {
		d.Soak, err = pace.ParseDuration(text)
		d.Soaks = err == nil
	}
	return err
}

// Delivery returns the app's policy, as the workload's own annotations override it.
func (w *Workload) Delivery(ofApp Delivery) Delivery {
	d, _ := ofApp.With(w.delivery) // readDelivery has reported the error.
	return d
}

func (w *Workload) readDelivery(annotations object.Fields) {
	for key := range annotations {
		if object.IsDeliveryAnnotation(key) {
			if w.delivery == nil {
				w.delivery = map[string]string{}
			}
			w.delivery[key] = annotations.Text(key)
		}
	}
	if _, err := (Delivery{}).With(w.delivery); err != nil {
		w.warn("That policy is off until it is put right.", "%s", err)
	}
}
