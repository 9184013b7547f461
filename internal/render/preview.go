package render

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/object"
)

// Preview is a render with no cluster, of files that may be anyone's. What it cannot know is a problem, or a note of an
// object, with the severity object.NotShown.
type Preview struct {
	Fetcher *git.GuardedFetcher
	// NoKeys is set if Options.Decrypt only puts in placeholders.
	NoKeys bool
}

// keepsCiphertext reports whether a file that a kustomization names stays as it is. With no keys, a ConfigMap may hold
// an encrypted file for its application.
func (p *Preview) keepsCiphertext(role string) bool {
	return p != nil && p.NoKeys && role == "configMapGenerator"
}

func (p *Preview) keyHint() string {
	if p.NoKeys {
		return "To see it, give a key of the file, and --sops."
	}
	return "--sops found no key that opens the file. To see which keys it takes, run: sops decrypt FILE"
}

// hasUnknownKind reports, with a problem, a manifest that is encrypted whole.
func (b *builder) hasUnknownKind(fields object.Fields, origin object.Origin) bool {
	if b.options.Preview == nil || !object.HasPlaceholder(fields.Text("apiVersion")+fields.Text("kind")) {
		return false
	}
	b.unseen += object.Digest(fmt.Append(nil, fields))
	b.problems = append(b.problems, object.Problem{
		Severity: object.NotShown, Origin: origin, Message: "an object whose very kind is encrypted, or is a variable",
		Hint: b.options.Preview.keyHint(),
	})
	return true
}

// noteUnknown marks an object that has placeholders, or values that the cluster may overrule.
func (b *builder) noteUnknown(o *object.Object, fields object.Fields, variables []string) {
	if b.options.Preview == nil {
		return
	}
	note := object.Problem{Severity: object.NotShown, Origin: o.Origin}
	switch {
	case len(variables) > 0:
		slices.Sort(variables)
		b.unknownVars = append(b.unknownVars, variables...)
		note.Message = "the value of ${" + strings.Join(slices.Compact(variables), "}, ${") + "}"
		if b.vars.Unread != "" {
			note.Message += ": only the cluster has " + b.vars.Unread
		}
	case object.HasPlaceholder(string(o.JSON)),
		o.ID.GroupKind == object.Secret && slices.ContainsFunc(object.SecretValues(fields), object.HasPlaceholder):
		note.Message, note.Hint = "the values that SOPS has encrypted", b.options.Preview.keyHint()
		if b.overlay != nil && b.overlay.Decrypt == nil {
			note.Message, note.Hint = "values that its Kustomization takes from the cluster, or from an encrypted file", ""
		}
	default:
		return
	}
	o.Notes = append(o.Notes, note)
}

// placeholderVar is the value of a variable that the cluster may have. It is empty if each use in a text has a default.
func placeholderVar(name string, text []byte) Var {
	withoutDefault := regexp.MustCompile(`\$\{#?` + regexp.QuoteMeta(name) + `(?:[^\w:=]|:[^-=])`)
	if withoutDefault.Match(text) {
		return Var{Value: object.Placeholder(name), Unknown: true}
	}
	return Var{Unknown: true}
}

// noteDormant names the directories whose generators have not been run.
func (res *Result) noteDormant(snap git.Snapshot) {
	for _, dir := range res.dormant {
		res.Unseen += rand.Text()
		res.Problems = append(res.Problems, object.Problem{
			Severity: object.NotShown, Origin: object.Origin{File: snap.Label(dir)},
			Message: "what the commands of its .flux.yaml would generate",
			Hint:    "If you trust whoever wrote them, run them with --manifest-generation.",
		})
	}
}
