// Package spec says what a Helm release is to be, in words that belong to no custom resource.
// Each resource that asks for releases has a file here that reads it.
package spec

import (
	"slices"

	"github.com/weir-gitops/weir/internal/helm/sdk"
)

// Release is all that decides a release of helm-operator's. Its defaults are filled in.
type Release struct {
	Name  sdk.Name
	Chart Chart
	// ValuesFrom are merged in their order, and Values over them.
	ValuesFrom []ValuesSource
	Values     sdk.Values
	// Deploy is how it is installed and upgraded.
	Deploy   sdk.Options
	SkipCRDs bool
	Rollback Rollback
	Test     Test
	// Unsupported is why weir will not make this release, if it will not.
	Unsupported error
}

// Uninstall is how the release is removed.
func (r Release) Uninstall() sdk.Options { return sdk.Options{Timeout: r.Deploy.Timeout} }

// Chart is a path in a git repo, or else a name and version in a Helm repository.
type Chart struct {
	Git, GitRef, Path string
	SkipDependencies  bool

	Repository, Name, Version string

	// Login is the Secret with the credentials for either, or nil.
	Login *Reference
	// Invalid is why the resource names no chart, if it does not.
	Invalid error
}

// InGit reports whether the chart is a path in a git repo.
func (c Chart) InGit() bool { return c.Git != "" }

// Reference is a Secret or a ConfigMap, or one key of it.
type Reference struct {
	// Field is where the resource has it, for errors.
	Field string
	// Namespace is empty for that of the resource.
	Namespace, Name, Key string
}

// ValuesKind is a kind of place that values come from.
type ValuesKind int

// The kinds. The zero value is a source that names no place.
const (
	FromConfigMap ValuesKind = iota + 1
	FromSecret
	FromURL
	FromChartFile
)

// ValuesSource is a file of values. Its name is that of an object, a URL or a path in the chart.
type ValuesSource struct {
	Kind ValuesKind
	Reference
	// Optional lets it be missing.
	Optional bool
	// TargetPath, if it is set, makes the whole text one value, as with helm's --set. A Literal one is always a string.
	TargetPath string
	Literal    bool
	// Invalid is why it names no place, if it does not.
	Invalid error
}

// Reads reports whether any values come from a kind of place.
func (r Release) Reads(kind ValuesKind) bool {
	return slices.ContainsFunc(r.ValuesFrom, func(source ValuesSource) bool { return source.Kind == kind })
}

// Rollback says what follows a failed upgrade.
type Rollback struct {
	Enable  bool
	Options sdk.Options
	// Retries is how often an upgrade that was rolled back is tried again.
	Retries      int64
	RecreatePods bool
}

// Test says whether the chart's tests run after each install and upgrade.
type Test struct {
	Enable, IgnoreFailures bool
	sdk.Tests
}
