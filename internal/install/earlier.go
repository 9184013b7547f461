package install

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// Earlier is an install that is in the cluster already. The zero value is none.
type Earlier struct {
	Files map[string][]byte
	// URL is its --git-url.
	URL   string
	flags []string
	// namespaces are those that it was allowed.
	namespaces []string
	// resources are those of the daemon's container. They are nil if there is no Deployment.
	resources object.Fields
}

// Installed reads a source's install from the cluster, so that the next neither replaces its key nor forgets a flag.
// It goes by the objects themselves, which an overlay or a person may have changed since.
func Installed(ctx context.Context, client *kube.Client, owner object.Owner) (Earlier, error) {
	o := Options{Owner: owner, Files: map[string][]byte{}}
	secret, errSecret := read(ctx, client, object.Secret, owner.Namespace, o.Name())
	deployment, errDeployment := read(ctx, client, object.Deployment, owner.Namespace, o.Name())
	binding, errBinding := read(ctx, client, object.RoleBinding, owner.Namespace, o.sharedName()+".admin")
	if err := cmp.Or(errSecret, errDeployment, errBinding); err != nil {
		hint := kube.Hint(err)
		if apierrors.IsForbidden(err) {
			hint = "Give the install's namespace with -n, or use an account that is an admin there."
		}
		return Earlier{}, &object.HintedError{Err: fmt.Errorf("cannot look for an earlier install: %w", err), Hint: hint}
	}
	for name := range secret.Map("data") {
		o.Files[name], _ = base64.StdEncoding.DecodeString(secret.Text("data", name)) // the server encoded it
	}
	pod := object.PodSpec(deployment)
	replicas, _ := deployment.Get("spec", "replicas").(int64)
	o.Replicas, o.Namespaced = uint(replicas), binding != nil
	for _, pull := range pod.Maps("imagePullSecrets") {
		o.PullSecrets = append(o.PullSecrets, pull.Text("name"))
	}
	earlier := Earlier{Files: o.Files, flags: o.ownFlags()}
	for _, container := range pod.Maps("containers") {
		if container.Text("name") == containerName {
			earlier.resources = container.Map("resources")
		}
		args, _ := container.Get("args").([]any)
		for _, arg := range args {
			earlier.add(fmt.Sprint(arg))
		}
	}
	return earlier, nil
}

// read gives nil for an object that does not exist.
func read(ctx context.Context, client *kube.Client, kind object.GroupKind, namespace, name string) (object.Fields, error) {
	resource, err := client.Resource(ctx, kind, "v1")
	if err != nil {
		return nil, err
	}
	live, err := client.Get(ctx, resource.At(namespace, name))
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return live.Fields(), nil
}

// add notes the flag of one argument. Each path and namespace counts as a flag of its own, since leaving one out
// narrows the install just as much.
func (e *Earlier) add(arg string) {
	flag, value, _ := strings.Cut(arg, "=")
	switch flag {
	case "--k8s-allow-namespace":
		e.namespaces = append(e.namespaces, strings.Split(value, ",")...)
		fallthrough
	case "--git-path":
		for one := range strings.SplitSeq(value, ",") {
			e.flags = append(e.flags, flag+"="+one)
		}
		return
	case "--controller-flag":
		// Each may be the lockdown of one controller.
		name, _, _ := strings.Cut(value, "=")
		flag += "=" + name
	case "--git-url":
		e.URL = strings.ReplaceAll(value, "$$", "$")
	}
	e.flags = append(e.flags, flag)
}

// keepResources gives a new Deployment the resources of the earlier one, since they have no flag and can only have been
// changed by hand. It returns them as text if they are not those of the manifests.
func (e Earlier) keepResources(deployment object.Fields) string {
	container := object.PodSpec(deployment).Maps("containers")[0]
	if e.resources == nil || describeResources(e.resources) == describeResources(container.Map("resources")) {
		return ""
	}
	container["resources"] = map[string]any(e.resources)
	return describeResources(e.resources)
}

func describeResources(resources object.Fields) string {
	var all []string
	for _, kind := range []string{"requests", "limits"} {
		amounts := resources.Map(kind)
		for _, name := range slices.Sorted(maps.Keys(amounts)) {
			all = append(all, fmt.Sprintf("%s.%s=%v", kind, name, amounts[name]))
		}
	}
	return cmp.Or(strings.Join(all, " "), "no requests or limits")
}

// ownFlags are those of weir install that are no arguments of the daemon.
func (o Options) ownFlags() (flags []string) {
	for flag, set := range map[string]bool{
		"namespaced": o.Namespaced, "image-pull-secret": len(o.PullSecrets) > 0, "replicas": o.Replicas > 1,
		AgeKeyFile: o.Files[AgeKeyFile] != nil,
	} {
		if set {
			flags = append(flags, "--"+flag)
		}
	}
	return flags
}

// Dropped gives the flags that the earlier install has and a new one lacks.
func (e Earlier) Dropped(o Options) []string {
	next := Earlier{flags: o.ownFlags()}
	for _, arg := range o.arguments() {
		next.add(arg)
	}
	return slices.DeleteFunc(sortedSet(e.flags...), func(flag string) bool { return slices.Contains(next.flags, flag) })
}

// sortedSet gives a sorted copy with no duplicates.
func sortedSet(texts ...string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }
