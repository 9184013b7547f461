package update

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
)

// scanner asks registries on behalf of workloads, with their pull secrets.
// It remembers what it has read for as long as it lives.
type scanner struct {
	runner   *Runner
	accounts memo[object.ID, []string]
	secrets  memo[object.ID, pullSecret]
	digests  memo[string, string]
	choices  memo[string, image.Choice]
}

func (r *Runner) newScanner() *scanner { return &scanner{runner: r} }

// memo does each piece of work once, failed or not.
type memo[K comparable, V any] struct {
	mu    sync.Mutex
	works map[K]func() (V, error)
}

func (m *memo[K, V]) get(key K, work func() (V, error)) (V, error) {
	m.mu.Lock()
	if m.works == nil {
		m.works = map[K]func() (V, error){}
	}
	if m.works[key] == nil {
		m.works[key] = sync.OnceValues(work)
	}
	once := m.works[key]
	m.mu.Unlock()
	return once()
}

// inParallel calls work for each index below n, several at once. Each registry host has a rate limit of its own.
func inParallel(n int, work func(i int)) {
	var workers errgroup.Group
	workers.SetLimit(32)
	for i := range n {
		workers.Go(func() error {
			work(i)
			return nil
		})
	}
	_ = workers.Wait() // none fails
}

// query is one container of a workload.
type query struct {
	*subject
	container *workload.Container
}

// access is equal for the queries that one listing of tags can serve.
func (q query) access() string {
	return fmt.Sprint(q.container.Ref.Repository(), " ", q.item.ID.Namespace, q.Pulls)
}

// signature is equal for the queries that have the same answer.
func (q query) signature() string {
	rule := q.container.Rule
	return fmt.Sprint(q.access(), q.container.Image, rule.Filter.String(), rule.MinAge, rule.RolledBack,
		q.container.BadRule)
}

// answer is the choice for a query, or why there is none.
type answer struct {
	image.Choice
	err error
}

// choose answers queries that have the same access. They share only the list of tags, and a failure to get it.
func (s *scanner) choose(ctx context.Context, queries []query) []answer {
	answers, first := make([]answer, len(queries)), queries[0]
	err := s.runner.Registry.Scan(ctx, first.container.Ref, s.keyring(ctx, first.subject), func(catalog image.Catalog) {
		for i, q := range queries {
			running := s.runner.running(q.subject, q.container.Ref)
			answers[i].Choice, answers[i].err = image.Choose(ctx, catalog, q.container.Rule, running, time.Now())
		}
	})
	if err != nil {
		for i := range answers {
			answers[i].err = err
		}
	}
	return answers
}

func (s *scanner) chooseOne(ctx context.Context, of *subject, c *workload.Container) (image.Choice, error) {
	if c.BadRule != "" {
		return image.Choice{}, errors.New(c.BadRule)
	}
	q := query{of, c}
	return s.choices.get(q.signature(), func() (image.Choice, error) {
		answer := s.choose(ctx, []query{q})[0]
		return answer.Choice, answer.err
	})
}

// running describes the image that a workload has now. It counts as settled, which means that its registry must once
// have had it, if pods run it or it was applied long ago.
func (r *Runner) running(s *subject, ref image.Ref) image.Running {
	const pushDelay = time.Hour
	entry, _ := r.session.Engine.Ledger().Get(s.item.ID)
	state, _ := r.session.Engine.State(s.item.ID)
	runs := s.item.ID.Group == "apps" && state.Replicas != 0 && !state.Gone && state.Health.Condition == object.Healthy
	applied := time.Unix(entry.Time, 0)
	settled := entry.Digest == s.item.Digest && (runs || time.Since(applied) > pushDelay)
	return image.Running{Ref: ref, Settled: settled, Applied: applied}
}

var errNoRegistry = errors.New("this app asks no registry")

func (s *scanner) digest(ctx context.Context, of *subject, ref image.Ref) (string, error) {
	if s.runner.Registry == nil {
		return "", errNoRegistry
	}
	q := query{of, &workload.Container{Ref: ref}}
	return s.digests.get(q.access()+ref.Suffix(), func() (string, error) {
		return s.runner.Registry.Digest(ctx, ref, s.keyring(ctx, of))
	})
}
