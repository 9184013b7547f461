package fluxv2

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

const (
	versionLabel   = "app.kubernetes.io/version"
	managedByLabel = "app.kubernetes.io/managed-by"
	managedByWeir  = "weir"
	// definitionsVersion is the release of Flux whose API the CRDs that weir installs describe.
	definitionsVersion = "v2.9"
)

// mainCRD is the CRD whose labels tell the flux command what the cluster has.
var mainCRD = kube.Definitions.At("", "gitrepositories."+toolkit.SourceGroup)

// labelDefinitions gives the CRDs that weir has installed the labels by which flux check and flux version find them.
func labelDefinitions(ctx context.Context, client *kube.Client) error {
	live, err := client.Get(ctx, mainCRD)
	if err != nil || live.Labels[toolkit.PartOfLabel] != "" {
		return err
	}
	all, err := toolkit.Definitions()
	if err != nil {
		return err
	}
	for _, crd := range all {
		// The main CRD comes last, so that a run which is cut short is made again.
		if ref := kube.Definitions.At("", crd.Text("metadata", "name")); ref != mainCRD {
			if err := labelDefinition(ctx, client, ref); err != nil {
				return err
			}
		}
	}
	if err := markManaged(ctx, client, true); err != nil {
		return err
	}
	return labelDefinition(ctx, client, mainCRD)
}

// labelDefinition leaves one alone that is part of something already.
func labelDefinition(ctx context.Context, client *kube.Client, ref kube.Ref) error {
	live, err := client.Get(ctx, ref)
	if err != nil || live.Labels[toolkit.PartOfLabel] != "" {
		return err
	}
	return label(ctx, client, live, object.Fields{toolkit.PartOfLabel: toolkit.PartOfFlux, versionLabel: definitionsVersion})
}

// markManaged has flux install, bootstrap and uninstall say that weir is in charge, and ask; or it ends that. A mark of
// Helm or of the Flux Operator stays, and has the same effect.
func markManaged(ctx context.Context, client *kube.Client, managed bool) error {
	live, err := client.Get(ctx, mainCRD)
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return err
	case managed && live.Labels[managedByLabel] == "":
		return label(ctx, client, live, object.Fields{managedByLabel: managedByWeir})
	case !managed && live.Labels[managedByLabel] == managedByWeir:
		return label(ctx, client, live, object.Fields{managedByLabel: nil})
	}
	return nil
}

func label(ctx context.Context, client *kube.Client, crd *kube.Live, labels object.Fields) error {
	writer := kube.Writer{Client: client, Manager: manager}
	if err := writer.Label(ctx, kube.Definitions.At("", crd.Name), crd.UID, labels); err != nil {
		return fmt.Errorf("cannot label the CRD %s: %w", crd.Name, err)
	}
	return nil
}
