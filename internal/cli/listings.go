package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-gitops/weir/internal/cluster/health"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/api"
	"github.com/weir-gitops/weir/internal/status"
)

// listing is one of the things that weir get lists. Its first column is a name, its second a state, and its last a message.
type listing struct {
	plural               string
	aliases              []string
	columns, wideColumns []string
	rows                 func(context.Context, *api.Client, selection) ([]row, error)
}

var listings = []listing{
	{
		plural: "apps", aliases: []string{"app", "kustomizations", "kustomization", "ks"},
		columns:     []string{"NAME", "STATE", "HEALTHY", "REVISION", "MESSAGE"},
		wideColumns: []string{"CLUSTER", "SOURCE", "PATH", "DEPENDS-ON", "REPLICA"},
		rows: resourceRows(appsOf, func(r status.Resource) row {
			return row{name: r.Name, cells: []string{
				r.Name, string(phaseOf(r)), healthyOf(r.Health), shortRevision(r), causeOf(r),
				r.Cluster, r.Source, r.Path, strings.Join(r.DependsOn, ","), r.Replica,
			}}
		}),
	},
	{
		plural: "sources", aliases: []string{"source"},
		columns: []string{"NAME", "STATE", "KIND", "REVISION", "MESSAGE"}, wideColumns: []string{"LABELS"},
		rows: resourceRows(sourcesOf, func(r status.Resource) row {
			return row{name: r.Kind + "/" + r.Name, cells: []string{
				r.Name, string(phaseOf(r)), r.Kind, shortRevision(r), causeOf(r), labels.Set(r.Labels).String(),
			}}
		}),
	},
	{
		plural: "objects", aliases: []string{"object"},
		columns: []string{"ID", "HEALTH", "STATE", "APP", "MESSAGE"}, wideColumns: []string{"FILE", "CHART"},
		rows: objectRows,
	},
	{
		plural: "releases", aliases: []string{"release", "helmreleases", "helmrelease", "hr"},
		columns: []string{"NAME", "STATE", "CHART", "APP", "MESSAGE"}, wideColumns: []string{"CLUSTER", "DEPENDS-ON"},
		rows: resourceRows(releasesOf, func(r status.Resource) row {
			return row{name: r.Name, cells: []string{
				r.Name, string(phaseOf(r)), r.Revision, r.Parent, causeOf(r), r.Cluster, strings.Join(r.DependsOn, ","),
			}}
		}),
	},
}

func listingOf(word string) (listing, bool) {
	word = strings.ToLower(word)
	for _, list := range listings {
		if word == list.plural || slices.Contains(list.aliases, word) {
			return list, true
		}
	}
	return listing{}, false
}

// resourceRows lists a part of the status.
func resourceRows(
	part func(status.Source) []status.Resource, toRow func(status.Resource) row,
) func(context.Context, *api.Client, selection) ([]row, error) {
	return func(ctx context.Context, client *api.Client, wanted selection) ([]row, error) {
		report, err := client.Status(ctx)
		if err != nil {
			return nil, err
		}
		// An app that is stopped does not lead either, and is listed with its reason.
		if !report.Leading && report.App == "" && len(report.Problems) > 0 {
			return nil, &object.HintedError{Err: errors.New(report.Problems[0].Message), Hint: report.Problems[0].Hint}
		}
		resources := slices.DeleteFunc(part(report), func(r status.Resource) bool { return !wanted.hasResource(r) })
		slices.SortStableFunc(resources, func(a, b status.Resource) int {
			return cmp.Compare(phaseOf(a).urgency(), phaseOf(b).urgency())
		})
		rows := make([]row, len(resources))
		for i, r := range resources {
			rows[i] = toRow(r)
			rows[i].style, rows[i].json = styleOf(r), toJSON(r)
			rows[i].isNamed = func(name string) bool { return namesResource(name, r) }
			if r.Unhealthy.InTrouble() {
				rows[i].style = red
			}
		}
		return rows, nil
	}
}

// namesResource takes NAME, NAMESPACE/NAME or KIND/NAMESPACE/NAME.
func namesResource(name string, r status.Resource) bool {
	return strings.HasSuffix("/"+r.Kind+"/"+r.Name, "/"+strings.TrimPrefix(name, appPrefix))
}

func (s selection) hasResource(r status.Resource) bool {
	isNamed := func(name string) bool { return namesResource(name, r) }
	return cmp.Or(s.namespace, r.Namespace()) == r.Namespace() && s.selector.Matches(labels.Set(r.Labels)) &&
		(len(s.names) == 0 || slices.ContainsFunc(s.names, isNamed))
}

func firstLine(text string) string {
	first, _, _ := strings.Cut(text, "\n")
	return first
}

