package render

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/object"
)

// sharedCheckout is the one checkout of a render. Generators run in it one at a time, since they may write there.
type sharedCheckout struct {
	snap git.Snapshot

	mu       sync.Mutex
	checkout *git.Checkout
}

func versionOf(snap git.Snapshot) string {
	if onDisk, ok := snap.(git.Checkoutable); ok {
		return onDisk.Version()
	}
	return ""
}

// open makes the checkout, unless there is one.
func (w *sharedCheckout) open(ctx context.Context) (err error) {
	if w.checkout != nil {
		return nil
	}
	onDisk, ok := w.snap.(git.Checkoutable)
	if !ok {
		return errors.New("this kind of source cannot be put on disk")
	}
	w.checkout, err = onDisk.Checkout(ctx)
	return err
}

func (w *sharedCheckout) close() {
	if w.checkout != nil {
		w.checkout.Close()
	}
}

// generate renders a directory that the generator has claimed. Any failure may be the network's, so it is tried again.
func (b *builder) generate(ctx context.Context, w *sharedCheckout) {
	w.mu.Lock()
	defer w.mu.Unlock()
	b.id, b.generated = versionOf(w.snap), time.Now()
	if err := w.open(ctx); err != nil {
		b.failRead(w.snap.Label(b.name), fmt.Errorf("cannot be checked out for its generators: %w", err))
		return
	}
	outputs, problems := b.options.Generator.Generate(ctx, w.snap, w.checkout, b.name)
	b.problems = problems
	b.retry = object.Errors(problems) > 0
	for _, output := range outputs {
		b.output(output)
	}
	if len(b.objects)+object.Errors(b.problems) == 0 {
		whole := Skip{Origin: object.Origin{File: w.snap.Label(b.name)}, Reason: generatorsSilent, unit: b.name}
		b.skipped = append(b.skipped, whole)
	}
	var ids []string
	for _, a := range b.anomalies {
		ids = append(ids, a.id)
	}
	generation := object.Generation{Generated: true, Anomalies: strings.Join(ids, " ")}
	for _, o := range b.objects {
		o.Generation = generation
	}
}

const generatorsSilent = "its generators print no object"

// anomaly is a sign that a generator has left objects out: it printed none, or went on after a failure.
type anomaly struct{ id, description string }

func (b *builder) noteAnomalies(output Output, objects int) {
	generator := "the generator at " + output.Origin.String()
	for _, failure := range output.Failures {
		b.anomalies = append(b.anomalies, anomaly{failure.ID, generator + " went on after a failure: " + failure.Outcome})
	}
	if objects == 0 {
		b.anomalies = append(b.anomalies, anomaly{output.ID, generator + " now prints no object for " + b.name})
	}
}

// output adds the objects that a command printed. They and their problems get the command's origin, since its output is
// in no file.
func (b *builder) output(output Output) {
	part := &builder{unit: &unit{}, name: b.name, vars: b.vars, options: b.options}
	part.documents(output.Data, "")
	b.noteAnomalies(output, len(part.objects))
	if where := findLFSPointer(output.Data, part.objects); where != "" {
		b.fail(output.Origin, fmt.Sprintf("for %s, %s %s", b.name, where, git.ErrLFSPointer), git.LFSHint)
	}
	place := func(problems []object.Problem) []object.Problem {
		for i, p := range problems {
			problems[i].Origin = output.Origin
			if p.Line > 0 {
				problems[i].Message = fmt.Sprintf("for %s, line %d of its output: %s", b.name, p.Line, p.Message)
			}
		}
		return problems
	}
	for _, o := range part.objects {
		o.Origin, o.Notes = output.Origin, place(o.Notes)
	}
	for _, skip := range part.skipped {
		b.skipped = append(b.skipped, Skip{Origin: output.Origin, Reason: "its output is " + skip.Reason})
	}
	b.objects = append(b.objects, part.objects...)
	b.problems = append(b.problems, place(part.problems)...)
	b.retry = b.retry || part.retry
	b.varsDigest = cmp.Or(part.varsDigest, b.varsDigest)
}

// findLFSPointer says where a command has passed on a Git LFS pointer in place of a file's content: as its whole
// output, or as a key of a ConfigMap or a Secret, which is usually named after the file.
func findLFSPointer(output []byte, objects []*object.Object) string {
	if git.IsLFSPointer(output) {
		return "its output"
	}
	for _, o := range objects {
		if o.ID.GroupKind != object.ConfigMap && o.ID.GroupKind != object.Secret {
			continue
		}
		data := o.Fields("").Map("data")
		for _, key := range slices.Sorted(maps.Keys(data)) {
			value := []byte(data.Text(key))
			if o.ID.GroupKind == object.Secret {
				value, _ = base64.StdEncoding.DecodeString(string(value)) // the server refuses a malformed one
			}
			if git.IsLFSPointer(value) {
				return fmt.Sprintf("the key %s of %s %s", key, o.ID.Kind, o.ID.Name)
			}
		}
	}
	return ""
}
