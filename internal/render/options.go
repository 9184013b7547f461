package render

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// Options vary how a repo is read. The zero value is weir's own way.
type Options struct {
	// Plain, if set, takes the place of the rules for finding units.
	Plain   *Plain
	Aliases object.Aliases
	// Decrypt gives a file as it is if that is not encrypted, and else the values in it that must not be shown.
	Decrypt func(ctx context.Context, name string, data []byte) ([]byte, redact.Secrets, error)
	// Generator may claim any of the paths. Its output for a commit is reused until it is as old as Regenerate.
	Generator  Generator
	Regenerate time.Duration
	// Dormant is a generator that is switched off, and Hidden is the suffix of a file that git has in a hidden form.
	// The objects that either gave before are held and not pruned, since a flag may only have been forgotten.
	Dormant Generator
	Hidden  string
	// Reveals is set if each hidden file should have its plain text beside it. Wherever one has, its values are secrets.
	Reveals bool
	// Charts renders the helmCharts of kustomizations. With none, they are refused.
	Charts Charts
	// Preview is nil unless the render is only to be looked at, with no cluster.
	Preview *Preview
}

// Plain reads files one by one, whatever kustomization lies beside them, and enters no linked directory or submodule.
// It skips a document with no kind, and of a key that is given twice takes the last.
type Plain struct {
	Extensions []string
	// ChartFiles mark a directory as a chart if all of them are in it.
	ChartFiles []string
}

// describe says what is read, for a file that is not.
func (p *Plain) describe() string {
	return "only " + strings.Join(p.Extensions, " and ") + " files are now read, and no linked directory"
}

func (o Options) isManifest(name string) bool {
	if o.Plain != nil {
		return slices.Contains(o.Plain.Extensions, path.Ext(name))
	}
	return isManifestName(name)
}

var manifestExtensions = []string{".yaml", ".yml", ".json"}

func isManifestName(name string) bool {
	return slices.Contains(manifestExtensions, strings.ToLower(path.Ext(name)))
}

func (o Options) isChart(entries []git.Entry) bool {
	files := []string{"Chart.yaml"}
	if o.Plain != nil {
		files = o.Plain.ChartFiles
	}
	return !slices.ContainsFunc(files, func(name string) bool {
		_, found := git.Find(entries, name)
		return !found
	})
}

// Generator makes the manifests of a directory by running programs.
type Generator interface {
	// Claim gives the directory that it generates for a path, if it does.
	Claim(snap git.Snapshot, name string) (dir string, claimed bool)
	// Generate fails if any of the problems is an error.
	Generate(ctx context.Context, snap git.Snapshot, checkout *git.Checkout, dir string) ([]Output, []object.Problem)
}

// Output is a stream of manifests, and where the command that printed it is written.
type Output struct {
	object.Origin
	// ID tells the command from the others of its directory, and stays the same while the command does.
	ID   string
	Data []byte
	// Failures are the steps of the command that failed without stopping it, so that Data may lack objects.
	Failures []Failure
}

// Failure is a step of a generator's command that failed.
type Failure struct {
	// ID stays the same while the step does.
	ID      string
	Outcome string
}
