package helm

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	kuberetry "k8s.io/client-go/util/retry"
	"sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// Definition is the CRD of HelmRelease.
//
//go:embed crd.yaml
var Definition []byte

// Define installs the CRD if it is missing, and keeps any failure for the status.
func (c *Controller) Define(ctx context.Context) error {
	_, err := EnsureDefinition(ctx, c.host.Client, c.host.Guard.Forbids(object.ID{}))
	if err != nil {
		err = &object.HintedError{
			Err:  fmt.Errorf("no HelmRelease is acted on, since their CRD is missing and cannot be installed: %w", err),
			Hint: "Let weir create CustomResourceDefinitions, or install that one first.",
		}
	}
	c.locked(func() { c.startErr = err })
	return err
}

// EnsureDefinition creates the CRD if the server lacks it, and leaves alone any that is there.
// Forbidden, if set, is why nothing may be written.
func EnsureDefinition(ctx context.Context, client *kube.Client, forbidden string) (created *object.ID, err error) {
	served := func() error {
		client.ForgetGroup(object.HelmRelease.Group)
		_, err := client.Resource(ctx, object.HelmRelease, kube.HelmReleases.Version)
		return err
	}
	err = served()
	if _, absent := errors.AsType[*kube.NotServedError](err); !absent {
		return nil, err
	}
	if forbidden != "" {
		return nil, errors.New(forbidden)
	}
	var crd object.Fields
	if err := yaml.Unmarshal(Definition, &crd); err != nil {
		return nil, err
	}
	ref := kube.Definitions.At("", crd.Text("metadata", "name"))
	_, errCreate := Writer(client).Create(ctx, ref, crd)
	if errCreate == nil {
		created = new(ref.ID())
	} else if !apierrors.IsAlreadyExists(errCreate) {
		return nil, errCreate
	}
	deadline := time.Now().Add(10 * time.Second)
	for err != nil && time.Now().Before(deadline) {
		if !pace.Sleep(ctx, 20*time.Millisecond) {
			break
		}
		err = served()
	}
	return created, cmp.Or(err, RemoveShortName(ctx, client))
}

// RemoveShortName removes the short name "hr" from helm-operator's CRD if the server has Flux v2's too, since kubectl
// would choose helm-operator's.
func RemoveShortName(ctx context.Context, client *kube.Client) error {
	return kuberetry.RetryOnConflict(kuberetry.DefaultRetry, func() error { return yieldShortName(ctx, client) })
}

func yieldShortName(ctx context.Context, client *kube.Client) error {
	const shortName = "hr"
	definitionOf := func(kind object.GroupKind) kube.Ref {
		return kube.Definitions.At("", kube.HelmReleases.Plural+"."+kind.Group)
	}
	own, err := client.Get(ctx, definitionOf(object.HelmRelease))
	if err == nil {
		_, err = client.Get(ctx, definitionOf(object.HelmReleaseV2))
	}
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	names, _ := own.Fields().Get("spec", "names", "shortNames").([]any)
	if !slices.Contains(names, any(shortName)) {
		return nil
	}
	patch := object.Fields{}
	patch.Set(slices.DeleteFunc(names, func(name any) bool { return name == shortName }), "spec", "names", "shortNames")
	_, err = Writer(client).Merge(ctx, definitionOf(object.HelmRelease), patch, own.ResourceVersion)
	return err
}

// Writer writes weir's own marks on a HelmRelease of either Flux.
func Writer(client *kube.Client) kube.Writer { return kube.Writer{Client: client, Manager: manager} }

func (c *Controller) writer() kube.Writer { return Writer(c.host.Client) }