var longDigest = regexp.MustCompile(`(:[0-9a-f]{8})[0-9a-f]+$`)

func shortRevision(r status.Resource) string { return longDigest.ReplaceAllString(r.Revision, "$1") }

func healthyOf(h status.HealthCounts) string {
	return fmt.Sprintf("%d/%d", h.Healthy, h.Healthy+h.Progressing+h.Failed+h.Unknown)
}

// appsOf gives each app the controls of all apps too. It describes the one app of a daemon that has no Kustomizations
// as if it were one.
func appsOf(report status.Source) []status.Resource {
	if report.Apps != nil {
		for i, r := range report.Apps {
			report.Apps[i].Controls = r.Controls.Join(report.Controls.OfWholeApps())
		}
		return report.Apps
	}
	only := status.Resource{
		Kind: "App", Name: report.Owner.String(), Ready: "True", Revision: report.Applied.Commit,
		Source: report.Repo, Path: strings.Join(report.Paths, ","), Controls: report.Controls,
	}
	if only.Revision != "" {
		only.Revision = report.Applied.Ref + "@sha1:" + only.Revision
	}
	only.AddHealth(report)
	isError := func(p object.Problem) bool { return p.Severity == object.Error }
	if i := slices.IndexFunc(report.Problems, isError); i >= 0 {
		only.Ready, only.Message = "False", report.Problems[i].String()
	} else if len(report.Waiting) > 0 {
		only.Ready, only.Waiting, only.Message = "Unknown", true, report.Waiting[0].ID+" "+report.Waiting[0].Detail
	} else if report.Synced.Commit == "" {
		only.Ready, only.Waiting, only.Message = "Unknown", true, "it has not been synced yet"
	}
	return []status.Resource{only}
}

func sourcesOf(report status.Source) []status.Resource {
	if report.Apps != nil {
		return report.Sources
	}
	only := status.Resource{Kind: "Repo", Name: report.Owner.String(), Ready: "True", Source: report.Repo}
	if report.Fetched.Commit != "" {
		only.Revision = report.Fetched.Ref + "@sha1:" + report.Fetched.Commit
	}
	if report.FetchError != "" {
		only.Ready, only.Message = "False", report.FetchError
	} else if report.Fetched.Commit == "" {
		only.Ready, only.Waiting, only.Message = "Unknown", true, "it has not been fetched yet"
	}
	return []status.Resource{only}
}

// releasesOf has those of Flux v2 and of helm-operator alike.
func releasesOf(report status.Source) []status.Resource {
	releases := report.Releases
	for _, r := range report.HelmReleases {
		described := status.Resource{
			Kind: r.Object.Kind, Name: r.Object.Namespace + "/" + r.Object.Name, Ready: "Unknown", Waiting: true,
			Reason: r.Phase, Message: cmp.Or(r.Waiting, r.Health.Reason), Revision: r.Chart, Labels: r.Labels,
		}
		switch r.Health.Condition {
		case object.Healthy:
			described.Ready, described.Waiting = "True", false
		case object.Failing:
			described.Ready, described.Waiting = "False", false
		}
		if own := health.WithFailingContainer(r.Health); own.InTrouble() {
			described.Unhealthy = status.Rollout{ID: r.ID, Health: own}
		}
		releases = append(releases, described)
	}
	return releases
}

func objectRows(ctx context.Context, client *api.Client, wanted selection) ([]row, error) {
	query := controller.ObjectQuery{Namespace: wanted.namespace, Names: wanted.names, Selector: wanted.selector}
	page, err := client.Objects(ctx, query)
	if err != nil {
		return nil, err
	}
	if len(page.StoppedApps) > 0 && wanted.warn != nil {
		wanted.warn("the objects of apps that are not running are left out, and weir tree has them: " +
			object.FirstFew(page.StoppedApps))
	}
	rows := make([]row, len(page.Objects))
	for i, o := range page.Objects {
		rows[i] = row{
			name: o.ID, app: o.App, isNamed: o.Object.IsNamed, style: styleOfHealth(o.Health), json: toJSON(o),
			cells: []string{
				o.ID, string(o.Health.Condition), o.State, o.App, reasonOf(o.Health), o.Origin.String(), o.FromChartOf,
			},
		}
	}
	return rows, nil
}

// reasonOf is empty for what is healthy.
func reasonOf(health object.Health) string {
	if health.Condition == object.Healthy {
		return ""
	}
	return firstLine(health.Reason)
}

func styleOfHealth(health object.Health) style {
	switch {
	case health.InTrouble():
		return red
	case health.Condition == object.Progressing:
		return yellow
	}
	return plain
}
