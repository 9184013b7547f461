package access

import (
	"context"
	"net/http"

	"golang.org/x/sync/errgroup"
	authentication "k8s.io/api/authentication/v1"

	"github.com/weir-gitops/weir/internal/status"
)

// Team is a caller whom the cluster knows, and who lacks a right to the whole daemon.
type Team struct {
	reviewer *reviewer
	user     authentication.UserInfo
}

// Caller is the name for the history.
func (t *Team) Caller() status.Caller { return status.Caller{Name: t.user.Username, Verified: true} }

// Check gives a Refusal unless the team has a right to one app. The answer does not depend on whether the app exists.
func (t *Team) Check(ctx context.Context, verb Verb, namespace, name string) error {
	allowed, err := t.reviewer.authorise(ctx, t.user, verb, Apps.At(namespace, name))
	if err != nil || allowed {
		return err
	}
	return refuse(http.StatusForbidden, bindHint(verb),
		"%s may not %s apps.weir.dev %q in namespace %s", t.user.Username, verb, name, namespace)
}

// Namespaces picks those in which the team has a right to all apps, and gives a Refusal if there is none.
func (t *Team) Namespaces(ctx context.Context, verb Verb, candidates []string) (map[string]bool, error) {
	everywhere, err := t.reviewer.authorise(ctx, t.user, verb, Apps.At("", ""))
	if err != nil {
		return nil, err
	}
	allowed := make([]bool, len(candidates))
	reviews, ctx := errgroup.WithContext(ctx)
	reviews.SetLimit(8)
	for i, namespace := range candidates {
		allowed[i] = everywhere
		if !everywhere {
			reviews.Go(func() (err error) {
				allowed[i], err = t.reviewer.authorise(ctx, t.user, verb, Apps.At(namespace, ""))
				return err
			})
		}
	}
	if err := reviews.Wait(); err != nil {
		return nil, err
	}

	picked := map[string]bool{}
	for i, namespace := range candidates {
		if allowed[i] {
			picked[namespace] = true
		}
	}
	if len(picked) == 0 && !everywhere {
		return nil, refuse(http.StatusForbidden, "With a right to one app, name it as NAMESPACE/NAME.\n"+bindHint(verb),
			"%s may not %s sources.weir.dev, nor apps.weir.dev in any namespace that has an app", t.user.Username, verb)
	}
	return picked, nil
}

func bindHint(verb Verb) string {
	return "For a team's apps, give it that right with a Role in the namespace of their Kustomizations.\n" +
		"For all apps, bind it to the Role weir." + roles[verb] + ", or that of weir-NAME. " + rememberedHint
}
