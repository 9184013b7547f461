package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/notify"
	"github.com/weir-gitops/weir/internal/server/webhook"
	"github.com/weir-gitops/weir/internal/status"
)

// hookFlags say who tells the daemon of a push, and whom it tells.
type hookFlags struct {
	listen, secretFile string

	notify.Config
	kinds []string
	after period
	host  choice
}

func (f *hookFlags) bind(command *cobra.Command) {
	flags := command.Flags()
	f.after.Duration = 15 * time.Second
	f.host.options = []string{string(notify.GitHub), string(notify.GitLab)}
	for _, kind := range notify.Kinds {
		f.kinds = append(f.kinds, string(kind))
	}
	flags.StringVar(&f.secretFile, "webhook-secret-file", "",
		"take push webhooks that are signed with the secret in this `file`")
	flags.StringVar(&f.listen, "webhook-listen", ":3031", "`address` for those webhooks, which serves nothing else")
	flags.StringArrayVar(&f.SlackFiles, "notify-slack-file", nil,
		"send notifications to the Slack-compatible URL in this `file`; repeatable")
	flags.StringArrayVar(&f.JSONFiles, "notify-json-file", nil,
		"send notifications as JSON to the URL in this `file`; repeatable")
	flags.StringSliceVar(&f.kinds, "notify-on", f.kinds, "`kinds` of notification to send")
	flags.Var(&f.after, "notify-after", "how long a failure, or a recovery, must last before it is told")
	flags.StringVar(&f.Cluster, "cluster-name", "", "`name` of this cluster in notifications and commit statuses")
	f.host.bind(command, "commit-status", "", "show on this kind of git host how each commit has fared")
	flags.StringVar(&f.Commits.TokenFile, "commit-status-token-file", "",
		"`file` with a token that may set commit statuses")
	flags.StringVar(&f.Commits.API, "commit-status-api", "", "`URL` of that host's API (default: from --git-url)")
}

func (f *hookFlags) resolve(command *cobra.Command, remote git.Remote) (err error) {
	f.After = f.after.Duration
	f.UserAgent = userAgent()
	f.Commits.Host = notify.Host(f.host.value)
	f.Commits.Server, f.Commits.Project = remote.Site()
	for _, kind := range f.kinds {
		f.Kinds = append(f.Kinds, notify.Kind(kind))
		if !slices.Contains(notify.Kinds, notify.Kind(kind)) {
			return fmt.Errorf("--notify-on takes failed, recovered, drifted, held, waiting and released, not %q", kind)
		}
	}
	switch {
	case f.secretFile == "" && command.Flags().Changed("webhook-listen"):
		return errors.New("--webhook-listen needs --webhook-secret-file")
	case (f.Commits.Host == "") != (f.Commits.TokenFile == ""):
		return errors.New("--commit-status and --commit-status-token-file go together")
	case f.Commits.API != "" && f.Commits.Host == "":
		return errors.New("--commit-status-api needs --commit-status")
	case f.Commits.API != "" && !isURLWithoutLogin(f.Commits.API):
		return errors.New("--commit-status-api must be like https://git.example.com/api/v4")
	case f.Commits.Host != "" && f.Commits.Server == "":
		return errors.New("--commit-status needs a --git-url that has a host")
	case f.secretFile != "":
		_, err = webhook.ReadSecret(f.secretFile)
	}
	return cmp.Or(err, f.Check())
}

func isURLWithoutLogin(text string) bool {
	address, err := url.Parse(text)
	return err == nil && address.User == nil && notify.IsURL(text)
}

// attachNotifier passes an app's news on to a notifier, and adds the notifier's own problems to the app's status.
func attachNotifier(n *notify.Notifier, config *controller.Options) {
	listen, troubles := config.Listen, config.Problems
	config.Problems = func() []object.Problem { return append(troubles(), n.Problems()...) }
	config.Listen = func(news controller.News) {
		listen(news)
		publish(n, "", news)
	}
}

func publish(n *notify.Notifier, app string, news controller.News) {
	for _, event := range eventsOf(news) {
		event.App = app
		n.Publish(event)
	}
	n.Refresh()
}

func eventsOf(news controller.News) (events []notify.Event) {
	switch h := news.Helm; {
	case news.Pass != nil && news.Pass.Result != nil:
		for _, change := range news.Pass.Changes {
			if change.Repair {
				events = append(events, notify.OfRepair(change))
			}
		}
	case news.Release != nil && news.Release.Done && news.Release.Kind != status.PolicyChange:
		events = append(events, notify.OfUpdate(*news.Release))
	case news.Tag != nil:
		events = append(events, notify.Event{
			Kind: notify.Released, Commit: news.Tag.Revision.Commit, Message: news.Tag.Detail,
		})
	case h != nil && h.Repair != nil:
		events = append(events, notify.OfRepair(*h.Repair))
	case h != nil && h.Succeeded && (h.Action == helm.Install || h.Action == helm.Upgrade):
		events = append(events, notify.Event{
			Kind:    notify.Released,
			ID:      h.Subject.String(),
			Message: fmt.Sprintf("Helm %s of %s with %s", h.Action, h.Release, h.Chart),
		})
	}
	return events
}
