package app

import (
	"context"
	"errors"
	"testing"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/object"
)

// oneDirectory is a source whose every commit has only the directory "chart", or cannot be listed.
type oneDirectory struct {
	artifact.Source
	git.Snapshot
	err error
}

func (d oneDirectory) Open(context.Context, string) (artifact.Tree, error) {
	return artifact.Tree{Files: d, Close: func() {}}, nil
}

func (d oneDirectory) List(string) ([]git.Entry, error) {
	return []git.Entry{{Name: "chart", Type: git.Dir}}, d.err
}

func TestACommitThatMayChangeAChartIsNotTheSameChange(t *testing.T) {
	for name, c := range map[string]struct {
		chart   string
		errList error
		want    bool
	}{
		"in a Helm repository": {`{"repository": "x", "name": "chart", "version": "1"}`, nil, true},
		"in another repo":      {`{"git": "x", "path": "elsewhere"}`, nil, true},
		"in this commit":       {`{"git": "x", "path": "/chart"}`, nil, false},
		"git cannot be read":   {`{"git": "x", "path": "chart"}`, errors.New("git has ended"), false},
	} {
		rendering := &Rendering{}
		rendering.Objects = []*object.Object{{
			ID:   object.ID{GroupKind: object.HelmRelease, Namespace: "shop", Name: "web"},
			JSON: []byte(`{"spec": {"chart": ` + c.chart + `}}`),
		}}
		spec := &Spec{Source: oneDirectory{err: c.errList}, Helm: &helm.Config{}}
		if got := spec.SameChange(t.Context(), rendering, rendering); got != c.want {
			t.Errorf("%s: got %t, want %t", name, got, c.want)
		}
	}
}
