package chart

import (
	"bytes"
	"path"
	"regexp"
	"slices"

	v2 "helm.sh/helm/v4/pkg/chart/v2"
)

// Outline is what a search of a chart's text tells without rendering it. It may have false positives.
type Outline struct {
	// MakesApps is set if the chart may make Flux objects, which must be rendered in turn.
	MakesApps bool
	// Defines are the API groups of the CRDs that it may make.
	Defines []string
	// Asks are the API groups that its templates may look for in .Capabilities.APIVersions.
	Asks []string
}

// AnyGroup stands in Outline.Defines for a group that a template computes.
const AnyGroup = "*"

var (
	appsMark = regexp.MustCompile(
		`apiVersion["']?:\s*["']?((kustomize|helm|source)\.toolkit\.fluxcd\.io|fluxcd\.controlplane\.io)/`)
	crdMark      = regexp.MustCompile(`kind["']?:\s*["']?CustomResourceDefinition`)
	definedGroup = regexp.MustCompile(`(?m)^ {2,4}"?group"?: *["']?([-.\w]+|\{\{)`)
	askedGroup   = regexp.MustCompile(`"([-\w]+(?:\.[-\w]+)+)/v\d`)
)

// MentionsApps reports whether a text may hold an object of Flux.
func MentionsApps(text []byte) bool {
	return bytes.Contains(text, []byte("fluxcd.")) && appsMark.Match(text)
}

func outlineOf(c *v2.Chart) (o Outline) {
	for _, file := range slices.Concat(c.Templates, c.Files) {
		if path.Ext(file.Name) != ".md" {
			o.add(file.Data)
		}
	}
	for _, dependency := range c.Dependencies() {
		inner := outlineOf(dependency)
		o.MakesApps = o.MakesApps || inner.MakesApps
		o.Defines = append(o.Defines, inner.Defines...)
		o.Asks = append(o.Asks, inner.Asks...)
	}
	slices.Sort(o.Defines)
	slices.Sort(o.Asks)
	o.Defines, o.Asks = slices.Compact(o.Defines), slices.Compact(o.Asks)
	return o
}

func (o *Outline) add(text []byte) {
	o.MakesApps = o.MakesApps || MentionsApps(text)
	if bytes.Contains(text, []byte("CustomResourceDefinition")) && crdMark.Match(text) {
		for _, match := range definedGroup.FindAllSubmatch(text, -1) {
			group := string(match[1])
			if group == "{{" {
				group = AnyGroup
			}
			o.Defines = append(o.Defines, group)
		}
	}
	if bytes.Contains(text, []byte("APIVersions")) || bytes.Contains(text, []byte("apiVersions.has")) {
		for _, match := range askedGroup.FindAllSubmatch(text, -1) {
			o.Asks = append(o.Asks, string(match[1]))
		}
	}
}
