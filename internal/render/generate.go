package render

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/git"
	"github.com/weir-gitops/weir/internal/object"
)

// workshop is the one checkout of a render. Generators take turns in it, since they may write there.
type workshop struct {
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

func (w *workshop) close() {
	if w.checkout != nil {
		w.checkout.Close()
	}
}

// generate renders a directory that the generator has claimed. Any failure may be the network's, so it is tried again.
func (b *builder) generate(ctx context.Context, w *workshop) {
	w.mu.Lock()
	defer w.mu.Unlock()
	b.id, b.generated = versionOf(w.snap), time.Now()
	if w.checkout == nil {
		var err error
		if w.checkout, err = w.snap.(git.Checkoutable).Checkout(ctx); err != nil {
			b.failRead(w.snap.Label(b.name), fmt.Errorf("cannot be checked out for its generators: %w", err))
			return
		}
	}
	outputs, problems := b.options.Generator.Generate(ctx, w.snap, w.checkout, b.name)
	b.problems, b.retry = problems, object.Errors(problems) > 0
	for _, output := range outputs {
		b.output(output)
	}
	if len(b.objects)+len(b.skipped)+object.Errors(b.problems) == 0 { // a pipe hides the failure of all but its last command
		b.skipped = []Skip{{Origin: object.Origin{File: w.snap.Label(b.name)}, Reason: "its generators print no object", unit: b.name}}
	}
}

// output places objects and problems at the command, since its output is in no file.
func (b *builder) output(output Output) {
	part := &builder{unit: &unit{}, name: b.name, vars: b.vars, options: b.options}
	part.documents(output.Data, "")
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
		o.Origin, o.Notes, o.Generated = output.Origin, place(o.Notes), true
	}
	for _, skip := range part.skipped {
		b.skipped = append(b.skipped, Skip{Origin: output.Origin, Reason: "its output is " + skip.Reason, unit: skip.unit})
	}
	b.objects = append(b.objects, part.objects...)
	b.problems = append(b.problems, place(part.problems)...)
	b.retry = b.retry || part.retry
	b.varsDigest = cmp.Or(part.varsDigest, b.varsDigest)
}
