package notify

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// Config says who is told of what.
type Config struct {
	// SlackFiles and JSONFiles each hold a URL, which is often a secret. They are read for each message.
	SlackFiles, JSONFiles []string
	Kinds                 []Kind
	After                 time.Duration
	// Cluster is a name for people, where several clusters follow one repo.
	Cluster   string
	Commits   CommitConfig
	UserAgent string
}

// Notifier sends the notifications and the commit statuses of one daemon. It is safe for concurrent use.
type Notifier struct {
	config    Config
	source    object.Owner
	news      pace.Trigger
	receivers []*receiver
	commits   *commits
	senders   []*sender

	mu     sync.Mutex
	merger *merger
}

// New returns a Notifier for a source. It sends nothing until it is run.
func New(config Config, source object.Owner, log *slog.Logger) *Notifier {
	n := &Notifier{config: config, source: source, news: pace.NewTrigger(), merger: newMerger(config.After)}
	open := func(name string) *sender {
		s := &sender{name: name, client: Client{UserAgent: config.UserAgent}, log: log, news: pace.NewTrigger()}
		n.senders = append(n.senders, s)
		return s
	}
	for _, file := range config.SlackFiles {
		n.receivers = append(n.receivers, &receiver{sender: open("the URL in " + file), file: file, encode: forSlack})
	}
	for _, file := range config.JSONFiles {
		n.receivers = append(n.receivers, &receiver{sender: open("the URL in " + file), file: file, encode: asJSON})
	}
	if config.Commits.Host != "" {
		n.commits = &commits{
			sender:       open(string(config.Commits.Host) + " of a commit's status"),
			CommitConfig: config.Commits,
			context:      commitContext(config.Cluster, source),
		}
	}
	return n
}

// Refresh says that the status may have changed.
func (n *Notifier) Refresh() { n.news.Fire() }

// Publish takes an event that no status would show. It does not block.
func (n *Notifier) Publish(e Event) {
	if len(n.receivers) == 0 {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.merger.add(e, time.Now().UTC())
	n.news.Fire()
}

// Problems are the receivers that cannot be reached.
func (n *Notifier) Problems() (problems []object.Problem) {
	for _, s := range n.senders {
		if failure := s.failure.Load(); failure != nil {
			problems = append(problems, object.Problem{Severity: object.Warning, Message: *failure})
		}
	}
	return problems
}

// Run follows a status until ctx ends. A standby's has only its own errors, such as that the API server is gone.
func (n *Notifier) Run(ctx context.Context, read func(context.Context) status.Source) {
	if len(n.senders) == 0 {
		return
	}
	var senders sync.WaitGroup
	defer senders.Wait()
	for _, r := range n.receivers {
		senders.Go(func() { r.sender.run(ctx, r.send) })
	}
	if n.commits != nil {
		senders.Go(func() { n.commits.sender.run(ctx, n.commits.send) })
	}
	const (
		poll    = 2 * time.Second        // since health changes with no call to Refresh
		gather  = 500 * time.Millisecond // so that a burst of news makes one message
		timeout = 5 * time.Second
	)
	for pace.Sleep(ctx, gather) {
		reading, cancel := context.WithTimeout(ctx, timeout)
		n.see(read(reading))
		cancel()
		select {
		case <-n.news:
		case <-time.After(poll):
		case <-ctx.Done():
		}
	}
}

func (n *Notifier) see(s status.Source) {
	if n.commits != nil {
		n.commits.see(s)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	now := time.Now().UTC()
	n.merger.see(s, now)
	events := slices.DeleteFunc(n.merger.take(now), func(e Event) bool { return !slices.Contains(n.config.Kinds, e.Kind) })
	for _, r := range n.receivers {
		r.add(Message{Source: n.source, Cluster: n.config.Cluster, Events: events})
	}
}
