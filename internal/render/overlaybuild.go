package render

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// prepareOverlay sets a build up for an overlay, and gives what the worker is to do after it.
func (b *builder) prepareOverlay(ctx context.Context, files *buildFS) (postBuild, error) {
	o := b.overlay
	b.varsDigest = b.vars.digest() + o.digest()
	files.overlay, files.inputs.noHooks = o, !o.Hooks
	files.inputs.secrets = append(files.inputs.secrets, b.vars.Secrets()...)
	if o.Decrypt != nil {
		files.decryptBuilt = func(name string, data []byte) ([]byte, redact.Secrets, error) {
			return o.Decrypt(ctx, name, data)
		}
		files.decrypt = func(name string, data []byte) ([]byte, redact.Secrets, error) {
			// A manifest goes through Kustomize as it is, since it may be patched, left out, or marked to stay encrypted.
			if role := files.inputs.roles[name]; role == "resources" || role == "bases" || role == "configMapGenerator" {
				return data, nil, nil
			}
			return o.Decrypt(ctx, name, data)
		}
	}
	after := postBuild{
		Decrypt: o.Decrypt != nil, Substitute: o.Substitute, BlankIfUnset: o.BlankIfUnset,
		Vars: b.vars.Values, MoreVars: b.vars.Unread != "",
	}
	return after, files.generateTop(b.name)
}

// addOverlaid adds an object that has been built with an overlay.
func (b *builder) addOverlaid(files *buildFS, built builtObject, fields object.Fields, origin object.Origin) {
	group, _ := object.SplitAPIVersion(fields.Text("apiVersion"))
	if group == "kustomize.config.k8s.io" || b.hasUnknownKind(fields, origin) {
		return
	}
	if b.overlay.Hooks {
		object.NameHook(fields)
	}
	if message, hint := whyNoIdentity(fields); message != "" {
		b.fail(origin, files.inputs.secrets.Redact(message), hint)
		return
	}
	secretPaths := decryptedPaths(fields, slices.Concat(files.secretsIn(origin.File), built.Secrets))
	o, err := b.overlay.finish(fields, origin)
	if err != nil {
		b.fail(origin, err.Error(), "")
		return
	}
	o.Unit, o.SecretPaths = b.name, slices.Concat(secretPaths, built.SecretPaths)
	b.noteUnknown(o, fields, built.UnknownVars)
	b.objects = append(b.objects, o)
}

// failPostBuild reports an object that could not be decrypted or filled in.
func (b *builder) failPostBuild(files *buildFS, built builtObject, origin object.Origin) {
	hint, secrets := files.decryptHint, slices.Concat(files.inputs.secrets, built.Secrets)
	if built.Unset != "" && slices.ContainsFunc(secrets, variableUse(built.Unset).MatchString) {
		// The name is part of a secret.
		built.Error = "an encrypted value has a ${…} that names no variable"
		hint = "To keep the text, write $${, or annotate the object " + substituteMark + ": disabled."
	} else if built.Unset != "" {
		origin = files.useOf(built.Unset, origin)
		hint = "Set it in spec.postBuild, give it a default with ${" + built.Unset + ":=value}, " +
			"or write $${ to keep the text.\n" +
			"To make it blank, as Flux 2.8 does, use --blank-unset-variables."
	}
	b.fail(origin, built.Kind+" "+built.Name+": "+secrets.Redact(built.Error), hint)
	if len(built.UnknownVars) > 0 && built.Unset == "" {
		b.problems[len(b.problems)-1].Severity = object.NotShown // The real values may well fit.
	}
}

// useOf finds the line that uses a variable: in the manifest that an object came from, or else in any file of the build.
func (f *buildFS) useOf(variable string, manifest object.Origin) object.Origin {
	uses := variableUse(variable)
	for i, name := range slices.Concat([]string{manifest.File}, slices.Sorted(maps.Keys(f.reads.paths))) {
		data, _, _ := git.ReadResolved(f.repo.snap, name) // What is not a file has no lines.
		line := 0
		for text := range bytes.Lines(data) {
			line++
			if uses.Match(text) && (i > 0 || line >= manifest.Line) {
				return object.Origin{File: f.repo.snap.Label(name), Line: line}
			}
		}
	}
	return manifest
}
