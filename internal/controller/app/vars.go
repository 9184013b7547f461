package app

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/render"
)

// Vars says where per-cluster variables come from. A later source overrules an earlier one, and Values overrule all.
type Vars struct {
	From   []VarSource
	Values map[string]string
}

// VarSource is a ConfigMap or Secret in the state namespace.
type VarSource struct {
	Secret bool
	Name   string
}

// ParseVarSource reads "configmap/NAME" or "secret/NAME".
func ParseVarSource(text string) (VarSource, error) {
	kind, name, _ := strings.Cut(text, "/")
	kind = strings.ToLower(kind)
	if kind != "configmap" && kind != "secret" || name == "" || strings.ContainsAny(name, "/%") {
		return VarSource{}, fmt.Errorf("%q is not configmap/NAME or secret/NAME", text)
	}
	return VarSource{Secret: kind == "secret", Name: name}, nil
}

// Read gets the variables. The client is used only if some come from the cluster. With none, those are unknown.
func (v Vars) Read(ctx context.Context, client *kube.Client, namespace string) render.Vars {
	vars := render.Vars{Values: map[string]render.Var{}}
	for _, from := range v.From {
		if client == nil {
			vars.AddUnread(from.Name)
		} else if err := from.read(ctx, client, namespace, vars.Values); err != nil {
			vars.Err = errors.Join(vars.Err, err)
		}
	}
	for name, value := range v.Values {
		vars.Values[name] = render.Var{Value: value}
	}
	return vars
}

func (s VarSource) read(ctx context.Context, client *kube.Client, namespace string, into map[string]render.Var) error {
	ref := kube.ConfigMaps.At(namespace, s.Name)
	if s.Secret {
		ref.Resource = kube.Secrets
	}
	live, err := client.Get(ctx, ref)
	if err != nil {
		return fmt.Errorf("cannot read the variables in %s: %w", ref.ID(), err)
	}
	data := live.Fields().Map("data")
	for name := range data {
		value := data.Text(name)
		if s.Secret {
			plain, _ := base64.StdEncoding.DecodeString(value) // the server encoded it
			value = string(plain)
		}
		into[name] = render.Var{Value: value, Secret: s.Secret}
	}
	return nil
}
